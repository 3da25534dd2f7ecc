/* Opening and closing a device. */
#include "device/auto.h"
#include "device/device.h"
#include "device/info.h"
#include "device/staging.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_ADDRESS_LENGTH = 300 };

typedef struct adoption {
    void *context, *device;
} adoption;

static void free_device(devbuf_device *device)
{
    dvb_condition_deinit(&device->life);
    pthread_mutex_destroy(&device->host_ranges_lock);
    dvb_staging_destroy(device->staging);
    free(device->spec.text);
    free(device);
}

static devbuf_status read_spec(devbuf_device *device, const char *text)
{
    dvb_spec *spec = &device->spec;
    devbuf_status status = dvb_spec_parse(spec, text);
    if (status != DEVBUF_OK)
        return status;
    if (strlen(spec->address) > MAX_ADDRESS_LENGTH)
        return dvb_fail(DEVBUF_ERR_INVALID, "a device's address has at most %d bytes", MAX_ADDRESS_LENGTH);
    device->backend = dvb_backend_find(device->env, spec->backend);
    if (!device->backend)
        return DEVBUF_ERR_NOT_FOUND;
    dvb_info_prepare(&device->info, device->backend, spec->address);
    status = dvb_spec_check_options(spec, device->backend->devices.options);
    return status == DEVBUF_OK ? dvb_spec_switch(spec, "zero_copy", &device->zero_copy) : status;
}

static devbuf_status open_backend(devbuf_device *device, const adoption *adopted)
{
    dvb_backend *backend = device->backend;
    devbuf_device_info *info = &device->info;
    if (adopted && !backend->devices.adopt)
        return dvb_fail(DEVBUF_ERR_UNSUPPORTED, "%s has no context to adopt", backend->name);
    if (adopted)
        return DVB_CALL(backend,
                        backend->devices.adopt(device, adopted->context, adopted->device, info, &device->state));
    if (backend->callbacks.devices)
        return DVB_CALL(backend, backend->devices.open(device, info, &device->state));
    return dvb_spec_index(&device->spec, 1, &info->index);
}

static void close_backend(devbuf_device *device)
{
    if (device->backend->callbacks.devices)
        DVB_DO(device->backend, device->backend->devices.close(device));
}

/* The spec's options override what the backend has filled in. */
static devbuf_status settle_info(devbuf_device *device)
{
    devbuf_device_info *info = &device->info;
    if (!device->zero_copy)
        info->abilities &= ~(uint64_t)DEVBUF_CAN_HOST_POINTER;
    devbuf_status status = dvb_spec_size(&device->spec, "put_threshold", &info->put_threshold);
    if (status == DEVBUF_OK)
        status = dvb_spec_size(&device->spec, "get_threshold", &info->get_threshold);
    return status == DEVBUF_OK ? dvb_info_settle(info, device->backend) : status;
}

static devbuf_status start_device(devbuf_device *device, const char *spec, const adoption *adopted)
{
    devbuf_status status = read_spec(device, spec);
    if (status == DEVBUF_OK)
        status = dvb_env_workers(device->env, &device->workers);
    if (status == DEVBUF_OK)
        status = open_backend(device, adopted);
    const bool is_open = status == DEVBUF_OK;
    if (is_open)
        status = settle_info(device);
    if (status == DEVBUF_OK || !device->backend)
        return status;
    dvb_fail_context(status, "cannot open %s", device->info.spec);
    if (is_open)
        close_backend(device);
    return status;
}

static devbuf_status make_device(devbuf_env *env, const char *spec, const adoption *adopted, devbuf_device **out)
{
    devbuf_device *device = malloc(sizeof *device);
    dvb_staging *staging = device ? dvb_staging_create() : NULL;
    if (!staging) {
        free(device);
        return dvb_fail_memory("a device");
    }
    *device = (devbuf_device){.services = env->services,
                              .refs = 1,
                              .env = env,
                              .staging = staging,
                              .zero_copy = true,
                              .host_ranges_lock = PTHREAD_MUTEX_INITIALIZER};
    dvb_condition_init(&device->life);
    const devbuf_status status = start_device(device, spec, adopted);
    if (status != DEVBUF_OK) {
        free_device(device);
        return status;
    }
    devbuf_env_retain(env);
    *out = device;
    return DEVBUF_OK;
}

devbuf_status devbuf_device_open(devbuf_env *env, const char *spec, devbuf_device **out)
{
    if (out)
        *out = NULL;
    if (!env || !spec || !out)
        return dvb_fail_null(!env ? "env" : !spec ? "spec" : "out");
    return dvb_spec_is_auto(env, spec) ? dvb_auto_open(env, spec, out) : make_device(env, spec, NULL, out);
}

devbuf_status devbuf_device_adopt(devbuf_env *env, const char *spec, void *native_context, void *native_device,
                                  devbuf_device **out)
{
    if (out)
        *out = NULL;
    if (!env || !spec || !out)
        return dvb_fail_null(!env ? "env" : !spec ? "spec" : "out");
    if (dvb_spec_is_auto(env, spec))
        return dvb_fail(DEVBUF_ERR_INVALID, "auto cannot adopt a context; name the backend that it belongs to");
    return make_device(env, spec, &(adoption){.context = native_context, .device = native_device}, out);
}

devbuf_device *devbuf_device_retain(devbuf_device *device)
{
    if (device)
        dvb_refs_add(&device->refs);
    return device;
}

void devbuf_device_release(devbuf_device *device)
{
    if (!device || dvb_device_is_inherited(device) || !dvb_refs_drop(&device->refs))
        return;
    devbuf_env *env = device->env;
    dvb_staging_free_slots(device->staging);
    close_backend(device);
    free_device(device);
    devbuf_env_release(env);
}

devbuf_env *devbuf_device_env(const devbuf_device *device)
{
    return device ? device->env : NULL;
}

devbuf_status devbuf_device_native(devbuf_device *device, void **native_context, void **native_device)
{
    void *context = NULL, *handle = NULL;
    devbuf_status status = device ? dvb_device_check(device) : dvb_fail_null("device");
    if (status == DEVBUF_OK) {
        dvb_backend *backend = device->backend;
        status = backend->devices.native ? DVB_CALL(backend, backend->devices.native(device, &context, &handle))
                                         : dvb_fail(DEVBUF_ERR_UNSUPPORTED, "the backend has none");
        if (status != DEVBUF_OK)
            status = dvb_device_fail(device, status, "no native context");
    }
    if (native_context)
        *native_context = status == DEVBUF_OK ? context : NULL;
    if (native_device)
        *native_device = status == DEVBUF_OK ? handle : NULL;
    return status;
}
