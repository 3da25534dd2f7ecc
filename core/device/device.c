#include "device/device.h"

#include <stdio.h>

devbuf_status dvb_device_fail_unusable(const devbuf_device *device)
{
    if (dvb_device_is_inherited(device))
        return dvb_device_refuse(device, DEVBUF_ERR_DEVICE_LOST, "%s",
                                 "the device belongs to the parent of this forked process");
    dvb_condition_raise(&device->life);
    return dvb_fail(DEVBUF_ERR_DEVICE_LOST, "the device was lost earlier: %s", devbuf_last_error());
}

devbuf_status dvb_device_fail(devbuf_device *device, devbuf_status status, const char *format, ...)
{
    char action[DVB_ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    dvb_fail_context(status, "%s: %s", device->info.spec, action);
    if (status == DEVBUF_ERR_DEVICE_LOST)
        dvb_condition_fail(&device->life, status, devbuf_last_error());
    return status == DEVBUF_ERR_TIMEOUT ? dvb_fail(DEVBUF_ERR_DRIVER, "%s", devbuf_last_error()) : status;
}

bool dvb_device_leave_to_reaper(devbuf_device *device, dvb_task *task, void (*run)(dvb_task *task))
{
    dvb_executor *reaper = device->workers->reaper;
    if (dvb_executor_is_current(reaper) || dvb_executor_start(reaper) != DEVBUF_OK)
        return false;
    dvb_executor_post(reaper, (devbuf_request){0}, task, run);
    return true;
}

bool dvb_device_enter_or_defer(devbuf_device *device, dvb_task *task, void (*run)(dvb_task *task))
{
    if (dvb_backend_try_enter(device->backend))
        return true;
    if (dvb_device_leave_to_reaper(device, task, run))
        return false;
    dvb_backend_enter(device->backend);
    return true;
}
