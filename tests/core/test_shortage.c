/* A pool at its limit: an allocation waits for what will come back, and never hangs. */
#include "harness/jobs.h"

#include <stdatomic.h>

static const uint64_t BLOCK = 256 * KIB;

/* Far below the time after which an allocation gives up on work that it cannot see into. */
static const uint64_t PROMPTLY = 5000 * MILLISECOND;

static devbuf_pool *a_pool_of(devbuf_device *device, devbuf_pool_options options)
{
    devbuf_pool *pool = NULL;
    options.struct_size = sizeof options;
    assert_ok(devbuf_pool_create(device, &options, &pool));
    return keep(KEPT_POOL, pool);
}

static devbuf_pool *a_pool_for(devbuf_device *device, uint64_t blocks)
{
    return a_pool_of(device, (devbuf_pool_options){.limit = blocks * BLOCK + 4 * KIB});
}

static devbuf_buffer *take(devbuf_pool *pool, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, BLOCK, queue, &block));
    return block;
}

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

/* Holds a queue up in a way that devbuf cannot see, as a long computation does. */
static devbuf_status compute_until(void *flag, devbuf_status so_far)
{
    while (!atomic_load((atomic_bool *)flag))
        pause_ns(MILLISECOND / 5);
    return so_far;
}

static atomic_bool *keep_busy(devbuf_queue *queue)
{
    atomic_bool *flag = keep(KEPT_MEMORY, calloc(1, sizeof *flag));
    assert_ok(devbuf_queue_call_host(queue, compute_until, flag, NULL));
    return flag;
}

typedef struct allocation {
    devbuf_pool *pool;
    devbuf_status status;
    devbuf_buffer *kept;
} allocation;

static devbuf_status allocate(void *user)
{
    allocation *a = user;
    devbuf_buffer *block = NULL;
    a->status = devbuf_pool_alloc(a->pool, BLOCK, NULL, &block);
    devbuf_buffer_release(block);
    return a->status;
}

static devbuf_status allocate_in_call(void *user, devbuf_status so_far)
{
    allocate(user);
    return so_far;
}

typedef struct traffic {
    devbuf_pool *pool;
    devbuf_queue *queue;
    uint64_t block_size;
    size_t depth; /* steps in flight, up to 64 */
    atomic_bool must_stop;
    devbuf_buffer *cache;
    unsigned evictions;
} traffic;

static devbuf_status compute_briefly(void *user, devbuf_status so_far)
{
    (void)user;
    pause_ns(MILLISECOND);
    return so_far;
}

/* Always has several blocks pending. */
static devbuf_status serve(void *user)
{
    traffic *t = user;
    devbuf_request steps[64] = {0};
    for (size_t i = 0; !t->must_stop; i = (i + 1) % t->depth) {
        devbuf_buffer *block = NULL;
        TRY(devbuf_request_wait(steps[i], PATIENCE_NS));
        TRY(devbuf_pool_alloc(t->pool, t->block_size, t->queue, &block));
        TRY(devbuf_queue_call_host(t->queue, compute_briefly, NULL, &steps[i]));
        devbuf_buffer_release(block);
    }
    return DEVBUF_OK;
}

static bool evict(void *user, devbuf_pool *pool, uint64_t size)
{
    (void)pool, (void)size;
    traffic *t = user;
    const bool had_cache = t->cache;
    devbuf_buffer_release(t->cache);
    t->cache = NULL;
    t->evictions++;
    return had_cache;
}

TEST(other_threads_traffic_does_not_keep_an_allocation_waiting)
{
    traffic t = {.queue = a_queue(the.device), .block_size = 4 * KIB, .depth = 8};
    t.pool = a_pool_of(the.device, (devbuf_pool_options){.limit = 32 * MIB, .on_pressure = evict, .user = &t});
    assert_ok(devbuf_pool_alloc(t.pool, 24 * MIB, NULL, &t.cache));
    job *server = start_job(serve, &t);
    assert_eventually(stats_of(t.pool).pending_bytes > 0);

    devbuf_buffer *block = NULL, *second = NULL;
    const devbuf_status oversize = devbuf_pool_alloc(t.pool, GIB, NULL, &block);
    const unsigned evictions_for_oversize = t.evictions;
    const devbuf_status after_eviction = devbuf_pool_alloc(t.pool, 20 * MIB, NULL, &block);
    const devbuf_status with_nothing_to_evict = devbuf_pool_alloc(t.pool, 20 * MIB, NULL, &second);
    t.must_stop = true;
    assert_ok(join_job(server));
    devbuf_buffer_release(block);
    assert_int_equal(oversize, DEVBUF_ERR_NO_MEMORY);
    assert_int_equal(evictions_for_oversize, 0);
    assert_int_equal(after_eviction, DEVBUF_OK);
    assert_int_equal(with_nothing_to_evict, DEVBUF_ERR_NO_MEMORY);
    assert_int_equal(t.evictions, 2);
}

TEST(a_call_does_not_wait_for_a_queue_that_waits_for_its_own_prior_use)
{
    devbuf_device *device = a_device("cpu?strict=on");
    devbuf_queue *compute = a_queue(device), *copies = a_queue(device);
    allocation scratch = {.pool = a_pool_for(device, 2)};
    atomic_bool *go = keep_busy(compute);
    assert_ok(devbuf_queue_call_host(compute, allocate_in_call, &scratch, NULL));
    devbuf_buffer_release(take(scratch.pool, compute));
    devbuf_buffer *input = keep(KEPT_BUFFER, take(scratch.pool, compute));
    assert_ok(devbuf_queue_fill(copies, input, 0, BLOCK, "i", 1, NULL));
    devbuf_buffer_release(take(scratch.pool, copies));
    *go = true;
    assert_ok(devbuf_queue_finish(copies, PROMPTLY));
    assert_int_equal(scratch.status, DEVBUF_ERR_NO_MEMORY);
    assert_buffer_is_all(input, 'i');
}

TEST(calls_that_wait_for_each_other_through_two_pools_do_not_hang)
{
    devbuf_queue *queues[2] = {a_queue(the.device), a_queue(the.device)};
    allocation inner[2] = {{.pool = a_pool_for(the.device, 1)}, {.pool = a_pool_for(the.device, 1)}};
    atomic_bool *go[2];
    for (int i = 0; i < 2; i++) {
        go[i] = keep_busy(queues[i]);
        assert_ok(devbuf_queue_call_host(queues[i], allocate_in_call, &inner[i], NULL));
        devbuf_buffer_release(take(inner[!i].pool, queues[i]));
    }
    *go[0] = *go[1] = true;
    assert_ok(devbuf_queue_finish(queues[0], PROMPTLY));
    assert_ok(devbuf_queue_finish(queues[1], PROMPTLY));
    assert_true(inner[0].status == DEVBUF_ERR_NO_MEMORY || inner[1].status == DEVBUF_ERR_NO_MEMORY);
}

static devbuf_status await_condition(void *condition, devbuf_status so_far)
{
    TRY(so_far);
    return devbuf_condition_wait(condition, 1, PATIENCE_NS);
}

TEST(a_call_that_waits_for_the_allocating_thread_is_not_waited_for)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *later = a_condition();
    allocation a = {.pool = a_pool_for(the.device, 1)};
    assert_ok(devbuf_queue_call_host(queue, await_condition, later, NULL));
    devbuf_buffer_release(take(a.pool, queue));
    const uint64_t start = dvb_now();
    assert_fails(allocate(&a), DEVBUF_ERR_NO_MEMORY, "pending");
    assert_true(dvb_now() - start < PROMPTLY);
    assert_ok(devbuf_condition_signal(later, 1));
    assert_finishes(queue);
}

TEST(a_block_behind_another_queue_is_waited_for_unless_that_one_needs_a_signal)
{
    devbuf_queue *leader = a_queue(the.device), *follower = a_queue(the.device);
    allocation a = {.pool = a_pool_for(the.device, 1)};
    atomic_bool *go = keep_busy(leader);
    assert_ok(devbuf_queue_after(follower, mark_of(leader)));
    devbuf_buffer_release(take(a.pool, follower));
    job *waiter = start_job(allocate, &a);
    await_sleep(waiter);
    *go = true;
    assert_ok(join_job(waiter));

    devbuf_condition *signal = stall(leader);
    assert_ok(devbuf_queue_after(follower, mark_of(leader)));
    devbuf_buffer_release(take(a.pool, follower));
    assert_fails(allocate(&a), DEVBUF_ERR_NO_MEMORY, "pending");
    unstall(signal);
    assert_ok(devbuf_queue_finish(follower, PATIENCE_NS));
}

static devbuf_status allocate_and_keep(void *user)
{
    allocation *a = user;
    return devbuf_pool_alloc(a->pool, BLOCK, NULL, &a->kept);
}

TEST(a_newcomer_does_not_take_the_block_that_another_allocation_waits_for)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_pool *pool = a_pool_for(the.device, 1);
    atomic_bool *go = keep_busy(queue);
    devbuf_buffer_release(take(pool, queue));
    allocation first = {.pool = pool};
    job *waiter = start_job(allocate_and_keep, &first);
    pause_ns(50 * MILLISECOND);
    await_sleep(waiter);
    *go = true;
    assert_fails(allocate(&(allocation){.pool = pool}), DEVBUF_ERR_NO_MEMORY, "");
    assert_ok(join_job(waiter));
    devbuf_buffer_release(first.kept);
}

static void count_suggestions(void *count, devbuf_log_level level, const char *message)
{
    *(unsigned *)count += level == DEVBUF_LOG_WARNING && strstr(message, "DEVBUF_POOL_QUEUE_ORDERED");
}

TEST(a_queue_ordered_pool_holds_one_activation_however_far_ahead_layers_are_enqueued)
{
    enum { LAYERS = 20 };
    const uint64_t size = 2 * MIB;
    static unsigned suggestions;
    const devbuf_env_options options = {
        .struct_size = sizeof options, .log = count_suggestions, .log_user = &suggestions};
    devbuf_env *env = NULL;
    assert_ok(devbuf_env_create(&options, &env));
    assert_ok(devbuf_env_load_plugins(keep(KEPT_ENV, env), NULL));
    devbuf_device *device = keep(KEPT_DEVICE, open_device(env, "cpu"));
    devbuf_queue *queue = a_queue(device);
    for (uint32_t flags = DEVBUF_POOL_QUEUE_ORDERED, round = 0; round < 2; round++, flags = 0) {
        devbuf_pool *pool = a_pool_of(device, (devbuf_pool_options){.flags = flags});
        unsigned char seen[LAYERS];
        devbuf_condition *go = stall(queue);
        for (unsigned char layer = 0; layer < (unsigned char)LAYERS; layer++) {
            devbuf_buffer *activation = NULL;
            assert_ok(devbuf_pool_alloc(pool, size, queue, &activation));
            assert_ok(devbuf_queue_fill(queue, activation, 0, size, &layer, 1, NULL));
            assert_ok(devbuf_queue_read(queue, &seen[layer], activation, size - 1, 1, NULL));
            devbuf_buffer_release(activation);
        }
        unstall(go);
        assert_finishes(queue);
        for (unsigned char layer = 0; layer < (unsigned char)LAYERS; layer++)
            assert_int_equal(seen[layer], layer);
        assert_int_equal(stats_of(pool).peak_reserved_bytes, flags ? size : LAYERS * size);
        assert_int_equal(suggestions, !flags);
    }
}

TEST(a_blocking_write_to_a_queue_ordered_block_waits_for_its_prior_use)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_pool *pool = a_pool_of(the.device, (devbuf_pool_options){.flags = DEVBUF_POOL_QUEUE_ORDERED});
    devbuf_buffer *block = take(pool, queue);
    for (int i = 0; i < 20; i++)
        assert_ok(devbuf_queue_call_host(queue, compute_briefly, NULL, NULL));
    assert_ok(devbuf_queue_fill(queue, block, 0, BLOCK, "o", 1, NULL));
    devbuf_buffer_release(block);
    block = keep(KEPT_BUFFER, take(pool, queue));
    assert_ok(devbuf_buffer_write(block, 0, "new", 3));
    assert_finishes(queue);
    assert_buffer_equals(block, 0, "newo", 4);
}

TEST(the_new_flags_keep_one_range_and_a_keeping_pool_gives_nothing_back)
{
    const uint32_t flags[] = {DEVBUF_POOL_QUEUE_ORDERED, DEVBUF_POOL_KEEP};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        mock *m = a_mock();
        devbuf_device *device = a_device_of(m, "");
        devbuf_pool *pool = a_pool_of(device, (devbuf_pool_options){.flags = flags[i]});
        devbuf_buffer_release(take(pool, NULL));
        assert_int_equal(mock_calls(m, MOCK_RESERVE), 1);
        assert_int_equal(mock_calls(m, MOCK_MALLOC), 0);
        assert_ok(devbuf_pool_trim(pool, 0));
        assert_int_equal(counters_of(device).live_bytes, flags[i] == DEVBUF_POOL_KEEP ? BLOCK : 0);
        release_now(pool);
        assert_int_equal(counters_of(device).live_bytes, 0);
    }
    const devbuf_pool_options both = {.struct_size = sizeof both, .flags = DEVBUF_POOL_KEEP | DEVBUF_POOL_DEBUG};
    devbuf_pool *pool = NULL;
    assert_fails(devbuf_pool_create(the.device, &both, &pool), DEVBUF_ERR_INVALID, "KEEP");
}

static void free_the_queue(atomic_bool *flag, job *waiter)
{
    pause_ns(30 * MILLISECOND); /* long enough for the allocation to look again */
    *flag = true;
    assert_ok(join_job(waiter));
}

TEST(a_neighbours_release_does_not_hide_the_block_that_an_allocation_waits_for)
{
    devbuf_device *device = a_device("cpu?strict=on");
    devbuf_queue *queue = a_queue(device);
    allocation a = {.pool = a_pool_for(device, 2)};
    atomic_bool *go = keep_busy(queue);
    devbuf_buffer *awaited = take(a.pool, queue), *neighbour = take(a.pool, queue);
    devbuf_buffer_release(awaited);
    job *waiter = start_job(allocate, &a);
    pause_ns(30 * MILLISECOND);
    await_sleep(waiter);
    devbuf_buffer_release(neighbour);
    free_the_queue(go, waiter);
}

TEST(a_wait_for_another_queue_stops_counting_once_that_queue_has_its_signal)
{
    devbuf_queue *leader = a_queue(the.device), *follower = a_queue(the.device);
    allocation a = {.pool = a_pool_for(the.device, 1)};
    devbuf_condition *signal = stall(leader);
    atomic_bool *go = keep_busy(leader);
    assert_ok(devbuf_queue_after(follower, mark_of(leader)));
    devbuf_buffer_release(take(a.pool, follower));
    unstall(signal);
    free_the_queue(go, start_job(allocate, &a));
}

TEST(small_allocations_do_not_starve_a_large_one)
{
    traffic t = {.pool = a_pool_of(the.device, (devbuf_pool_options){.limit = 8 * MIB}),
                 .queue = a_queue(the.device),
                 .block_size = MIB / 2,
                 .depth = 64};
    job *server = start_job(serve, &t);
    unsigned failures = 0;
    for (int i = 0; i < 10; i++) {
        devbuf_buffer *large = NULL;
        pause_ns(5 * MILLISECOND);
        failures += devbuf_pool_alloc(t.pool, 4 * MIB, NULL, &large) != DEVBUF_OK;
        devbuf_buffer_release(large);
    }
    t.must_stop = true;
    assert_ok(join_job(server));
    assert_int_equal(failures, 0);
}
