/* Fills, copies and rows, and what they refuse. */
#include "harness/model.h"

static const unsigned char pattern[8] = {1, 2, 3, 4, 5, 6, 7, 8};

static modelled a_subject(devbuf_device *device, uint64_t size, uint64_t seed)
{
    return model_of(a_buffer(device, size, seed), seed);
}

static void finish(devbuf_queue *queue)
{
    if (queue)
        assert_finishes(queue);
}

TEST(a_fill_starts_its_pattern_at_any_offset)
{
    devbuf_queue *ways[] = {NULL, a_queue(the.device)};
    const uint64_t counts[] = {1, 2, 37};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        modelled dst = a_subject(the.device, 64 * KIB, 1);
        uint64_t place = 0;
        for (size_t width = 1; width <= 8; width *= 2)
            for (uint64_t shift = 0; shift < 8; shift++)
                for (size_t i = 0; i < COUNT_OF(counts); i++, place += 512)
                    assert_ok(model_fill(ways[way], dst, place + shift, counts[i] * width, pattern, width));
        finish(ways[way]);
        assert_matches(dst);
    }
}

TEST(a_large_fill_through_an_odd_view_keeps_its_phase)
{
    modelled whole = a_subject(the.device, 9 * MIB + 64, 1);
    modelled view = {a_view(whole.buffer, 3, 9 * MIB + 8), whole.bytes + 3};
    assert_ok(model_fill(NULL, view, 0, 9 * MIB + 8, pattern, 8));
    assert_matches(whole);
}

TEST(a_fill_needs_whole_patterns_of_a_known_size)
{
    modelled dst = a_subject(the.device, 64, 1);
    const size_t widths[] = {0, 3, 6, 16};
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        assert_fails(model_fill(NULL, dst, 0, 48, dst.bytes, widths[i]), DEVBUF_ERR_INVALID, "pattern");
    assert_fails(model_fill(NULL, dst, 0, 10, pattern, 4), DEVBUF_ERR_INVALID, "pattern");
    assert_matches(dst);
}

static void copy_in_every_shape(devbuf_queue *queue, modelled dst, modelled src)
{
    assert_ok(model_copy(queue, dst, 3, src, 1, 1));
    assert_ok(model_copy(queue, dst, 5, src, 77, 70001));
    assert_ok(model_copy_rows(queue, dst, 80001, src, 9, (devbuf_rows){33, 17, 50, 101}));
    assert_ok(model_copy_rows(queue, dst, 90000, src, 0, (devbuf_rows){64, 9, 64, 64}));
    /* The last row ends with the buffer, so a whole last pitch would not fit. */
    assert_ok(model_copy_rows(queue, dst, 100000 - 2010, src, 100000 - 6010, (devbuf_rows){10, 3, 1000, 3000}));
    finish(queue);
    assert_matches(dst);
    assert_matches(src);
}

static void copy_both_ways(devbuf_buffer *ours, devbuf_buffer *theirs)
{
    devbuf_queue *ways[] = {NULL, a_queue(the.device)};
    modelled pair[] = {model_of(ours, 1), model_of(theirs, 2)};
    for (size_t i = 0; i < 2 * COUNT_OF(ways); i++) {
        modelled dst = pair[i % 2], src = pair[!(i % 2)];
        random_fill(src.bytes, 100000, 3 + i);
        assert_ok(devbuf_buffer_write(src.buffer, 0, src.bytes, 100000));
        copy_in_every_shape(ways[i / 2], dst, src);
    }
}

TEST(copies_and_rows_work_within_the_device_and_its_host_memory)
{
    copy_both_ways(a_buffer(the.device, 100000, 1), a_buffer(the.device, 100000, 2));
    copy_both_ways(a_buffer(the.device, 100000, 1), a_host_buffer(the.device, 100000, 2));
    copy_both_ways(a_host_buffer(the.device, 100000, 1), a_host_buffer(the.device, 100000, 2));
}

/* DEVBUF_TEST_PEERS has the specs of all devices under test, so every pair is met. */
static void for_each_peer(void (*check)(devbuf_device *peer))
{
    const char *peers = getenv("DEVBUF_TEST_PEERS");
    char *rest = (char *)some_text("%s", peers ? peers : "six cpu mock");
    for (const char *spec; (spec = strsep(&rest, " "));)
        check(a_device(spec));
}

static void copy_with(devbuf_device *peer)
{
    copy_both_ways(a_buffer(the.device, 100000, 1), a_buffer(peer, 100000, 2));
    copy_both_ways(a_buffer(the.device, 100000, 1), a_host_buffer(peer, 100000, 2));
}

TEST(copies_and_rows_work_with_every_other_device)
{
    for_each_peer(copy_with);
}

TEST(copies_and_rows_of_several_chunks_cross_to_a_device_with_no_host_pointer)
{
    const uint64_t size = 9 * MIB + 5;
    modelled ours = a_subject(the.device, size, 1), theirs = a_subject(a_device("cpu?strict=on"), size, 2);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(model_copy(NULL, theirs, 1, ours, 4, size - 4));
    assert_ok(model_copy_rows(queue, ours, 0, theirs, 2, (devbuf_rows){4 * MIB + 1, 2, 5 * MIB, 4 * MIB + 9}));
    assert_ok(model_copy_rows(queue, theirs, 7, ours, 0, (devbuf_rows){30001, 300, 30001, 31000}));
    assert_finishes(queue);
    assert_matches(ours);
    assert_matches(theirs);
}

TEST(a_copy_reaches_a_device_of_another_environment)
{
    devbuf_device *foreign = keep(KEPT_DEVICE, open_device(keep(KEPT_ENV, make_env()), "six"));
    modelled ours = a_subject(the.device, 1000, 1), theirs = a_subject(foreign, 1000, 2);
    assert_ok(model_copy(NULL, ours, 0, theirs, 500, 500));
    assert_matches(ours);
}

TEST(bytes_outside_a_buffer_are_refused_with_nothing_changed)
{
    modelled small = a_subject(the.device, 100, 1), large = a_subject(the.device, 1000, 2);
    unsigned char *host = some_bytes(1000, 3);
    const uint64_t ranges[][2] = {{0, 101},        {100, 1},        {101, 0},
                                  {1, UINT64_MAX}, {UINT64_MAX, 2}, {UINT64_C(1) << 32, 1}};
    devbuf_queue *ways[] = {NULL, a_queue(the.device)};
    for (size_t i = 0; i < 2 * COUNT_OF(ranges); i++) {
        uint64_t offset = ranges[i / 2][0], size = ranges[i / 2][1];
        devbuf_queue *queue = ways[i % 2];
        assert_fails(queue ? devbuf_queue_write(queue, small.buffer, offset, host, size, NULL)
                           : devbuf_buffer_write(small.buffer, offset, host, size),
                     DEVBUF_ERR_RANGE, "100");
        assert_fails(queue ? devbuf_queue_read(queue, host, small.buffer, offset, size, NULL)
                           : devbuf_buffer_read(host, small.buffer, offset, size),
                     DEVBUF_ERR_RANGE, "100");
        assert_fails(model_fill(queue, small, offset, size, "x", 1), DEVBUF_ERR_RANGE, "100");
        assert_fails(model_copy(queue, small, offset, large, 0, size), DEVBUF_ERR_RANGE, "100");
        assert_fails(model_copy(queue, large, 0, small, offset, size), DEVBUF_ERR_RANGE, "100");
    }
    assert_finishes(ways[1]);
    assert_matches(small);
    assert_matches(large);
    assert_memory_equal(host, some_bytes(1000, 3), 1000);
}

TEST(rows_that_do_not_fit_are_refused_with_nothing_changed)
{
    modelled dst = a_subject(the.device, 100, 1), src = a_subject(the.device, 100, 2);
    const uint64_t half = UINT64_C(1) << 63;
    const devbuf_rows outside[] = {{11, 4, 30, 11}, {11, 4, 11, 30},     {1, 3, half, 1},
                                   {1, 3, 1, half}, {2, half + 1, 2, 2}, {2, 2, UINT64_MAX, 2}};
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_fails(model_copy_rows(NULL, dst, 0, src, 0, outside[i]), DEVBUF_ERR_RANGE, "");
    assert_fails(model_copy_rows(NULL, dst, 0, src, 0, (devbuf_rows){10, 2, 9, 10}), DEVBUF_ERR_INVALID, "pitch");
    assert_fails(model_copy_rows(NULL, dst, 0, src, 0, (devbuf_rows){10, 2, 10, 0}), DEVBUF_ERR_INVALID, "pitch");
    assert_matches(dst);
}

TEST(an_overlap_of_one_byte_is_refused_through_views_too)
{
    modelled wholes[] = {a_subject(the.device, 300, 1), model_of(a_host_buffer(the.device, 300, 1), 1)};
    for (size_t i = 0; i < COUNT_OF(wholes); i++) {
        modelled whole = wholes[i];
        modelled low = {a_view(whole.buffer, 10, 100), whole.bytes + 10};
        modelled high = {a_view(a_view(whole.buffer, 50, 250), 10, 200), whole.bytes + 60};
        assert_fails(model_copy(NULL, whole, 0, whole, 0, 1), DEVBUF_ERR_INVALID, "overlap");
        assert_fails(model_copy(NULL, low, 0, high, 0, 51), DEVBUF_ERR_INVALID, "overlap");
        assert_fails(model_copy(NULL, high, 0, low, 0, 51), DEVBUF_ERR_INVALID, "overlap");
        assert_ok(model_copy(NULL, high, 0, low, 0, 50));

        unsigned char *own = devbuf_buffer_host_pointer(whole.buffer);
        if (own) {
            assert_fails(devbuf_buffer_write(whole.buffer, 9, own, 10), DEVBUF_ERR_INVALID, "overlap");
            assert_fails(devbuf_buffer_read(own + 9, whole.buffer, 0, 10), DEVBUF_ERR_INVALID, "overlap");
        }
        assert_matches(whole);
    }
}

TEST(rows_of_one_buffer_may_interleave_but_not_touch)
{
    devbuf_queue *ways[] = {NULL, a_queue(the.device)};
    for (size_t way = 0; way < COUNT_OF(ways); way++) {
        modelled cache = a_subject(the.device, 1000, 1);
        assert_ok(model_copy_rows(ways[way], cache, 10, cache, 0, (devbuf_rows){10, 40, 20, 20}));
        assert_ok(model_copy_rows(ways[way], cache, 5, cache, 0, (devbuf_rows){5, 20, 40, 20}));
        assert_fails(model_copy_rows(ways[way], cache, 11, cache, 0, (devbuf_rows){10, 40, 20, 20}), DEVBUF_ERR_INVALID,
                     "overlap");
        assert_fails(model_copy_rows(ways[way], cache, 5, cache, 0, (devbuf_rows){5, 20, 21, 20}), DEVBUF_ERR_INVALID,
                     "overlap");
        finish(ways[way]);
        assert_matches(cache);
    }
}
