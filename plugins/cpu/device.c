#include "device.h"

#include "pages.h"
#include "support/limits.h"

#include <stdio.h>
#include <stdlib.h>

static devbuf_status count(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env, (void)user;
    *out = 1; /* any number opens, and all are alike */
    return DEVBUF_OK;
}

static devbuf_status describe(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env, (void)user;
    snprintf(info->name, sizeof info->name, "Emulated device in host memory");
    info->index = index;
    info->type = DEVBUF_DEVICE_CPU;
    info->total_bytes = dvb_memory_limit();
    info->alignment = CPU_ALIGNMENT;
    info->page_size = CPU_PAGE_SIZE;
    info->native_kind = DEVBUF_NATIVE_POINTER;
    info->abilities |= DEVBUF_CAN_HOST_POINTER;
    return DEVBUF_OK;
}

static devbuf_status open_device(const devbuf_device *handle, devbuf_device_info *info, void **state)
{
    uint32_t index = 0;
    devbuf_status status = devbuf_services_of(handle)->index(handle, UINT32_MAX, &index);
    if (status != DEVBUF_OK)
        return status;
    describe(NULL, NULL, index, info);
    cpu_options options = {.capacity = info->total_bytes};
    status = cpu_options_read(handle, &options);
    if (status != DEVBUF_OK)
        return status;
    cpu_device *device = calloc(1, sizeof *device);
    if (!device)
        return devbuf_backend_fail(handle, DEVBUF_ERR_NO_MEMORY, "out of host memory for a device");
    device->handle = handle;
    device->options = options;
    /* Given a host pointer, the core would copy by itself, and no fault could be injected. */
    device->has_host_pointer = !(options.is_strict || options.latency_ns || options.bytes_per_second ||
                                 options.fail_copy || options.lose_after);
    cpu_slabs_init(&device->device_slabs, false);
    cpu_slabs_init(&device->host_slabs, true);
    info->total_bytes = options.capacity;
    if (!device->has_host_pointer)
        info->abilities &= ~(uint64_t)(DEVBUF_CAN_HOST_POINTER | DEVBUF_CAN_COPY_PEER);
    *state = device;
    return DEVBUF_OK;
}

static void close_device(const devbuf_device *handle)
{
    cpu_device *device = devbuf_backend_state(handle);
    cpu_slabs_deinit(&device->device_slabs);
    cpu_slabs_deinit(&device->host_slabs);
    free(device);
}

/* The kernel counts a page only once it has been written, so the capacity covers those that have not. */
static devbuf_status free_bytes(const devbuf_device *handle, uint64_t *out)
{
    const cpu_device *device = devbuf_backend_state(handle);
    *out = dvb_min(device->options.capacity - device->used, dvb_memory_available(""));
    return DEVBUF_OK;
}

const devbuf_device_ops cpu_device_ops = {
    .struct_size = sizeof cpu_device_ops,
    .options = cpu_option_names,
    .count = count,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .free_bytes = free_bytes,
};

void cpu_poison(const cpu_device *device, uint8_t *bytes, uint64_t size, uint8_t value)
{
    if (device->options.is_strict)
        devbuf_services_of(device->handle)->host_fill(device->handle, bytes, size, &value, 1);
}
