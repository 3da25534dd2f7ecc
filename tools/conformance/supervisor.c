#include "supervisor.h"

#include "support/clock.h"
#include "worker.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_PER_SECOND = 200, GUARD_BYTES = 1 << 20 };

typedef struct worker_exit {
    int status; /* from waitpid */
    bool hung;
} worker_exit;

/* The shared memory lies between inaccessible guard regions, so that a plugin's copy that runs past its end cannot
 * rewrite the outcomes. */
static check_progress *map_progress(void)
{
    char *guarded = mmap(NULL, sizeof(check_progress) + 2 * GUARD_BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (guarded == MAP_FAILED || mprotect(guarded + GUARD_BYTES, sizeof(check_progress), PROT_READ | PROT_WRITE) != 0)
        return NULL;
    return (check_progress *)(guarded + GUARD_BYTES);
}

static pid_t start_worker(const check_plan *plan, check_progress *progress)
{
    pid_t supervisor = getpid();
    progress->in_long_call = false;
    strcpy(progress->doing, "starting");
    fflush(NULL);
    pid_t worker = fork();
    if (worker != 0)
        return worker;

    /* What a plugin prints must not land in the report, and a hung worker must not outlive its supervisor. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(CLI_FAILED);
    check_work(plan, progress);
}

/* Waits for the worker to end, and kills it if it hangs. It counts its own sleeps and not the clock's time, so that a
 * command that was suspended or starved does not blame the plugin. */
static worker_exit watch(const check_plan *plan, check_progress *progress, pid_t worker)
{
    worker_exit end = {0};
    unsigned heartbeat = 0;
    size_t shown = SIZE_MAX;
    for (uint64_t quiet_ticks = 0; waitpid(worker, &end.status, WNOHANG) == 0; quiet_ticks++) {
        size_t step = progress->steps_done;
        if (step != shown && step < plan->step_count)
            cli_progress("%zu/%zu %s", step + 1, plan->step_count, plan->steps[step].name);
        shown = step;

        bool in_long_call = progress->in_long_call;
        unsigned latest = progress->heartbeat;
        quiet_ticks = latest == heartbeat ? quiet_ticks : 0;
        heartbeat = latest;
        if (quiet_ticks / TICKS_PER_SECOND / (in_long_call ? 10 : 1) >= plan->timeout_seconds)
            end.hung = kill(worker, SIGKILL) == 0;
        const struct timespec tick = dvb_timespec(DVB_SECOND / TICKS_PER_SECOND);
        nanosleep(&tick, NULL);
    }
    return end;
}

static check_outcome explain(const check_plan *plan, const check_step *step, check_progress *progress, worker_exit end)
{
    check_outcome outcome = {.result = CHECK_FAILED};
    const char *skip_reason = step->test ? step->test->skip_on_crash : NULL;
    progress->doing[sizeof progress->doing - 1] = '\0';
    if (end.hung) {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: hung, with no answer for %ju s (see --timeout)",
                 progress->doing, (uintmax_t)plan->timeout_seconds * (progress->in_long_call ? 10 : 1));
    } else if (skip_reason) {
        outcome.result = CHECK_SKIPPED;
        snprintf(outcome.detail, sizeof outcome.detail, "%s", skip_reason);
    } else if (WIFSIGNALED(end.status)) {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: crashed with signal %d (%s)", progress->doing,
                 WTERMSIG(end.status), strsignal(WTERMSIG(end.status)));
    } else {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: crashed or exited, with status %d", progress->doing,
                 WEXITSTATUS(end.status));
    }
    return outcome;
}

/* Copies the outcomes of an ended worker, from the step `next` on. Returns the first step that is still to do. */
static size_t collect(const check_plan *plan, check_progress *progress, size_t next, worker_exit end,
                      check_outcome *outcomes)
{
    bool reported_failure = false;
    for (; next < progress->steps_done && next < plan->step_count; next++) {
        outcomes[next] = progress->outcomes[next];
        outcomes[next].detail[sizeof outcomes->detail - 1] = '\0';
        if ((unsigned)outcomes[next].result >= CHECK_RESULT_COUNT)
            outcomes[next].result = CHECK_FAILED;
        reported_failure = outcomes[next].result == CHECK_FAILED;
    }
    if (reported_failure || (next == plan->step_count && end.status == 0))
        return next;

    /* What goes wrong as the process exits belongs to the last step. */
    size_t blamed = next < plan->step_count ? next : next - 1;
    outcomes[blamed] = explain(plan, &plan->steps[blamed], progress, end);
    return blamed + 1;
}

devbuf_status check_supervise(const check_plan *plan, check_outcome *outcomes)
{
    check_progress *progress = map_progress();
    if (!progress)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "cannot map shared memory: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no exit status to wait for */

    /* After a failure the worker's memory cannot be trusted, so a new worker takes the next case. After a hang the run
     * stops, since each later case would most likely take the whole timeout too. */
    size_t next = 0;
    for (bool go_on = true; go_on && next < plan->step_count;) {
        progress->steps_done = next;
        pid_t worker = start_worker(plan, progress);
        if (worker < 0)
            return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "cannot start a process: %s", strerror(errno));
        worker_exit end = watch(plan, progress, worker);
        next = collect(plan, progress, next, end, outcomes);
        go_on = !end.hung && next > FIRST_CASE;
    }
    for (size_t i = next; i < plan->step_count; i++) {
        outcomes[i].result = CHECK_SKIPPED;
        snprintf(outcomes[i].detail, sizeof outcomes->detail, "not run after %s failed", plan->steps[next - 1].name);
    }
    munmap((char *)progress - GUARD_BYTES, sizeof *progress + 2 * GUARD_BYTES);
    return DEVBUF_OK;
}
