/* Reuse in queue order, on the device under test. */
#include "fixture.h"

static const uint64_t BLOCK = 4 * MIB;

/* A queue that the test holds up: by an unmet wait, or by a call, which the pool must take to end by itself. */
typedef struct held_queue {
    devbuf_queue *queue;
    devbuf_condition *go;
} held_queue;

static devbuf_status wait_for_go(void *go, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    return so_far == DEVBUF_OK ? devbuf_condition_wait(go, 1, PATIENCE_NS) : so_far;
}

static held_queue stall(devbuf_device *device)
{
    const held_queue held = {make_queue(device), make_condition(devbuf_device_env(device))};
    assert_ok(devbuf_queue_after(held.queue, (devbuf_request){held.go, 1}));
    return held;
}

static held_queue keep_busy(devbuf_device *device)
{
    const held_queue held = {make_queue(device), make_condition(devbuf_device_env(device))};
    assert_ok(devbuf_queue_call(held.queue, wait_for_go, held.go, NULL));
    return held;
}

static void let_finish(held_queue held)
{
    assert_ok(devbuf_condition_set(held.go, 1));
    assert_ok(devbuf_queue_finish(held.queue, PATIENCE_NS));
    devbuf_queue_release(held.queue);
    devbuf_condition_release(held.go);
}

static devbuf_buffer *take_filled(devbuf_pool *pool, uint64_t size, devbuf_queue *queue, char byte)
{
    devbuf_buffer *block = take(pool, size, queue);
    assert_ok(devbuf_queue_fill(queue, block, 0, size, &byte, 1, NULL));
    return block;
}

static void a_stalled_copy_still_delivers_the_old_bytes(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_queue *other = make_queue(*state);
    devbuf_buffer *old = take_filled(pool, BLOCK, other, 'o'), *copy = take(pool, BLOCK, NULL), *view = NULL;
    assert_ok(devbuf_queue_finish(other, PATIENCE_NS));
    const held_queue held = stall(*state);
    assert_ok(devbuf_buffer_view(old, 0, BLOCK, &view));
    assert_ok(devbuf_queue_copy(held.queue, copy, 0, view, 0, BLOCK, NULL));
    devbuf_buffer_release(view);
    devbuf_buffer_release(old);
    assert_int_equal(stats_of(pool).pending_bytes, BLOCK);

    devbuf_buffer *fresh = take_filled(pool, BLOCK, other, 'n');
    devbuf_queue_release(other);
    let_finish(held);
    assert_filled(copy, 'o');
    assert_int_equal(stats_of(pool).pending_bytes, 0);
    devbuf_buffer_release(fresh);
    devbuf_buffer_release(copy);
    devbuf_pool_release(pool);
}

static void a_request_too_large_to_meet_loses_no_dependency(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.limit = 4 * BLOCK});
    const held_queue held = stall(*state);
    devbuf_queue *second = make_queue(*state), *third = make_queue(*state);
    devbuf_buffer_release(take_filled(pool, BLOCK, held.queue, 'a'));
    devbuf_buffer *block = NULL;
    assert_fails(devbuf_pool_alloc(pool, 4 * BLOCK, second, &block), DEVBUF_ERR_NO_MEMORY, "4.0 MiB pending");
    block = take_filled(pool, BLOCK, third, 'c');
    devbuf_queue_release(second);
    devbuf_queue_release(third);
    let_finish(held);
    assert_filled(block, 'c');
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
}

static void a_block_of_a_released_queue_is_reused(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    const held_queue held = stall(*state);
    devbuf_buffer_release(take_filled(pool, BLOCK, held.queue, 'a'));
    devbuf_queue_release(held.queue);
    devbuf_condition_release(held.go);
    devbuf_queue *next = make_queue(*state);
    devbuf_buffer_release(take_filled(pool, BLOCK, next, 'b'));
    assert_int_equal(stats_of(pool).backend_allocations, 1);
    devbuf_pool_release(pool);
    devbuf_queue_release(next);
}

static void one_stalled_queue_stops_no_other_from_reusing(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    const held_queue held = stall(*state);
    devbuf_buffer_release(take_filled(pool, 64 * KIB, held.queue, 'a'));
    devbuf_queue *busy = make_queue(*state);
    uint64_t reserved = 0;
    for (int round = 0; round < 10000; round++) {
        const bool does_work = round % 100 == 0;
        devbuf_buffer_release(does_work ? take_filled(pool, 64 * KIB, busy, 'b') : take(pool, 64 * KIB, busy));
        if (does_work)
            assert_ok(devbuf_queue_finish(busy, PATIENCE_NS));
        if (round == 0)
            reserved = stats_of(pool).reserved_bytes;
    }
    assert_int_equal(stats_of(pool).reserved_bytes, reserved);
    devbuf_queue_release(busy);
    let_finish(held);
    devbuf_pool_release(pool);
}

static void a_busy_queue_gets_its_block_back_unless_the_cpu_reaches_it(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    const held_queue held = keep_busy(*state);
    devbuf_buffer *block = take_filled(pool, BLOCK, held.queue, 'a');
    const bool cpu_reaches = devbuf_buffer_host_pointer(block) != NULL;
    devbuf_buffer_release(block);
    block = take(pool, BLOCK, held.queue);
    assert_int_equal(stats_of(pool).pending_bytes, cpu_reaches ? BLOCK : 0);

    /* Work from elsewhere must wait for the fill that came with the block. */
    devbuf_queue *other = make_queue(*state);
    devbuf_request filled;
    assert_ok(devbuf_queue_fill(other, block, 0, BLOCK, "b", 1, &filled));
    if (!cpu_reaches)
        assert_fails(devbuf_request_wait(filled, 20000000), DEVBUF_ERR_TIMEOUT, "");
    let_finish(held);
    devbuf_queue_release(other);
    assert_filled(block, 'b');
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
}

static void a_block_behind_an_unmet_wait_is_neither_reused_nor_awaited(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.limit = BLOCK + 4 * KIB});
    const held_queue held = stall(*state);
    devbuf_buffer_release(take_filled(pool, BLOCK, held.queue, 'a'));
    devbuf_buffer *block = NULL;
    assert_fails(devbuf_pool_alloc(pool, BLOCK, held.queue, &block), DEVBUF_ERR_NO_MEMORY, "pending");
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_true(counters_of(*state).live_bytes >= BLOCK);

    /* With the wait met, running out means waiting for the fill. */
    assert_ok(devbuf_condition_set(held.go, 1));
    block = take(pool, BLOCK, NULL);
    assert_filled(block, 'a');
    devbuf_buffer_release(block);
    let_finish(held);
    devbuf_pool_release(pool);
}

static void a_queues_blocks_join_with_the_free_ones_between_them(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_buffer_release(take(pool, 4 * BLOCK, NULL));
    const held_queue held = keep_busy(*state);
    devbuf_buffer *blocks[4];
    for (int i = 0; i < 4; i++)
        blocks[i] = take(pool, BLOCK, i % 2 ? held.queue : NULL);
    const bool cpu_reaches = devbuf_buffer_host_pointer(blocks[0]) != NULL;
    for (int i = 0; i < 4; i++)
        devbuf_buffer_release(blocks[i]);
    devbuf_buffer *joined = take(pool, 3 * BLOCK + 256, held.queue);
    assert_int_equal(stats_of(pool).backend_allocations, cpu_reaches ? 2 : 1);
    devbuf_buffer_release(joined);
    let_finish(held);
    devbuf_pool_release(pool);
}

static void a_block_used_on_two_queues_waits_for_both(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    const held_queue first = keep_busy(*state), second = keep_busy(*state);
    devbuf_buffer *block = take(pool, BLOCK, first.queue);
    assert_ok(devbuf_queue_uses(second.queue, block));
    devbuf_buffer_release(block);
    block = take(pool, BLOCK, first.queue);
    let_finish(first);
    devbuf_buffer_release(block);
    assert_int_equal(stats_of(pool).pending_bytes, BLOCK);
    devbuf_pool_release(pool);
    assert_true(counters_of(*state).live_bytes >= BLOCK);
    let_finish(second);
}

static void a_queue_ordered_pool_does_not_reuse_a_block_that_another_queue_uses(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.flags = DEVBUF_POOL_QUEUE_ORDERED});
    devbuf_buffer *old = take(pool, BLOCK, NULL), *copy = take(pool, BLOCK, NULL);
    assert_ok(devbuf_buffer_fill(old, 0, BLOCK, "o", 1));
    const held_queue writer = stall(*state), reader = stall(*state);
    assert_ok(devbuf_queue_uses(writer.queue, old));
    assert_ok(devbuf_queue_copy(reader.queue, copy, 0, old, 0, BLOCK, NULL));
    devbuf_buffer_release(old);
    devbuf_buffer *fresh = take_filled(pool, BLOCK, writer.queue, 'n');
    assert_int_equal(stats_of(pool).pending_bytes, BLOCK);
    let_finish(writer);
    let_finish(reader);
    assert_filled(copy, 'o');
    devbuf_buffer_release(fresh);
    devbuf_buffer_release(copy);
    devbuf_pool_release(pool);
}

typedef struct inner_alloc {
    devbuf_pool *pool;
    devbuf_queue *queue;
    devbuf_status status;
} inner_alloc;

static devbuf_status alloc_in_call(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    inner_alloc *inner = user;
    devbuf_buffer *block = NULL;
    inner->status = devbuf_pool_alloc(inner->pool, BLOCK, inner->queue, &block);
    devbuf_buffer_release(block);
    return so_far;
}

static void a_call_neither_takes_nor_awaits_a_block_of_later_work(void **state)
{
    const held_queue held = keep_busy(*state);
    inner_alloc inner = {make_pool(*state, (devbuf_pool_options){.limit = BLOCK + 4 * KIB}), held.queue};
    assert_ok(devbuf_queue_call(held.queue, alloc_in_call, &inner, NULL));
    devbuf_buffer_release(take_filled(inner.pool, BLOCK, held.queue, 'a'));
    let_finish(held);
    assert_int_equal(inner.status, DEVBUF_ERR_NO_MEMORY);
    devbuf_pool_release(inner.pool);
}

/* Two blocks in turn, each written by a blocking call, which must wait for neither this call nor a later one. */
static devbuf_status use_scratch(void *user, void *native_stream, devbuf_status status)
{
    (void)native_stream;
    const inner_alloc *inner = user;
    for (int i = 0; i < 2 && status == DEVBUF_OK; i++) {
        devbuf_buffer *block = NULL;
        status = devbuf_pool_alloc(inner->pool, BLOCK, inner->queue, &block);
        if (status == DEVBUF_OK)
            status = devbuf_buffer_write(block, 0, "scratch", 8);
        devbuf_buffer_release(block);
    }
    return status;
}

static void calls_reuse_their_scratch_memory_whatever_is_queued_behind(void **state)
{
    const held_queue held = stall(*state);
    devbuf_pool_options options = {.limit = BLOCK + 4 * KIB};
    /* What a kernel may still use is not handed out again within the call, if the CPU reaches it. */
    const uint64_t both = DEVBUF_CAN_STREAM | DEVBUF_CAN_HOST_POINTER;
    if ((info_of(*state).abilities & both) == both)
        options.limit += BLOCK;
    inner_alloc inner = {make_pool(*state, options), held.queue};
    for (int i = 0; i < 20; i++)
        assert_ok(devbuf_queue_call(held.queue, use_scratch, &inner, NULL));
    let_finish(held);
    devbuf_pool_release(inner.pool);
}

static void two_calls_that_want_each_others_blocks_do_not_hang(void **state)
{
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){.limit = 2 * BLOCK + 4 * KIB});
    const held_queue held[2] = {keep_busy(*state), keep_busy(*state)};
    inner_alloc inner[2] = {{pool, held[0].queue}, {pool, held[1].queue}};
    devbuf_buffer *blocks[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(devbuf_queue_call(held[i].queue, alloc_in_call, &inner[i], NULL));
        blocks[i] = take_filled(pool, BLOCK, held[i].queue, 'a');
    }
    for (int i = 0; i < 2; i++)
        devbuf_buffer_release(blocks[i]);
    assert_ok(devbuf_condition_set(held[0].go, 1));
    let_finish(held[1]);
    let_finish(held[0]);
    assert_true(inner[0].status == DEVBUF_ERR_NO_MEMORY || inner[1].status == DEVBUF_ERR_NO_MEMORY);
    devbuf_pool_release(pool);
}

static void two_shared_streams_can_write_each_others_reused_blocks(void **state)
{
    if (!(info_of(*state).abilities & DEVBUF_CAN_STREAM))
        skip();
    devbuf_pool *pool = make_pool(*state, (devbuf_pool_options){0});
    devbuf_queue *queues[2] = {make_queue(*state), make_queue(*state)};
    devbuf_buffer *blocks[2];
    for (int i = 0; i < 2; i++) {
        void *native = NULL;
        assert_ok(devbuf_queue_native(queues[i], PATIENCE_NS, &native));
        blocks[i] = take(pool, BLOCK, queues[i]);
    }
    for (int i = 0; i < 2; i++) {
        devbuf_buffer_release(blocks[i]);
        blocks[i] = take(pool, BLOCK, queues[i]);
    }
    for (int i = 0; i < 2; i++)
        assert_ok(devbuf_queue_fill(queues[i], blocks[!i], 0, BLOCK, "x", 1, NULL));
    for (int i = 0; i < 2; i++) {
        assert_ok(devbuf_queue_finish(queues[i], PATIENCE_NS));
        assert_filled(blocks[!i], 'x');
        devbuf_buffer_release(blocks[!i]);
    }
    devbuf_pool_release(pool);
    devbuf_queue_release(queues[0]);
    devbuf_queue_release(queues[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(a_stalled_copy_still_delivers_the_old_bytes),
        pool_test(a_request_too_large_to_meet_loses_no_dependency),
        pool_test(a_block_of_a_released_queue_is_reused),
        pool_test(one_stalled_queue_stops_no_other_from_reusing),
        pool_test(a_busy_queue_gets_its_block_back_unless_the_cpu_reaches_it),
        pool_test(a_block_behind_an_unmet_wait_is_neither_reused_nor_awaited),
        pool_test(a_queues_blocks_join_with_the_free_ones_between_them),
        pool_test(a_block_used_on_two_queues_waits_for_both),
        pool_test(a_queue_ordered_pool_does_not_reuse_a_block_that_another_queue_uses),
        pool_test(a_call_neither_takes_nor_awaits_a_block_of_later_work),
        pool_test(calls_reuse_their_scratch_memory_whatever_is_queued_behind),
        pool_test(two_calls_that_want_each_others_blocks_do_not_hang),
        pool_test(two_shared_streams_can_write_each_others_reused_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
