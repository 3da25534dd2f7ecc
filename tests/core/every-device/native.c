/* Native handles and host pointers: each is there exactly if the device says so. */
#include "harness/fixture.h"

TEST(a_host_pointer_shows_the_buffers_bytes)
{
    devbuf_buffer *buffer = a_buffer(the.device, 300, 1);
    unsigned char *bytes = devbuf_buffer_host_pointer(buffer);
    assert_int_equal(bytes != NULL, can(the.device, DEVBUF_CAN_HOST_POINTER));
    assert_ptr_equal(devbuf_buffer_host_pointer(a_view(buffer, 9, 1)), bytes ? bytes + 9 : NULL);
    if (!bytes)
        return;
    assert_memory_equal(bytes, some_bytes(300, 1), 300);
    random_fill(bytes, 300, 2);
    assert_buffer_has_seed(buffer, 2);
}

TEST(a_views_handle_is_its_parents_moved_by_the_offset)
{
    devbuf_buffer *buffer = a_blank_buffer(the.device, 1000);
    if (!can(the.device, DEVBUF_CAN_NATIVE)) {
        assert_fails(devbuf_buffer_native(buffer, &(devbuf_native){sizeof(devbuf_native)}), DEVBUF_ERR_UNSUPPORTED, "");
        return;
    }
    devbuf_native whole = native_of(buffer), part = native_of(a_view(a_view(buffer, 100, 500), 11, 1));
    assert_int_equal(whole.kind, info_of(the.device).native_kind);
    assert_int_equal(part.kind, whole.kind);
    assert_int_not_equal(whole.handle, 0);
    assert_int_equal(part.handle + part.offset, whole.handle + whole.offset + 111);
    if (whole.kind == DEVBUF_NATIVE_OPENCL)
        assert_int_equal(part.handle, whole.handle);
    if (whole.kind == DEVBUF_NATIVE_POINTER || whole.kind == DEVBUF_NATIVE_CUDA)
        assert_int_equal(part.offset, 0);
    assert_int_equal(native_of(a_blank_buffer(the.device, 0)).handle, 0);
}

TEST(wrapped_memory_is_shared_and_never_freed)
{
    devbuf_buffer *owner = a_buffer(the.device, 1000, 1), *wrapped = NULL;
    devbuf_condition *released = a_condition();
    devbuf_native native = {sizeof native, DEVBUF_NATIVE_POINTER, 256};
    if (!can(the.device, DEVBUF_CAN_WRAP)) {
        assert_fails(devbuf_buffer_wrap(the.device, &native, 8, NULL, NULL, &wrapped), DEVBUF_ERR_UNSUPPORTED, "");
        return;
    }
    native = native_of(a_view(owner, 300, 500));
    uint64_t live_bytes = counters_of(the.device).live_bytes;
    assert_ok(devbuf_buffer_wrap(the.device, &native, 500, signal_on_release, released, &wrapped));
    keep(KEPT_BUFFER, wrapped);
    assert_int_equal(counters_of(the.device).live_bytes, live_bytes);
    assert_int_equal(native_of(wrapped).handle, native.handle);
    assert_int_equal(native_of(wrapped).offset, native.offset);

    unsigned char *expected = some_bytes(1000, 1);
    assert_buffer_equals(wrapped, 0, expected + 300, 500);
    assert_ok(devbuf_buffer_fill(wrapped, 10, 490, "w", 1));
    assert_fails(devbuf_buffer_fill(wrapped, 10, 491, "w", 1), DEVBUF_ERR_RANGE, "");
    assert_fails(devbuf_buffer_copy(wrapped, 0, owner, 299, 2), DEVBUF_ERR_INVALID, "overlap");
    assert_int_equal(devbuf_condition_value(released), 0);
    release_now(wrapped);
    assert_int_equal(devbuf_condition_value(released), 1);
    memset(expected + 310, 'w', 490);
    assert_buffer_equals(owner, 0, expected, 1000);
}

TEST(a_handle_of_another_kind_is_not_wrapped)
{
    devbuf_condition *released = a_condition();
    devbuf_native native = {sizeof native, DEVBUF_NATIVE_FIRST_CUSTOM + 99, 256};
    devbuf_buffer *wrapped = NULL;
    assert_fails(devbuf_buffer_wrap(the.device, &native, 8, signal_on_release, released, &wrapped),
                 can(the.device, DEVBUF_CAN_WRAP) ? DEVBUF_ERR_INVALID : DEVBUF_ERR_UNSUPPORTED, "");
    assert_int_equal(devbuf_condition_value(released), 0);
}

TEST(a_queue_on_an_adopted_stream_leaves_the_stream_alive)
{
    devbuf_queue *owner = a_queue(the.device), *guest = NULL;
    void *stream = NULL, *again = NULL;
    if (!can(the.device, DEVBUF_CAN_STREAM)) {
        assert_fails(devbuf_queue_native(owner, PATIENCE_NS, &stream), DEVBUF_ERR_UNSUPPORTED, "");
        assert_fails(devbuf_queue_adopt(the.device, NULL, &guest), DEVBUF_ERR_UNSUPPORTED, "");
        return;
    }
    devbuf_buffer *buffer = a_buffer(the.device, 64, 1);
    assert_ok(devbuf_queue_native(owner, PATIENCE_NS, &stream));
    assert_ok(devbuf_queue_adopt(the.device, stream, &guest));
    assert_ok(devbuf_queue_native(keep(KEPT_QUEUE, guest), PATIENCE_NS, &again));
    assert_ptr_equal(again, stream);
    assert_ok(devbuf_queue_fill(guest, buffer, 0, 32, "g", 1, NULL));
    release_now(guest);
    assert_ok(devbuf_queue_copy(owner, buffer, 32, buffer, 0, 32, NULL));
    assert_finishes(owner);
    assert_buffer_is_all(buffer, 'g');
}
