/* The public calls that allocate, register or wrap the memory of a new buffer. */
#include "buffer/alloc.h"
#include "buffer/shareable.h"

#include <inttypes.h>

devbuf_status devbuf_buffer_alloc(devbuf_device *device, uint64_t size, const devbuf_buffer_options *options,
                                  devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    uint64_t alignment = 0;
    bool is_shareable = false;
    devbuf_status status = dvb_buffer_read_options(options, &alignment, &is_shareable);
    if (status != DEVBUF_OK)
        return status;
    if (is_shareable)
        return dvb_buffer_alloc_shareable(device, size, alignment, out);

    const uint64_t slack = size && size <= DVB_MAX_SIZE ? dvb_memory_slack(device, DVB_MEMORY_DEVICE, alignment) : 0;
    const dvb_memory wanted = {.device = device, .kind = DVB_MEMORY_DEVICE, .size = size + slack};
    return dvb_buffer_create_aligned(&wanted, size, alignment, NULL, NULL, out);
}

devbuf_status devbuf_buffer_alloc_host(devbuf_device *device, uint64_t size, uint32_t flags, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    const devbuf_status status = dvb_memory_check_flags(DVB_MEMORY_HOST, flags);
    if (status != DEVBUF_OK)
        return status;
    if (flags & DEVBUF_HOST_SHAREABLE)
        return dvb_buffer_alloc_shareable_host(device, size, flags, out);
    return dvb_buffer_create(
        &(dvb_memory){.device = device, .kind = DVB_MEMORY_HOST, .host_flags = flags, .size = size}, NULL, NULL, out);
}

devbuf_status devbuf_buffer_register_host(devbuf_device *device, void *memory, uint64_t size, uint32_t flags,
                                          devbuf_release_fn *on_release, void *user, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out || (!memory && size))
        return dvb_fail_null(!device ? "device" : !out ? "out" : "memory");
    if (!devbuf_range_fits((uintptr_t)memory, size, UINTPTR_MAX))
        return dvb_device_refuse(device, DEVBUF_ERR_RANGE, "%" PRIu64 " bytes at %p wrap around the end of memory",
                                 size, memory);
    const devbuf_status status = dvb_memory_check_flags(DVB_MEMORY_REGISTERED, flags);
    if (status != DEVBUF_OK)
        return status;
    return dvb_buffer_create(
        &(dvb_memory){
            .device = device, .kind = DVB_MEMORY_REGISTERED, .host_flags = flags, .size = size, .host = memory},
        on_release, user, out);
}

devbuf_status devbuf_buffer_wrap(devbuf_device *device, const devbuf_native *native, uint64_t size,
                                 devbuf_release_fn *on_release, void *user, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !native || !out)
        return dvb_fail_null(!device ? "device" : !native ? "native" : "out");
    if (!dvb_device_can(device, DEVBUF_CAN_WRAP))
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "the backend cannot wrap native handles");
    dvb_memory wanted = {.device = device, .kind = DVB_MEMORY_WRAPPED, .size = size};
    devbuf_native *known = &wanted.native;
    const devbuf_status status = dvb_struct_import(known, sizeof *known, native, "devbuf_native");
    if (status != DEVBUF_OK)
        return status;
    if (known->kind != device->info.native_kind)
        return dvb_device_refuse(device, DEVBUF_ERR_INVALID, "its native handles are of kind %u, not %u",
                                 device->info.native_kind, known->kind);
    const uint64_t base = dvb_device_can(device, DEVBUF_CAN_ADDRESS) ? known->handle : 0;
    if (!devbuf_range_fits(known->offset, size, UINT64_MAX - base))
        return dvb_device_refuse(device, DEVBUF_ERR_RANGE, "%" PRIu64 " bytes at offset %" PRIu64 " wrap around", size,
                                 known->offset);
    return dvb_buffer_create(&wanted, on_release, user, out);
}
