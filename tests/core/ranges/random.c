/* Seeded random commits, decommits, sleeps and wakes against plain arrays. */
#include "fixture.h"

#include "base/page_set.h"

/* As likely to be short as long. */
static dvb_run any_run(uint64_t *seed, uint64_t count)
{
    const uint64_t length = 1 + random_below(seed, 1 + ((count - 1) >> random_below(seed, 12)));
    const uint64_t first = random_below(seed, count - length + 1);
    return (dvb_run){.first = first, .end = first + length};
}

TEST(a_page_set_matches_an_array_at_every_level)
{
    const uint64_t counts[] = {1, 63, 64, 65, 4095, 4096, 4097, 300000};
    uint64_t seed = first_seed();
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        unsigned char *expected = memset(some_bytes(counts[i], 0), false, counts[i]);
        dvb_page_set set;
        assert_true(dvb_page_set_init(&set, counts[i]));
        for (int step = 0; step < 1000; step++) {
            const bool adds = random_below(&seed, 8);
            dvb_run run = step % 100 ? any_run(&seed, counts[i]) : (dvb_run){.end = counts[i]};
            (adds ? dvb_page_set_add : dvb_page_set_remove)(&set, run);
            memset(expected + run.first, adds, run.end - run.first);
            run = any_run(&seed, counts[i]);
            assert_int_equal(dvb_page_set_has_all(&set, run),
                             !memchr(expected + run.first, false, run.end - run.first));
        }
        dvb_page_set_deinit(&set);
    }
}

enum { PAGES = 24, MAX_READS = 64 };

/* Only the first word of each page is followed, so that large pages cost no more. */
typedef struct page_model {
    devbuf_buffer *buffer;
    devbuf_queue *queue;
    devbuf_condition *stalled;
    bool is_committed[PAGES];
    uint64_t stamps[PAGES];
    uint64_t expected[MAX_READS], got[MAX_READS];
    size_t read_count;
} page_model;

static void commit_and_stamp(page_model *model, dvb_run run, uint64_t *seed)
{
    const uint64_t page = page_size();
    assert_ok(devbuf_buffer_commit(model->buffer, run.first * page + page - 1, (run.end - run.first - 1) * page + 1));
    for (uint64_t i = run.first; i < run.end; i++) {
        if (model->is_committed[i])
            continue;
        model->is_committed[i] = true;
        model->stamps[i] = random_next(seed);
        assert_ok(devbuf_queue_fill(model->queue, model->buffer, i * page, 8, &model->stamps[i], 8, NULL));
    }
}

static void read_stamp(page_model *model, uint64_t index)
{
    const devbuf_status status =
        devbuf_queue_read(model->queue, &model->got[model->read_count], model->buffer, index * page_size(), 8, NULL);
    assert_int_equal(status, model->is_committed[index] ? DEVBUF_OK : DEVBUF_ERR_RANGE);
    if (status == DEVBUF_OK)
        model->expected[model->read_count++] = model->stamps[index];
}

static void run_queue_and_compare(page_model *model)
{
    unstall(model->stalled);
    assert_finishes(model->queue);
    assert_memory_equal(model->got, model->expected, model->read_count * sizeof *model->got);
    model->read_count = 0;
    uint64_t committed = 0;
    for (size_t i = 0; i < PAGES; i++)
        committed += model->is_committed[i];
    assert_eventually(live_bytes(the.device) == committed * page_size());
}

/* The queue is stalled, so decommits pile up behind the reads and commits cancel parts of them. */
TEST(random_commits_and_decommits_match_the_model)
{
    const uint64_t page = page_size();
    page_model model = {.buffer = a_reservation(the.device, PAGES * page), .queue = a_queue(the.device)};
    uint64_t seed = first_seed();
    for (int round = 0; round < 25; round++) {
        model.stalled = stall(model.queue);
        for (uint64_t steps = random_below(&seed, MAX_READS); steps > 0; steps--) {
            const uint64_t first = random_below(&seed, PAGES);
            const dvb_run run = {.first = first, .end = dvb_min(first + 1 + random_below(&seed, 6), PAGES)};
            const uint64_t choice = random_below(&seed, 4);
            if (choice == 0) {
                commit_and_stamp(&model, run, &seed);
            } else if (choice == 1) {
                assert_ok(devbuf_buffer_decommit(model.buffer, run.first * page, (run.end - run.first) * page));
                memset(model.is_committed + run.first, false, run.end - run.first);
            } else {
                read_stamp(&model, run.first);
            }
        }
        run_queue_and_compare(&model);
    }
}

typedef struct racer {
    devbuf_buffer *buffer;
    devbuf_pool *pool;
    devbuf_queue *queues[2];
    uint64_t page, seed;
    _Atomic bool *is_over;
} racer;

static devbuf_status enqueue_fills(void *argument)
{
    racer *self = argument;
    for (int count = 1; !*self->is_over; count++) {
        const devbuf_status status = devbuf_queue_fill(self->queues[0], self->buffer, self->page - 4, 8, "x", 1, NULL);
        TRY(status == DEVBUF_ERR_RANGE ? DEVBUF_OK : status);
        if (count % 16 == 0)
            TRY(devbuf_queue_finish(self->queues[0], PATIENCE_NS));
    }
    return devbuf_queue_finish(self->queues[0], PATIENCE_NS);
}

/* A page that is taken away too early faults, or fails the queue. */
TEST(work_that_races_a_decommit_is_refused_or_waited_for)
{
    _Atomic bool is_over = false;
    racer self = {.buffer = a_reservation(the.device, 2 * page_size()),
                  .queues = {a_queue(the.device)},
                  .page = page_size(),
                  .is_over = &is_over};
    job *filling = start_job(enqueue_fills, &self);
    devbuf_status status = DEVBUF_OK;
    for (int round = 0; round < 300 && status == DEVBUF_OK; round++) {
        if (round == 150)
            status = devbuf_queue_uses(self.queues[0], self.buffer);
        if (status == DEVBUF_OK && (status = devbuf_buffer_commit(self.buffer, 0, 2 * self.page)) == DEVBUF_OK)
            status = devbuf_buffer_decommit(self.buffer, (round % 2) * self.page, self.page);
    }
    is_over = true;
    assert_ok(join_job(filling));
    assert_ok(status);
}

/* Does a call again while the pool sleeps. */
#define WHEN_AWAKE(call)                                                                                               \
    for (devbuf_status status; (status = (call)) != DEVBUF_OK; pause_ns(MILLISECOND / 20))                             \
    TRY(status == DEVBUF_ERR_UNAVAILABLE ? DEVBUF_OK : status)

static devbuf_status stamp_and_read_block(racer *self)
{
    const uint64_t size = 8 * (1 + random_below(&self->seed, self->page / 4)), stamp = random_next(&self->seed);
    devbuf_queue *writer = self->queues[stamp % 2], *reader = self->queues[stamp / 2 % 2];
    devbuf_buffer *block = NULL;
    devbuf_request request = {0};
    uint64_t got = 0;
    WHEN_AWAKE(devbuf_pool_alloc(self->pool, size, stamp % 3 ? writer : NULL, &block));
    WHEN_AWAKE(devbuf_queue_fill(writer, block, size - 8, 8, &stamp, 8, &request));
    TRY(devbuf_queue_after(reader, request));
    WHEN_AWAKE(devbuf_queue_read(reader, &got, block, size - 8, 8, &request));
    devbuf_buffer_release(block);
    TRY(stamp % 5 ? DEVBUF_OK : devbuf_pool_trim(self->pool, 0));
    TRY(devbuf_request_wait(request, PATIENCE_NS));
    REQUIRE(got == stamp);
    return DEVBUF_OK;
}

static devbuf_status churn_blocks(void *argument)
{
    racer *self = argument;
    while (!*self->is_over)
        TRY(stamp_and_read_block(self));
    return DEVBUF_OK;
}

TEST(allocations_queued_work_releases_and_trims_may_race_sleeps_and_wakes)
{
    enum { THREADS = 3, LIMIT_IN_PAGES = 24 };
    const uint64_t page = page_size();
    _Atomic bool is_over = false;
    devbuf_pool *pool = a_pool_with(the.device, (devbuf_pool_options){.limit = LIMIT_IN_PAGES * page});
    devbuf_buffer *kept = a_block(pool, 1000, 5), *backup = a_host_buffer(the.device, LIMIT_IN_PAGES * page, 0);
    racer racers[THREADS] = {
        {.pool = pool, .queues = {a_queue(the.device), a_queue(the.device)}, .page = page, .is_over = &is_over}};
    job *jobs[THREADS];
    for (size_t i = THREADS; i-- > 0;) {
        racers[i] = racers[0];
        racers[i].seed = first_seed() * THREADS + i;
        jobs[i] = start_job(churn_blocks, &racers[i]);
    }
    devbuf_status status = DEVBUF_OK;
    uint64_t most_while_asleep = 0;
    for (int round = 0; round < 40 && status == DEVBUF_OK; round++) {
        pause_ns(MILLISECOND / 2);
        status = devbuf_pool_sleep(pool, backup, PATIENCE_NS);
        most_while_asleep = dvb_max(most_while_asleep, live_bytes(the.device));
        if (status == DEVBUF_OK)
            status = devbuf_pool_wake(pool);
    }
    is_over = true;
    assert_ok(status);
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(join_job(jobs[i]));
    assert_int_equal(most_while_asleep, 0);
    assert_int_equal(stats_of(pool).live_blocks, 1);
    assert_buffer_has_seed(kept, 5);
}

TEST(random_allocations_and_sleeps_match_the_model)
{
    enum { SLOTS = 200 }; /* more blocks than one chunk of the pool's bookkeeping holds */
    const uint64_t page = page_size();
    devbuf_pool *pool = a_pool(the.device);
    devbuf_buffer *blocks[SLOTS] = {0}, *backup = a_host_buffer(the.device, 32 * page, 0);
    uint64_t seed = first_seed(), stamps[SLOTS] = {0};
    bool is_asleep = false;
    for (int step = 0; step < 1500; step++) {
        const size_t slot = random_below(&seed, SLOTS);
        if (blocks[slot] && !is_asleep)
            assert_buffer_equals(blocks[slot], devbuf_buffer_size(blocks[slot]) - 8, &stamps[slot], 8);
        devbuf_buffer_release(blocks[slot]);
        const uint64_t size = 8 * (1 + random_below(&seed, slot % 50 ? page / 256 : page / 4));
        assert_int_equal(devbuf_pool_alloc(pool, size, NULL, &blocks[slot]),
                         is_asleep ? DEVBUF_ERR_UNAVAILABLE : DEVBUF_OK);
        stamps[slot] = random_next(&seed);
        if (!is_asleep)
            assert_ok(devbuf_buffer_write(blocks[slot], size - 8, &stamps[slot], 8));
        if (random_below(&seed, 40) == 0)
            assert_ok(devbuf_pool_trim(pool, 0));
        if (random_below(&seed, is_asleep ? 10 : 100) == 0) {
            assert_ok(is_asleep ? devbuf_pool_wake(pool) : devbuf_pool_sleep(pool, backup, 0));
            is_asleep = !is_asleep;
            assert_int_equal(live_bytes(the.device), stats_of(pool).reserved_bytes);
        }
    }
    for (size_t slot = 0; slot < SLOTS; slot++)
        devbuf_buffer_release(blocks[slot]);
}
