/* Order between queues, the host and the allocator. Other buffer layers have hung or lost bytes in each of these. */
#include "harness/jobs.h"

TEST(a_blocking_write_is_finished_for_a_queue_that_reads_next)
{
    devbuf_queue *queue = a_queue(the.device);
    const uint64_t sizes[] = {16, 60 * KIB, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        devbuf_buffer *buffer = a_buffer(the.device, sizes[i], 1), *host = a_host_buffer(the.device, sizes[i], 0);
        unsigned char *bytes = some_bytes(sizes[i], 2);
        assert_ok(devbuf_buffer_write(buffer, 0, bytes, sizes[i]));
        memset(bytes, 0, sizes[i]);
        assert_ok(devbuf_queue_copy(queue, host, 0, buffer, 0, sizes[i], NULL));
        assert_finishes(queue);
        assert_buffer_has_seed(host, 2);
    }
}

TEST(blocking_fills_and_copies_are_finished_for_a_queue_that_reads_next)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_buffer(the.device, 2 * MIB, 1), *host = a_host_buffer(the.device, 2 * MIB, 0);
    assert_ok(devbuf_buffer_fill(buffer, 0, MIB, "f", 1));
    assert_ok(devbuf_buffer_copy(buffer, MIB, buffer, 0, MIB));
    assert_ok(devbuf_queue_copy(queue, host, 0, buffer, 0, 2 * MIB, NULL));
    assert_finishes(queue);
    assert_buffer_is_all(host, 'f');
}

TEST(a_download_to_pageable_memory_is_there_when_it_is_said_to_be)
{
    devbuf_queue *queue = a_queue(the.device);
    const uint64_t sizes[] = {16, 60 * KIB, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        devbuf_buffer *buffer = a_buffer(the.device, sizes[i], 1);
        unsigned char *expected = some_bytes(sizes[i], 1), *bytes = some_bytes(sizes[i], 0);
        assert_ok(devbuf_buffer_read(bytes, buffer, 0, sizes[i]));
        assert_true(memcmp(bytes, expected, sizes[i]) == 0);
        devbuf_request request = {0};
        assert_ok(devbuf_queue_read(queue, memset(bytes, 0, sizes[i]), buffer, 0, sizes[i], &request));
        assert_completes(request);
        assert_true(memcmp(bytes, expected, sizes[i]) == 0);
    }
}

TEST(a_signal_on_one_queue_releases_work_that_was_queued_before_it_on_another)
{
    devbuf_queue *producer = a_queue(the.device), *consumer = a_queue(the.device);
    devbuf_buffer *middle = a_blank_buffer(the.device, MIB), *result = a_blank_buffer(the.device, MIB);
    devbuf_condition *ready = stall(consumer);
    assert_ok(devbuf_queue_copy(consumer, result, 0, middle, 0, MIB, NULL));
    assert_ok(devbuf_queue_write(producer, middle, 0, some_bytes(MIB, 1), MIB, NULL));
    assert_ok(devbuf_queue_signal(producer, ready, 1));
    assert_finishes(consumer);
    assert_buffer_has_seed(result, 1);
}

TEST(a_chain_of_queues_across_backends_passes_the_bytes_along)
{
    devbuf_device *devices[] = {the.device,      the.device, a_device(device_under_test()),
                                a_device("six"), the.device, a_device("mock"),
                                the.device};
    devbuf_buffer *previous = a_buffer(the.device, 100000, 1);
    devbuf_condition *go = a_condition();
    devbuf_request request = {go, 1};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        devbuf_queue *queue = a_queue(devices[i]);
        devbuf_buffer *next = a_blank_buffer(devices[i], 100000);
        assert_ok(devbuf_queue_after(queue, request));
        assert_ok(devbuf_queue_copy(queue, next, 0, previous, 0, 100000, &request));
        release_now(previous);
        previous = next;
    }
    assert_false(is_done(request));
    unstall(go);
    assert_completes(request);
    assert_buffer_has_seed(previous, 1);
}

TEST(a_queue_may_follow_its_own_request)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, MIB);
    devbuf_request request = {0};
    assert_ok(devbuf_queue_fill(queue, buffer, 0, MIB, "s", 1, &request));
    assert_ok(devbuf_queue_after(queue, request));
    assert_finishes(queue);
    assert_buffer_is_all(buffer, 's');
}

TEST(a_queue_follows_a_request_whose_queue_is_gone)
{
    devbuf_queue *leader = a_queue(the.device), *follower = a_queue(the.device);
    devbuf_buffer *buffer = a_blank_buffer(the.device, 2 * MIB);
    devbuf_condition *go = stall(follower);
    devbuf_request request = {0};
    assert_ok(devbuf_queue_fill(leader, buffer, 0, MIB, "g", 1, &request));
    assert_ok(devbuf_queue_after(follower, request));
    assert_ok(devbuf_queue_copy(follower, buffer, MIB, buffer, 0, MIB, NULL));
    release_now(leader);
    unstall(go);
    assert_finishes(follower);
    assert_buffer_is_all(buffer, 'g');
}

static devbuf_status trim(void *pool)
{
    return devbuf_pool_trim(pool, 0);
}

TEST(a_waiting_queue_blocks_no_trim_free_or_copy)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_pool *pool = a_pool(the.device);
    devbuf_buffer *block = NULL, *buffer = a_buffer(the.device, 4096, 1);
    assert_ok(devbuf_pool_alloc(pool, MIB, NULL, &block));
    devbuf_buffer_release(block);
    devbuf_condition *go = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 4096, "w", 1, NULL));

    run_jobs(trim, pool, 0, 1);
    assert_int_equal(counters_of(the.device).live_bytes, 4096);
    devbuf_buffer *other = a_blank_buffer(the.device, 4096);
    assert_ok(devbuf_buffer_copy(other, 0, buffer, 0, 4096));
    assert_buffer_has_seed(other, 1);
    release_now(other);
    unstall(go);
    assert_finishes(queue);
    assert_buffer_is_all(buffer, 'w');
}

TEST(a_waiting_queue_blocks_no_free_of_pinned_memory)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_buffer *used = a_host_buffer(the.device, MIB, 1), *buffer = a_blank_buffer(the.device, MIB);
    devbuf_condition *go = stall(queue);
    assert_ok(devbuf_queue_copy(queue, buffer, 0, used, 0, MIB, NULL));
    release_now(used);
    release_now(a_host_buffer(the.device, MIB, 2));
    release_now(a_registration(the.device, some_bytes(MIB, 3), MIB, 0));
    unstall(go);
    assert_finishes(queue);
    assert_buffer_has_seed(buffer, 1);
}

TEST(waiting_queues_keep_no_staging_memory_from_others)
{
    const uint64_t size = 5 * MIB;
    devbuf_buffer *src = a_buffer(a_device("six"), size, 1), *dst = a_blank_buffer(the.device, size);
    for (int i = 0; i < 20; i++) {
        devbuf_queue *queue = a_queue(the.device);
        assert_ok(devbuf_queue_copy(queue, a_blank_buffer(the.device, 4096), 0, src, 0, 4096, NULL));
        stall(queue);
        assert_ok(devbuf_queue_copy(queue, dst, 0, src, 0, size, NULL));
    }
    assert_ok(devbuf_buffer_copy(dst, 0, src, 0, size));
    assert_buffer_has_seed(dst, 1);
}

TEST(the_native_stream_is_lent_only_once_earlier_work_is_on_it)
{
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *go = stall(queue);
    bool has_stream = can(the.device, DEVBUF_CAN_STREAM);
    void *stream = NULL;
    assert_fails(devbuf_queue_native(queue, MILLISECOND, &stream),
                 has_stream ? DEVBUF_ERR_TIMEOUT : DEVBUF_ERR_UNSUPPORTED, "");
    unstall(go);
    assert_fails(devbuf_queue_native(queue, PATIENCE_NS, &stream), has_stream ? DEVBUF_OK : DEVBUF_ERR_UNSUPPORTED, "");
}

typedef struct inheritance {
    devbuf_buffer *buffer, *host;
    devbuf_queue *queue;
    devbuf_pool *pool;
    devbuf_request pending;
} inheritance;

static devbuf_status misuse_and_release(void *argument)
{
    const inheritance *self = argument;
    const devbuf_status lost = DEVBUF_ERR_DEVICE_LOST;
    devbuf_buffer *buffer = NULL;
    devbuf_queue *queue = NULL;
    char byte = 0;
    REQUIRE(devbuf_buffer_write(self->buffer, 0, "c", 1) == lost && strstr(devbuf_last_error(), "fork"));
    REQUIRE(devbuf_buffer_read(&byte, self->buffer, 0, 1) == lost);
    REQUIRE(devbuf_buffer_fill(self->buffer, 0, 8, "c", 1) == lost);
    REQUIRE(devbuf_buffer_copy(self->buffer, 0, self->host, 0, 8) == lost);
    REQUIRE(devbuf_buffer_alloc(the.device, 8, NULL, &buffer) == lost);
    REQUIRE(devbuf_buffer_alloc_host(the.device, 8, 0, &buffer) == lost);
    REQUIRE(devbuf_pool_alloc(self->pool, 8, NULL, &buffer) == lost);
    REQUIRE(devbuf_queue_create(the.device, NULL, &queue) == lost);
    REQUIRE(devbuf_queue_fill(self->queue, self->buffer, 0, 8, "c", 1, NULL) == lost);
    REQUIRE(devbuf_queue_finish(self->queue, DEVBUF_FOREVER) == lost);
    REQUIRE(devbuf_request_wait(self->pending, DEVBUF_FOREVER) == lost);
    devbuf_queue_release(self->queue);
    devbuf_pool_release(self->pool);
    devbuf_buffer_release(self->buffer);
    devbuf_buffer_release(self->host);
    devbuf_device_release(the.device);
    devbuf_env_release(the.env);
    return DEVBUF_OK;
}

TEST(a_forked_child_gets_errors_and_leaves_the_parent_unharmed)
{
    inheritance all = {a_buffer(the.device, 64, 1), a_host_buffer(the.device, 64, 2), a_queue(the.device),
                       a_pool(the.device)};
    devbuf_condition *go = stall(all.queue);
    assert_ok(devbuf_queue_copy(all.queue, all.buffer, 0, all.host, 0, 64, &all.pending));
    run_in_child(misuse_and_release, &all);
    assert_buffer_has_seed(all.buffer, 1);
    unstall(go);
    assert_completes(all.pending);
    assert_buffer_has_seed(all.buffer, 2);
}
