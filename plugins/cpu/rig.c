/* An emulated device: its options, and the delays and failures that they ask for. */
#include "cpu.h"

#include "support/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static const uint64_t SECOND = 1000000000;

/* Reads the digits that an option starts with, and gives what follows them, or NULL if there is no such number. */
static const char *read_number(const char *text, uint64_t *out)
{
    char *rest = NULL;
    errno = 0;
    *out = strtoull(text, &rest, 10);
    return *text >= '0' && *text <= '9' && !errno ? rest : NULL;
}

static devbuf_status read_count(const devbuf_device *handle, const char *name, uint64_t *out)
{
    const char *text = devbuf_services_of(handle)->option(handle, name);
    const char *rest = text ? read_number(text, out) : "";
    if (rest && !*rest)
        return DEVBUF_OK;
    return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the option %s is a whole number, not \"%s\"", name, text);
}

static devbuf_status read_latency(const devbuf_device *handle, uint64_t *out)
{
    static const struct {
        const char *name;
        uint64_t nanoseconds;
    } units[] = {{"ns", 1}, {"us", 1000}, {"ms", 1000000}, {"s", 1000000000}};
    const char *text = devbuf_services_of(handle)->option(handle, "latency");
    if (!text || strcmp(text, "0") == 0)
        return DEVBUF_OK;
    const char *unit = read_number(text, out);
    for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
        if (strcmp(unit + strspn(unit, " "), units[i].name) == 0 && *out <= 3600 * SECOND / units[i].nanoseconds) {
            *out *= units[i].nanoseconds;
            return DEVBUF_OK;
        }
    }
    return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                               "the option latency is a whole number of ns, us, ms or s, up to an hour, not \"%s\"",
                               text);
}

static devbuf_status read_bandwidth(const devbuf_device *handle, uint64_t *out)
{
    const char *text = devbuf_services_of(handle)->option(handle, "bandwidth");
    if (!text)
        return DEVBUF_OK;
    size_t length = strlen(text);
    if (length > 2 && strcmp(text + length - 2, "/s") == 0)
        length -= 2;
    char size[64];
    if (snprintf(size, sizeof size, "%.*s", (int)length, text) < (int)sizeof size &&
        devbuf_services_of(handle)->size_parse(size, out) == DEVBUF_OK)
        return DEVBUF_OK;
    return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID,
                               "the option bandwidth is bytes a second, as in 1GB/s, not \"%s\"", text);
}

static devbuf_status read_options(cpu_device *device)
{
    const devbuf_device *handle = device->handle;
    const devbuf_services *services = devbuf_services_of(handle);
    devbuf_status status = services->option_switch(handle, "strict", &device->is_strict);
    if (status == DEVBUF_OK)
        status = services->option_size(handle, "capacity", &device->capacity);
    if (status == DEVBUF_OK)
        status = read_latency(handle, &device->latency_ns);
    if (status == DEVBUF_OK)
        status = read_bandwidth(handle, &device->bandwidth);
    if (status == DEVBUF_OK)
        status = read_count(handle, "fail_alloc", &device->fail_alloc);
    if (status == DEVBUF_OK)
        status = read_count(handle, "fail_copy", &device->fail_copy);
    if (status == DEVBUF_OK)
        status = read_count(handle, "lose_after", &device->lose_after);
    /* With a pointer in hand, the core would copy past the rig. */
    device->has_host_pointer =
        !(device->is_strict || device->latency_ns || device->bandwidth || device->fail_copy || device->lose_after);
    return status;
}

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
    cpu_device *device = calloc(1, sizeof *device);
    if (!device)
        return devbuf_backend_fail(handle, DEVBUF_ERR_NO_MEMORY, "out of host memory for a device");
    device->handle = handle;
    device->capacity = info->total_bytes;
    status = read_options(device);
    if (status != DEVBUF_OK) {
        free(device);
        return status;
    }
    info->total_bytes = device->capacity;
    if (!device->has_host_pointer)
        info->abilities &= ~(uint64_t)(DEVBUF_CAN_HOST_POINTER | DEVBUF_CAN_COPY_PEER);
    *state = device;
    return DEVBUF_OK;
}

static void close_device(const devbuf_device *handle)
{
    free(devbuf_backend_state(handle));
}

static const char *const options[] = {"strict",     "capacity",  "latency",    "bandwidth",
                                      "fail_alloc", "fail_copy", "lose_after", NULL};

const devbuf_device_ops cpu_device_ops = {sizeof cpu_device_ops, options, count, describe, open_device, close_device};

devbuf_status cpu_check_alive(const cpu_device *device)
{
    if (!device->is_lost)
        return DEVBUF_OK;
    return devbuf_backend_fail(device->handle, DEVBUF_ERR_DEVICE_LOST,
                               "the device is lost, as lose_after=%" PRIu64 " asks", device->lose_after);
}

devbuf_status cpu_take(cpu_device *device, uint64_t size)
{
    const devbuf_services *services = devbuf_services_of(device->handle);
    const devbuf_status status = cpu_check_alive(device);
    if (status != DEVBUF_OK)
        return status;
    if (++device->allocations == device->fail_alloc)
        return devbuf_backend_fail(device->handle, DEVBUF_ERR_NO_MEMORY, "it fails as fail_alloc=%" PRIu64 " asks",
                                   device->fail_alloc);
    uint64_t used = device->used;
    while (size <= device->capacity - used)
        if (atomic_compare_exchange_weak(&device->used, &used, used + size))
            return DEVBUF_OK;
    return devbuf_backend_fail(device->handle, DEVBUF_ERR_NO_MEMORY, "%s free of %s",
                               services->size_format(device->capacity - used).text,
                               services->size_format(device->capacity).text);
}

static uint64_t book_link(cpu_device *device, uint64_t bytes)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    const uint64_t now = (uint64_t)clock.tv_sec * SECOND + (uint64_t)clock.tv_nsec;
    if (!device->bandwidth || !bytes)
        return now;
    const uint64_t duration = (uint64_t)((double)bytes * (double)SECOND / (double)device->bandwidth);
    uint64_t free_at = device->link_free_at, ends_at = 0;
    do
        ends_at = (free_at > now ? free_at : now) + duration;
    while (!atomic_compare_exchange_weak(&device->link_free_at, &free_at, ends_at));
    return ends_at;
}

devbuf_status cpu_begin_copy(cpu_device *device, uint64_t linked_bytes, uint64_t *ends_at)
{
    *ends_at = device->latency_ns || device->bandwidth ? book_link(device, linked_bytes) + device->latency_ns : 0;
    if (!device->fail_copy && !device->lose_after)
        return DEVBUF_OK;
    const uint64_t number = ++device->copies;
    if (device->lose_after && number >= device->lose_after)
        device->is_lost = true;
    if (number == device->fail_copy && !device->is_lost)
        return devbuf_backend_fail(device->handle, DEVBUF_ERR_DRIVER, "it fails as fail_copy=%" PRIu64 " asks", number);
    return cpu_check_alive(device);
}

void cpu_end_copy(uint64_t ends_at)
{
    const struct timespec until = {(time_t)(ends_at / SECOND), (long)(ends_at % SECOND)};
    while (ends_at && clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
