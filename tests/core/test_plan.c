/* The routes that the planner chooses. These tests read plans, and move no byte. */
#include "harness/fixture.h"
#include "transfer/check.h"
#include "transfer/plan.h"

static const dvb_plan_limits BLOCKING = {0};

static const char *routes_of(dvb_transfer transfer, dvb_plan_limits limits)
{
    static const char *const names[] = {
        [DVB_ROUTE_STREAM] = "stream", [DVB_ROUTE_NATIVE] = "native", [DVB_ROUTE_CPU] = "cpu",
        [DVB_ROUTE_COPIES] = "copies", [DVB_ROUTE_FILE] = "file",     [DVB_ROUTE_STAGED] = "staged"};
    const dvb_plan plan = dvb_plan_transfer(&transfer, limits);
    const char *text = "";
    for (size_t i = 0; i < plan.count; i++)
        text = some_text("%s%s%s", text, i ? " " : "", names[plan.routes[i].kind]);
    return text;
}

static dvb_transfer a_write(devbuf_buffer *dst, uint64_t size)
{
    dvb_transfer transfer;
    assert_ok(dvb_check_write(dst, 0, some_bytes(size, 0), size, &transfer));
    return transfer;
}

static dvb_transfer a_fill(devbuf_buffer *dst, uint64_t offset)
{
    dvb_transfer transfer;
    assert_ok(dvb_check_fill(dst, offset, 16, "abcd", 4, &transfer));
    return transfer;
}

static dvb_transfer a_copy(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset)
{
    const devbuf_copy copy = {.dst = dst, .dst_offset = dst_offset, .src = src, .src_offset = src_offset, .size = 16};
    dvb_transfer transfer;
    assert_ok(dvb_check_copy(&copy, &transfer));
    return transfer;
}

TEST(six_callbacks_get_their_two_copies_and_staging_for_the_rest)
{
    devbuf_buffer *buffer = a_blank_buffer(a_device("six"), 64);
    assert_string_equal(routes_of(a_write(buffer, 64), BLOCKING), "copies");
    assert_string_equal(routes_of(a_fill(buffer, 0), BLOCKING), "staged");
    assert_string_equal(routes_of(a_copy(buffer, 0, buffer, 32), BLOCKING), "staged");
}

TEST(a_route_that_a_backend_may_decline_has_a_fallback_behind_it)
{
    mock *m = a_mock();
    devbuf_buffer *buffer = a_blank_buffer(a_device_of(m, ""), 64), *peer = a_blank_buffer(a_device_of(m, ":1"), 64);
    assert_string_equal(routes_of(a_fill(buffer, 0), BLOCKING), "native staged");
    assert_string_equal(routes_of(a_copy(peer, 0, buffer, 0), BLOCKING), "native staged");
    const dvb_transfer to_peer = a_copy(peer, 0, buffer, 0);
    assert_int_equal(dvb_plan_transfer(&to_peer, BLOCKING).routes[0].op_kind, DEVBUF_OP_COPY_PEER);
    assert_string_equal(routes_of(a_copy(a_blank_buffer(a_device("six"), 64), 0, buffer, 0), BLOCKING), "staged");
}

TEST(the_cpu_takes_what_it_reaches_up_to_the_threshold)
{
    mock *m = a_mock();
    m->host_pointer = true;
    devbuf_buffer *buffer = a_blank_buffer(a_device_of(m, "?put_threshold=64"), 64);
    assert_string_equal(routes_of(a_write(buffer, 63), BLOCKING), "cpu");
    assert_string_equal(routes_of(a_write(buffer, 64), BLOCKING), "copies");
    assert_string_equal(routes_of(a_copy(a_blank_buffer(a_device("six"), 64), 0, buffer, 0), BLOCKING), "copies");
}

TEST(a_queue_gets_the_blocking_plan_with_its_stream_in_front)
{
    mock *m = a_mock();
    m->host_pointer = true;
    devbuf_device *device = a_device_of(m, "?put_threshold=64");
    devbuf_buffer *buffer = a_blank_buffer(device, 64);
    const dvb_plan_limits idle = {.stream_device = device};
    const dvb_plan_limits busy = {.stream_device = device, .must_not_run_inline = true};
    assert_string_equal(routes_of(a_write(buffer, 64), idle), "stream copies");
    assert_string_equal(routes_of(a_write(buffer, 8), idle), "cpu");
    assert_string_equal(routes_of(a_write(buffer, 8), busy), "stream cpu");
    assert_string_equal(routes_of(a_fill(buffer, 1), busy), "cpu");
}

TEST(a_thread_that_must_not_block_gets_no_blocking_route)
{
    devbuf_device *device = a_device("mock");
    const dvb_plan_limits caller = {.stream_device = device, .must_not_block = true};
    assert_string_equal(routes_of(a_write(a_blank_buffer(device, 64), 64), caller), "stream");
    assert_string_equal(routes_of(a_write(a_blank_buffer(a_device("six"), 64), 64), caller), "");
}

TEST(a_large_pageable_transfer_is_staged_even_on_a_queue_but_only_once)
{
    devbuf_device *device = a_device("mock");
    devbuf_buffer *buffer = a_blank_buffer(device, 8 * MIB);
    const dvb_transfer large = a_write(buffer, 8 * MIB);
    assert_string_equal(routes_of(large, BLOCKING), "staged");
    assert_string_equal(routes_of(large, (dvb_plan_limits){.stream_device = device}), "staged");
    assert_string_equal(routes_of(large, (dvb_plan_limits){.must_not_stage = true}), "copies");
    assert_string_equal(routes_of(a_write(buffer, 8 * MIB - 1), BLOCKING), "copies");
}

TEST(neighbours_merge_unless_the_result_would_overlap_itself)
{
    devbuf_buffer *buffer = a_blank_buffer(a_device("six"), 256);
    dvb_transfer batch[] = {a_copy(buffer, 0, buffer, 128), a_copy(buffer, 16, buffer, 144),
                            a_copy(buffer, 32, buffer, 176), a_copy(buffer, 64, buffer, 80),
                            a_copy(buffer, 80, buffer, 96)};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(batch); i++)
        count = dvb_transfer_append(batch, count, &batch[i]);
    assert_int_equal(count, 4);
    assert_int_equal(batch[0].width, 32);
    assert_int_equal(batch[1].src.offset, 176);
}

static bool everything_is_pageable(const devbuf_device *device, const void *memory, uint64_t size)
{
    (void)device, (void)memory, (void)size;
    return true;
}

TEST(the_backend_is_not_asked_about_memory_that_it_has_pinned_itself)
{
    mock *m = a_mock();
    m->memory.is_pageable = everything_is_pageable;
    devbuf_device *device = a_device_of(m, "");
    const devbuf_copy copy = {
        .dst = a_blank_buffer(device, 8 * MIB), .src = a_host_buffer(device, 8 * MIB, 1), .size = 8 * MIB};
    dvb_transfer transfer;
    assert_ok(dvb_check_copy(&copy, &transfer));
    assert_string_equal(routes_of(transfer, BLOCKING), "copies");
}
