/* Fails everything once, one feature at a time: each host allocation, each thread start and each call of a backend. */
#include "harness/fail_once.h"
#include "share/peer.h"

#include <unistd.h>

static devbuf_status expect_bytes(run *r, devbuf_buffer *buffer, uint64_t size)
{
    memset(r->got, 0, size);
    TRY(devbuf_buffer_read(r->got, buffer, 0, size));
    REQUIRE(memcmp(r->got, r->bytes, size) == 0);
    return DEVBUF_OK;
}

static devbuf_status loading_plugins(run *r)
{
    devbuf_status status = devbuf_env_load_plugin(r->env, MODULE_DIR "/half.so");
    TRY(status == DEVBUF_ERR_DRIVER ? DEVBUF_OK : status);
    TRY(devbuf_env_load_plugin(r->env, MODULE_DIR "/sample.so"));
    TRY(devbuf_env_load_plugins(r->env, MODULE_DIR));
    REQUIRE(devbuf_find_callbacks(r->env, "sample") && !devbuf_find_callbacks(r->env, "first-half"));
    return devbuf_env_load_plugins(r->env, NULL);
}

static devbuf_status blocking_transfers(run *r)
{
    devbuf_buffer **b = r->buffers;
    TRY(devbuf_buffer_alloc(r->device, 2 * SMALL, &(devbuf_buffer_options){sizeof(devbuf_buffer_options), 8192},
                            &b[0]));
    TRY(devbuf_buffer_alloc(r->peer, 2 * SMALL, NULL, &b[1]));
    TRY(devbuf_buffer_alloc_host(r->device, SMALL, 0, &b[2]));
    TRY(devbuf_buffer_register_host(r->device, r->bytes, SMALL, 0, NULL, NULL, &b[3]));
    TRY(devbuf_buffer_view(b[0], 0, SMALL, &b[4]));
    devbuf_native native = {sizeof native};
    if (devbuf_buffer_native(b[4], &native) == DEVBUF_OK)
        TRY(devbuf_buffer_wrap(r->device, &native, SMALL, NULL, NULL, &b[5]));

    TRY(devbuf_buffer_fill(b[1], 1, SMALL, "fill", 4));
    TRY(devbuf_load(&(devbuf_file_range){b[0], 0, r->fd, 0, 2 * SMALL}, 1, NULL));
    TRY(devbuf_buffer_copy(b[1], 0, b[0], 0, 2 * SMALL));
    TRY(devbuf_buffer_copy(b[2], 0, b[3], 0, SMALL));
    TRY(devbuf_buffer_copy_rows(b[1], 0, b[4], 0, &(devbuf_rows){10, 4, 20, 20}));
    TRY(expect_bytes(r, b[2], SMALL));
    return expect_bytes(r, b[1], 2 * SMALL);
}

static devbuf_status a_large_staged_copy(run *r)
{
    TRY(devbuf_buffer_alloc(r->peer, LARGE, NULL, &r->buffers[0]));
    TRY(devbuf_buffer_alloc(r->device, LARGE, NULL, &r->buffers[1]));
    TRY(devbuf_buffer_write(r->buffers[0], 0, r->bytes, LARGE));
    TRY(devbuf_buffer_copy(r->buffers[1], 0, r->buffers[0], 0, LARGE));
    return expect_bytes(r, r->buffers[1], LARGE);
}

/* Imports into r->buffers[index], and closes the descriptor. */
static devbuf_status pass_buffer(run *r, devbuf_buffer *buffer, devbuf_device *device, size_t index)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    TRY(devbuf_buffer_export(buffer, DEVBUF_EXPORT_READ_ONLY, &shared));
    const devbuf_status status = devbuf_buffer_import(device, &shared, &r->buffers[index]);
    close(shared.fd);
    return status;
}

static devbuf_status shared_memory(run *r)
{
    devbuf_buffer **b = r->buffers;
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    TRY(devbuf_buffer_alloc_host(r->device, SMALL, DEVBUF_HOST_SHAREABLE, &b[0]));
    TRY(devbuf_buffer_write(b[0], 0, r->bytes, SMALL));
    TRY(pass_buffer(r, b[0], r->device, 1));
    TRY(expect_bytes(r, b[1], SMALL));
    if (can(r->device, DEVBUF_CAN_EXPORT)) {
        TRY(devbuf_buffer_alloc(r->device, SMALL, &options, &b[2]));
        TRY(devbuf_buffer_copy(b[2], 0, b[1], 0, SMALL));
        TRY(pass_buffer(r, b[2], r->peer, 3));
        TRY(expect_bytes(r, b[3], SMALL));
    }
    return DEVBUF_OK;
}

static devbuf_status shared_conditions(run *r)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    TRY(devbuf_condition_create(r->env, 0, &r->go));
    TRY(devbuf_condition_export(r->go, &shared));
    const devbuf_status status = devbuf_condition_import(r->env, &shared, &r->done);
    close(shared.fd);
    TRY(status);
    TRY(devbuf_condition_signal(r->go, 1));
    return devbuf_condition_wait(r->done, 1, PATIENCE_NS);
}

static devbuf_status count_call(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    ((run *)user)->calls_run++;
    return so_far;
}

static devbuf_status queued_work(run *r)
{
    devbuf_buffer **b = r->buffers;
    devbuf_queue **q = r->queues;
    devbuf_request written = {0};
    TRY(devbuf_condition_create(r->env, 0, &r->go));
    TRY(devbuf_condition_create(r->env, 0, &r->done));
    for (size_t i = 0; i < COUNT_OF(r->queues); i++)
        TRY(devbuf_queue_create(r->device, NULL, &q[i]));
    for (size_t i = 0; i < 3; i++)
        TRY(devbuf_buffer_alloc(i < 2 ? r->device : r->peer, SMALL, NULL, &b[i]));
    for (size_t i = 0; i < COUNT_OF(r->queues); i++)
        TRY(devbuf_queue_uses(q[i], b[0]));

    TRY(devbuf_queue_after(q[0], (devbuf_request){r->go, 1}));
    for (int round = 0; round < 3; round++)
        TRY(devbuf_queue_fill(q[0], b[0], 0, SMALL, "fill", 4, NULL));
    TRY(devbuf_queue_write(q[0], b[0], 0, r->bytes, SMALL, &written));
    TRY(devbuf_queue_after(q[1], written));
    devbuf_copy halves[] = {{b[1], 0, b[0], 0, SMALL / 2}, {b[1], SMALL / 2, b[0], SMALL / 2, SMALL / 2}};
    TRY(devbuf_queue_copy_batch(q[1], halves, COUNT_OF(halves), NULL));
    TRY(devbuf_queue_copy_rows(q[1], b[1], 0, b[0], 0, &(devbuf_rows){10, 4, 20, 20}, NULL));
    TRY(devbuf_queue_call(q[1], count_call, r, NULL));
    r->calls_queued++;
    TRY(devbuf_queue_copy(q[1], b[2], 0, b[1], 0, SMALL, NULL));
    TRY(devbuf_queue_signal(q[1], r->done, 1));
    devbuf_buffer_release(b[0]);
    b[0] = NULL;

    TRY(devbuf_condition_signal(r->go, 1));
    TRY(devbuf_condition_wait(r->done, 1, PATIENCE_NS));
    TRY(devbuf_queue_finish(q[0], PATIENCE_NS));
    devbuf_condition_fail_with(r->go, DEVBUF_ERR_IO, "a detail to keep");
    REQUIRE(devbuf_condition_wait(r->go, 2, 0) == DEVBUF_ERR_IO);
    return expect_bytes(r, b[2], SMALL);
}

/* Sends the bytes from one file to the device in scattered pieces, and from there to a direct file and back. */
static devbuf_status files_and_batches(run *r)
{
    enum { PIECES = 32, PIECE = SMALL / PIECES };
    devbuf_buffer **b = r->buffers;
    devbuf_queue **q = r->queues;
    TRY(devbuf_queue_create(r->device, NULL, &q[0]));
    TRY(devbuf_buffer_from_file(r->device, r->fd, 0, SMALL, 0, &b[0]));
    TRY(devbuf_buffer_from_file(r->device, r->swap_fd, 1, SMALL, DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT, &b[1]));
    TRY(devbuf_buffer_alloc(r->device, SMALL, NULL, &b[2]));
    devbuf_rows_copy pieces[PIECES];
    const devbuf_rows halves = {.width = PIECE / 2, .count = 2, .dst_pitch = SMALL / 2, .src_pitch = SMALL / 2};
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (devbuf_rows_copy){
            .dst = b[2], .dst_offset = i * PIECE / 2, .src = b[0], .src_offset = i * PIECE / 2, .rows = halves};
    TRY(devbuf_queue_copy_rows_batch(q[0], pieces, PIECES, NULL));
    TRY(devbuf_queue_fill(q[0], b[1], 0, SMALL, "fill", 4, NULL));
    TRY(devbuf_queue_copy(q[0], b[1], 0, b[2], 0, SMALL, NULL));
    TRY(devbuf_queue_finish(q[0], PATIENCE_NS));
    return expect_bytes(r, b[1], SMALL);
}

static devbuf_status use_a_pool(run *r, uint32_t flags)
{
    devbuf_buffer **b = r->buffers;
    TRY(devbuf_pool_create(r->device, &(devbuf_pool_options){sizeof(devbuf_pool_options), .flags = flags}, &r->pool));
    TRY(devbuf_queue_create(r->device, NULL, &r->queues[0]));
    for (size_t round = 0; round < COUNT_OF(r->buffers) + 3; round++) {
        size_t slot = round * 3 % COUNT_OF(r->buffers);
        devbuf_buffer_release(b[slot]);
        TRY(devbuf_pool_alloc(r->pool, SMALL << round % 8, round % 2 ? r->queues[0] : NULL, &b[slot]));
        TRY(devbuf_queue_write(r->queues[0], b[slot], 0, r->bytes, SMALL, NULL));
    }
    TRY(devbuf_queue_finish(r->queues[0], PATIENCE_NS));
    TRY(devbuf_pool_trim(r->pool, 0));

    devbuf_buffer *found = NULL;
    void *address = devbuf_buffer_host_pointer(b[0]);
    if (address) {
        TRY(devbuf_pool_find(r->pool, (uintptr_t)address, &found));
        REQUIRE(found == b[0]);
    }
    for (size_t i = 0; i < COUNT_OF(r->buffers); i++)
        TRY(expect_bytes(r, b[i], SMALL));
    return DEVBUF_OK;
}

static devbuf_status a_device_pool(run *r)
{
    return use_a_pool(r, 0);
}

static devbuf_status a_host_pool(run *r)
{
    return use_a_pool(r, DEVBUF_POOL_HOST);
}

static devbuf_status a_debug_pool(run *r)
{
    return use_a_pool(r, DEVBUF_POOL_DEBUG);
}

static devbuf_status a_reserved_buffer(run *r)
{
    const uint64_t page = info_of(r->device).page_size;
    devbuf_buffer **b = r->buffers;
    TRY(devbuf_buffer_reserve(r->device, 1000 * page, NULL, &b[0]));
    TRY(devbuf_queue_create(r->device, NULL, &r->queues[0]));
    TRY(devbuf_condition_create(r->env, 0, &r->go));
    TRY(devbuf_buffer_commit(b[0], page, page));
    const devbuf_status committed = devbuf_buffer_commit(b[0], 0, 4 * page);
    REQUIRE(counters_of(r->device).live_bytes == (committed == DEVBUF_OK ? 4 : 1) * page ||
            committed == DEVBUF_ERR_DEVICE_LOST);
    TRY(committed);

    TRY(devbuf_queue_after(r->queues[0], (devbuf_request){.condition = r->go, .value = 1}));
    TRY(devbuf_queue_write(r->queues[0], b[0], 0, r->bytes, 4 * page, NULL));
    const devbuf_status decommitted = devbuf_buffer_decommit(b[0], page, 3 * page);
    if (decommitted == DEVBUF_ERR_NO_MEMORY)
        TRY(devbuf_buffer_read(r->got, b[0], 3 * page, 1));
    TRY(decommitted);
    TRY(devbuf_buffer_commit(b[0], page, page));
    TRY(devbuf_condition_signal(r->go, 1));
    TRY(devbuf_queue_finish(r->queues[0], PATIENCE_NS));
    return expect_bytes(r, b[0], 2 * page);
}

/* For a device with a capacity of LARGE. */
static devbuf_status a_commit_of_all_memory(run *r)
{
    uint64_t free_bytes = 0;
    TRY(devbuf_buffer_reserve(r->device, LARGE, NULL, &r->buffers[0]));
    if (devbuf_buffer_commit(r->buffers[0], 0, LARGE) != DEVBUF_OK) {
        TRY(devbuf_device_free_bytes(r->device, &free_bytes));
        REQUIRE(free_bytes == LARGE);
    }
    return devbuf_buffer_commit(r->buffers[0], 0, LARGE);
}

/* Each fault comes once, so a sleep or a wake that fails must succeed the next time, with nothing lost. */
static devbuf_status a_sleeping_pool(run *r)
{
    devbuf_buffer **b = r->buffers;
    TRY(devbuf_pool_create(r->device, NULL, &r->pool));
    TRY(devbuf_queue_create(r->device, NULL, &r->queues[0]));
    TRY(devbuf_buffer_alloc(r->peer, LARGE, NULL, &b[3]));
    for (size_t i = 0; i < 3; i++) {
        TRY(devbuf_pool_alloc(r->pool, LARGE / 8, r->queues[0], &b[i]));
        TRY(devbuf_buffer_write(b[i], 0, r->bytes, LARGE / 8));
    }
    devbuf_buffer_release(b[1]);
    b[1] = NULL;

    devbuf_status status = devbuf_pool_sleep(r->pool, b[3], PATIENCE_NS);
    if (status == DEVBUF_ERR_UNSUPPORTED) /* The fault has left the pool without a range. */
        return expect_bytes(r, b[2], LARGE / 8);
    if (status != DEVBUF_OK && status != DEVBUF_ERR_DEVICE_LOST) {
        TRY(expect_bytes(r, b[0], LARGE / 8));
        status = devbuf_pool_sleep(r->pool, b[3], PATIENCE_NS);
    }
    TRY(status);
    status = devbuf_pool_wake(r->pool);
    if (status != DEVBUF_OK && status != DEVBUF_ERR_DEVICE_LOST) {
        REQUIRE(counters_of(r->device).live_bytes == 0);
        status = devbuf_pool_wake(r->pool);
    }
    TRY(status);
    TRY(expect_bytes(r, b[0], LARGE / 8));
    return expect_bytes(r, b[2], LARGE / 8);
}

static void refuse_each_request(scenario *play, const char *specs)
{
    run r = a_run(NULL);
    for (char *rest = (char *)some_text("%s", specs); (r.spec = strsep(&rest, " "));)
        assert_true(fail_each_host_request(play, r) > 5);
}

static void fail_each_backend_call(scenario *play, devbuf_status status)
{
    assert_true(fail_each_mock_call(play, a_run("mock"), status) > 2);
}

TEST(loading_plugins_survives_scarcity)
{
    refuse_each_request(loading_plugins, "six");
}

TEST(blocking_transfers_survive_scarcity)
{
    refuse_each_request(blocking_transfers, "cpu mock");
    refuse_each_request(a_large_staged_copy, "mock");
}

TEST(queued_work_survives_scarcity)
{
    refuse_each_request(queued_work, "cpu?strict=on mock six");
}

TEST(files_and_batches_survive_scarcity_and_a_failing_driver)
{
    refuse_each_request(files_and_batches, "cpu mock");
    fail_each_backend_call(files_and_batches, DEVBUF_ERR_DRIVER);
    fail_each_backend_call(files_and_batches, DEVBUF_ERR_DEVICE_LOST);
}

TEST(a_device_pool_survives_scarcity)
{
    refuse_each_request(a_device_pool, "cpu mock six");
}

TEST(a_host_pool_survives_scarcity)
{
    refuse_each_request(a_host_pool, "mock");
}

TEST(a_debug_pool_survives_scarcity)
{
    refuse_each_request(a_debug_pool, "cpu");
}

TEST(reserved_buffers_and_sleep_survive_scarcity)
{
    refuse_each_request(a_reserved_buffer, "cpu mock");
    refuse_each_request(a_commit_of_all_memory, "cpu?capacity=4MiB");
    refuse_each_request(a_sleeping_pool, "cpu mock");
}

TEST(sharing_survives_scarcity_and_a_failing_driver)
{
    refuse_each_request(shared_memory, "cpu mock");
    fail_each_backend_call(shared_memory, DEVBUF_ERR_DRIVER);
    fail_each_backend_call(shared_memory, DEVBUF_ERR_DEVICE_LOST);
    assert_int_equal(count_shared_memory(getpid()), 0);
}

TEST(shared_conditions_survive_scarcity)
{
    skip_without_robust_futexes();
    refuse_each_request(shared_conditions, "cpu");
    assert_int_equal(count_shared_memory(getpid()), 0);
}

TEST(every_scenario_survives_a_failing_driver)
{
    scenario *const scenarios[] = {blocking_transfers, queued_work,       a_device_pool,
                                   a_host_pool,        a_reserved_buffer, a_sleeping_pool};
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        fail_each_backend_call(scenarios[i], DEVBUF_ERR_DRIVER);
}

TEST(every_scenario_survives_the_loss_of_its_device)
{
    scenario *const scenarios[] = {blocking_transfers, queued_work, a_device_pool, a_reserved_buffer, a_sleeping_pool};
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        fail_each_backend_call(scenarios[i], DEVBUF_ERR_DEVICE_LOST);
}
