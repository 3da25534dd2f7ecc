/* Seeded load from several threads and queues. Each block carries a tag of its own, which queued reads must still find
 * after the block is released, and the invariant checker runs all the while. */
#include "fixture.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 3, QUEUES = 2, LIVE = 12, STEPS = 400, MAX_READS = 32 };

typedef struct tagged {
    devbuf_buffer *block;
    devbuf_queue *queue; /* that wrote the tag, or NULL */
    uint64_t tag;
} tagged;

typedef struct worker {
    devbuf_pool *pool;
    devbuf_queue **queues; /* shared with the others */
    uint64_t seed;
    tagged live[LIVE];
    uint64_t expected[MAX_READS], got[MAX_READS];
    size_t reads;
    char failure[512];
} worker;

static bool holds(worker *w, bool condition, const char *what)
{
    if (!condition && !w->failure[0])
        snprintf(w->failure, sizeof w->failure, "%s (%.200s)", what, devbuf_last_error());
    return condition;
}

#define CHECK(call) holds(w, (call) == DEVBUF_OK, #call)

static void check_reads(worker *w)
{
    for (size_t i = 0; i < QUEUES; i++)
        CHECK(devbuf_queue_finish(w->queues[i], PATIENCE_NS));
    holds(w, memcmp(w->expected, w->got, w->reads * sizeof *w->got) == 0, "a block lost its tag");
    w->reads = 0;
}

static void release_block(worker *w, tagged *slot)
{
    if (!slot->block)
        return;
    const uint64_t offset = random_below(&w->seed, devbuf_buffer_size(slot->block) / 8) * 8;
    uint64_t *got = &w->got[w->reads];
    w->expected[w->reads++] = slot->tag;
    devbuf_queue *reader = w->queues[random_below(&w->seed, QUEUES)];
    devbuf_request written = {0};
    if (slot->queue && slot->queue != reader)
        CHECK(devbuf_queue_mark(slot->queue, &written));
    if (written.condition)
        CHECK(devbuf_queue_after(reader, written));
    CHECK(devbuf_queue_read(reader, got, slot->block, offset, 8, NULL));
    devbuf_buffer_release(slot->block);
    slot->block = NULL;
    if (w->reads == MAX_READS)
        check_reads(w);
}

static void take_block(worker *w, tagged *slot)
{
    const uint64_t size = 8 * (1 + random_below(&w->seed, UINT64_C(1) << random_below(&w->seed, 17)));
    const uint64_t owner = random_below(&w->seed, QUEUES + 1), writer = random_below(&w->seed, QUEUES + 1);
    const devbuf_status status =
        devbuf_pool_alloc(w->pool, size, owner < QUEUES ? w->queues[owner] : NULL, &slot->block);
    if (status == DEVBUF_ERR_NO_MEMORY || !CHECK(status))
        return;
    slot->tag = random_next(&w->seed);
    slot->queue = writer < QUEUES ? w->queues[writer] : NULL;
    CHECK(slot->queue ? devbuf_queue_fill(slot->queue, slot->block, 0, size, &slot->tag, 8, NULL)
                      : devbuf_buffer_fill(slot->block, 0, size, &slot->tag, 8));
}

static void *work(void *argument)
{
    worker *w = argument;
    for (int step = 0; step < STEPS && !w->failure[0]; step++) {
        tagged *slot = &w->live[random_below(&w->seed, LIVE)];
        release_block(w, slot);
        take_block(w, slot);
        if (random_below(&w->seed, 16) == 0)
            CHECK(devbuf_pool_trim(w->pool, random_below(&w->seed, 2 * MIB)));
        const char *violation = step % 4 ? NULL : pool_violation(w->pool);
        holds(w, !violation, violation);
        violation = queue_violation(w->queues[step % QUEUES]);
        holds(w, !violation, violation);
    }
    for (size_t i = 0; i < LIVE; i++)
        release_block(w, &w->live[i]);
    check_reads(w);
    return NULL;
}

static void run(devbuf_device *device, devbuf_pool_options options)
{
    devbuf_pool *pool = make_pool(device, options);
    devbuf_queue *queues[QUEUES] = {make_queue(device), make_queue(device)};
    void *native = NULL;
    if (info_of(device).abilities & DEVBUF_CAN_STREAM)
        assert_ok(devbuf_queue_native(queues[0], PATIENCE_NS, &native));
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){pool, queues, i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < QUEUES; i++)
        devbuf_queue_release(queues[i]);
    for (size_t i = 0; i < THREADS; i++)
        assert_string_equal(workers[i].failure, "");
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_true(stats_of(pool).peak_live_bytes > MIB / 2);
    assert_int_equal(stats_of(pool).reserved_bytes, 0);
    devbuf_pool_release(pool);
}

static void with_room_to_grow(void **state)
{
    run(*state, (devbuf_pool_options){0});
}

static void under_a_tight_limit(void **state)
{
    run(*state, (devbuf_pool_options){.limit = 2 * MIB + 100 * KIB});
}

static void on_slabs(void **state)
{
    run(*state, (devbuf_pool_options){.limit = 5 * MIB, .flags = DEVBUF_POOL_SLABS});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(with_room_to_grow),
        pool_test(under_a_tight_limit),
        pool_test(on_slabs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
