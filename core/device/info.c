#include "device/info.h"

#include "device/device.h"
#include "support/dlpack_abi.h"

#include <inttypes.h>
#include <stdio.h>

/* Where a driver's fixed cost for a call stops mattering beside the copy itself. */
static const uint64_t DEFAULT_THRESHOLD = 256 * DVB_KIB;

static uint64_t abilities_of_slots(const dvb_backend *backend)
{
    const devbuf_callbacks *table = &backend->callbacks;
    return (backend->memory.alloc_host ? DEVBUF_CAN_ALLOC_HOST : 0) |
           (backend->memory.register_host ? DEVBUF_CAN_REGISTER_HOST : 0) |
           (backend->memory.wrap ? DEVBUF_CAN_WRAP : 0) | (table->memory ? DEVBUF_CAN_NATIVE : 0) |
           (table->run ? DEVBUF_CAN_FILL | DEVBUF_CAN_COPY | DEVBUF_CAN_COPY_ROWS | DEVBUF_CAN_COPY_PEER : 0) |
           (table->streams ? DEVBUF_CAN_STREAM : 0) | (table->ranges ? DEVBUF_CAN_GROW : 0) |
           (table->sharing ? DEVBUF_CAN_EXPORT : 0) |
           (table->flags & DEVBUF_BACKEND_SHARED_OBJECTS ? DEVBUF_CAN_SHARE_OBJECTS : 0);
}

void dvb_info_prepare(devbuf_device_info *info, const dvb_backend *backend, const char *address)
{
    *info = (devbuf_device_info){.struct_size = sizeof *info,
                                 .alignment = 1,
                                 .put_threshold = DEFAULT_THRESHOLD,
                                 .get_threshold = DEFAULT_THRESHOLD,
                                 .abilities = abilities_of_slots(backend)};
    snprintf(info->spec, sizeof info->spec, "%s:%.300s", backend->name, *address ? address : "0");
    snprintf(info->name, sizeof info->name, "%s", backend->name);
}

/* Backends need not describe the kinds of handle that devbuf itself defines, and those built for 0.1 cannot. This is
 * the only place where the core knows a kind: everything else asks for abilities. */
static void describe_standard_handle(devbuf_device_info *info)
{
    static const struct {
        uint64_t abilities;
        uint32_t dlpack_device_type;
    } kinds[] = {
        [DEVBUF_NATIVE_POINTER] = {.abilities = DEVBUF_CAN_ADDRESS, .dlpack_device_type = DVB_DL_CPU},
        [DEVBUF_NATIVE_CUDA] = {.abilities = DEVBUF_CAN_ADDRESS, .dlpack_device_type = DVB_DL_CUDA},
        [DEVBUF_NATIVE_OPENCL] = {.dlpack_device_type = DVB_DL_OPENCL},
    };
    if (info->native_kind >= sizeof kinds / sizeof *kinds)
        return;
    info->abilities |= kinds[info->native_kind].abilities;
    if (!info->dlpack_device_type)
        info->dlpack_device_type = kinds[info->native_kind].dlpack_device_type;
}

bool dvb_devices_share_handles(const devbuf_device *a, const devbuf_device *b)
{
    const uint32_t kind = a->info.native_kind;
    return a == b || (kind == b->info.native_kind && kind < DEVBUF_NATIVE_FIRST_CUSTOM);
}

devbuf_status dvb_info_settle(devbuf_device_info *info, const dvb_backend *backend)
{
    info->spec[sizeof info->spec - 1] = info->name[sizeof info->name - 1] = '\0';
    info->abilities &=
        abilities_of_slots(backend) | DEVBUF_CAN_SHARE_OBJECTS |
        (backend->callbacks.memory ? DEVBUF_CAN_HOST_POINTER | DEVBUF_CAN_ADDRESS | DEVBUF_CAN_SUBALLOCATE : 0);
    if (!info->native_kind || !(info->abilities & DEVBUF_CAN_NATIVE)) {
        info->abilities &= ~(uint64_t)(DEVBUF_CAN_NATIVE | DEVBUF_CAN_WRAP | DEVBUF_CAN_ADDRESS);
        info->native_kind = info->dlpack_device_type = 0;
    }
    describe_standard_handle(info);
    if (!dvb_is_power_of_two(info->page_size) || !(info->abilities & DEVBUF_CAN_GROW)) {
        info->abilities &= ~(uint64_t)DEVBUF_CAN_GROW;
        info->page_size = 0;
    }
    if (!dvb_is_power_of_two(info->alignment))
        return dvb_fail(DEVBUF_ERR_DRIVER, "the backend gives an alignment of %" PRIu64 ", which is no power of two",
                        info->alignment);
    return DEVBUF_OK;
}

devbuf_status devbuf_device_count(devbuf_env *env, const char *name, uint32_t *out)
{
    if (!out)
        return dvb_fail_null("out");
    *out = 0;
    if (!env || !name)
        return dvb_fail_null(env ? "backend" : "env");
    dvb_backend *backend = dvb_backend_find(env, name);
    if (!backend)
        return DEVBUF_ERR_NOT_FOUND;
    uint32_t count = 1;
    if (backend->callbacks.devices) {
        const devbuf_status status = DVB_CALL(backend, backend->devices.count(env, backend->callbacks.user, &count));
        if (status != DEVBUF_OK)
            return dvb_fail_context(status, "%s", backend->name);
    }
    *out = count;
    return DEVBUF_OK;
}

devbuf_status devbuf_device_describe(devbuf_env *env, const char *name, uint32_t index, devbuf_device_info *out)
{
    uint32_t count = 0;
    devbuf_status status = devbuf_device_count(env, name, &count);
    if (status != DEVBUF_OK)
        return status;
    dvb_backend *backend = dvb_backend_find(env, name);
    char address[16];
    snprintf(address, sizeof address, "%u", index);
    devbuf_device_info info;
    dvb_info_prepare(&info, backend, address);

    status = dvb_spec_index(&(dvb_spec){.backend = backend->name, .address = address}, count, &info.index);
    if (status == DEVBUF_OK && backend->callbacks.devices)
        status = DVB_CALL(backend, backend->devices.describe(env, backend->callbacks.user, index, &info));
    if (status == DEVBUF_OK)
        status = dvb_info_settle(&info, backend);
    if (status != DEVBUF_OK)
        return dvb_fail_context(status, "cannot describe %s:%u", backend->name, index);
    return dvb_struct_export(out, &info, sizeof info, "devbuf_device_info");
}

devbuf_status devbuf_device_get_info(devbuf_device *device, devbuf_device_info *out)
{
    if (!device)
        return dvb_fail_null("device");
    return dvb_struct_export(out, &device->info, sizeof device->info, "devbuf_device_info");
}

devbuf_status devbuf_device_free_bytes(devbuf_device *device, uint64_t *out)
{
    if (out)
        *out = 0;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    devbuf_status status = dvb_device_check(device);
    if (status != DEVBUF_OK)
        return status;
    dvb_backend *backend = device->backend;
    if (!backend->devices.free_bytes)
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s",
                                 "the backend cannot tell how much memory is free");
    uint64_t free_bytes = 0;
    status = DVB_CALL(backend, backend->devices.free_bytes(device, &free_bytes));
    if (status != DEVBUF_OK)
        return dvb_device_fail(device, status, "cannot tell how much memory is free");
    *out = free_bytes;
    return DEVBUF_OK;
}

devbuf_status devbuf_device_get_counters(devbuf_device *device, devbuf_device_counters *out)
{
    if (!device)
        return dvb_fail_null("device");
    const devbuf_device_counters counters = {.struct_size = sizeof counters,
                                             .live_bytes = device->live_bytes,
                                             .peak_live_bytes = device->peak_live_bytes,
                                             .host_bytes = device->host_bytes,
                                             .staging_bytes = device->staging_bytes,
                                             .allocations = device->allocations,
                                             .bytes_written = device->bytes_written,
                                             .bytes_read = device->bytes_read};
    return dvb_struct_export(out, &counters, sizeof counters, "devbuf_device_counters");
}
