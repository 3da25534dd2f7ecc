#include "support/dlpack_abi.h"
#include "support/sized.h"

#include <devbuf/backend.h>
#include <inttypes.h>
#include <stdlib.h>

enum { KNOWN_FLAGS = DEVBUF_TENSOR_READ_ONLY | DEVBUF_TENSOR_PADDED };

/* The bytes that a layout's elements cover; `before` of them lie below the element whose indices are all 0. */
typedef struct extent {
    uint64_t before, size;
} extent;

typedef struct exported {
    dvb_dl_tensor tensor;
    int64_t shape_and_strides[];
} exported;

static devbuf_status too_large(void)
{
    return devbuf_fail(DEVBUF_ERR_RANGE, "DLPack: the shape and strides overflow 64 bits");
}

static devbuf_status check_layout(const devbuf_tensor_layout *layout)
{
    if (layout->type.bits == 0 || layout->type.lanes == 0)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack: the type has no bits; quantised data can go as bytes");
    if (layout->rank > DEVBUF_MAX_RANK)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack: the rank is %" PRId32 ", and must be from 0 to %d",
                           (int32_t)layout->rank, DEVBUF_MAX_RANK);
    if (layout->rank > 0 && !layout->shape)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack: the shape is NULL");
    for (uint32_t i = 0; i < layout->rank; i++)
        if (layout->shape[i] < 0)
            return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack: dimension %" PRIu32 " is negative", i);
    return DEVBUF_OK;
}

static devbuf_status resolve_strides(const devbuf_tensor_layout *layout, int64_t *strides)
{
    int64_t dense = 1;
    for (uint32_t i = layout->rank; i-- > 0;) {
        strides[i] = layout->strides ? layout->strides[i] : dense;
        if (!layout->strides && layout->shape[i] > 0 && __builtin_mul_overflow(dense, layout->shape[i], &dense))
            return too_large();
    }
    return DEVBUF_OK;
}

/* Checks the layout, and gives its strides even where it has none. */
static devbuf_status measure(const devbuf_tensor_layout *layout, int64_t strides[DEVBUF_MAX_RANK], extent *out)
{
    *out = (extent){0};
    devbuf_status status = check_layout(layout);
    if (status == DEVBUF_OK)
        status = resolve_strides(layout, strides);
    if (status != DEVBUF_OK)
        return status;
    for (uint32_t i = 0; i < layout->rank; i++)
        if (layout->shape[i] == 0)
            return DEVBUF_OK;

    int64_t bits = (int64_t)layout->type.bits * layout->type.lanes;
    if (layout->flags & DEVBUF_TENSOR_PADDED)
        bits = (bits + 7) / 8 * 8;
    int64_t bits_below = 0, bits_above = bits;
    for (uint32_t i = 0; i < layout->rank; i++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(layout->shape[i] - 1, strides[i], &reach) ||
            __builtin_mul_overflow(reach, bits, &reach) ||
            (reach < 0 ? __builtin_sub_overflow(bits_below, reach, &bits_below)
                       : __builtin_add_overflow(bits_above, reach, &bits_above)))
            return too_large();
    }
    out->before = ((uint64_t)bits_below + 7) / 8;
    out->size = out->before + ((uint64_t)bits_above + 7) / 8;
    return DEVBUF_OK;
}

/* Sets the tensor's device, data and byte_offset. Consumers often ignore the last, so addresses absorb it. */
static devbuf_status locate(devbuf_buffer *buffer, uint64_t offset, dvb_dl_tensor *tensor)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_status status = devbuf_device_get_info(devbuf_buffer_device(buffer), &info);
    if (status != DEVBUF_OK)
        return status;

    char *host = devbuf_buffer_host_pointer(buffer);
    if (host || (devbuf_buffer_size(buffer) == 0 && (info.abilities & DEVBUF_CAN_HOST_POINTER))) {
        tensor->device_type = DVB_DL_CPU;
        tensor->data = host ? host + offset : NULL;
        return DEVBUF_OK;
    }

    tensor->device_type = (int32_t)info.dlpack_device_type;
    if (!tensor->device_type)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "%s: DLPack has no name for its memory; copy to a host buffer first",
                           info.spec);
    devbuf_native native = {.struct_size = sizeof native};
    status = devbuf_buffer_native(buffer, &native);
    tensor->device_id = tensor->device_type == DVB_DL_CPU ? 0 : (int32_t)info.index;
    const bool is_address = info.abilities & DEVBUF_CAN_ADDRESS;
    tensor->byte_offset = is_address ? 0 : native.offset + offset;
    tensor->data = (void *)(uintptr_t)(native.handle + (is_address ? offset : 0));
    return status;
}

static void delete_exported(struct DLManagedTensorVersioned *self)
{
    devbuf_buffer_release(((dvb_dl_tensor *)self)->context);
    free(self);
}

devbuf_status devbuf_dlpack_export(devbuf_buffer *buffer, const devbuf_tensor_layout *given,
                                   struct DLManagedTensorVersioned **out)
{
    if (out)
        *out = NULL;
    if (!buffer || !given || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack export: the buffer, the layout or the output is NULL");

    devbuf_tensor_layout layout;
    int64_t strides[DEVBUF_MAX_RANK];
    extent span = {0};
    devbuf_status status = dvb_struct_import(&layout, sizeof layout, given, "devbuf_tensor_layout");
    if (status == DEVBUF_OK)
        status = measure(&layout, strides, &span);
    if (status != DEVBUF_OK)
        return status;
    if (layout.flags & ~(uint32_t)KNOWN_FLAGS)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack export: unknown flags 0x%" PRIx32, layout.flags);
    uint64_t size = devbuf_buffer_size(buffer);
    if (span.before > layout.offset || !devbuf_range_fits(layout.offset - span.before, span.size, size))
        return devbuf_fail(DEVBUF_ERR_RANGE,
                           "DLPack export: the elements span %" PRIu64 " bytes, %" PRIu64
                           " of them before offset %" PRIu64 ", and are not all inside the buffer of %" PRIu64 " bytes",
                           span.size, span.before, layout.offset, size);

    dvb_dl_tensor tensor = {.major = DVB_DL_MAJOR,
                            .minor = DVB_DL_MINOR,
                            .deleter = delete_exported,
                            .flags = layout.flags,
                            .rank = (int32_t)layout.rank,
                            .type = layout.type};
    if (devbuf_buffer_flags(buffer) & DEVBUF_BUFFER_READ_ONLY)
        tensor.flags |= DEVBUF_TENSOR_READ_ONLY;
    status = locate(buffer, layout.offset, &tensor);
    if (status != DEVBUF_OK)
        return status;

    exported *made = malloc(sizeof *made + 2 * sizeof(int64_t) * layout.rank);
    if (!made)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "DLPack export: out of host memory");
    tensor.context = devbuf_buffer_retain(buffer);
    tensor.shape = made->shape_and_strides;
    tensor.strides = made->shape_and_strides + layout.rank;
    for (uint32_t i = 0; i < layout.rank; i++) {
        tensor.shape[i] = layout.shape[i];
        tensor.strides[i] = strides[i];
    }
    made->tensor = tensor;
    *out = (struct DLManagedTensorVersioned *)made;
    return DEVBUF_OK;
}

void devbuf_dlpack_delete(struct DLManagedTensorVersioned *tensor)
{
    if (tensor && ((dvb_dl_tensor *)tensor)->deleter)
        ((dvb_dl_tensor *)tensor)->deleter(tensor);
}

static void release_imported(void *tensor)
{
    devbuf_dlpack_delete(tensor);
}

/* Makes the buffer that owns the tensor. */
static devbuf_status adopt(devbuf_device *device, dvb_dl_tensor *tensor, extent span, devbuf_buffer **out)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_status status = devbuf_device_get_info(device, &info);
    if (status != DEVBUF_OK)
        return status;

    int32_t type = tensor->device_type == DVB_DL_CUDA_MANAGED ? DVB_DL_CUDA : tensor->device_type;
    bool on_host = type == DVB_DL_CPU || type == DVB_DL_CUDA_HOST;
    if (!on_host && (!type || type != (int32_t)info.dlpack_device_type || tensor->device_id != (int32_t)info.index))
        return devbuf_fail(DEVBUF_ERR_INVALID,
                           "DLPack import: the tensor is on device %" PRId32 " of DLPack type %" PRId32 ", not on %s",
                           tensor->device_id, tensor->device_type, info.spec);
    if (!tensor->data && span.size > 0)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack import: the tensor has elements and its data is NULL");

    bool is_address = on_host || (info.abilities & DEVBUF_CAN_ADDRESS);
    uint64_t first = 0;
    if (__builtin_add_overflow(is_address ? (uintptr_t)tensor->data : 0, tensor->byte_offset, &first) ||
        __builtin_sub_overflow(first, span.before, &first) || !devbuf_range_fits(first, span.size, UINT64_MAX))
        return devbuf_fail(DEVBUF_ERR_RANGE, "DLPack import: byte_offset and the strides lead outside the memory");

    /* Wrapping is preferred: unlike registrations, two wrapped views of one array may overlap. */
    bool read_only = tensor->flags & DEVBUF_TENSOR_READ_ONLY;
    const uint64_t wraps_addresses = DEVBUF_CAN_WRAP | DEVBUF_CAN_ADDRESS;
    const bool wraps_host_memory =
        info.dlpack_device_type == DVB_DL_CPU && (info.abilities & wraps_addresses) == wraps_addresses;
    if (on_host && (read_only || !wraps_host_memory))
        return devbuf_buffer_register_host(device, (void *)(uintptr_t)first, span.size,
                                           read_only ? DEVBUF_HOST_READ_ONLY : 0, release_imported, tensor, out);
    devbuf_native native = {.struct_size = sizeof native,
                            .kind = info.native_kind,
                            .handle = is_address ? first : (uintptr_t)tensor->data,
                            .offset = is_address ? 0 : first};
    return devbuf_buffer_wrap(device, &native, span.size, release_imported, tensor, out);
}

devbuf_status devbuf_dlpack_import(devbuf_device *device, struct DLManagedTensorVersioned *given,
                                   devbuf_tensor_layout *layout, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !given || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "DLPack import: the device, the tensor or the output is NULL");
    dvb_dl_tensor *tensor = (dvb_dl_tensor *)given;
    if (tensor->major != DVB_DL_MAJOR)
        return devbuf_fail(DEVBUF_ERR_VERSION,
                           "DLPack import: the tensor has version %" PRIu32 ".%" PRIu32 ", not %d.x", tensor->major,
                           tensor->minor, DVB_DL_MAJOR);

    devbuf_tensor_layout found = {.struct_size = sizeof found,
                                  .type = tensor->type,
                                  .rank = (uint32_t)tensor->rank,
                                  .shape = tensor->shape,
                                  .strides = tensor->strides,
                                  .flags = (uint32_t)(tensor->flags & KNOWN_FLAGS)};
    int64_t strides[DEVBUF_MAX_RANK];
    extent span = {0};
    devbuf_status status = measure(&found, strides, &span);
    found.offset = span.before;
    /* Nothing may fail once the buffer owns the tensor. */
    if (status == DEVBUF_OK && layout)
        status = dvb_struct_check_size(layout->struct_size, "devbuf_tensor_layout");
    if (status == DEVBUF_OK)
        status = adopt(device, tensor, span, out);
    return status == DEVBUF_OK && layout ? dvb_struct_export(layout, &found, sizeof found, "devbuf_tensor_layout")
                                         : status;
}
