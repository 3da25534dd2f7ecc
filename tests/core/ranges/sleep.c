/* Sleeping pools, on the device under test. */
#include "fixture.h"

#include <devbuf/file.h>

static void assert_asleep(devbuf_pool *pool, devbuf_buffer *block)
{
    char byte = 0;
    devbuf_buffer *refused = NULL;
    assert_fails(devbuf_buffer_read(&byte, block, 0, 1), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_fails(devbuf_pool_alloc(pool, 1, NULL, &refused), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_int_equal(stats_of(pool).reserved_bytes, 0);
    assert_int_equal(devbuf_buffer_flags(block), DEVBUF_BUFFER_ASLEEP);
}

TEST(blocks_return_at_their_addresses_from_every_kind_of_backup)
{
    const uint64_t page = page_size(), sizes[] = {100, 3 * page, page + 1, 2 * page, 5000};
    devbuf_pool *pool = a_pool(the.device);
    devbuf_buffer *blocks[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        blocks[i] = a_block(pool, sizes[i], i);
    release_now(blocks[1]);
    const devbuf_native last = native_of(blocks[4]);
    const uint64_t size = stats_of(pool).reserved_bytes;
    devbuf_buffer *backups[] = {a_host_buffer(the.device, size, 9), a_scratch_file(size, DEVBUF_FILE_WRITABLE),
                                a_view(a_blank_buffer(a_device("six"), size + 3), 3, size),
                                a_block(a_pool(a_device("cpu")), size, 9)};
    for (size_t i = 0; i < COUNT_OF(backups); i++) {
        assert_ok(devbuf_pool_sleep(pool, backups[i], PATIENCE_NS));
        release_now(backups[i]);
        assert_int_equal(live_bytes(the.device), 0);
        assert_asleep(pool, blocks[0]);
        assert_int_equal(stats_of(pool).live_blocks, 4);
        assert_ok(devbuf_pool_wake(pool));
        assert_int_equal(live_bytes(the.device), stats_of(pool).reserved_bytes);
        for (size_t j = 0; j < COUNT_OF(sizes); j++)
            if (j != 1)
                assert_buffer_has_seed(blocks[j], j);
    }
    assert_true(native_of(blocks[4]).handle == last.handle && native_of(blocks[4]).offset == last.offset);
    assert_eventually(counters_of(the.device).host_bytes == 0);
    assert_buffer_has_seed(a_block(pool, 4 * page, 7), 7);
}

TEST(every_operation_on_a_sleeping_block_is_refused)
{
    devbuf_pool *pool = a_pool(the.device);
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *block = a_block(pool, 64, 1), *other = a_buffer(the.device, 64, 2);
    assert_ok(devbuf_pool_sleep(pool, NULL, 0));
    assert_fails(devbuf_buffer_write(block, 0, "x", 1), DEVBUF_ERR_UNAVAILABLE, "devbuf_pool_wake");
    assert_fails(devbuf_buffer_fill(a_view(block, 8, 8), 0, 8, "x", 1), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_fails(devbuf_buffer_copy(other, 0, block, 0, 64), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_fails(devbuf_queue_copy(queue, block, 0, other, 0, 64, NULL), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_fails(devbuf_pool_sleep(pool, NULL, 0), DEVBUF_ERR_INVALID, "asleep already");
    assert_ok(devbuf_pool_wake(pool));
    assert_ok(devbuf_pool_wake(pool));
    assert_int_equal(devbuf_buffer_flags(block), 0);
    assert_ok(devbuf_queue_copy(queue, block, 0, other, 0, 64, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(block, 2);
}

TEST(blocks_released_during_a_sleep_get_no_memory_unless_the_pool_keeps_it)
{
    const uint64_t page = page_size();
    for (uint32_t flags = 0; flags <= DEVBUF_POOL_KEEP; flags += DEVBUF_POOL_KEEP) {
        devbuf_pool *pool = a_pool_with(the.device, (devbuf_pool_options){.flags = flags});
        devbuf_buffer *first = a_block(pool, 2 * page, 1), *second = a_block(pool, page, 2);
        assert_ok(devbuf_pool_sleep(pool, a_host_buffer(the.device, 3 * page, 0), PATIENCE_NS));
        release_now(first);
        assert_asleep(pool, second);
        assert_ok(devbuf_pool_wake(pool));
        assert_int_equal(stats_of(pool).reserved_bytes, flags ? 3 * page : page);
        assert_buffer_has_seed(second, 2);
    }
}

TEST(a_pool_may_end_while_it_sleeps)
{
    devbuf_pool *pool = a_pool(the.device);
    devbuf_buffer *block = a_block(pool, 100, 1), *backup = a_host_buffer(the.device, page_size(), 0);
    assert_ok(devbuf_pool_sleep(pool, backup, PATIENCE_NS));
    assert_ok(devbuf_pool_trim(pool, 0));
    release_now(backup);
    release_now(pool);
    assert_eventually(counters_of(the.device).host_bytes == 0);
    release_now(block);
    assert_int_equal(live_bytes(the.device), 0);
}

typedef struct sleeper {
    devbuf_pool *pool;
    devbuf_buffer *backup;
} sleeper;

static devbuf_status sleep_patiently(void *argument)
{
    const sleeper *self = argument;
    return devbuf_pool_sleep(self->pool, self->backup, PATIENCE_NS);
}

TEST(a_sleep_waits_for_work_on_live_and_released_blocks_and_survives_a_timeout)
{
    sleeper self = {.pool = a_pool(the.device), .backup = a_host_buffer(the.device, page_size(), 0)};
    devbuf_buffer *live = a_block(self.pool, 64, 1), *released = a_block(self.pool, 64, 2);
    devbuf_queue *writer = a_queue(the.device), *reader = a_queue(the.device);
    devbuf_condition *writer_stall = stall(writer), *reader_stall = stall(reader);
    unsigned char got[64];
    assert_ok(devbuf_queue_read(reader, got, released, 0, 64, NULL));
    release_now(released);
    assert_fails(devbuf_pool_sleep(self.pool, self.backup, MILLISECOND), DEVBUF_ERR_TIMEOUT, "queued work");
    assert_buffer_has_seed(live, 1);

    assert_ok(devbuf_queue_fill(writer, live, 0, 64, "w", 1, NULL));
    unstall(reader_stall);
    assert_finishes(reader);
    assert_memory_equal(got, some_bytes(64, 2), 64);
    assert_fails(devbuf_pool_sleep(self.pool, self.backup, 0), DEVBUF_ERR_TIMEOUT, "queued work");
    job *sleeping = start_job(sleep_patiently, &self);
    assert_eventually(devbuf_pool_wake(self.pool) == DEVBUF_ERR_UNAVAILABLE);
    unstall(writer_stall);
    assert_ok(join_job(sleeping));
    assert_ok(devbuf_pool_wake(self.pool));
    assert_buffer_is_all(live, 'w');
}

TEST(a_declared_use_holds_a_sleep_up_and_an_unrelated_queue_does_not)
{
    devbuf_pool *pool = a_pool(the.device);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_queue_uses(queue, a_block(pool, 64, 1)));
    stall(a_queue(the.device));
    devbuf_condition *stalled = stall(queue);
    assert_fails(devbuf_pool_sleep(pool, NULL, MILLISECOND), DEVBUF_ERR_TIMEOUT, "queued work");
    unstall(stalled);
    assert_ok(devbuf_pool_sleep(pool, NULL, PATIENCE_NS));
}

TEST(a_second_sleep_names_its_cause_although_its_backup_is_sized_from_the_stats)
{
    devbuf_pool *pool = a_pool(the.device);
    a_block(pool, 64, 1);
    assert_ok(devbuf_pool_sleep(pool, NULL, 0));
    devbuf_buffer *backup = a_host_buffer(the.device, stats_of(pool).reserved_bytes, 0);
    assert_fails(devbuf_pool_sleep(pool, backup, 0), DEVBUF_ERR_INVALID, "asleep already");
}

TEST(two_pools_cannot_sleep_in_one_backup_at_a_time)
{
    devbuf_pool *first = a_pool(the.device), *second = a_pool(the.device);
    devbuf_buffer *first_block = a_block(first, 64, 1), *second_block = a_block(second, 64, 2);
    devbuf_buffer *backup = a_host_buffer(the.device, stats_of(first).reserved_bytes, 0);
    assert_ok(devbuf_pool_sleep(first, backup, PATIENCE_NS));
    assert_fails(devbuf_pool_sleep(second, backup, PATIENCE_NS), DEVBUF_ERR_INVALID, "another sleeping pool");
    assert_ok(devbuf_pool_wake(first));
    assert_ok(devbuf_pool_sleep(second, backup, PATIENCE_NS));
    assert_ok(devbuf_pool_wake(second));
    assert_buffer_has_seed(first_block, 1);
    assert_buffer_has_seed(second_block, 2);
}

TEST(the_timeout_of_a_sleep_covers_the_prior_use_of_its_backup)
{
    const uint64_t page = page_size();
    devbuf_device *cpu = a_device("cpu");
    devbuf_pool *pool = a_pool(the.device);
    devbuf_pool *backups = a_pool_with(cpu, (devbuf_pool_options){.flags = DEVBUF_POOL_QUEUE_ORDERED});
    devbuf_queue *queue = a_queue(cpu);
    devbuf_buffer *block = a_block(pool, page, 1), *earlier = a_block(backups, page, 2), *backup = NULL;
    devbuf_condition *stalled = stall(queue);
    assert_ok(devbuf_queue_fill(queue, earlier, 0, page, "x", 1, NULL));
    release_now(earlier);
    assert_ok(devbuf_pool_alloc(backups, page, queue, &backup));
    keep(KEPT_BUFFER, backup);

    assert_fails(devbuf_pool_sleep(pool, backup, MILLISECOND), DEVBUF_ERR_TIMEOUT, "queued work");
    unstall(stalled);
    assert_ok(devbuf_pool_sleep(pool, backup, PATIENCE_NS));
    assert_finishes(queue);
    assert_ok(devbuf_pool_wake(pool));
    assert_buffer_has_seed(block, 1);
}

static devbuf_status sleep_in_call(void *pool, devbuf_status so_far)
{
    REQUIRE(devbuf_pool_sleep(pool, NULL, 0) == DEVBUF_ERR_INVALID && strstr(devbuf_last_error(), "queued call"));
    return so_far;
}

TEST(a_sleep_that_is_refused_leaves_the_pool_whole)
{
    const uint64_t page = page_size();
    devbuf_pool *pool = a_pool(the.device);
    devbuf_buffer *block = a_block(pool, page, 1);
    devbuf_queue *queue = a_queue(the.device);
    assert_fails(devbuf_pool_sleep(NULL, NULL, 0), DEVBUF_ERR_INVALID, "pool is NULL");
    assert_fails(devbuf_pool_wake(NULL), DEVBUF_ERR_INVALID, "pool is NULL");
    assert_fails(devbuf_pool_sleep(pool, block, 0), DEVBUF_ERR_INVALID, "own blocks");
    assert_fails(devbuf_pool_sleep(pool, a_host_buffer(the.device, page - 1, 0), 0), DEVBUF_ERR_RANGE,
                 "reserved_bytes");
    assert_fails(devbuf_pool_sleep(pool, a_scratch_file(page, 0), 0), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_pool_sleep(pool, a_reservation(the.device, page), 0), DEVBUF_ERR_RANGE, "not committed");
    assert_ok(devbuf_queue_call_host(queue, sleep_in_call, pool, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(block, 1);
    assert_buffer_has_seed(a_block(pool, page, 2), 2);
}

TEST(a_pool_with_slabs_cannot_sleep)
{
    const uint32_t flags[] = {DEVBUF_POOL_SLABS, DEVBUF_POOL_HOST, DEVBUF_POOL_DEBUG};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        assert_fails(devbuf_pool_sleep(a_pool_with(the.device, (devbuf_pool_options){.flags = flags[i]}), NULL, 0),
                     DEVBUF_ERR_UNSUPPORTED, "slabs");

    devbuf_pool *pool = a_pool_with(the.device, (devbuf_pool_options){.limit = page_size() + 4 * KIB});
    devbuf_buffer *in_range = a_block(pool, page_size(), 1), *in_slab = a_block(pool, KIB, 2);
    assert_fails(devbuf_pool_sleep(pool, NULL, 0), DEVBUF_ERR_UNSUPPORTED, "lies in a slab");
    assert_buffer_has_seed(in_range, 1);
    release_now(in_slab);
    assert_ok(devbuf_pool_sleep(pool, NULL, 0));
    assert_int_equal(live_bytes(the.device), 0);
}

static bool sleep_under_pressure(void *user, devbuf_pool *pool, uint64_t size)
{
    (void)user, (void)size;
    return devbuf_pool_sleep(pool, NULL, PATIENCE_NS) == DEVBUF_OK;
}

TEST(a_pressure_callback_may_put_its_own_pool_to_sleep)
{
    devbuf_pool *pool =
        a_pool_with(the.device, (devbuf_pool_options){.limit = page_size(), .on_pressure = sleep_under_pressure});
    devbuf_buffer *block = a_block(pool, page_size(), 1), *refused = NULL;
    assert_fails(devbuf_pool_alloc(pool, 1, NULL, &refused), DEVBUF_ERR_UNAVAILABLE, "asleep");
    assert_asleep(pool, block);
}
