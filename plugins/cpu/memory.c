/* The emulated device's memory, of every kind. */
#include "cpu.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* From this size on, memory is mapped by itself, in huge pages: most of a first write's time is page faults. */
static const uint64_t HUGE_PAGE = UINT64_C(2) << 20;

static uint64_t mapped_size(uint64_t size)
{
    return (size + CPU_PAGE_SIZE - 1) / CPU_PAGE_SIZE * CPU_PAGE_SIZE;
}

/* Starts at a huge page's border. */
static uint8_t *map(uint64_t size, int protection)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = mapped_size(size);
    uint8_t *wide = mmap(NULL, size + HUGE_PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    const uint64_t head = -(uintptr_t)wide % HUGE_PAGE;
    munmap(wide, head);
    munmap(wide + head + size, HUGE_PAGE - head);
    madvise(wide + head, size, MADV_HUGEPAGE);
    return wide + head;
}

static void poison(const cpu_device *device, uint8_t *bytes, uint64_t size, uint8_t value)
{
    if (device->is_strict)
        devbuf_services_of(device->handle)->host_fill(device->handle, bytes, size, &value, 1);
}

/* The object stays empty until `kind` is set. */
static devbuf_status begin(cpu_object *object, const devbuf_device *handle)
{
    if (object->kind != CPU_EMPTY || !handle)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID,
                                   handle ? "the object already has memory" : "the device is NULL");
    object->device = devbuf_backend_state(handle);
    return cpu_check_alive(object->device);
}

static devbuf_status finish(cpu_object *object, cpu_kind kind, uint8_t *bytes, uint64_t size)
{
    if (!bytes)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_NO_MEMORY, "the host has no memory left");
    object->kind = kind;
    object->bytes = bytes;
    object->size = size;
    return DEVBUF_OK;
}

devbuf_status cpu_malloc(void *obj, const devbuf_device *handle, uint64_t size)
{
    cpu_object *object = obj;
    devbuf_status status = begin(object, handle);
    if (status == DEVBUF_OK)
        status = cpu_take(object->device, size);
    if (status != DEVBUF_OK)
        return status;
    void *bytes = NULL;
    if (size >= HUGE_PAGE)
        bytes = map(size, PROT_READ | PROT_WRITE);
    else if (posix_memalign(&bytes, CPU_ALIGNMENT, size) != 0)
        bytes = NULL;
    if (bytes) {
        object->committed = size;
        poison(object->device, bytes, size, CPU_POISON_NEW);
    } else {
        object->device->used -= size;
    }
    return finish(object, CPU_DEVICE, bytes, size);
}

devbuf_status cpu_free(void *obj)
{
    cpu_object *object = obj;
    if (object->kind == CPU_DEVICE && object->size < HUGE_PAGE) {
        poison(object->device, object->bytes, object->size, CPU_POISON_FREED);
        free(object->bytes);
    } else if (object->kind == CPU_DEVICE || object->kind == CPU_RANGE || object->kind == CPU_HOST) {
        munmap(object->bytes, mapped_size(object->size)); /* better than poison: any later use faults */
    }
    if (object->committed)
        object->device->used -= object->committed;
    *object = (cpu_object){object->env};
    return DEVBUF_OK;
}

static devbuf_status describe(void *obj, devbuf_memory_info *info)
{
    const cpu_object *object = obj;
    if (object->kind == CPU_EMPTY)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the object has no memory");
    const bool is_host = object->kind == CPU_HOST || object->kind == CPU_REGISTERED;
    info->host = is_host || object->device->has_host_pointer ? object->bytes : NULL;
    info->host_flags = object->host_flags;
    info->native_kind = DEVBUF_NATIVE_POINTER;
    info->native_handle = (uintptr_t)object->bytes;
    return DEVBUF_OK;
}

static devbuf_status wrap(void *obj, const devbuf_device *handle, const devbuf_native *native, uint64_t size)
{
    const devbuf_status status = begin(obj, handle);
    if (status != DEVBUF_OK)
        return status;
    if (!native->handle)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the pointer is NULL");
    return finish(obj, CPU_WRAPPED, (uint8_t *)(uintptr_t)(native->handle + native->offset), size);
}

static devbuf_status alloc_host(void *obj, const devbuf_device *handle, uint64_t size, uint32_t flags)
{
    cpu_object *object = obj;
    devbuf_status status = begin(object, handle);
    if (status == DEVBUF_OK)
        status = finish(object, CPU_HOST, map(size, PROT_READ | PROT_WRITE), size);
    if (status != DEVBUF_OK)
        return status;
    const bool is_locked = mlock2(object->bytes, size, MLOCK_ONFAULT) == 0;
    object->host_flags = (flags & (DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED)) | (is_locked ? DEVBUF_HOST_PINNED : 0);
    return DEVBUF_OK;
}

/* Not locked: locks are by the page and do not nest, so unlocking would also undo a neighbour's or the program's. */
static devbuf_status register_host(void *obj, const devbuf_device *handle, void *memory, uint64_t size, uint32_t flags)
{
    cpu_object *object = obj;
    const devbuf_status status = begin(object, handle);
    if (status != DEVBUF_OK)
        return status;
    object->host_flags = flags;
    return finish(object, CPU_REGISTERED, memory, size);
}

const devbuf_memory_ops cpu_memory_ops = {sizeof cpu_memory_ops, describe, wrap, alloc_host, register_host};

static devbuf_status reserve(void *obj, const devbuf_device *handle, uint64_t size)
{
    const devbuf_status status = begin(obj, handle);
    return status == DEVBUF_OK ? finish(obj, CPU_RANGE, map(size, PROT_NONE), size) : status;
}

static devbuf_status check_pages(const cpu_object *object, uint64_t offset, uint64_t size)
{
    if (object->kind != CPU_RANGE || !devbuf_range_fits(offset, size, object->size) || (offset | size) % CPU_PAGE_SIZE)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "these are not whole pages of a reserved range");
    return DEVBUF_OK;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    cpu_object *object = obj;
    devbuf_status status = check_pages(object, offset, size);
    if (status == DEVBUF_OK)
        status = cpu_take(object->device, size);
    if (status != DEVBUF_OK)
        return status;
    if (mprotect(object->bytes + offset, size, PROT_READ | PROT_WRITE) != 0) {
        object->device->used -= size;
        return devbuf_backend_fail(object->env, DEVBUF_ERR_NO_MEMORY, "mprotect: %s", strerror(errno));
    }
    object->committed += size;
    poison(object->device, object->bytes + offset, size, CPU_POISON_NEW);
    return DEVBUF_OK;
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    cpu_object *object = obj;
    const devbuf_status status = check_pages(object, offset, size);
    if (status != DEVBUF_OK)
        return status;
    if (mprotect(object->bytes + offset, size, PROT_NONE) != 0)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_NO_MEMORY, "mprotect: %s", strerror(errno));
    madvise(object->bytes + offset, size, MADV_DONTNEED);
    object->committed -= size;
    object->device->used -= size;
    return DEVBUF_OK;
}

const devbuf_range_ops cpu_range_ops = {sizeof cpu_range_ops, reserve, commit, decommit};
