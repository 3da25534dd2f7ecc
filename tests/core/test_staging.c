/* Copies that cross the host in chunks. */
#include "harness/jobs.h"

#include <fcntl.h>
#include <unistd.h>

#define LARGE (8 * MIB + 1)

typedef struct crossing {
    mock *from, *to;
    devbuf_buffer *src, *dst;
    devbuf_queue *queue;
} crossing;

static crossing a_crossing(uint64_t size)
{
    crossing c = {a_mock(), a_mock()};
    c.src = a_buffer(a_device_of(c.from, ""), size, 1);
    c.dst = a_blank_buffer(a_device_of(c.to, ""), size);
    return c;
}

static devbuf_status cross(void *argument)
{
    const crossing *c = argument;
    uint64_t size = devbuf_buffer_size(c->dst);
    if (!c->queue)
        return devbuf_buffer_copy(c->dst, 0, c->src, 0, size);
    TRY(devbuf_queue_copy(c->queue, c->dst, 0, c->src, 0, size, NULL));
    return devbuf_queue_finish(c->queue, PATIENCE_NS);
}

static const void *mock_bytes(devbuf_buffer *buffer)
{
    return (const void *)(uintptr_t)native_of(buffer).handle;
}

TEST(a_copy_crosses_in_chunks_through_pinned_memory)
{
    crossing c = a_crossing(LARGE);
    assert_ok(cross(&c));
    assert_true(staging_of(c.src) + staging_of(c.dst) > 0);
    assert_true(mock_snapshot(c.to).largest_copy < LARGE / 2);
    assert_int_equal(mock_snapshot(c.to).pageable_bytes, 0);
    assert_int_equal(counters_of(devbuf_buffer_device(c.dst)).host_bytes, 0);
    assert_buffer_has_seed(c.dst, 1);
}

TEST(a_later_chunk_is_read_while_an_earlier_one_is_written)
{
    static crossing c;
    c = a_crossing(LARGE);
    mock_hold(c.to, MOCK_UPLOAD);
    job *copy = start_job(cross, &c);
    assert_eventually(mock_calls(c.to, MOCK_UPLOAD) >= 1 && mock_calls(c.from, MOCK_DOWNLOAD) >= 2);
    mock_resume(c.to, MOCK_UPLOAD);
    assert_ok(join_job(copy));
    assert_buffer_has_seed(c.dst, 1);
}

TEST(many_threads_crossing_both_ways_stay_under_the_limit)
{
    /* Those that go the main way have more than the limit on the move at once. */
    enum { THREADS = 40, ONE_BACK_IN = 8 };
    const uint64_t size = 2 * MIB;
    mock *mocks[] = {a_mock(), a_mock()};
    devbuf_device *devices[] = {a_device_of(mocks[0], ""), a_device_of(mocks[1], "")};
    devbuf_buffer *sources[] = {a_buffer(devices[0], size, 0), a_buffer(devices[1], size, 1)};
    static crossing crossings[THREADS];
    job *copies[THREADS];
    mock_hold(mocks[0], MOCK_UPLOAD);
    mock_hold(mocks[1], MOCK_UPLOAD);
    for (size_t i = 0; i < THREADS; i++) {
        bool goes_back = i % ONE_BACK_IN == 0;
        crossings[i] = (crossing){.src = sources[goes_back], .dst = a_blank_buffer(devices[!goes_back], size)};
        copies[i] = start_job(cross, &crossings[i]);
        await_sleep(copies[i]);
    }
    mock_resume(mocks[0], MOCK_UPLOAD);
    mock_resume(mocks[1], MOCK_UPLOAD);
    for (size_t i = 0; i < THREADS; i++) {
        assert_ok(join_job(copies[i]));
        assert_true(memcmp(mock_bytes(crossings[i].dst), mock_bytes(crossings[i].src), size) == 0);
        release_now(crossings[i].dst);
    }
    assert_true(staging_of(sources[0]) < STAGING_LIMIT && staging_of(sources[1]) < STAGING_LIMIT);
}

TEST(a_failure_in_mid_transfer_is_reported_and_loses_no_staging_memory)
{
    crossing c = a_crossing(LARGE);
    for (uint64_t round = 0; round < 20; round++) {
        bool fails_reading = round % 2;
        c.queue = round % 4 < 2 ? NULL : a_queue(devbuf_buffer_device(c.dst));
        const char *spec = some_text("%s", info_of(devbuf_buffer_device(fails_reading ? c.src : c.dst)).spec);
        mock_fail(fails_reading ? c.from : c.to, fails_reading ? MOCK_DOWNLOAD : MOCK_UPLOAD, 1 + round % 3,
                  DEVBUF_ERR_DRIVER);
        assert_fails(cross(&c), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
        assert_error_has(spec);
    }
    c.queue = NULL;
    assert_ok(cross(&c));
    assert_buffer_has_seed(c.dst, 1);
    assert_true(staging_of(c.src) < STAGING_LIMIT && staging_of(c.dst) < STAGING_LIMIT);
}

TEST(a_copy_crosses_even_if_no_memory_can_be_pinned)
{
    crossing c = {a_mock(), a_mock()};
    mock_fail(c.from, MOCK_ALLOC_HOST, MOCK_EVERY_CALL, DEVBUF_ERR_NO_MEMORY);
    mock_fail(c.to, MOCK_ALLOC_HOST, MOCK_EVERY_CALL, DEVBUF_ERR_NO_MEMORY);
    c.src = a_buffer(a_device_of(c.from, ""), LARGE, 1);
    c.dst = a_blank_buffer(a_device_of(c.to, ""), LARGE);
    assert_ok(cross(&c));
    assert_buffer_has_seed(c.dst, 1);
}

TEST(large_pageable_transfers_reach_the_driver_pinned)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_buffer(device, LARGE, 1);
    devbuf_queue *queue = a_queue(device);
    assert_buffer_has_seed(buffer, 1);
    assert_ok(devbuf_queue_write(queue, buffer, 0, some_bytes(LARGE, 2), LARGE, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(buffer, 2);
    assert_int_equal(mock_snapshot(m).pageable_bytes, 0);
}

TEST(pinned_memory_is_not_staged)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, LARGE), *host = a_host_buffer(device, LARGE, 1);
    assert_ok(devbuf_buffer_copy(buffer, 0, host, 0, LARGE));
    assert_ok(devbuf_buffer_write(buffer, 0, devbuf_buffer_host_pointer(host), LARGE));
    assert_int_equal(mock_calls(m, MOCK_UPLOAD), 2);
    assert_int_equal(staging_of(buffer), 0);
}

static devbuf_file_range a_sparse_range(devbuf_device *device, uint64_t size)
{
    int fd = a_descriptor(a_file("sparse", "", 0), O_RDWR);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    return (devbuf_file_range){a_blank_buffer(device, size), 0, fd, 0, size};
}

TEST(a_load_goes_straight_into_memory_that_the_cpu_can_reach)
{
    mock *m = a_mock();
    m->host_pointer = true;
    devbuf_file_range range = a_sparse_range(a_device_of(m, ""), LARGE);
    memset(devbuf_buffer_host_pointer(range.dst), 'x', LARGE);
    assert_ok(devbuf_load(&range, 1, NULL));
    assert_int_equal(mock_calls(m, MOCK_UPLOAD), 0);
    assert_int_equal(staging_of(range.dst), 0);
    assert_buffer_is_all(range.dst, 0);
}

TEST(a_load_uploads_from_pinned_memory_and_reports_a_failed_upload)
{
    mock *m = a_mock();
    devbuf_file_range range = a_sparse_range(a_device_of(m, ""), LARGE);
    mock_fail(m, MOCK_UPLOAD, 3, DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_load(&range, 1, NULL), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_ok(devbuf_load(&range, 1, NULL));
    assert_int_equal(mock_snapshot(m).pageable_bytes, 0);
}

static devbuf_status load(void *range)
{
    return devbuf_load(range, 1, NULL);
}

TEST(a_file_that_shrinks_during_its_load_is_truncated)
{
    mock *m = a_mock();
    static devbuf_file_range range;
    range = a_sparse_range(a_device_of(m, ""), 2 * STAGING_LIMIT);
    mock_hold(m, MOCK_UPLOAD);
    job *loader = start_job(load, &range);
    assert_eventually(mock_calls(m, MOCK_UPLOAD) > 0);
    assert_int_equal(ftruncate(range.fd, MIB), 0);
    mock_resume(m, MOCK_UPLOAD);
    assert_fails(join_job(loader), DEVBUF_ERR_TRUNCATED, "");
}
