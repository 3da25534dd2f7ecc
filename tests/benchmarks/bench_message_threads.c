/* Messages between threads: a large one against a bare copy, and matching among many against among few. */
#include "measure.h"

#include <devbuf/message.h>
#include <pthread.h>
#include <stdlib.h>

#define SIZE (64 * MIB)

typedef struct transfer {
    devbuf_comm *ranks[2];
    devbuf_buffer *src, *dst;
    unsigned char *bytes;
} transfer;

/* Sends whenever rank 1 asks, until it leaves. */
static void *send_when_asked(void *context)
{
    const transfer *test = context;
    while (devbuf_comm_receive(test->ranks[0], NULL, 0, 0, 1, 0, NULL) == DEVBUF_OK)
        must(devbuf_comm_send(test->ranks[0], 1, 0, test->src, 0, SIZE, NULL));
    return NULL;
}

static void ask_and_receive(void *context)
{
    const transfer *test = context;
    must(devbuf_comm_send(test->ranks[1], 0, 0, NULL, 0, 0, NULL));
    must(devbuf_comm_receive(test->ranks[1], test->dst, 0, SIZE, 0, 0, NULL));
}

static void copy(void *context)
{
    const transfer *test = context;
    must(devbuf_buffer_copy(test->dst, 0, test->src, 0, SIZE));
}

static void clear_destination(void *context)
{
    const transfer *test = context;
    must(devbuf_buffer_fill(test->dst, 0, SIZE, "", 1));
}

static void verify(void *context)
{
    const transfer *test = context;
    require(memcmp(devbuf_buffer_host_pointer(test->dst), test->bytes, SIZE) == 0);
}

static void bench_transfer(devbuf_env *env)
{
    devbuf_device *from = bench_open(env, "cpu:0"), *to = bench_open(env, "cpu:1");
    transfer test = {.bytes = bench_bytes(SIZE, 1)};
    pthread_t sender;
    must(devbuf_comm_create_local(env, 2, NULL, test.ranks));
    must(devbuf_buffer_alloc(from, SIZE, NULL, &test.src));
    must(devbuf_buffer_alloc(to, SIZE, NULL, &test.dst));
    must(devbuf_buffer_write(test.src, 0, test.bytes, SIZE));
    require(pthread_create(&sender, NULL, send_when_asked, &test) == 0);
    bench_compare(&(bench_case){.name = "threads, 64 MiB, against devbuf_buffer_copy",
                                .ours = ask_and_receive,
                                .baseline = copy,
                                .before = clear_destination,
                                .after = verify,
                                .context = &test,
                                .goal = TIMES_AS_FAST,
                                .target = 0.95,
                                .rounds = 201});
    devbuf_comm_release(test.ranks[1]);
    pthread_join(sender, NULL);
    devbuf_comm_release(test.ranks[0]);
    devbuf_buffer_release(test.src);
    devbuf_buffer_release(test.dst);
    devbuf_device_release(from);
    devbuf_device_release(to);
    free(test.bytes);
}

enum { MANY = 10000, FEW = 10, SENDERS = 2, MATCHES = 100000 };

/* Messages that wait at rank 0. The one with tag t comes from rank 1 + t % SENDERS, and holds the number t. */
typedef struct backlog {
    devbuf_comm *ranks[1 + SENDERS];
    devbuf_buffer *numbers, *dst;
    int32_t waiting;
    uint64_t random;
} backlog;

static void send_number(const backlog *test, int32_t tag)
{
    must(devbuf_comm_start_send(test->ranks[1 + tag % SENDERS], 0, tag, test->numbers, (uint64_t)tag * sizeof tag,
                                sizeof tag, NULL, NULL));
}

/* Takes messages in random order, and sends each again so that as many are always waiting. */
static void match(backlog *test)
{
    const int32_t *received = devbuf_buffer_host_pointer(test->dst);
    for (int i = 0; i < MATCHES; i++) {
        int32_t tag = (int32_t)random_below(&test->random, (uint64_t)test->waiting);
        must(devbuf_comm_receive(test->ranks[0], test->dst, 0, sizeof tag, 1 + tag % SENDERS, tag, NULL));
        require(*received == tag);
        send_number(test, tag);
    }
}

static void match_among_many(void *context)
{
    match(context);
}

static void match_among_few(void *context)
{
    match((backlog *)context + 1);
}

static void bench_matching(devbuf_env *env)
{
    devbuf_device *device = bench_open(env, "cpu");
    backlog tests[] = {{.waiting = MANY}, {.waiting = FEW}};
    for (backlog *test = tests; test < tests + 2; test++) {
        must(devbuf_comm_create_local(env, 1 + SENDERS, NULL, test->ranks));
        must(devbuf_buffer_alloc(device, MANY * sizeof(int32_t), NULL, &test->numbers));
        must(devbuf_buffer_alloc(device, sizeof(int32_t), NULL, &test->dst));
        for (int32_t tag = 0; tag < test->waiting; tag++) {
            must(devbuf_buffer_write(test->numbers, (uint64_t)tag * sizeof tag, &tag, sizeof tag));
            send_number(test, tag);
        }
    }
    bench_compare(&(bench_case){.name = "threads, matching among 10,000, against among 10",
                                .ours = match_among_many,
                                .baseline = match_among_few,
                                .context = tests,
                                .operations = MATCHES,
                                .goal = TIMES_AS_LONG,
                                .target = 3});
    for (backlog *test = tests; test < tests + 2; test++) {
        for (int rank = 0; rank <= SENDERS; rank++)
            devbuf_comm_release(test->ranks[rank]);
        devbuf_buffer_release(test->numbers);
        devbuf_buffer_release(test->dst);
    }
    devbuf_device_release(device);
}

int main(void)
{
    devbuf_env *env = bench_env();
    bench_transfer(env);
    bench_matching(env);
    devbuf_env_release(env);
    return 0;
}
