/* The inside of an open device. */
#ifndef CORE_DEVICE_DEVICE_H
#define CORE_DEVICE_DEVICE_H

#include "device/spec.h"
#include "device/staging.h"
#include "registry/backend.h"

struct devbuf_device {
    const devbuf_services *services;
    dvb_refs refs;
    devbuf_env *env;
    dvb_workers *workers;
    dvb_backend *backend;
    void *state;
    bool zero_copy;
    devbuf_device_info info;

    devbuf_condition life; /* never advances; fails when the device is lost */

    _Atomic uint64_t live_bytes, peak_live_bytes, host_bytes, staging_bytes, allocations, bytes_written, bytes_read;

    pthread_mutex_t host_ranges_lock;
    void *host_ranges; /* a tsearch tree of the device's host memory */

    dvb_staging staging;
    dvb_spec spec;
};

static inline bool dvb_device_can(const devbuf_device *device, uint64_t ability)
{
    return device->info.abilities & ability;
}

/* True in a forked child, where nothing of the device may be used or released. */
static inline bool dvb_device_is_inherited(const devbuf_device *device)
{
    return atomic_load_explicit(&device->env->process->workers, memory_order_relaxed) != device->workers;
}

static inline bool dvb_device_is_usable(const devbuf_device *device)
{
    return !dvb_device_is_inherited(device) && device->life.failure == DEVBUF_OK;
}

/* OK, or DEVICE_LOST with the reason. */
devbuf_status dvb_device_check(const devbuf_device *device);

/* For a failed callback: puts the device and what it was asked in front of the backend's words, and remembers a loss.
 * TIMEOUT, which to callers would mean that the work goes on, becomes DRIVER. */
devbuf_status dvb_device_fail(devbuf_device *device, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);

/* For the core's own refusals. */
#define dvb_device_refuse(device, status, format, ...) dvb_fail(status, "%s: " format, (device)->info.spec, __VA_ARGS__)

/* In info.c: the info that a backend is given to fill in, and what the core makes of the answer. */
void dvb_info_prepare(devbuf_device_info *info, const dvb_backend *backend, const char *address);
devbuf_status dvb_info_settle(devbuf_device_info *info, const dvb_backend *backend);

/* True if equal native handles of the two devices name the same memory. */
bool dvb_devices_share_handles(const devbuf_device *a, const devbuf_device *b);

#endif
