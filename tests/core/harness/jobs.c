#include "jobs.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_JOBS = 64 };

struct job {
    job_fn *function; /* NULL while this entry is unused */
    void *argument;
    pthread_t thread;
    atomic_int id;
    atomic_bool has_ended;
    devbuf_status status;
    char error[1024];
};

static job jobs[MAX_JOBS];

static void *run_job(void *argument)
{
    job *self = argument;
    self->id = gettid();
    self->status = self->function(self->argument);
    snprintf(self->error, sizeof self->error, "%s", devbuf_last_error());
    self->has_ended = true;
    return NULL;
}

job *start_job(job_fn *function, void *argument)
{
    job *started = jobs;
    while (started->function)
        assert_true(++started < jobs + MAX_JOBS);
    *started = (job){function, argument};
    assert_int_equal(pthread_create(&started->thread, NULL, run_job, started), 0);
    return started;
}

devbuf_status join_job(job *started)
{
    pthread_join(started->thread, NULL);
    started->function = NULL;
    return devbuf_fail(started->status, "%s", started->error);
}

void join_forgotten_jobs(void)
{
    for (size_t i = 0; i < MAX_JOBS; i++)
        if (jobs[i].function)
            join_job(&jobs[i]);
}

void await_end(job *started)
{
    assert_eventually(started->has_ended);
}

void run_jobs(job_fn *function, void *arguments, size_t argument_size, size_t count)
{
    job *started[MAX_JOBS];
    for (size_t i = 0; i < count; i++)
        started[i] = start_job(function, argument_size ? (char *)arguments + i * argument_size : arguments);
    /* The arguments may be on the caller's stack, so no assertion may leave while a job runs. */
    for (size_t i = 0; i < count; i++)
        await_end(started[i]);
    for (size_t i = 0; i < count; i++)
        assert_ok(join_job(started[i]));
}

static bool is_asleep(job *started)
{
    assert_false(started->has_ended);
    return thread_is_asleep(started->id);
}

void await_sleep(job *started)
{
    assert_eventually(is_asleep(started));
}

devbuf_status wait_for_request(void *request)
{
    return devbuf_request_wait(*(devbuf_request *)request, PATIENCE_NS);
}

static int result_of(pid_t child)
{
    int result = -1;
    assert_int_equal(waitpid(child, &result, 0), child);
    return result;
}

/* The core learns of a fork from such a page. qemu-user accepts the advice and ignores it. */
static bool forks_wipe_pages(void)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(page != MAP_FAILED);
    madvise(page, 1, MADV_WIPEONFORK);
    *page = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(*page);
    munmap(page, 1);
    return result_of(child) == 0;
}

void run_in_child(job_fn *function, void *argument)
{
    fflush(NULL);
    if (!forks_wipe_pages())
        skip();
    pid_t child = fork_beside_threads();
    if (child == 0) {
        alarm(PATIENCE_NS / 1000000000);
        /* cmocka would catch a crash, and go on to run the other tests in the child. */
        signal(SIGSEGV, SIG_DFL);
        devbuf_status status = function(argument);
        if (status != DEVBUF_OK)
            fprintf(stderr, "in the child: %s\n", devbuf_last_error());
        _exit(status);
    }
    assert_int_equal(result_of(child), 0);
}

uint64_t process_figure(const char *name)
{
    char value[256] = "";
    char prefix[32];
    snprintf(prefix, sizeof prefix, "%s:", name);
    assert_true(read_proc_line("/proc/self", "status", prefix, value, sizeof value));
    return strtoull(value, NULL, 10);
}

void pause_ns(uint64_t duration)
{
    nanosleep(&(struct timespec){(time_t)(duration / 1000000000), (long)(duration % 1000000000)}, NULL);
}
