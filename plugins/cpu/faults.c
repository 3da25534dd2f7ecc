#include "faults.h"

#include "support/clock.h"

#include <errno.h>
#include <inttypes.h>

devbuf_status cpu_check_alive(const cpu_device *device)
{
    if (!device->is_lost)
        return DEVBUF_OK;
    return devbuf_backend_fail(device->handle, DEVBUF_ERR_DEVICE_LOST,
                               "the device is lost, as lose_after=%" PRIu64 " asks", device->options.lose_after);
}

devbuf_status cpu_take_capacity(cpu_device *device, uint64_t size)
{
    const devbuf_services *services = devbuf_services_of(device->handle);
    const devbuf_status status = cpu_check_alive(device);
    if (status != DEVBUF_OK)
        return status;
    if (++device->allocations == device->options.fail_alloc)
        return devbuf_backend_fail(device->handle, DEVBUF_ERR_NO_MEMORY, "it fails as fail_alloc=%" PRIu64 " asks",
                                   device->options.fail_alloc);
    uint64_t used = device->used;
    while (size <= device->options.capacity - used)
        if (atomic_compare_exchange_weak(&device->used, &used, used + size))
            return DEVBUF_OK;
    return devbuf_backend_fail(device->handle, DEVBUF_ERR_NO_MEMORY, "%s free of %s",
                               services->size_format(device->options.capacity - used).text,
                               services->size_format(device->options.capacity).text);
}

void cpu_return_capacity(cpu_device *device, uint64_t size)
{
    device->used -= size;
}

/* Returns when these bytes will have crossed the link to the host, which carries one transfer after another. */
static uint64_t schedule_on_link(cpu_device *device, uint64_t bytes)
{
    const uint64_t now = dvb_now();
    if (!device->options.bytes_per_second || !bytes)
        return now;
    const uint64_t duration = (uint64_t)((double)bytes * (double)DVB_SECOND / (double)device->options.bytes_per_second);
    uint64_t free_at = device->link_free_at, ends_at = 0;
    do
        ends_at = dvb_max(free_at, now) + duration;
    while (!atomic_compare_exchange_weak(&device->link_free_at, &free_at, ends_at));
    return ends_at;
}

devbuf_status cpu_begin_copy(cpu_device *device, uint64_t host_bytes, uint64_t *ends_at)
{
    const cpu_options *options = &device->options;
    const bool is_delayed = options->latency_ns || options->bytes_per_second;
    *ends_at = is_delayed ? schedule_on_link(device, host_bytes) + options->latency_ns : 0;
    if (!options->fail_copy && !options->lose_after)
        return DEVBUF_OK;
    const uint64_t number = ++device->copies;
    if (options->lose_after && number >= options->lose_after)
        device->is_lost = true;
    if (number == options->fail_copy && !device->is_lost)
        return devbuf_backend_fail(device->handle, DEVBUF_ERR_DRIVER, "it fails as fail_copy=%" PRIu64 " asks", number);
    return cpu_check_alive(device);
}

void cpu_finish_copy(uint64_t ends_at)
{
    const struct timespec until = dvb_timespec(ends_at);
    while (ends_at && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
