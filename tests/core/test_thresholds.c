/* Small transfers by the CPU, large ones by the backend. */
#include "harness/jobs.h"

static mock *a_reachable_mock(void)
{
    mock *m = a_mock();
    m->host_pointer = true;
    return m;
}

static uint64_t backend_transfers(mock *m)
{
    return mock_calls(m, MOCK_UPLOAD) + mock_calls(m, MOCK_DOWNLOAD) + mock_calls(m, MOCK_SUBMIT);
}

static bool write_reaches(mock *m, devbuf_buffer *buffer, uint64_t size)
{
    uint64_t before = backend_transfers(m);
    assert_ok(devbuf_buffer_write(buffer, 1, some_bytes(size, size), size));
    bool reached = backend_transfers(m) > before;
    assert_buffer_has_seed(a_view(buffer, 1, size), size);
    return reached;
}

static bool read_reaches(mock *m, devbuf_buffer *buffer, uint64_t size)
{
    write_reaches(m, buffer, size);
    uint64_t before = backend_transfers(m);
    assert_buffer_has_seed(a_view(buffer, 1, size), size);
    return backend_transfers(m) > before;
}

TEST(put_and_get_have_a_threshold_each)
{
    mock *m = a_reachable_mock();
    devbuf_device *device = a_device_of(m, "?put_threshold=2k&get_threshold=156");
    devbuf_buffer *buffer = a_blank_buffer(device, 4096);
    assert_int_equal(info_of(device).put_threshold, 2048);
    assert_int_equal(info_of(device).get_threshold, 156);
    assert_false(write_reaches(m, buffer, 2047));
    assert_true(write_reaches(m, buffer, 2048));
    assert_false(read_reaches(m, buffer, 155));
    assert_true(read_reaches(m, buffer, 156));
}

TEST(thresholds_of_zero_send_everything_to_the_backend)
{
    mock *m = a_reachable_mock();
    devbuf_buffer *buffer = a_blank_buffer(a_device_of(m, "?put_threshold=0&get_threshold=0"), 8);
    assert_true(write_reaches(m, buffer, 1));
    assert_true(read_reaches(m, buffer, 1));
}

TEST(thresholds_do_nothing_where_the_cpu_cannot_reach)
{
    mock *mocks[] = {a_mock(), a_reachable_mock()};
    const char *options[] = {"?put_threshold=1M&get_threshold=1M", "?put_threshold=1M&get_threshold=1M&zero_copy=off"};
    for (size_t i = 0; i < COUNT_OF(mocks); i++) {
        devbuf_device *device = a_device_of(mocks[i], options[i]);
        devbuf_buffer *buffer = a_blank_buffer(device, 8);
        assert_false(can(device, DEVBUF_CAN_HOST_POINTER));
        assert_null(devbuf_buffer_host_pointer(buffer));
        assert_non_null(devbuf_buffer_host_pointer(a_host_buffer(device, 8, 1)));
        assert_true(write_reaches(mocks[i], buffer, 1));
        assert_true(read_reaches(mocks[i], buffer, 1));
    }
}

TEST(a_small_transfer_on_an_idle_queue_is_done_inline)
{
    for (int has_streams = 0; has_streams < 2; has_streams++) {
        mock *m = a_reachable_mock();
        m->lacks = has_streams ? 0 : DEVBUF_CAN_STREAM;
        devbuf_device *device = a_device_of(m, "?put_threshold=64&get_threshold=64");
        devbuf_queue *queue = a_queue(device);
        devbuf_buffer *buffer = a_blank_buffer(device, 64);
        unsigned char *bytes = some_bytes(8, 0);
        devbuf_request write = {0}, read = {0};
        assert_ok(devbuf_queue_write(queue, buffer, 0, "12345678", 8, &write));
        assert_ok(devbuf_queue_read(queue, bytes, buffer, 0, 8, &read));
        assert_memory_equal(bytes, "12345678", 8);
        assert_true(is_done(write) && is_done(read));
        assert_int_equal(backend_transfers(m), 0);
    }
}

TEST(a_small_transfer_does_not_overtake_unfinished_work)
{
    mock *m = a_reachable_mock();
    devbuf_device *device = a_device_of(m, "?put_threshold=64&get_threshold=64");
    devbuf_queue *queue = a_queue(device);
    devbuf_buffer *buffer = a_blank_buffer(device, 4096);
    unsigned char *bytes = some_bytes(3, 0);
    mock_hold(m, MOCK_WORK);
    assert_ok(devbuf_queue_write(queue, buffer, 0, memset(some_bytes(4096, 0), 'a', 4096), 4096, NULL));
    assert_eventually(mock_calls(m, MOCK_SUBMIT) == 1);
    assert_ok(devbuf_queue_write(queue, buffer, 1, "b", 1, NULL));
    assert_ok(devbuf_queue_read(queue, bytes, buffer, 0, 3, NULL));
    mock_resume(m, MOCK_WORK);
    assert_finishes(queue);
    assert_memory_equal(bytes, "aba", 3);
}
