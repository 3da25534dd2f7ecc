/* Reserved buffers, on the device under test. */
#include "fixture.h"

#include "support/dlpack_abi.h"

#include <devbuf/file.h>
#include <fcntl.h>

TEST(a_reserved_buffer_grows_in_place_and_keeps_its_bytes)
{
    const uint64_t page = page_size();
    devbuf_buffer *buffer = a_reservation(the.device, 256 * GIB);
    const uint64_t handle = native_of(buffer).handle;
    const unsigned char *bytes = some_bytes(4 * page, 1);
    assert_int_equal(devbuf_buffer_size(buffer), 256 * GIB);
    assert_int_equal(live_bytes(the.device), 0);
    for (uint64_t pages = 1; pages <= 4; pages++) {
        const uint64_t last = (pages - 1) * page;
        assert_ok(devbuf_buffer_commit(buffer, 0, last + 1));
        assert_ok(devbuf_buffer_write(buffer, last, bytes + last, page));
        assert_int_equal(live_bytes(the.device), pages * page);
    }
    assert_ok(devbuf_buffer_commit(buffer, 1, 3 * page));
    assert_int_equal(counters_of(the.device).allocations, 4);
    assert_int_equal(counters_of(the.device).bytes_written, 4 * page);
    assert_buffer_equals(buffer, 0, bytes, 4 * page);
    assert_int_equal(native_of(buffer).handle, handle);
    release_now(buffer);
    assert_eventually(live_bytes(the.device) == 0);
}

TEST(flags_tell_the_kinds_of_buffer_apart)
{
    devbuf_buffer *reserved = a_reservation(the.device, MIB);
    assert_int_equal(devbuf_buffer_flags(reserved), DEVBUF_BUFFER_RESERVED);
    assert_int_equal(devbuf_buffer_flags(a_view(reserved, 1, 2)), DEVBUF_BUFFER_RESERVED);
    assert_int_equal(devbuf_buffer_flags(a_reservation(the.device, 0)), DEVBUF_BUFFER_RESERVED);
    assert_int_equal(devbuf_buffer_flags(a_registration(the.device, some_bytes(KIB, 0), KIB, DEVBUF_HOST_READ_ONLY)),
                     DEVBUF_BUFFER_READ_ONLY);
    assert_int_equal(devbuf_buffer_flags(a_scratch_file(KIB, 0)), DEVBUF_BUFFER_FILE | DEVBUF_BUFFER_READ_ONLY);
    assert_int_equal(devbuf_buffer_flags(a_scratch_file(KIB, DEVBUF_FILE_WRITABLE)), DEVBUF_BUFFER_FILE);
    assert_int_equal(devbuf_buffer_flags(a_block(a_pool(the.device), KIB, 0)), 0);
    assert_int_equal(devbuf_buffer_flags(NULL), 0);
}

TEST(every_operation_refuses_uncommitted_bytes_and_changes_nothing)
{
    const uint64_t page = page_size(), at = page - 8;
    devbuf_buffer *buffer = a_reservation(the.device, 4 * page), *other = a_buffer(the.device, 16, 2);
    devbuf_queue *queue = a_queue(the.device);
    unsigned char *bytes = some_bytes(page, 1), got[16];
    assert_ok(devbuf_buffer_commit(buffer, 0, page));
    assert_ok(devbuf_buffer_write(buffer, 0, bytes, page));
    const devbuf_rows rows = {.width = 4, .count = 2, .dst_pitch = 8, .src_pitch = 8};
    const devbuf_copy batch[] = {{.dst = buffer, .src = other, .size = 8},
                                 {.dst = buffer, .dst_offset = page, .src = other, .size = 8}};
    const devbuf_file_range range = {
        .dst = buffer, .dst_offset = at, .fd = a_descriptor(a_file("bytes", bytes, 16), O_RDONLY), .size = 16};

    const char *const no_dst = "destination is not committed", *const no_src = "source is not committed";
    assert_fails(devbuf_buffer_write(buffer, at, bytes, 16), DEVBUF_ERR_RANGE, "not committed from 8 bytes after");
    assert_fails(devbuf_buffer_read(got, buffer, at, 16), DEVBUF_ERR_RANGE, no_src);
    assert_fails(devbuf_buffer_fill(buffer, at, 16, "x", 1), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_buffer_copy(buffer, at, other, 0, 16), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_buffer_copy(other, 0, buffer, at, 16), DEVBUF_ERR_RANGE, no_src);
    assert_fails(devbuf_buffer_copy_rows(buffer, at, other, 0, &rows), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_buffer_write(a_view(buffer, at, 16), 0, bytes, 16), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_load(&range, 1, NULL), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_queue_write(queue, buffer, at, bytes, 16, NULL), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_queue_read(queue, got, buffer, at, 16, NULL), DEVBUF_ERR_RANGE, no_src);
    assert_fails(devbuf_queue_fill(queue, buffer, at, 16, "x", 1, NULL), DEVBUF_ERR_RANGE, no_dst);
    assert_fails(devbuf_queue_copy_rows(queue, other, 0, buffer, at, &rows, NULL), DEVBUF_ERR_RANGE, no_src);
    assert_fails(devbuf_queue_copy_batch(queue, batch, 2, NULL), DEVBUF_ERR_RANGE, "copy 1 of the batch");
    assert_ok(devbuf_buffer_write(buffer, 2 * page, bytes, 0));
    assert_finishes(queue);
    assert_buffer_equals(buffer, 0, bytes, page);
    assert_buffer_has_seed(other, 2);
}

TEST(the_gaps_between_rows_need_not_be_committed)
{
    const uint64_t page = page_size(), width = 1000, count = 3;
    devbuf_buffer *buffer = a_reservation(the.device, 2 * count * page);
    for (uint64_t row = 0; row < count; row++)
        assert_ok(devbuf_buffer_commit(buffer, 2 * row * page, width));
    const devbuf_rows in = {.width = width, .count = count, .dst_pitch = 2 * page, .src_pitch = width};
    const devbuf_rows out = {.width = width, .count = count, .dst_pitch = width, .src_pitch = 2 * page};
    devbuf_buffer *sources[] = {a_buffer(the.device, count * width, 0), a_host_buffer(the.device, count * width, 1),
                                a_buffer(a_device("six"), count * width, 2)};
    devbuf_queue *queue = a_queue(the.device);
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_ok(devbuf_buffer_copy_rows(buffer, 0, sources[i], 0, &in));
        assert_ok(devbuf_queue_fill(queue, sources[i], 0, count * width, "", 1, NULL));
        assert_ok(devbuf_queue_copy_rows(queue, sources[i], 0, buffer, 0, &out, NULL));
        assert_finishes(queue);
        assert_buffer_has_seed(sources[i], i);
    }
    assert_int_equal(live_bytes(the.device), (count * page) + (count * width));
}

TEST(a_commit_rounds_outwards_and_a_decommit_inwards_also_through_a_view)
{
    const uint64_t page = page_size();
    devbuf_buffer *buffer = a_reservation(the.device, 5 * page + 100), *view = a_view(buffer, page - 1, 3 * page);
    assert_ok(devbuf_buffer_commit(view, 0, 2));
    assert_true(is_committed(buffer, 0) && is_committed(buffer, 2 * page - 1) && !is_committed(buffer, 2 * page));
    assert_ok(devbuf_buffer_commit(buffer, 0, 5 * page + 100));
    assert_ok(devbuf_buffer_decommit(buffer, 1, page));
    assert_int_equal(live_bytes(the.device), 6 * page);
    assert_ok(devbuf_buffer_decommit(view, 0, 3 * page));
    assert_true(is_committed(buffer, page - 1) && is_committed(buffer, 3 * page));
    assert_false(is_committed(buffer, page) || is_committed(buffer, 3 * page - 1));
    assert_ok(devbuf_buffer_decommit(buffer, 0, 5 * page + 100));
    assert_eventually(live_bytes(the.device) == 0);
}

TEST(a_reserved_buffer_takes_an_alignment)
{
    if (!can(the.device, DEVBUF_CAN_ADDRESS))
        skip();
    const devbuf_buffer_options options = {.struct_size = sizeof options, .alignment = GIB};
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_reserve(the.device, 100, &options, &buffer));
    assert_int_equal(native_of(keep(KEPT_BUFFER, buffer)).handle % GIB, 0);
    assert_ok(devbuf_buffer_commit(buffer, 0, 100));
    assert_ok(devbuf_buffer_fill(buffer, 0, 100, "a", 1));
    assert_buffer_is_all(buffer, 'a');
    assert_int_equal(live_bytes(the.device), page_size());
}

TEST(a_dlpack_tensor_spans_the_reservation_and_outlives_its_buffer)
{
    if (!info_of(the.device).dlpack_device_type)
        skip();
    devbuf_buffer *buffer = a_reservation(the.device, GIB);
    const int64_t shape[] = {GIB};
    const devbuf_tensor_layout layout = {
        .struct_size = sizeof layout, .type = {.code = DVB_DL_UINT, .bits = 8, .lanes = 1}, .rank = 1, .shape = shape};
    struct DLManagedTensorVersioned *tensor = NULL;
    assert_ok(devbuf_dlpack_export(buffer, &layout, &tensor));
    assert_int_equal((uintptr_t)((dvb_dl_tensor *)tensor)->data, native_of(buffer).handle);
    assert_ok(devbuf_buffer_commit(buffer, 0, 1));
    release_now(buffer);
    assert_int_equal(live_bytes(the.device), page_size());
    devbuf_dlpack_delete(tensor);
    assert_eventually(live_bytes(the.device) == 0);
}

TEST(a_decommit_refuses_at_once_and_gives_back_after_the_work_of_every_queue)
{
    const uint64_t page = page_size();
    devbuf_buffer *buffer = a_reservation(the.device, 8 * page);
    assert_ok(devbuf_buffer_commit(buffer, 0, 8 * page));
    assert_ok(devbuf_buffer_fill(buffer, 0, 8 * page, "k", 1));
    devbuf_queue *queues[6];
    devbuf_condition *stalls[COUNT_OF(queues)];
    char got[COUNT_OF(queues) + 1] = "";
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        stalls[i] = stall(queues[i] = a_queue(the.device));
        assert_ok(devbuf_queue_read(queues[i], &got[i], buffer, (i + 1) * page, 1, NULL));
    }
    assert_ok(devbuf_buffer_decommit(buffer, page, 7 * page));
    assert_false(is_committed(buffer, page));
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        assert_int_equal(live_bytes(the.device), 8 * page);
        unstall(stalls[i]);
        assert_finishes(queues[i]);
    }
    assert_string_equal(got, "kkkkkk");
    assert_eventually(live_bytes(the.device) == page);
}

TEST(a_declared_use_holds_a_decommit_up_only_for_the_work_before_it)
{
    devbuf_buffer *buffer = a_reservation(the.device, GIB);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_buffer_commit(buffer, 0, 1));
    assert_ok(devbuf_queue_uses(queue, buffer));
    devbuf_condition *earlier = stall(queue);
    assert_ok(devbuf_buffer_decommit(buffer, 0, GIB));
    stall(queue);
    assert_int_equal(live_bytes(the.device), page_size());
    unstall(earlier);
    assert_eventually(live_bytes(the.device) == 0);
}

TEST(a_commit_cancels_a_pending_decommit_and_a_second_decommit_waits_for_its_own_work)
{
    const uint64_t page = page_size();
    devbuf_buffer *buffer = a_reservation(the.device, 3 * page);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_buffer_commit(buffer, 0, 3 * page));
    devbuf_condition *first = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 3 * page, "e", 1, NULL));
    assert_ok(devbuf_buffer_decommit(buffer, 0, 3 * page));
    assert_ok(devbuf_buffer_commit(buffer, page, 2 * page));
    assert_int_equal(counters_of(the.device).allocations, 1);

    char got = 0;
    devbuf_condition *second = stall(queue);
    assert_ok(devbuf_queue_read(queue, &got, buffer, page, 1, NULL));
    assert_ok(devbuf_buffer_decommit(buffer, page, page));
    unstall(first);
    assert_eventually(live_bytes(the.device) == 2 * page);
    unstall(second);
    assert_finishes(queue);
    assert_int_equal(got, 'e');
    assert_eventually(live_bytes(the.device) == page);
    assert_buffer_is_all(a_view(buffer, 2 * page, page), 'e');
}

TEST(a_reserved_buffer_may_be_released_while_a_decommit_is_pending)
{
    devbuf_buffer *buffer = a_reservation(the.device, GIB);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_buffer_commit(buffer, 0, 2 * page_size()));
    devbuf_condition *stalled = stall(queue);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 2 * page_size(), "x", 1, NULL));
    assert_ok(devbuf_buffer_decommit(buffer, 0, page_size()));
    release_now(buffer);
    assert_int_equal(live_bytes(the.device), 2 * page_size());
    unstall(stalled);
    assert_finishes(queue);
    assert_eventually(live_bytes(the.device) == 0);
}

static uint64_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    uint64_t count = 0;
    for (int c; (c = fgetc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

TEST(scattered_commits_do_not_use_up_the_mappings_of_the_process)
{
    enum { COMMITS = 40000 }; /* with a hole after each, more than the usual limit of 65,530 */
    if (strcmp(device_under_test(), "cpu") != 0)
        skip();
    devbuf_buffer *buffer = a_reservation(a_device("cpu?capacity=1TiB"), CPU_PAGE * 2 * COMMITS);
    const uint64_t mappings_before = count_mappings();
    for (uint64_t i = 0; i < COMMITS; i++)
        assert_ok(devbuf_buffer_commit(buffer, CPU_PAGE * 2 * i, 1));
    assert_true(count_mappings() < mappings_before + 100);
    assert_true(is_committed(buffer, CPU_PAGE * 2000) && !is_committed(buffer, CPU_PAGE * 2001));
}

TEST(free_bytes_follow_commits_or_are_unsupported)
{
    uint64_t before = 1, after = 0;
    assert_fails(devbuf_device_free_bytes(a_device("six"), &before), DEVBUF_ERR_UNSUPPORTED, "cannot tell");
    assert_int_equal(before, 0);
    assert_fails(devbuf_device_free_bytes(the.device, NULL), DEVBUF_ERR_INVALID, "out is NULL");
    if (devbuf_device_free_bytes(the.device, &before) == DEVBUF_OK)
        assert_in_range(before, 1, info_of(the.device).total_bytes);

    devbuf_device *small = a_device("cpu?capacity=8MiB");
    assert_ok(devbuf_buffer_commit(a_reservation(small, GIB), 0, 3 * MIB));
    assert_ok(devbuf_device_free_bytes(small, &after));
    assert_int_equal(after, 5 * MIB);
    assert_ok(devbuf_device_free_bytes(a_device("cpu?capacity=1000TiB"), &after));
    assert_true(after <= info_of(a_device("cpu")).total_bytes);
}

TEST(wrong_arguments_to_reserved_buffers_are_named)
{
    devbuf_buffer *buffer = a_reservation(the.device, MIB), *out = buffer;
    const devbuf_buffer_options odd = {.struct_size = sizeof odd, .alignment = 3};
    assert_fails(devbuf_buffer_reserve(a_device("six"), MIB, NULL, &out), DEVBUF_ERR_UNSUPPORTED, "DEVBUF_CAN_GROW");
    assert_null(out);
    assert_fails(devbuf_buffer_reserve(NULL, MIB, NULL, &out), DEVBUF_ERR_INVALID, "device is NULL");
    assert_fails(devbuf_buffer_reserve(the.device, MIB, &odd, &out), DEVBUF_ERR_INVALID, "power of two");
    assert_fails(devbuf_buffer_reserve(the.device, UINT64_MAX, NULL, &out), DEVBUF_ERR_NO_MEMORY, "cannot reserve");
    assert_fails(devbuf_buffer_reserve(the.device, UINT64_C(1) << 59, NULL, &out), DEVBUF_ERR_NO_MEMORY,
                 "cannot reserve");
    devbuf_status (*const calls[])(devbuf_buffer *, uint64_t, uint64_t) = {devbuf_buffer_commit,
                                                                           devbuf_buffer_decommit};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_fails(calls[i](NULL, 0, 1), DEVBUF_ERR_INVALID, "NULL");
        assert_fails(calls[i](a_block(a_pool(the.device), KIB, 0), 0, 1), DEVBUF_ERR_INVALID, "devbuf_buffer_reserve");
        assert_fails(calls[i](buffer, MIB, 1), DEVBUF_ERR_RANGE, "outside");
        assert_fails(calls[i](buffer, 2, UINT64_MAX), DEVBUF_ERR_RANGE, "outside");
        assert_ok(calls[i](buffer, MIB, 0));
        assert_ok(calls[i](a_reservation(the.device, 0), 0, 0));
    }
}
