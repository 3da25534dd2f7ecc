/* Streams on a device with a transfer queue, which the fake driver lets other work overtake. */
#include "fake.h"
#include "runtime.h"

enum { ROUNDS = 20, SIZE = 1 << 20 };

static devbuf_device *a_discrete_gpu(const char *spec)
{
    fake_reset(FAKE_DISCRETE);
    return a_device(spec);
}

TEST(uploads_take_the_transfer_queue_and_large_device_copies_the_main_one)
{
    devbuf_device *device = a_discrete_gpu("vulkan");
    devbuf_buffer *first = a_blank_buffer(device, SIZE), *second = a_blank_buffer(device, SIZE);
    devbuf_queue *queue = a_queue(device);
    for (int round = 0; round < ROUNDS; round++) {
        devbuf_buffer *host = a_host_buffer(device, SIZE, round);
        assert_ok(devbuf_queue_copy(queue, first, 0, host, 0, SIZE, NULL));
        assert_ok(devbuf_queue_copy(queue, second, 0, first, 0, SIZE, NULL));
        assert_ok(devbuf_queue_copy(queue, host, 0, second, 0, SIZE, NULL));
        assert_finishes(queue);
        assert_buffer_has_seed(host, round);
        release_now(host);
    }
    assert_int_equal(fake.submissions[FAKE_MAIN_FAMILY], ROUNDS);
    assert_int_equal(fake.submissions[FAKE_TRANSFER_FAMILY], 2 * ROUNDS);
    assert_int_equal(fake.submissions[FAKE_VIDEO_FAMILY], 0);
    assert_int_equal(fake.semaphore_waits, 2 * ROUNDS);
}

TEST(the_transfer_queue_can_be_turned_off)
{
    assert_buffer_has_seed(a_buffer(a_discrete_gpu("vulkan?transfer_queue=off"), SIZE, 1), 1);
    assert_int_equal(fake.submissions[FAKE_TRANSFER_FAMILY], 0);
}

TEST(the_runtimes_work_needs_no_barrier_to_follow_an_upload)
{
    devbuf_device *device = a_discrete_gpu("vulkan");
    devbuf_buffer *first = a_blank_buffer(device, SIZE), *second = a_blank_buffer(device, SIZE);
    for (int round = 0; round < ROUNDS; round++) {
        devbuf_queue *queue = a_queue(device);
        devbuf_buffer *host = a_host_buffer(device, SIZE, round);
        assert_ok(devbuf_queue_copy(queue, first, 0, host, 0, SIZE, NULL));
        const runtime_work work = runtime_begin(device, native_queue_of(queue));
        assert_int_equal(work.queue->family, FAKE_MAIN_FAMILY);
        runtime_copy(&work, second, first);
        runtime_submit(&work);
        assert_finishes(queue);
        runtime_free(&work);
        assert_buffer_has_seed(second, round);
        release_now(queue);
        release_now(host);
    }
}

TEST(a_queue_follows_one_on_another_vkqueue_even_if_that_is_then_released)
{
    devbuf_device *device = a_discrete_gpu("vulkan");
    devbuf_buffer *first = a_blank_buffer(device, SIZE), *second = a_blank_buffer(device, SIZE);
    devbuf_queue *follower = a_queue(device);
    native_queue_of(follower);
    for (int round = 0; round < ROUNDS; round++) {
        devbuf_queue *leader = a_queue(device);
        devbuf_buffer *host = a_host_buffer(device, SIZE, round);
        devbuf_request uploaded;
        assert_ok(devbuf_queue_copy(leader, first, 0, host, 0, SIZE, &uploaded));
        assert_ok(devbuf_queue_after(follower, uploaded));
        assert_ok(devbuf_queue_copy(follower, second, 0, first, 0, SIZE, NULL));
        release_now(leader);
        assert_finishes(follower);
        assert_buffer_has_seed(second, round);
        release_now(host);
    }
    release_now(follower);
    assert_int_equal(fake.live_semaphores, 1); /* the blocking calls' stream */
}

TEST(pageable_memory_is_read_and_written_in_stream_order)
{
    devbuf_device *device = a_discrete_gpu("vulkan");
    devbuf_buffer *first = a_blank_buffer(device, 100), *second = a_blank_buffer(device, 100);
    devbuf_queue *queue = a_queue(device);
    unsigned char bytes[100];
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(devbuf_queue_fill(queue, first, 0, sizeof bytes, &(unsigned char){round}, 1, NULL));
        assert_ok(devbuf_queue_read(queue, bytes, first, 0, sizeof bytes, NULL));
        assert_ok(devbuf_queue_write(queue, second, 0, bytes, sizeof bytes, NULL));
        assert_finishes(queue);
        assert_buffer_is_all(second, round);
    }
}
