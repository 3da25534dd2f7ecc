/* A server's life: many requests, each with a queue of its own, against weights and a pool that live throughout.
 * Memory, threads, descriptors, mappings and the time of a request must stay flat. DEVBUF_TEST_REQUESTS sets how many
 * plain requests there are, and DEVBUF_TEST_WORKLOADS how many use every feature. */
#include "workload.h"

#include <dirent.h>
#include <malloc.h>

enum { TENSORS = 8, ROUNDS = 5, SIZE = 4096 };

typedef struct server {
    devbuf_buffer *weights[TENSORS];
    devbuf_pool *pool;
    devbuf_queue *resident; /* uses the weights first, so that the requests' uses are not the only ones */
    devbuf_condition *notified;
} server;

typedef struct usage {
    uint64_t heap, threads, descriptors, mappings, cpu_ns;
} usage;

static usage measure(void)
{
    const struct mallinfo2 heap = mallinfo2();
    usage now = {.heap = heap.uordblks + heap.hblkhd, .threads = process_figure("Threads")};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *mappings = fopen("/proc/self/maps", "r");
    assert_true(descriptors && mappings);
    while (readdir(descriptors))
        now.descriptors++;
    for (int byte; (byte = getc(mappings)) != EOF;)
        now.mappings += byte == '\n';
    closedir(descriptors);
    fclose(mappings);
    now.cpu_ns = dvb_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    return now;
}

static devbuf_status compute(void *user, devbuf_status so_far)
{
    (void)user;
    return so_far;
}

static void signal_when_told(void *condition, devbuf_status outcome)
{
    if (outcome == DEVBUF_OK)
        devbuf_condition_signal(condition, 1);
}

static void serve_request(void *argument, uint64_t number)
{
    server *s = argument;
    devbuf_queue *queue = make_queue(the.device);
    devbuf_buffer *activation = NULL;
    devbuf_request answered;
    uint64_t answer = 0;
    for (size_t i = 0; i < TENSORS; i++)
        assert_ok(devbuf_queue_uses(queue, s->weights[i]));
    assert_ok(devbuf_pool_alloc(s->pool, SIZE, queue, &activation));
    assert_ok(devbuf_queue_call_host(queue, compute, NULL, NULL));
    assert_ok(devbuf_queue_write(queue, activation, 0, &number, sizeof number, NULL));
    assert_ok(devbuf_queue_read(queue, &answer, activation, 0, sizeof answer, &answered));
    devbuf_buffer_release(activation);
    assert_ok(devbuf_request_notify(the.env, answered, signal_when_told, s->notified));
    assert_ok(devbuf_condition_wait(s->notified, number, PATIENCE_NS));
    assert_int_equal(answer, number);
    devbuf_queue_release(queue);
}

static server a_server(void)
{
    server s = {.pool = a_pool(the.device), .resident = a_queue(the.device), .notified = a_condition()};
    for (size_t i = 0; i < TENSORS; i++) {
        s.weights[i] = a_blank_buffer(the.device, SIZE);
        if (i % 2)
            assert_ok(devbuf_queue_uses(s.resident, s.weights[i]));
    }
    return s;
}

static void soak(void (*serve)(void *user, uint64_t number), void *user, const char *wanted, uint64_t usual_requests)
{
    const uint64_t per_round = (wanted ? strtoull(wanted, NULL, 10) : usual_requests) / ROUNDS;
    usage after[ROUNDS + 1] = {measure()};
    for (uint64_t round = 1, number = 1; round <= ROUNDS; round++) {
        for (uint64_t i = 0; i < per_round; i++)
            serve(user, number++);
        const usage *now = &after[round];
        after[round] = measure();
        print_message(
            "%.0f requests: heap %.0f KiB, %.0f threads, %.0f descriptors, %.0f mappings, %.1f us of CPU each\n",
            (double)(round * per_round), (double)now->heap / 1024, (double)now->threads, (double)now->descriptors,
            (double)now->mappings, (double)(now->cpu_ns - now[-1].cpu_ns) / 1000 / (double)per_round);
    }
    /* The first round starts threads and fills caches. A sanitizer has its own heap, and maps memory as it goes. */
    const usage first = after[1], last = after[ROUNDS];
    const bool is_sanitized = first.heap == 0;
    assert_true(last.heap <= first.heap + 128 * KIB);
    assert_true(last.threads <= first.threads + 2); /* A joined thread can still be listed for a moment. */
    assert_int_equal(last.descriptors, first.descriptors);
    assert_true(is_sanitized || last.mappings <= first.mappings + 8);
    assert_true(last.cpu_ns - after[ROUNDS - 1].cpu_ns < 4 * (first.cpu_ns - after[0].cpu_ns));
}

TEST(requests_leave_nothing_behind)
{
    server s = a_server();
    soak(serve_request, &s, getenv("DEVBUF_TEST_REQUESTS"), 2500);
}

static void serve_with_every_feature(void *s, uint64_t number)
{
    assert_ok(workload_serve(s, number));
}

TEST(requests_that_use_every_feature_leave_nothing_behind)
{
    start_profiling();
    static workload w;
    w = a_workload();
    assert_ok(workload_start(&w, the.device));
    soak(serve_with_every_feature, &w, getenv("DEVBUF_TEST_WORKLOADS"), 250);
    assert_true(workload_has_used_everything(&w));
    workload_stop(&w);
    assert_eventually(counters_of(the.device).live_bytes == 0 && counters_of(the.device).host_bytes == 0);
}

TEST(a_burst_of_queues_is_forgotten_though_the_weights_are_not_used_again)
{
    enum { BURST = 1000 };
    static devbuf_queue *queues[BURST];
    devbuf_device *device = a_device("cpu");
    devbuf_buffer *weights = a_blank_buffer(device, SIZE);
    const usage before = measure();
    if (before.heap == 0)
        skip();
    for (size_t i = 0; i < BURST; i++)
        assert_ok(devbuf_queue_uses(queues[i] = make_queue(device), weights));
    for (size_t i = 0; i < BURST; i++)
        devbuf_queue_release(queues[i]);
    assert_true(measure().heap <= before.heap + 32 * KIB);
}
