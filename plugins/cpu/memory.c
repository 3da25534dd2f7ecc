#include "memory.h"

#include "faults.h"
#include "pages.h"
#include "range.h"

#include <stdlib.h>

/* Smaller device buffers come from malloc. It would give each larger one a mapping of its own. */
enum { MIN_SLAB_BUFFER_SIZE = 64 << 10 };

static uint8_t *allocate_device_bytes(cpu_object *object, uint64_t size)
{
    if (size >= CPU_HUGE_PAGE_SIZE)
        return cpu_pages_map_huge(size);
    if (size >= MIN_SLAB_BUFFER_SIZE)
        return cpu_slabs_alloc(&object->device->device_slabs, size, &object->slab);
    void *bytes = NULL;
    return posix_memalign(&bytes, CPU_ALIGNMENT, size) == 0 ? bytes : NULL;
}

devbuf_status cpu_malloc(void *obj, const devbuf_device *handle, uint64_t size)
{
    cpu_object *object = obj;
    devbuf_status status = cpu_object_prepare(object, handle);
    if (status == DEVBUF_OK)
        status = cpu_take_capacity(object->device, size);
    if (status != DEVBUF_OK)
        return status;
    uint8_t *bytes = allocate_device_bytes(object, size);
    if (bytes)
        cpu_poison(object->device, bytes, size, CPU_POISON_NEW);
    else
        cpu_return_capacity(object->device, size);
    return cpu_object_set_memory(object, CPU_DEVICE, bytes, size);
}

static void free_bytes(const cpu_object *object, cpu_slabs *slabs)
{
    if (object->size >= CPU_HUGE_PAGE_SIZE) {
        cpu_pages_unmap(object->bytes, object->size); /* this needs no poison, since any later use faults */
        return;
    }
    cpu_poison(object->device, object->bytes, object->size, CPU_POISON_FREED);
    if (object->slab)
        cpu_slabs_free(slabs, object->slab, object->bytes, object->device->options.is_strict);
    else
        free(object->bytes);
}

devbuf_status cpu_free(void *obj)
{
    cpu_object *object = obj;
    if (object->kind == CPU_DEVICE) {
        free_bytes(object, &object->device->device_slabs);
        cpu_return_capacity(object->device, object->size);
    } else if (object->kind == CPU_SHAREABLE) {
        cpu_return_capacity(object->device, object->size);
    } else if (object->kind == CPU_HOST) {
        free_bytes(object, &object->device->host_slabs);
    } else if (object->kind == CPU_RANGE) {
        cpu_range_free(object);
    }
    *object = (cpu_object){.env = object->env};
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
    const devbuf_status status = cpu_object_prepare(obj, handle);
    if (status != DEVBUF_OK)
        return status;
    if (!native->handle)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the pointer is NULL");
    return cpu_object_set_memory(obj, CPU_WRAPPED, (uint8_t *)(uintptr_t)(native->handle + native->offset), size);
}

static devbuf_status alloc_host(void *obj, const devbuf_device *handle, uint64_t size, uint32_t flags)
{
    cpu_object *object = obj;
    devbuf_status status = cpu_object_prepare(object, handle);
    if (status != DEVBUF_OK)
        return status;
    uint8_t *bytes = size >= CPU_HUGE_PAGE_SIZE ? cpu_pages_map_huge(size)
                                                : cpu_slabs_alloc(&object->device->host_slabs, size, &object->slab);
    status = cpu_object_set_memory(object, CPU_HOST, bytes, size);
    if (status != DEVBUF_OK)
        return status;
    const bool is_locked = object->slab ? cpu_slab_is_pinned(object->slab) : cpu_pages_lock(bytes, size);
    object->host_flags = (flags & (DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED)) | (is_locked ? DEVBUF_HOST_PINNED : 0);
    return DEVBUF_OK;
}

/* The memory is not locked. Locks cover whole pages and are not counted, so unlocking it later would also undo a lock
 * that a neighbour or the program has on the same page. */
static devbuf_status register_host(void *obj, const devbuf_device *handle, void *memory, uint64_t size, uint32_t flags)
{
    cpu_object *object = obj;
    const devbuf_status status = cpu_object_prepare(object, handle);
    if (status != DEVBUF_OK)
        return status;
    object->host_flags = flags;
    return cpu_object_set_memory(object, CPU_REGISTERED, memory, size);
}

const devbuf_memory_ops cpu_memory_ops = {
    .struct_size = sizeof cpu_memory_ops,
    .describe = describe,
    .wrap = wrap,
    .alloc_host = alloc_host,
    .register_host = register_host,
};
