/* A server's event loop that hears of finished transfers through epoll, beside its sockets, and never blocks in devbuf.
 *
 *     event_loop [SPEC] */
#include <devbuf/devbuf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum { JOB_COUNT = 8, JOB_SIZE = 64 * 1024, TIMEOUT_MS = 30000 };

typedef struct job {
    int event_fd; /* becomes readable when the job is over */
    _Atomic devbuf_status outcome;
    unsigned char answer[JOB_SIZE];
} job;

/* Runs on devbuf's notification thread, so it only hands the outcome to the loop. */
static void on_finished(void *user, devbuf_status outcome)
{
    job *finished = user;
    finished->outcome = outcome;
    eventfd_write(finished->event_fd, 1);
}

/* Fills a buffer with `value`, which stands for a request's real work, and reads it back. */
static devbuf_status start_job(devbuf_queue *queue, job *started, unsigned char value)
{
    devbuf_device *device = devbuf_queue_device(queue);
    devbuf_buffer *buffer = NULL;
    devbuf_request read = {0};
    devbuf_status status = devbuf_buffer_alloc(device, JOB_SIZE, NULL, &buffer);
    if (status == DEVBUF_OK)
        status = devbuf_queue_fill(queue, buffer, 0, JOB_SIZE, &value, 1, NULL);
    if (status == DEVBUF_OK)
        status = devbuf_queue_read(queue, started->answer, buffer, 0, JOB_SIZE, &read);
    if (status == DEVBUF_OK)
        status = devbuf_request_notify(devbuf_device_env(device), read, on_finished, started);
    devbuf_buffer_release(buffer); /* Its memory stays until the queue is done with it. */
    return status;
}

static devbuf_status run_loop(devbuf_queue *queue, int epoll_fd, job *jobs)
{
    for (uint32_t i = 0; i < JOB_COUNT; i++) {
        struct epoll_event wanted = {.events = EPOLLIN | EPOLLONESHOT, .data.u32 = i};
        jobs[i].event_fd = eventfd(0, EFD_CLOEXEC);
        if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, jobs[i].event_fd, &wanted) != 0)
            return devbuf_fail(DEVBUF_ERR_IO, "cannot watch job %u", i);
        const devbuf_status status = start_job(queue, &jobs[i], (unsigned char)(i + 1));
        if (status != DEVBUF_OK)
            return status;
    }
    for (int left = JOB_COUNT; left > 0; left--) {
        struct epoll_event event;
        if (epoll_wait(epoll_fd, &event, 1, TIMEOUT_MS) != 1)
            return devbuf_fail(DEVBUF_ERR_TIMEOUT, "%d jobs did not finish", left);
        const uint32_t i = event.data.u32;
        if (jobs[i].outcome != DEVBUF_OK)
            return devbuf_fail(jobs[i].outcome, "job %u failed: %s", i, devbuf_status_string(jobs[i].outcome));
        if (jobs[i].answer[JOB_SIZE - 1] != i + 1)
            return devbuf_fail(DEVBUF_ERR_DRIVER, "job %u has the wrong answer", i);
        printf("job %u is done\n", i);
    }
    return DEVBUF_OK;
}

int main(int argc, char **argv)
{
    static job jobs[JOB_COUNT];
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_queue *queue = NULL;
    const bool failed = devbuf_env_create(NULL, &env) || devbuf_env_load_plugins(env, NULL) ||
                        devbuf_device_open(env, argc > 1 ? argv[1] : "cpu", &device) ||
                        devbuf_queue_create(device, NULL, &queue) ||
                        run_loop(queue, epoll_create1(EPOLL_CLOEXEC), jobs);
    if (failed)
        fprintf(stderr, "%s\n", devbuf_last_error());

    /* Once these return, nothing refers to the jobs any more, so a server could free them and close their descriptors.
     */
    devbuf_queue_release(queue);
    for (size_t i = 0; i < JOB_COUNT; i++)
        devbuf_notify_cancel(env, on_finished, &jobs[i]);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return failed;
}
