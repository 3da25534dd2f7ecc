/* The fields of an open device, and how its failures are reported. */
#ifndef CORE_DEVICE_DEVICE_H
#define CORE_DEVICE_DEVICE_H

#include "base/spinlock.h"
#include "condition/condition.h"
#include "device/spec.h"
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

    struct { /* these belong to buffer/decommit.c */
        dvb_spinlock lock;
        dvb_list pending;
        _Atomic uint64_t started;
    } decommits;

    struct { /* these belong to buffer/profiling.c; index 1 is for host memory */
        dvb_spinlock lock;
        uint64_t live[2], pending[2];
    } profiled;

    struct dvb_staging *staging;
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

/* For a device that is not usable: DEVICE_LOST, with the reason. */
devbuf_status dvb_device_fail_unusable(const devbuf_device *device);

static inline devbuf_status dvb_device_check(const devbuf_device *device)
{
    return dvb_device_is_usable(device) ? DEVBUF_OK : dvb_device_fail_unusable(device);
}

/* For a failed callback: puts the device and what it was asked in front of the backend's words, and remembers a loss.
 * TIMEOUT, which to callers would mean that the work goes on, becomes DRIVER. */
devbuf_status dvb_device_fail(devbuf_device *device, devbuf_status status, const char *format, ...) DEVBUF_PRINTF(3, 4);

/* For the core's own refusals. */
#define dvb_device_refuse(device, status, format, ...) dvb_fail(status, "%s: " format, (device)->info.spec, __VA_ARGS__)

/* For a task that would have to wait. False if this thread is the reaper, or there can be none, so it must wait. */
bool dvb_device_leave_to_reaper(devbuf_device *device, dvb_task *task, void (*run)(dvb_task *task));

/* For a release, which must not wait for the device: enters the backend and returns true or, if another thread is in a
 * long call there, leaves the task to the reaper and returns false. */
bool dvb_device_enter_or_defer(devbuf_device *device, dvb_task *task, void (*run)(dvb_task *task));

#endif
