/* Waiting for a server that does not answer costs next to no CPU time. */
#include "fixture.h"

#include <devbuf/backend.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define CPU ARGUMENTS("--device", "cpu")

/* How often the threads of this process have gone to sleep. */
static uint64_t count_sleeps(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (uint64_t)usage.ru_nvcsw;
}

static void poll_sleeps_for_its_whole_patience_and_wakes_for_the_reply(void **state)
{
    const uint64_t patience = 500 * DVB_MILLISECOND;
    fixture remote = fixture_start(transport_of(state), CPU, "&timeout=1000s");
    const devbuf_callbacks *table = devbuf_find_callbacks(remote.env, "remote");
    void *object = table->create(remote.env), *stream = NULL, *event = NULL;
    devbuf_op fill = {.struct_size = sizeof fill, .kind = DEVBUF_OP_FILL, .pattern_size = 1, .dst = object, .size = 8};
    assert_ok(table->malloc(object, remote.device, 8));
    assert_ok(table->streams->create(remote.device, 0, &stream));
    served_freeze(&remote.server);
    assert_ok(table->streams->submit(stream, &fill, false));
    assert_ok(table->streams->record(stream, &event));

    uint64_t sleeps = count_sleeps(), start = dvb_now();
    assert_int_equal(table->streams->poll(event, patience), DEVBUF_ERR_TIMEOUT);
    assert_true(dvb_now() - start >= patience);
    assert_in_range(count_sleeps() - sleeps, 1, 20);

    kill(remote.server.pid, SIGCONT);
    start = dvb_now();
    assert_ok(table->streams->poll(event, 2 * PATIENCE_NS));
    assert_true(dvb_now() - start < PATIENCE_NS);
    table->streams->release_event(event);
    table->streams->destroy(stream);
    assert_ok(table->destroy(remote.env, object));
    fixture_stop(&remote);
}

typedef struct waiter {
    pthread_t thread;
    devbuf_queue *queue;
    devbuf_status status;
} waiter;

static void *finish_queue(void *argument)
{
    waiter *self = argument;
    self->status = devbuf_queue_finish(self->queue, DEVBUF_FOREVER);
    return NULL;
}

static uint64_t cpu_time(void)
{
    return dvb_read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

/* The core backs off as a wait gets longer, so this gives it a few seconds to get under the limits. A wake-up costs
 * several times as much on one machine as on another, so their number is limited too. */
static void assert_settles_under_5_percent_of_a_core(uint64_t queues)
{
    const uint64_t max_permille = 49, max_wakeups = 3 * queues;
    uint64_t permille = UINT64_MAX, wakeups = UINT64_MAX;
    for (int attempt = 0; attempt < 5 && (permille > max_permille || wakeups > max_wakeups); attempt++) {
        uint64_t start = dvb_now(), used = cpu_time(), sleeps = count_sleeps();
        usleep(1000000);
        const uint64_t elapsed = dvb_now() - start;
        permille = 1000 * (cpu_time() - used) / elapsed;
        wakeups = (count_sleeps() - sleeps) * DVB_SECOND / elapsed;
    }
    print_message("%.1f%% of a core, %u wake-ups a second\n", (double)permille / 10, (unsigned)wakeups);
    assert_in_range(permille, 0, max_permille);
    assert_in_range(wakeups, 0, max_wakeups);
}

static void a_hundred_queues_wait_cheaply_for_a_stopped_server(void **state)
{
    (void)state;
    enum { QUEUES = 100 };
    if (IS_SANITIZED)
        skip(); /* the time would be the sanitizer's */
    static waiter waiters[QUEUES];
    fixture remote = fixture_start(OVER_UNIX, CPU, "&timeout=1000s");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, QUEUES);
    unsigned char *bytes = make_bytes(QUEUES, 1);
    served_freeze(&remote.server);
    for (size_t i = 0; i < QUEUES; i++) {
        waiters[i].queue = make_queue(remote.device);
        assert_ok(devbuf_queue_write(waiters[i].queue, buffer, i, bytes + i, 1, NULL));
    }
    assert_settles_under_5_percent_of_a_core(QUEUES);
    for (size_t i = 0; i < QUEUES; i++)
        assert_int_equal(pthread_create(&waiters[i].thread, NULL, finish_queue, &waiters[i]), 0);
    assert_settles_under_5_percent_of_a_core(QUEUES);

    kill(remote.server.pid, SIGCONT);
    for (size_t i = 0; i < QUEUES; i++) {
        pthread_join(waiters[i].thread, NULL);
        assert_ok(waiters[i].status);
        devbuf_queue_release(waiters[i].queue);
    }
    assert_buffer_has_seed(buffer, 1);
    free(bytes);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER_BOTH(poll_sleeps_for_its_whole_patience_and_wakes_for_the_reply),
        cmocka_unit_test(a_hundred_queues_wait_cheaply_for_a_stopped_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
