/* A backend whose handles are addresses of a kind that the core has never heard of. */
#include "harness/fixture.h"
#include "support/dlpack_abi.h"

static devbuf_device *an_address_device(void)
{
    mock *m = a_mock();
    m->has_addresses = true;
    return a_device_of(m, "");
}

TEST(a_custom_address_is_aligned_as_asked)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .alignment = MIB};
    devbuf_device *device = an_address_device();
    for (int i = 0; i < 4; i++) {
        devbuf_buffer *buffer = NULL;
        assert_ok(devbuf_buffer_alloc(device, 100, &options, &buffer));
        const devbuf_native native = native_of(keep(KEPT_BUFFER, buffer));
        assert_int_equal(native.handle % MIB, 0);
        assert_int_equal(native.offset, 0);
    }
}

TEST(a_pool_finds_its_blocks_by_a_custom_address)
{
    devbuf_pool *pool = a_pool(an_address_device());
    for (int i = 0; i < 3; i++) {
        devbuf_buffer *block = NULL, *found = NULL;
        assert_ok(devbuf_pool_alloc(pool, 100, NULL, &block));
        assert_ok(devbuf_pool_find(pool, native_of(keep(KEPT_BUFFER, block)).handle, &found));
        assert_ptr_equal(found, block);
    }
}

TEST(a_custom_address_crosses_dlpack_both_ways_and_still_overlaps_its_source)
{
    devbuf_device *device = an_address_device();
    devbuf_buffer *buffer = a_buffer(device, 256, 1), *imported = NULL;
    const devbuf_tensor_layout layout = {.struct_size = sizeof layout,
                                         .type = {.code = 1, .bits = 8, .lanes = 1},
                                         .rank = 1,
                                         .shape = (int64_t[]){192},
                                         .offset = 64};
    struct DLManagedTensorVersioned *tensor = NULL;
    assert_ok(devbuf_dlpack_export(buffer, &layout, &tensor));
    assert_int_equal(((dvb_dl_tensor *)tensor)->device_type, MOCK_DLPACK_TYPE);
    assert_int_equal((uintptr_t)((dvb_dl_tensor *)tensor)->data, native_of(buffer).handle + 64);
    assert_ok(devbuf_dlpack_import(device, tensor, NULL, &imported));
    assert_buffer_equals(keep(KEPT_BUFFER, imported), 0, some_bytes(256, 1) + 64, 192);
    assert_fails(devbuf_buffer_copy(imported, 0, buffer, 60, 8), DEVBUF_ERR_INVALID, "overlap");
}

TEST(the_standard_kinds_of_handle_describe_themselves)
{
    assert_true(can(a_device("cpu"), DEVBUF_CAN_ADDRESS));
    assert_int_equal(info_of(a_device("cpu")).dlpack_device_type, DVB_DL_CPU);
    assert_false(can(a_device("mock"), DEVBUF_CAN_ADDRESS));
    assert_int_equal(info_of(a_device("six")).dlpack_device_type, 0);
}
