/* Watches the worker processes. This process loads no plugin, so nothing that a plugin does can stop the report. */
#include "plan.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_A_SECOND = 200, FENCE_BYTES = 1 << 20 };

typedef struct ending {
    int status; /* from waitpid */
    bool hung;
} ending;

/* Between inaccessible fences, so that a copy that runs off its end cannot rewrite the outcomes. */
static check_board *map_board(void)
{
    char *fenced = mmap(NULL, sizeof(check_board) + 2 * FENCE_BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fenced == MAP_FAILED || mprotect(fenced + FENCE_BYTES, sizeof(check_board), PROT_READ | PROT_WRITE) != 0)
        return NULL;
    return (check_board *)(fenced + FENCE_BYTES);
}

static pid_t start_worker(const check_plan *plan, check_board *board)
{
    pid_t supervisor = getpid();
    board->in_long_call = false;
    strcpy(board->doing, "starting");
    fflush(NULL);
    pid_t worker = fork();
    if (worker != 0)
        return worker;

    /* What a plugin prints must not land in the report, and a hung worker must not outlive its supervisor. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(CLI_FAILED);
    check_work(plan, board);
}

/* Time is counted in ticks, so that a suspended or starved command does not blame the plugin. */
static ending watch(const check_plan *plan, check_board *board, pid_t worker)
{
    ending end = {0};
    unsigned heartbeat = 0;
    size_t shown = SIZE_MAX;
    for (uint64_t quiet_ticks = 0; waitpid(worker, &end.status, WNOHANG) == 0; quiet_ticks++) {
        size_t step = board->steps_done;
        if (step != shown && step < plan->step_count)
            cli_progress("%zu/%zu %s", step + 1, plan->step_count, plan->steps[step].name);
        shown = step;

        bool in_long_call = board->in_long_call;
        unsigned latest = board->heartbeat;
        quiet_ticks = latest == heartbeat ? quiet_ticks : 0;
        heartbeat = latest;
        if (quiet_ticks / TICKS_A_SECOND / (in_long_call ? 10 : 1) >= plan->timeout_seconds)
            end.hung = kill(worker, SIGKILL) == 0;
        nanosleep(&(struct timespec){0, 1000000000 / TICKS_A_SECOND}, NULL);
    }
    return end;
}

static check_outcome explain(const check_plan *plan, const check_step *step, check_board *board, ending end)
{
    check_outcome outcome = {CHECK_FAILED};
    const char *excuse = step->test ? step->test->crash_means : NULL;
    board->doing[sizeof board->doing - 1] = '\0';
    if (end.hung) {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: hung, with no answer for %ju s (see --timeout)",
                 board->doing, (uintmax_t)plan->timeout_seconds * (board->in_long_call ? 10 : 1));
    } else if (excuse) {
        outcome.result = CHECK_SKIPPED;
        snprintf(outcome.detail, sizeof outcome.detail, "%s", excuse);
    } else if (WIFSIGNALED(end.status)) {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: crashed with signal %d (%s)", board->doing,
                 WTERMSIG(end.status), strsignal(WTERMSIG(end.status)));
    } else {
        snprintf(outcome.detail, sizeof outcome.detail, "%s: crashed or exited, with status %d", board->doing,
                 WEXITSTATUS(end.status));
    }
    return outcome;
}

/* Takes over what a worker did from the step `next` on, and gives the first step that is still to do. */
static size_t collect(const check_plan *plan, check_board *board, size_t next, ending end, check_outcome *outcomes)
{
    bool reported_failure = false;
    for (; next < board->steps_done && next < plan->step_count; next++) {
        outcomes[next] = board->outcomes[next];
        outcomes[next].detail[sizeof outcomes->detail - 1] = '\0';
        if ((unsigned)outcomes[next].result >= CHECK_RESULT_COUNT)
            outcomes[next].result = CHECK_FAILED;
        reported_failure = outcomes[next].result == CHECK_FAILED;
    }
    if (reported_failure || (next == plan->step_count && end.status == 0))
        return next;

    /* What goes wrong as the process exits belongs to the last step. */
    size_t blamed = next < plan->step_count ? next : next - 1;
    outcomes[blamed] = explain(plan, &plan->steps[blamed], board, end);
    return blamed + 1;
}

devbuf_status check_supervise(const check_plan *plan, check_outcome *outcomes)
{
    check_board *board = map_board();
    if (!board)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "cannot map shared memory: %s", strerror(errno));
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no exit status to wait for */

    /* After a failure the worker's memory cannot be trusted, so a new one goes on. After a hang none does, since
     * each later case would most likely take the whole timeout too. */
    size_t next = 0;
    for (bool go_on = true; go_on && next < plan->step_count;) {
        board->steps_done = next;
        pid_t worker = start_worker(plan, board);
        if (worker < 0)
            return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "cannot start a process: %s", strerror(errno));
        ending end = watch(plan, board, worker);
        next = collect(plan, board, next, end, outcomes);
        go_on = !end.hung && next > FIRST_CASE;
    }
    for (size_t i = next; i < plan->step_count; i++) {
        outcomes[i].result = CHECK_SKIPPED;
        snprintf(outcomes[i].detail, sizeof outcomes->detail, "not run after %s failed", plan->steps[next - 1].name);
    }
    munmap((char *)board - FENCE_BYTES, sizeof *board + 2 * FENCE_BYTES);
    return DEVBUF_OK;
}
