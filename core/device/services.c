#include "device/services.h"

#include "base/host_copy.h"
#include "device/device.h"

static void *user(const devbuf_device *device)
{
    return device->backend->callbacks.user;
}

static void *state(const devbuf_device *device)
{
    return device->state;
}

static const char *address(const devbuf_device *device)
{
    return device->spec.address;
}

static devbuf_status address_index(const devbuf_device *device, uint32_t count, uint32_t *out)
{
    return dvb_spec_index(&device->spec, count, out);
}

static const char *option(const devbuf_device *device, const char *name)
{
    return dvb_spec_option(&device->spec, name);
}

static devbuf_status option_size(const devbuf_device *device, const char *name, uint64_t *value)
{
    return dvb_spec_size(&device->spec, name, value);
}

static devbuf_status option_switch(const devbuf_device *device, const char *name, bool *value)
{
    return dvb_spec_switch(&device->spec, name, value);
}

static void host_copy(const devbuf_device *device, void *dst, const void *src, uint64_t size)
{
    dvb_host_copy(&device->workers->helpers, dst, src, size);
}

static void host_fill(const devbuf_device *device, void *dst, uint64_t size, const void *pattern, size_t pattern_size)
{
    dvb_host_fill(&device->workers->helpers, dst, size, pattern, pattern_size);
}

const devbuf_services dvb_services = {
    .struct_size = sizeof dvb_services,
    .install = devbuf_install,
    .find_callbacks = devbuf_find_callbacks,
    .fail = dvb_fail_va,
    .log = dvb_env_log_va,
    .size_parse = devbuf_size_parse,
    .size_format = devbuf_size_format,
    .env = devbuf_device_env,
    .user = user,
    .state = state,
    .address = address,
    .index = address_index,
    .option = option,
    .option_size = option_size,
    .option_switch = option_switch,
    .host_copy = host_copy,
    .host_fill = host_fill,
};
