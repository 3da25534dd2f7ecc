/* Host memory, allocated and registered. */
#include "harness/fixture.h"

enum { PAGE = 4096 };

static devbuf_status try_to_register(void *memory, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    devbuf_status status = devbuf_buffer_register_host(the.device, memory, size, flags, NULL, NULL, &buffer);
    assert_int_equal(buffer != NULL, status == DEVBUF_OK);
    keep(KEPT_BUFFER, buffer);
    return status;
}

static void assert_uploads(devbuf_buffer *host)
{
    uint64_t size = devbuf_buffer_size(host);
    devbuf_buffer *buffer = a_blank_buffer(the.device, size);
    assert_ok(devbuf_buffer_copy(buffer, 0, host, 0, size));
    assert_buffer_equals(buffer, 0, devbuf_buffer_host_pointer(host), size);
}

TEST(host_memory_works_with_every_wish_and_grants_nothing_else)
{
    for (uint32_t wishes = 0; wishes < 16; wishes += DEVBUF_HOST_PORTABLE) {
        devbuf_buffer *host = NULL;
        assert_ok(devbuf_buffer_alloc_host(the.device, 5001, wishes, &host));
        keep(KEPT_BUFFER, host);
        uint32_t granted = devbuf_buffer_host_flags(host);
        assert_int_equal(granted & DEVBUF_HOST_WRITE_COMBINED & ~wishes, 0);
        assert_int_equal(granted & (DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_IO_MEMORY), 0);
        if (!can(the.device, DEVBUF_CAN_ALLOC_HOST))
            assert_int_equal(granted, 0);
        assert_int_equal(devbuf_buffer_native(host, &(devbuf_native){sizeof(devbuf_native)}),
                         granted & DEVBUF_HOST_MAPPED ? DEVBUF_OK : DEVBUF_ERR_UNSUPPORTED);
        assert_int_equal(devbuf_buffer_size(host), 5001);
        random_fill(devbuf_buffer_host_pointer(host), 5001, wishes);
        assert_buffer_has_seed(host, wishes);
        assert_uploads(host);
    }
}

TEST(host_memory_is_taken_at_the_size_asked_for)
{
    a_host_buffer(the.device, MIB + MIB / 2, 1);
    assert_int_equal(counters_of(the.device).host_bytes, MIB + MIB / 2);
    assert_int_equal(counters_of(the.device).live_bytes, 0);
}

TEST(flags_that_are_unknown_or_of_the_other_call_are_refused)
{
    const uint32_t not_for_allocation[] = {DEVBUF_HOST_READ_ONLY, DEVBUF_HOST_IO_MEMORY, 1 << 7, 1U << 31};
    const uint32_t not_for_registration[] = {DEVBUF_HOST_WRITE_COMBINED, 1 << 6, 1U << 31};
    devbuf_buffer *buffer = NULL;
    for (size_t i = 0; i < COUNT_OF(not_for_allocation); i++)
        assert_fails(devbuf_buffer_alloc_host(the.device, 8, not_for_allocation[i], &buffer), DEVBUF_ERR_INVALID,
                     "flag");
    for (size_t i = 0; i < COUNT_OF(not_for_registration); i++)
        assert_fails(try_to_register(some_bytes(8, 0), 8, not_for_registration[i]), DEVBUF_ERR_INVALID, "flag");
}

TEST(a_registration_is_exactly_the_callers_bytes)
{
    unsigned char *bytes = some_bytes(2 * PAGE, 1), *expected = some_bytes(2 * PAGE, 1);
    devbuf_buffer *host = a_registration(the.device, bytes + 13, PAGE, DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED);
    assert_ptr_equal(devbuf_buffer_host_pointer(host), bytes + 13);
    assert_int_equal(devbuf_buffer_size(host), PAGE);
    assert_int_equal(counters_of(the.device).host_bytes, PAGE);
    assert_uploads(host);

    devbuf_buffer *view = a_view(host, 7, 100);
    assert_ptr_equal(devbuf_buffer_host_pointer(view), bytes + 20);
    assert_int_equal(devbuf_buffer_host_flags(view), devbuf_buffer_host_flags(host));
    assert_ok(devbuf_buffer_copy(view, 0, a_buffer(the.device, 100, 2), 0, 100));
    random_fill(expected + 20, 100, 2);
    assert_memory_equal(bytes, expected, 2 * PAGE);
}

TEST(an_overlap_is_refused_and_leaves_the_first_registration_whole)
{
    unsigned char *bytes = some_bytes(3 * PAGE, 1);
    devbuf_buffer *first = a_registration(the.device, bytes + 1000, 5000, 0);
    const uint64_t ranges[][2] = {{1000, 5000}, {0, 1001}, {5999, 1}, {2000, 10}, {0, 3 * PAGE}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        assert_fails(try_to_register(bytes + ranges[i][0], ranges[i][1], 0), DEVBUF_ERR_EXISTS, "");
    assert_int_equal(counters_of(the.device).host_bytes, 5000);
    assert_uploads(first);
    release_now(first);
    assert_ok(try_to_register(bytes, 3 * PAGE, 0));
}

TEST(allocated_host_memory_cannot_be_registered_again)
{
    unsigned char *bytes = devbuf_buffer_host_pointer(a_host_buffer(the.device, PAGE, 1));
    assert_fails(try_to_register(bytes + 8, 8, 0), DEVBUF_ERR_EXISTS, "");
}

TEST(a_range_that_wraps_is_refused_and_an_empty_one_overlaps_nothing)
{
    unsigned char *bytes = some_bytes(64, 1);
    assert_int_not_equal(try_to_register(bytes, UINT64_MAX - 8, 0), DEVBUF_OK);
    assert_ok(try_to_register(bytes + 8, 0, 0));
    assert_ok(try_to_register(bytes, 64, 0));
    assert_ok(try_to_register(bytes + 8, 0, 0));
}

TEST(neighbours_on_one_page_register_and_leave_in_either_order)
{
    unsigned char *bytes = some_bytes(100, 1);
    for (int first = 0; first < 2; first++) {
        devbuf_buffer *pair[] = {a_registration(the.device, bytes, 80, 0),
                                 a_registration(the.device, bytes + 80, 20, 0)};
        release_now(pair[first]);
        assert_uploads(pair[!first]);
        release_now(pair[!first]);
    }
}

TEST(a_copy_over_partly_registered_memory_has_the_right_bytes)
{
    /* The second size is one that the core would stage. */
    const uint64_t thirds[] = {PAGE, 3 * MIB};
    devbuf_queue *queue = a_queue(the.device);
    for (size_t i = 0; i < COUNT_OF(thirds); i++) {
        uint64_t third = thirds[i];
        unsigned char *bytes = some_bytes(3 * third, 1), *expected = some_bytes(3 * third, 1);
        a_registration(the.device, bytes + third, third, 0);
        devbuf_buffer *buffer = a_blank_buffer(the.device, 3 * third);
        assert_ok(devbuf_buffer_write(buffer, 0, bytes, 3 * third));
        assert_ok(devbuf_queue_write(queue, buffer, third + 1, bytes + third + 1, third, NULL));
        assert_finishes(queue);

        memset(bytes, 0, 3 * third);
        assert_ok(devbuf_buffer_read(bytes + third, buffer, third, 2 * third));
        assert_ok(devbuf_queue_read(queue, bytes, buffer, 0, third + 1, NULL));
        assert_finishes(queue);
        assert_true(memcmp(bytes, expected, 3 * third) == 0);
    }
}

TEST(read_only_memory_is_read_and_never_written)
{
    unsigned char *bytes = some_bytes(PAGE, 1);
    devbuf_buffer *host = a_registration(the.device, bytes, PAGE, DEVBUF_HOST_READ_ONLY);
    devbuf_buffer *view = a_view(host, 8, 64), *src = a_buffer(the.device, 64, 2);
    devbuf_queue *queue = a_queue(the.device);
    assert_true(devbuf_buffer_host_flags(view) & DEVBUF_HOST_READ_ONLY);
    assert_fails(devbuf_buffer_write(host, 0, "a", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_buffer_fill(view, 0, 8, "a", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_buffer_copy(view, 0, src, 0, 8), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_buffer_copy_rows(view, 0, src, 0, &(devbuf_rows){2, 2, 4, 4}), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_queue_write(queue, view, 0, "a", 1, NULL), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_queue_copy_batch(queue, &(devbuf_copy){view, 0, src, 0, 8}, 1, NULL), DEVBUF_ERR_DENIED,
                 "read-only");
    assert_finishes(queue);
    assert_buffer_has_seed(host, 1);
    assert_uploads(host);
}

typedef struct lease {
    unsigned char *bytes;
    int returns;
    devbuf_status registering_again;
} lease;

static void end_lease(void *user)
{
    lease *self = user;
    devbuf_buffer *again = NULL;
    self->returns++;
    self->registering_again = devbuf_buffer_register_host(the.device, self->bytes, PAGE, 0, NULL, NULL, &again);
    devbuf_buffer_release(again);
}

TEST(on_release_runs_once_after_the_last_view_and_the_unregistering)
{
    lease held = {some_bytes(PAGE, 1)};
    devbuf_buffer *host = NULL, *refused = NULL;
    assert_ok(devbuf_buffer_register_host(the.device, held.bytes, PAGE, 0, end_lease, &held, &host));
    assert_fails(devbuf_buffer_register_host(the.device, held.bytes, 1, 0, end_lease, &held, &refused),
                 DEVBUF_ERR_EXISTS, "");
    devbuf_buffer *view = a_view(host, 1, 1);
    devbuf_buffer_release(host);
    assert_int_equal(held.returns, 0);
    release_now(view);
    assert_int_equal(held.returns, 1);
    assert_ok(held.registering_again);
}

TEST(random_registrations_overlap_exactly_where_their_bytes_do)
{
    enum { SPAN = 2000, SLOTS = 24 };
    unsigned char *bytes = some_bytes(SPAN, 1);
    devbuf_buffer *live[SLOTS] = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 600; round++) {
        uint64_t slot = random_below(&seed, SLOTS), size = 1 + random_below(&seed, 80);
        unsigned char *start = bytes + random_below(&seed, SPAN - size);
        devbuf_buffer_release(live[slot]);
        live[slot] = NULL;
        bool overlaps = false;
        for (size_t i = 0; i < SLOTS; i++) {
            const unsigned char *other = live[i] ? devbuf_buffer_host_pointer(live[i]) : NULL;
            overlaps |= other && other < start + size && start < other + devbuf_buffer_size(live[i]);
        }
        assert_fails(devbuf_buffer_register_host(the.device, start, size, 0, NULL, NULL, &live[slot]),
                     overlaps ? DEVBUF_ERR_EXISTS : DEVBUF_OK, "");
    }
    for (size_t i = 0; i < SLOTS; i++)
        devbuf_buffer_release(live[i]);
}
