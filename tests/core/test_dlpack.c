/* Runs once for each backend. */
#include "../../core/support/dlpack_abi.h"
#include "support/support.h"

#define F32 ((devbuf_dlpack_type){DVB_DL_FLOAT, 32, 1})
#define LIST(...) ((int64_t[]){__VA_ARGS__})

static devbuf_device *device;
static _Alignas(64) unsigned char memory[512];
static int deletions;

static int open_one(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    device = open_device(env, device_under_test());
    devbuf_env_release(env);
    random_fill(memory, sizeof memory, 1);
    deletions = 0;
    return 0;
}

static int release_one(void **state)
{
    (void)state;
    devbuf_device_release(device);
    return 0;
}

static void count_deletion(struct DLManagedTensorVersioned *tensor)
{
    (void)tensor;
    deletions++;
}

static void count_release(void *user)
{
    count_deletion(user);
}

static dvb_dl_tensor host_tensor(int32_t rank, int64_t *shape, int64_t *strides, uint64_t byte_offset)
{
    return (dvb_dl_tensor){1, 0,    NULL, count_deletion, 0,       memory,     DVB_DL_CPU,
                           0, rank, F32,  shape,          strides, byte_offset};
}

static devbuf_status import(dvb_dl_tensor *tensor, devbuf_tensor_layout *layout, devbuf_buffer **out)
{
    return devbuf_dlpack_import(device, (struct DLManagedTensorVersioned *)tensor, layout, out);
}

static devbuf_status try_export(devbuf_buffer *buffer, devbuf_tensor_layout layout)
{
    struct DLManagedTensorVersioned *tensor = NULL;
    layout.struct_size = sizeof layout;
    devbuf_status status = devbuf_dlpack_export(buffer, &layout, &tensor);
    assert_true((status == DEVBUF_OK) == (tensor != NULL));
    devbuf_dlpack_delete(tensor);
    return status;
}

static void an_exported_view_names_its_own_first_byte_and_comes_back(void **state)
{
    (void)state;
    devbuf_buffer *whole = make_buffer(device, sizeof memory, 1), *view = NULL, *back = NULL;
    assert_ok(devbuf_buffer_view(whole, 128, 256, &view));
    devbuf_tensor_layout layout = {sizeof layout, F32, 2, LIST(3, 5), .offset = 8};
    devbuf_native native = {sizeof native};
    char *host = devbuf_buffer_host_pointer(whole);
    bool nameless = !host && (devbuf_buffer_native(whole, &native) != DEVBUF_OK || native.kind == DEVBUF_NATIVE_VULKAN);
    struct DLManagedTensorVersioned *exported = NULL;
    assert_int_equal(devbuf_dlpack_export(view, &layout, &exported), nameless ? DEVBUF_ERR_UNSUPPORTED : DEVBUF_OK);
    devbuf_buffer_release(view);
    devbuf_buffer_release(whole);
    if (!exported)
        return;

    const dvb_dl_tensor *tensor = (dvb_dl_tensor *)exported;
    bool by_handle = !host && native.kind == DEVBUF_NATIVE_OPENCL, on_cuda = !host && native.kind == DEVBUF_NATIVE_CUDA;
    assert_int_equal(tensor->major, 1);
    assert_int_equal(tensor->device_type, by_handle ? DVB_DL_OPENCL : on_cuda ? DVB_DL_CUDA : DVB_DL_CPU);
    assert_int_equal(tensor->device_id, by_handle || on_cuda ? info_of(device).index : 0);
    assert_int_equal((uintptr_t)tensor->data, (host ? (uintptr_t)host : native.handle) + (by_handle ? 0 : 136));
    assert_int_equal(tensor->byte_offset, by_handle ? native.offset + 136 : 0);
    assert_memory_equal(tensor->shape, LIST(3, 5), 16);
    assert_memory_equal(tensor->strides, LIST(5, 1), 16);

    assert_ok(devbuf_dlpack_import(device, exported, NULL, &back));
    assert_int_equal(devbuf_buffer_size(back), 60);
    assert_buffer_equals(back, 0, memory + 136, 60);
    devbuf_buffer_release(back);
    assert_int_equal(counters_of(device).live_bytes, 0);
}

static void an_export_holds_the_memory_and_tells_if_it_is_read_only(void **state)
{
    (void)state;
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_register_host(device, memory, 64, DEVBUF_HOST_READ_ONLY, count_release, NULL, &buffer));
    devbuf_tensor_layout layout = {sizeof layout, F32, 1, LIST(16), LIST(-1), 60};
    struct DLManagedTensorVersioned *exported = NULL;
    assert_ok(devbuf_dlpack_export(buffer, &layout, &exported));
    devbuf_buffer_release(buffer);
    const dvb_dl_tensor *tensor = (dvb_dl_tensor *)exported;
    assert_int_equal(tensor->device_type, DVB_DL_CPU);
    assert_ptr_equal(tensor->data, memory + 60);
    assert_int_equal(tensor->strides[0], -1);
    assert_int_equal(tensor->flags, DEVBUF_TENSOR_READ_ONLY);
    assert_int_equal(deletions, 0);
    devbuf_dlpack_delete(exported);
    assert_int_equal(deletions, 1);
}

static void an_export_cannot_reach_outside_its_buffer(void **state)
{
    (void)state;
    typedef devbuf_tensor_layout layout;
    const devbuf_dlpack_type f4 = {DVB_DL_F4_E2M1FN, 4, 1};
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc_host(device, 64, 0, &buffer));
    assert_ok(try_export(buffer, (layout){0, F32, 0, .offset = 60}));
    assert_ok(try_export(buffer, (layout){0, F32, 2, LIST(0, 99), .offset = 64}));
    assert_ok(try_export(buffer, (layout){0, F32, 2, LIST(1000, 16), LIST(0, 1)}));
    assert_ok(try_export(buffer, (layout){0, f4, 1, LIST(128)}));
    assert_fails(try_export(buffer, (layout){0, f4, 1, LIST(129)}), DEVBUF_ERR_RANGE, "65 bytes");
    assert_fails(try_export(buffer, (layout){0, f4, 1, LIST(65), .flags = DEVBUF_TENSOR_PADDED}), DEVBUF_ERR_RANGE, "");
    assert_fails(try_export(buffer, (layout){0, F32, 0, .offset = 61}), DEVBUF_ERR_RANGE, "not all inside");
    assert_fails(try_export(buffer, (layout){0, F32, 0, .offset = UINT64_MAX}), DEVBUF_ERR_RANGE, "not all inside");
    assert_fails(try_export(buffer, (layout){0, F32, 1, LIST(2), LIST(-1)}), DEVBUF_ERR_RANGE, "not all inside");
    assert_fails(try_export(buffer, (layout){0, F32, 1, LIST(2), LIST(INT64_MIN)}), DEVBUF_ERR_RANGE, "overflow");
    assert_fails(try_export(buffer, (layout){0, F32, 2, LIST(INT64_MAX, 4)}), DEVBUF_ERR_RANGE, "overflow");
    assert_fails(try_export(buffer, (layout){0, F32, 1, LIST(-1)}), DEVBUF_ERR_INVALID, "negative");
    assert_fails(try_export(buffer, (layout){0, {0}, 1, LIST(1)}), DEVBUF_ERR_INVALID, "quantised");
    assert_fails(try_export(buffer, (layout){0, F32, .flags = 1 << 9}), DEVBUF_ERR_INVALID, "flags");
    devbuf_buffer_release(buffer);
}

static void an_import_with_no_strides_is_dense_from_its_byte_offset(void **state)
{
    (void)state;
    dvb_dl_tensor tensor = host_tensor(2, LIST(2, 4), NULL, 64);
    devbuf_buffer *buffer = NULL, *view = NULL;
    assert_ok(import(&tensor, NULL, &buffer));
    assert_int_equal(devbuf_buffer_size(buffer), 32);
    assert_ok(devbuf_buffer_write(buffer, 0, "shared", 6));
    assert_memory_equal(memory + 64, "shared", 6);
    assert_ok(devbuf_buffer_view(buffer, 0, 4, &view));
    devbuf_buffer_release(buffer);
    assert_int_equal(deletions, 0);
    devbuf_buffer_release(view);
    assert_int_equal(deletions, 1);
}

static void an_import_keeps_negative_strides(void **state)
{
    (void)state;
    dvb_dl_tensor tensor = host_tensor(2, LIST(3, 4), LIST(-10, 2), 100);
    devbuf_tensor_layout layout = {sizeof layout};
    devbuf_buffer *buffer = NULL;
    assert_ok(import(&tensor, &layout, &buffer));
    assert_int_equal(layout.offset, 80);
    assert_int_equal(layout.strides[0], -10);
    assert_int_equal(devbuf_buffer_size(buffer), 80 + 28);
    assert_buffer_equals(buffer, 0, memory + 20, 80 + 28);
    devbuf_buffer_release(buffer);
}

static void a_read_only_import_refuses_writes(void **state)
{
    (void)state;
    dvb_dl_tensor tensor = host_tensor(0, NULL, NULL, 0);
    tensor.flags = DEVBUF_TENSOR_READ_ONLY;
    devbuf_buffer *buffer = NULL;
    assert_ok(import(&tensor, NULL, &buffer));
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DENIED, "");
    devbuf_buffer_release(buffer);
}

static void an_empty_tensor_needs_no_data(void **state)
{
    (void)state;
    dvb_dl_tensor tensor = host_tensor(2, LIST(4, 0), NULL, 0);
    tensor.data = NULL;
    devbuf_buffer *buffer = NULL;
    assert_ok(import(&tensor, NULL, &buffer));
    assert_int_equal(devbuf_buffer_size(buffer), 0);
    devbuf_buffer_release(buffer);
    assert_int_equal(deletions, 1);
}

static void a_refused_import_leaves_the_tensor_with_the_caller(void **state)
{
    (void)state;
    const dvb_dl_tensor sound = host_tensor(1, LIST(4), NULL, 0);
    dvb_dl_tensor newer = sound, elsewhere = sound, null = sound, wrapping = sound, negative = sound;
    newer.major = 2;
    elsewhere.device_type = DVB_DL_CUDA;
    elsewhere.device_id = 77;
    null.data = NULL;
    wrapping.byte_offset = UINT64_MAX;
    negative.rank = -1;
    devbuf_buffer *buffer = NULL;
    assert_fails(import(&newer, NULL, &buffer), DEVBUF_ERR_VERSION, "version 2.0");
    devbuf_tensor_layout layout = {sizeof layout}, unsized = {0};
    assert_fails(import(&elsewhere, &layout, &buffer), DEVBUF_ERR_INVALID, "device 77");
    assert_int_equal(layout.type.bits, 0);
    assert_fails(import(&elsewhere, &unsized, &buffer), DEVBUF_ERR_INVALID, "struct_size");
    assert_fails(import(&null, NULL, &buffer), DEVBUF_ERR_INVALID, "NULL");
    assert_fails(import(&wrapping, NULL, &buffer), DEVBUF_ERR_RANGE, "byte_offset");
    assert_fails(import(&negative, NULL, &buffer), DEVBUF_ERR_INVALID, "rank is -1");
    assert_int_equal(deletions, 0);
}

int main(void)
{
#define device_test(test) cmocka_unit_test_setup_teardown(test, open_one, release_one)
    const struct CMUnitTest tests[] = {
        device_test(an_exported_view_names_its_own_first_byte_and_comes_back),
        device_test(an_export_holds_the_memory_and_tells_if_it_is_read_only),
        device_test(an_export_cannot_reach_outside_its_buffer),
        device_test(an_import_with_no_strides_is_dense_from_its_byte_offset),
        device_test(an_import_keeps_negative_strides),
        device_test(a_read_only_import_refuses_writes),
        device_test(an_empty_tensor_needs_no_data),
        device_test(a_refused_import_leaves_the_tensor_with_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
