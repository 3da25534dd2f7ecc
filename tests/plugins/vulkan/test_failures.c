/* A driver that is too old, runs out of memory, or loses its device. */
#include "fake.h"
#include "harness/fixture.h"

#include <string.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

TEST(an_old_driver_is_refused_by_its_version)
{
    devbuf_device *device = NULL;
    fake_reset(FAKE_MOBILE);
    fake.api_version = VK_API_VERSION_1_1;
    assert_fails(devbuf_device_open(the.env, "vulkan", &device), DEVBUF_ERR_UNAVAILABLE,
                 "has Vulkan 1.1, and devbuf needs 1.2");
}

TEST(a_blocking_call_reports_a_lost_device_and_later_calls_are_refused)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_device *device = a_device("vulkan");
    devbuf_buffer *buffer = a_buffer(device, 100, 1), *refused = NULL;
    fake.is_lost = true;
    assert_fails(devbuf_buffer_read(some_bytes(100, 0), buffer, 0, 100), DEVBUF_ERR_DEVICE_LOST,
                 "VK_ERROR_DEVICE_LOST");
    assert_fails(devbuf_buffer_alloc(device, 1, NULL, &refused), DEVBUF_ERR_DEVICE_LOST, "");
    release_now(buffer);
    release_now(device);
    assert_int_equal(fake.live_allocations + fake.live_semaphores, 0);
}

static devbuf_status lose_device(void *user, void *native_stream, devbuf_status so_far)
{
    (void)user, (void)native_stream;
    fake.is_lost = true;
    return so_far;
}

TEST(a_device_that_is_lost_under_queued_work_fails_the_queue)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_device *device = a_device("vulkan");
    devbuf_queue *queue = a_queue(device);
    assert_ok(devbuf_queue_fill(queue, a_blank_buffer(device, SIZE), 0, SIZE, "x", 1, NULL));
    assert_ok(devbuf_queue_call(queue, lose_device, NULL, NULL));
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DEVICE_LOST, "the device is lost");
}

/* Sends the bytes through each path of the plugin, and stops at the first failure. */
static devbuf_status round_trip(const char *spec, const unsigned char *sent, unsigned char *received)
{
    devbuf_device *device = NULL;
    devbuf_buffer *buffer = NULL, *host = NULL;
    devbuf_queue *queue = NULL;
    devbuf_status status = DEVBUF_OK;
#define THEN(call) status = status == DEVBUF_OK ? (call) : status
    THEN(devbuf_device_open(the.env, spec, &device));
    THEN(devbuf_buffer_alloc(device, 2 * MIB, NULL, &buffer));
    THEN(devbuf_buffer_alloc_host(device, SIZE, 0, &host));
    THEN(devbuf_buffer_write(buffer, 0, sent, SIZE));
    THEN(devbuf_queue_create(device, NULL, &queue));
    THEN(devbuf_queue_copy(queue, buffer, SIZE, buffer, 0, SIZE, NULL));
    THEN(devbuf_queue_copy(queue, host, 0, buffer, SIZE, SIZE, NULL));
    THEN(devbuf_queue_native(queue, PATIENCE_NS, &(void *){NULL}));
    THEN(devbuf_queue_finish(queue, PATIENCE_NS));
    THEN(devbuf_buffer_read(received, host, 0, SIZE));
#undef THEN
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(host);
    devbuf_device_release(device);
    return status;
}

/* Memory that queued work used is freed on another thread. */
static void await_no_objects(void)
{
    for (uint64_t waited = 0; fake.live_allocations || fake.live_semaphores; waited += MILLISECOND) {
        assert_true(waited < PATIENCE_NS);
        usleep(1000);
    }
}

static void fail_each_call(fake_gpu gpu, const char *spec)
{
    const unsigned char *sent = some_bytes(SIZE, 1);
    unsigned char *received = some_bytes(SIZE, 2);
    int failures = 0;
    fake_reset(gpu);
    for (int64_t call = 1; fake.calls_until_failure <= 0; call++) {
        memset(received, 0, SIZE);
        fake.calls_until_failure = call;
        const devbuf_status status = round_trip(spec, sent, received);
        if (status == DEVBUF_OK)
            assert_int_equal(memcmp(received, sent, SIZE), 0);
        else
            assert_int_equal(status, DEVBUF_ERR_NO_MEMORY);
        failures += status != DEVBUF_OK;
        await_no_objects();
    }
    assert_true(failures >= 10);
}

TEST(any_call_to_a_discrete_gpu_may_fail_without_a_leak_or_wrong_bytes)
{
    fail_each_call(FAKE_DISCRETE, "vulkan");
}

TEST(any_call_for_non_coherent_memory_may_fail_without_a_leak_or_wrong_bytes)
{
    fail_each_call(FAKE_MOBILE, "vulkan?zero_copy=off");
}
