#include "device/memory.h"

#include "device/device.h"

#include <search.h>
#include <stdlib.h>

enum { ORDINARY_ALIGNMENT = 4096 };

static void count_device_bytes(devbuf_device *device, uint64_t size)
{
    dvb_atomic_raise(&device->peak_live_bytes, atomic_fetch_add(&device->live_bytes, size) + size);
    device->allocations++;
}

static void warn_if_failed(devbuf_device *device, devbuf_status status, const char *action)
{
    if (status == DEVBUF_OK)
        return;
    dvb_device_fail(device, status, "cannot %s", action);
    devbuf_backend_log(device->env, DEVBUF_LOG_WARNING, "%s", devbuf_last_error());
}

static void destroy_object(dvb_memory *memory, bool is_filled)
{
    devbuf_device *device = memory->device;
    dvb_backend *backend = device->backend;
    if (is_filled)
        warn_if_failed(device, DVB_CALL(backend, backend->callbacks.free(memory->obj)), "free memory");
    warn_if_failed(device, DVB_CALL(backend, backend->callbacks.destroy(device->env, memory->obj)),
                   "destroy an object");
    memory->obj = NULL;
}

static devbuf_status fill_object(const dvb_memory *memory)
{
    const devbuf_device *device = memory->device;
    const dvb_backend *backend = device->backend;
    if (memory->shared && !dvb_memory_is_host(memory))
        return dvb_shared_memory_fill(memory->shared, &backend->sharing, memory->obj, device);
    switch (memory->kind) {
    case DVB_MEMORY_DEVICE:
        return backend->callbacks.malloc(memory->obj, device, memory->size);
    case DVB_MEMORY_RANGE:
        return backend->ranges.reserve(memory->obj, device, memory->size);
    case DVB_MEMORY_WRAPPED:
        return backend->memory.wrap(memory->obj, device, &memory->native, memory->size);
    case DVB_MEMORY_REGISTERED:
        return backend->memory.register_host(memory->obj, device, memory->host, memory->size, memory->host_flags);
    default:
        return backend->memory.alloc_host(memory->obj, device, memory->size, memory->host_flags);
    }
}

static devbuf_status describe_object(dvb_memory *memory)
{
    const devbuf_device *device = memory->device;
    dvb_backend *backend = device->backend;
    devbuf_memory_info info = {.struct_size = sizeof info};
    const devbuf_status status =
        backend->callbacks.memory ? DVB_CALL(backend, backend->memory.describe(memory->obj, &info)) : DEVBUF_OK;
    if (status != DEVBUF_OK)
        return status;
    if (dvb_memory_is_host(memory)) {
        if (memory->kind != DVB_MEMORY_REGISTERED)
            memory->host = info.host;
        if (!memory->host)
            return dvb_fail(DEVBUF_ERR_DRIVER, "the backend gave no pointer to its host memory");
        memory->host_flags =
            (info.host_flags & ~(uint32_t)DEVBUF_HOST_READ_ONLY) | (memory->host_flags & DEVBUF_HOST_READ_ONLY);
    } else if (device->zero_copy) {
        memory->host = info.host;
    }
    const bool has_handle = dvb_device_can(device, DEVBUF_CAN_NATIVE) &&
                            (!dvb_memory_is_host(memory) || memory->host_flags & DEVBUF_HOST_MAPPED);
    memory->native = (devbuf_native){.struct_size = sizeof memory->native,
                                     .kind = has_handle ? info.native_kind : 0,
                                     .handle = info.native_handle,
                                     .offset = info.native_offset};
    memory->handle_is_address = memory->native.kind && dvb_device_can(device, DEVBUF_CAN_ADDRESS);
    memory->root_handle = info.parent_handle ? info.parent_handle : info.native_handle;
    memory->root_offset = info.parent_handle ? info.parent_offset : info.native_offset;
    if (memory->handle_is_address) {
        memory->root_handle = 0;
        memory->root_offset = info.native_handle + info.native_offset;
    }
    return DEVBUF_OK;
}

static devbuf_status open_object(dvb_memory *memory)
{
    devbuf_device *device = memory->device;
    dvb_backend *backend = device->backend;
    DVB_DO(backend, memory->obj = backend->callbacks.create(device->env));
    if (!memory->obj)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "the backend could not create an object");
    devbuf_status status = DVB_CALL(backend, fill_object(memory));
    const bool is_filled = status == DEVBUF_OK;
    if (is_filled)
        status = describe_object(memory);
    if (status != DEVBUF_OK) {
        dvb_error cause = {0};
        dvb_error_keep(&cause, status);
        destroy_object(memory, is_filled);
        dvb_error_raise(&cause);
    }
    return status;
}

/* Host pools rely on the device's alignment. Backends written before that was a rule may miss it, and are then asked
 * again for a padded size. */
static devbuf_status open_aligned_host_object(dvb_memory *memory)
{
    const uint64_t alignment = memory->device->info.alignment;
    const uint32_t flags = memory->host_flags;
    devbuf_status status = open_object(memory);
    if (status != DEVBUF_OK || (uintptr_t)memory->host % alignment == 0)
        return status;
    destroy_object(memory, true);
    memory->host_flags = flags;
    memory->native = (devbuf_native){0};
    memory->handle_is_address = false;
    memory->root_handle = memory->root_offset = 0;
    memory->size += alignment;
    status = open_object(memory);
    memory->size -= alignment;
    if (status == DEVBUF_OK) {
        memory->host_padding = -(uintptr_t)memory->host & (alignment - 1);
        memory->host += memory->host_padding;
        memory->native.offset += memory->host_padding;
        memory->root_offset += memory->host_padding;
    }
    return status;
}

/* Pinned by the backend if it can. If it cannot, or has run out of pinned memory, it is ordinary memory. */
static devbuf_status open_host(dvb_memory *memory)
{
    const bool is_registered = memory->kind == DVB_MEMORY_REGISTERED;
    if (dvb_device_can(memory->device, is_registered ? DEVBUF_CAN_REGISTER_HOST : DEVBUF_CAN_ALLOC_HOST)) {
        const devbuf_status status =
            memory->kind == DVB_MEMORY_HOST ? open_aligned_host_object(memory) : open_object(memory);
        if (status != DEVBUF_ERR_UNSUPPORTED && status != DEVBUF_ERR_NO_MEMORY)
            return status;
    }
    memory->host_flags &= DEVBUF_HOST_READ_ONLY;
    const uint64_t alignment = dvb_max(ORDINARY_ALIGNMENT, memory->device->info.alignment);
    if (!is_registered)
        memory->host = aligned_alloc(alignment, dvb_round_up(memory->size, alignment));
    return memory->host ? DEVBUF_OK : dvb_fail_memory("the buffer");
}

static void give_back(dvb_memory *memory)
{
    if (memory->obj)
        destroy_object(memory, true);
    else if (memory->kind != DVB_MEMORY_REGISTERED)
        free(memory->host);
}

/* Ranges that share a byte are equal. */
static int compare_host_ranges(const void *left, const void *right)
{
    const dvb_memory *a = left, *b = right;
    if ((uintptr_t)a->host + a->size <= (uintptr_t)b->host)
        return -1;
    return (uintptr_t)b->host + b->size <= (uintptr_t)a->host;
}

static devbuf_status list_host_range(dvb_memory *memory)
{
    devbuf_device *device = memory->device;
    devbuf_status status = DEVBUF_OK;
    pthread_mutex_lock(&device->host_ranges_lock);
    const dvb_memory *const *found = tsearch(memory, &device->host_ranges, compare_host_ranges);
    if (!found)
        status = dvb_fail_memory("a list of host memory");
    else if (*found != memory)
        status = dvb_fail(DEVBUF_ERR_EXISTS, "they overlap the %s at %p that are already its host memory",
                          devbuf_size_format((*found)->size).text, (void *)(*found)->host);
    memory->is_listed = status == DEVBUF_OK;
    pthread_mutex_unlock(&device->host_ranges_lock);
    return status;
}

static void unlist_host_range(dvb_memory *memory)
{
    if (!memory->is_listed)
        return;
    pthread_mutex_lock(&memory->device->host_ranges_lock);
    tdelete(memory, &memory->device->host_ranges, compare_host_ranges);
    memory->is_listed = false;
    pthread_mutex_unlock(&memory->device->host_ranges_lock);
}

static devbuf_status open_range(dvb_memory *range)
{
    range->page_bits = (uint8_t)__builtin_ctzll(range->device->info.page_size);
    if (!dvb_bitmap_init(&range->backed_pages, range->size >> range->page_bits))
        return dvb_fail_memory("a list of its pages");
    const devbuf_status status = open_object(range);
    if (status != DEVBUF_OK)
        dvb_bitmap_deinit(&range->backed_pages);
    return status;
}

static devbuf_status open_by_kind(dvb_memory *memory)
{
    const uint64_t largest = memory->device->info.max_alloc_bytes;
    devbuf_status status = DEVBUF_OK;
    if (memory->size > DVB_MAX_SIZE)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "no memory is that large");
    switch (memory->kind) {
    case DVB_MEMORY_RANGE:
        return open_range(memory);
    case DVB_MEMORY_STAGING:
        return open_host(memory);
    case DVB_MEMORY_HOST:
        status = open_host(memory);
        if (status == DEVBUF_OK && (status = list_host_range(memory)) != DEVBUF_OK)
            give_back(memory);
        return status;
    case DVB_MEMORY_REGISTERED:
        status = list_host_range(memory);
        if (status == DEVBUF_OK && (status = open_host(memory)) != DEVBUF_OK)
            unlist_host_range(memory);
        return status;
    default:
        if (memory->kind == DVB_MEMORY_DEVICE && largest && memory->size > largest)
            return dvb_fail(DEVBUF_ERR_NO_MEMORY, "its largest allocation is %s", devbuf_size_format(largest).text);
        return open_object(memory);
    }
}

static devbuf_status fail_to_open(const dvb_memory *memory, devbuf_status status)
{
    static const char *const words[][2] = {
        [DVB_MEMORY_DEVICE] = {"allocate", ""},
        [DVB_MEMORY_RANGE] = {"reserve", " of addresses"},
        [DVB_MEMORY_WRAPPED] = {"wrap", ""},
        [DVB_MEMORY_HOST] = {"allocate", " of host memory"},
        [DVB_MEMORY_REGISTERED] = {"register", " of host memory"},
        [DVB_MEMORY_STAGING] = {"allocate", " of staging memory"},
    };
    const char *verb = memory->shared && memory->shared->is_imported ? "import" : words[memory->kind][0];
    return dvb_device_fail(memory->device, status, "cannot %s %s%s", verb, devbuf_size_format(memory->size).text,
                           words[memory->kind][1]);
}

devbuf_status dvb_memory_open(dvb_memory *memory)
{
    devbuf_device *device = memory->device;
    devbuf_status status = dvb_device_check(device);
    if (status != DEVBUF_OK || memory->file)
        return status;
    if (memory->size == 0) {
        memory->host_flags &= DEVBUF_HOST_READ_ONLY;
        memory->native.kind = dvb_memory_is_host(memory) ? 0 : device->info.native_kind;
        memory->handle_is_address = memory->native.kind && dvb_device_can(device, DEVBUF_CAN_ADDRESS);
        return DEVBUF_OK;
    }
    status = open_by_kind(memory);
    if (status != DEVBUF_OK)
        return fail_to_open(memory, status);

    if (!dvb_memory_is_host(memory) && !memory->usable_pages && !(memory->host_flags & DEVBUF_HOST_READ_ONLY) &&
        !device->workers->profile)
        atomic_init(&memory->plain_host, memory->host);
    if (memory->kind == DVB_MEMORY_DEVICE) {
        memory->committed = memory->size;
        count_device_bytes(device, memory->size);
    } else if (dvb_memory_is_host(memory)) {
        *(memory->kind == DVB_MEMORY_STAGING ? &device->staging_bytes : &device->host_bytes) += memory->size;
    }
    if (memory->kind == DVB_MEMORY_HOST)
        device->allocations++;
    return DEVBUF_OK;
}

void dvb_memory_close(dvb_memory *memory)
{
    devbuf_device *device = memory->device;
    if (memory->size == 0 || memory->file)
        return;
    /* A range may be listed only while nobody else can have its addresses. So an allocation is unlisted before it is
     * freed, and a registration after it is unregistered. */
    if (memory->kind == DVB_MEMORY_HOST)
        unlist_host_range(memory);
    give_back(memory);
    unlist_host_range(memory);
    dvb_bitmap_deinit(&memory->backed_pages);
    dvb_timeline_release(memory->last_exclusive_use.timeline);
    if (dvb_memory_is_host(memory))
        *(memory->kind == DVB_MEMORY_STAGING ? &device->staging_bytes : &device->host_bytes) -= memory->size;
    else
        device->live_bytes -= memory->committed;
}

static uint64_t size_of(const dvb_memory *range, dvb_run pages)
{
    return (pages.end - pages.first) << range->page_bits;
}

/* Calls the backend's commit or decommit. */
static devbuf_status call_on_pages(const dvb_memory *range, devbuf_status (*slot)(void *, uint64_t, uint64_t),
                                   dvb_run pages)
{
    return DVB_CALL(range->device->backend, slot(range->obj, pages.first << range->page_bits, size_of(range, pages)));
}

static void note_backed(dvb_memory *range, dvb_run pages)
{
    dvb_bitmap_set(&range->backed_pages, pages, true);
    range->committed += size_of(range, pages);
    count_device_bytes(range->device, size_of(range, pages));
}

/* Gives back what a failed commit has taken among these pages, which are not yet noted as backed. */
static void undo_commit(dvb_memory *range, dvb_run pages)
{
    for (dvb_run gap = {.end = pages.first}; dvb_bitmap_next_run(&range->backed_pages, false, pages.end, &gap);) {
        const devbuf_status status = call_on_pages(range, range->device->backend->ranges.decommit, gap);
        warn_if_failed(range->device, status, "undo a commit");
        if (status != DEVBUF_OK)
            note_backed(range, gap);
    }
}

devbuf_status dvb_memory_commit(dvb_memory *range, dvb_run pages)
{
    for (dvb_run gap = {.end = pages.first}; dvb_bitmap_next_run(&range->backed_pages, false, pages.end, &gap);) {
        const devbuf_status status = call_on_pages(range, range->device->backend->ranges.commit, gap);
        if (status != DEVBUF_OK) {
            dvb_error cause = {0};
            dvb_error_keep(&cause, dvb_device_fail(range->device, status, "cannot allocate %s",
                                                   devbuf_size_format(size_of(range, gap)).text));
            undo_commit(range, (dvb_run){.first = pages.first, .end = gap.first});
            return dvb_error_raise(&cause);
        }
    }
    for (dvb_run gap = {.end = pages.first}; dvb_bitmap_next_run(&range->backed_pages, false, pages.end, &gap);)
        note_backed(range, gap);
    return DEVBUF_OK;
}

devbuf_status dvb_memory_decommit(dvb_memory *range, dvb_run pages)
{
    dvb_error first_failure = {0};
    for (dvb_run run = {.end = pages.first}; dvb_bitmap_next_run(&range->backed_pages, true, pages.end, &run);) {
        const uint64_t size = size_of(range, run);
        const devbuf_status status = call_on_pages(range, range->device->backend->ranges.decommit, run);
        if (status == DEVBUF_OK) {
            dvb_bitmap_set(&range->backed_pages, run, false);
            range->committed -= size;
            range->device->live_bytes -= size;
        } else {
            dvb_error_keep(&first_failure, dvb_device_fail(range->device, status, "cannot give back %s",
                                                           devbuf_size_format(size).text));
        }
    }
    return dvb_error_raise(&first_failure);
}

void dvb_memory_set_asleep(dvb_memory *range, bool is_asleep)
{
    range->is_asleep = is_asleep;
    range->plain_host = is_asleep || range->device->workers->profile ? NULL : range->host;
}

devbuf_status dvb_memory_check_flags(dvb_memory_kind kind, uint32_t flags)
{
    const bool is_registered = kind == DVB_MEMORY_REGISTERED;
    const uint32_t own = is_registered ? DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_IO_MEMORY
                                       : DEVBUF_HOST_WRITE_COMBINED | DEVBUF_HOST_SHAREABLE;
    const uint32_t unknown = flags & ~(own | DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED);
    if (unknown)
        return dvb_fail(DEVBUF_ERR_INVALID, "unknown flags 0x%x: host memory is %s", unknown,
                        is_registered ? "registered with PORTABLE, MAPPED, READ_ONLY or IO_MEMORY"
                                      : "allocated with PORTABLE, MAPPED, WRITE_COMBINED or SHAREABLE");
    return DEVBUF_OK;
}

uint64_t dvb_memory_slack(const devbuf_device *device, dvb_memory_kind kind, uint64_t alignment)
{
    uint64_t given = device->info.alignment;
    if (kind == DVB_MEMORY_HOST && !dvb_device_can(device, DEVBUF_CAN_ALLOC_HOST))
        given = ORDINARY_ALIGNMENT;
    const bool can_be_misaligned =
        kind == DVB_MEMORY_HOST ||
        dvb_device_can(device, DEVBUF_CAN_ADDRESS | DEVBUF_CAN_HOST_POINTER | DEVBUF_CAN_SUBALLOCATE);
    return can_be_misaligned && alignment > given ? alignment - given : 0;
}

uint64_t dvb_memory_position(const dvb_memory *memory)
{
    const bool binds_offsets = !dvb_memory_is_host(memory) && !memory->handle_is_address &&
                               dvb_device_can(memory->device, DEVBUF_CAN_SUBALLOCATE);
    return binds_offsets ? memory->native.offset : dvb_memory_address(memory);
}

uint64_t dvb_memory_padding(const dvb_memory *memory, uint64_t alignment)
{
    const uint64_t padding = -dvb_memory_position(memory) & (alignment - 1);
    return dvb_min(padding, dvb_memory_slack(memory->device, memory->kind, alignment));
}
