#include "memory.h"

#include <search.h>
#include <stdlib.h>

/* ---- Pinned memory by address. Vulkan copies only between buffers, but a host pointer may come without one. ---- */

/* Ranges that share a byte are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const vulkan_object *a = left, *b = right;
    if ((uintptr_t)a->host + a->size <= (uintptr_t)b->host)
        return -1;
    return (uintptr_t)b->host + b->size <= (uintptr_t)a->host;
}

/* The pinned object that holds all of these bytes, or NULL. The caller holds the lock. */
static vulkan_object *find_pinned(vulkan_device *device, const void *memory, uint64_t size)
{
    const vulkan_object first_byte = {.host = (uint8_t *)memory, .size = 1};
    vulkan_object *const *found = tfind(&first_byte, &device->pinned, compare_ranges);
    return found && devbuf_range_fits((uint64_t)(first_byte.host - (*found)->host), size, (*found)->size) ? *found
                                                                                                          : NULL;
}

bool vulkan_find_allocated(vulkan_device *device, const void *memory, uint64_t size, vulkan_place *out)
{
    pthread_mutex_lock(&device->pinned_lock);
    const vulkan_object *object = find_pinned(device, memory, size);
    const bool is_allocated = object && object->arena;
    if (is_allocated)
        *out = vulkan_advance(object->start, (uint64_t)((const uint8_t *)memory - object->host));
    pthread_mutex_unlock(&device->pinned_lock);
    return is_allocated;
}

vulkan_object *vulkan_borrow_pinned(vulkan_device *device, const void *memory, uint64_t size)
{
    pthread_mutex_lock(&device->pinned_lock);
    vulkan_object *object = find_pinned(device, memory, size);
    if (object)
        object->borrowers++;
    pthread_mutex_unlock(&device->pinned_lock);
    return object;
}

void vulkan_return_pinned(vulkan_object *object)
{
    vulkan_device *device = object->device;
    pthread_mutex_lock(&device->pinned_lock);
    if (--object->borrowers == 0)
        pthread_cond_broadcast(&device->pinned_returned);
    pthread_mutex_unlock(&device->pinned_lock);
}

/* Completes an object of host memory, or empties it again. */
static devbuf_status list_as_pinned(vulkan_object *object, uint32_t flags)
{
    vulkan_device *device = object->device;
    pthread_mutex_lock(&device->pinned_lock);
    const vulkan_object *const *found = tsearch(object, &device->pinned, compare_ranges);
    const bool is_listed = found && *found == object;
    pthread_mutex_unlock(&device->pinned_lock);
    if (is_listed) {
        object->host_flags = DEVBUF_HOST_PINNED | flags;
        return DEVBUF_OK;
    }
    vulkan_free(object);
    return found ? devbuf_backend_fail(object->env, DEVBUF_ERR_EXISTS, "some of the bytes are already pinned")
                 : vulkan_no_host_memory(object->env);
}

/* ---- Objects ---- */

void *vulkan_create(devbuf_env *env)
{
    vulkan_object *object = malloc(sizeof *object);
    if (object)
        *object = (vulkan_object){.env = env};
    return object;
}

devbuf_status vulkan_free(void *obj)
{
    vulkan_object *object = obj;
    vulkan_device *device = object->device;
    if (object->host_flags) {
        pthread_mutex_lock(&device->pinned_lock);
        tdelete(object, &device->pinned, compare_ranges);
        while (object->borrowers)
            pthread_cond_wait(&device->pinned_returned, &device->pinned_lock);
        pthread_mutex_unlock(&device->pinned_lock);
    }
    if (object->arena)
        vulkan_arena_free(object->arena, &object->allocation);
    if (object->own_block)
        vulkan_block_deinit(object->own_block, &device->budget);
    free(object->own_block);
    *object = (vulkan_object){.env = object->env};
    return DEVBUF_OK;
}

devbuf_status vulkan_destroy(devbuf_env *env, void *obj)
{
    (void)env;
    if (obj)
        vulkan_free(obj);
    free(obj);
    return DEVBUF_OK;
}

static void place_in_block(vulkan_object *object, vulkan_device *device, const vulkan_block *block, uint64_t offset,
                           uint64_t size)
{
    object->device = device;
    object->start = (vulkan_place){.buffer = block->buffer, .offset = offset};
    object->size = size;
    object->host = block->mapped ? block->mapped + offset : NULL;
}

static devbuf_status take_from_arena(vulkan_object *object, vulkan_device *device, vulkan_purpose purpose,
                                     uint64_t size)
{
    if (object->device)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID, "the object already has memory");
    const devbuf_status status = vulkan_device_alloc(device, purpose, dvb_max(size, 1), &object->allocation);
    if (status != DEVBUF_OK)
        return status;
    object->arena = &device->arenas[purpose];
    place_in_block(object, device, object->allocation.block, object->allocation.offset, size);
    return DEVBUF_OK;
}

devbuf_status vulkan_object_take_block(vulkan_object *object, vulkan_device *device,
                                       const vulkan_block_request *request)
{
    vulkan_block *block = malloc(sizeof *block);
    const devbuf_status status =
        block ? vulkan_block_init(block, &device->budget, request) : vulkan_no_host_memory(object->env);
    if (status != DEVBUF_OK) {
        free(block);
        return status;
    }
    object->own_block = block;
    place_in_block(object, device, block, 0, request->size);
    return DEVBUF_OK;
}

devbuf_status vulkan_malloc(void *obj, const devbuf_device *owner, uint64_t size)
{
    return take_from_arena(obj, devbuf_backend_state(owner), VULKAN_FOR_DEVICE, size);
}

static devbuf_status alloc_host(void *obj, const devbuf_device *owner, uint64_t size, uint32_t flags)
{
    vulkan_object *object = obj;
    vulkan_device *device = devbuf_backend_state(owner);
    const vulkan_purpose purpose = flags & DEVBUF_HOST_WRITE_COMBINED ? VULKAN_FOR_WRITE_COMBINED : VULKAN_FOR_HOST;
    if (!vulkan_device_has_arena(device, purpose))
        return devbuf_backend_fail(owner, DEVBUF_ERR_UNSUPPORTED, "no memory type is both coherent and cached");
    const devbuf_status status = take_from_arena(object, device, purpose, size);
    if (status != DEVBUF_OK)
        return status;

    const vulkan_gpu *gpu = &device->context.gpu;
    const bool is_cached = vulkan_type_has(gpu, object->allocation.block->type, VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    const bool can_be_bound = object->start.offset % gpu->alignment == 0;
    return list_as_pinned(object, (is_cached ? 0 : DEVBUF_HOST_WRITE_COMBINED) |
                                      (can_be_bound ? flags & DEVBUF_HOST_MAPPED : 0));
}

static devbuf_status register_host(void *obj, const devbuf_device *owner, void *memory, uint64_t size, uint32_t flags)
{
    vulkan_device *device = devbuf_backend_state(owner);
    const uint64_t unit = device->context.gpu.import_unit;
    /* Rounding outwards would give the device the neighbours' bytes, which may be unmapped while it has them. */
    if (!device->context.GetMemoryHostPointerPropertiesEXT || flags & DEVBUF_HOST_IO_MEMORY ||
        ((uintptr_t)memory | size) & (unit - 1))
        return devbuf_backend_fail(owner, DEVBUF_ERR_UNSUPPORTED,
                                   "the driver pins only whole pages of ordinary memory");
    const vulkan_block_request request = {.kind = VULKAN_BLOCK_REGISTERED, .size = size, .registered = memory};
    const devbuf_status status = vulkan_object_take_block(obj, device, &request);
    return status == DEVBUF_OK ? list_as_pinned(obj, flags & DEVBUF_HOST_MAPPED) : status;
}

static devbuf_status wrap(void *obj, const devbuf_device *owner, const devbuf_native *native, uint64_t size)
{
    vulkan_object *object = obj;
    if (!native->handle)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "the VkBuffer is VK_NULL_HANDLE");
    if (!devbuf_range_fits(native->offset, size, DVB_MAX_SIZE))
        return devbuf_backend_fail(owner, DEVBUF_ERR_RANGE, "no VkBuffer reaches that offset");
    object->device = devbuf_backend_state(owner);
    object->start =
        (vulkan_place){.buffer = (VkBuffer)native->handle, .offset = native->offset, .may_be_aliased = true};
    object->size = size;
    return DEVBUF_OK;
}

static devbuf_status describe(void *obj, devbuf_memory_info *info)
{
    const vulkan_object *object = obj;
    info->host = object->host;
    info->host_flags = object->host_flags;
    info->native_kind = DEVBUF_NATIVE_VULKAN;
    info->native_handle = (uint64_t)object->start.buffer;
    info->native_offset = object->start.offset;
    return DEVBUF_OK;
}

/* The core's staging helps only where device memory is not mapped, and the core's own buffers can be pinned. */
static bool is_pageable(const devbuf_device *owner, const void *memory, uint64_t size)
{
    vulkan_device *device = devbuf_backend_state(owner);
    if (device->maps_device_memory || !device->trusts_coherence || !vulkan_device_has_arena(device, VULKAN_FOR_HOST))
        return false;
    pthread_mutex_lock(&device->pinned_lock);
    const bool is_pinned = find_pinned(device, memory, size);
    pthread_mutex_unlock(&device->pinned_lock);
    return !is_pinned;
}

const devbuf_memory_ops vulkan_memory_ops = {
    .struct_size = sizeof vulkan_memory_ops,
    .describe = describe,
    .wrap = wrap,
    .alloc_host = alloc_host,
    .register_host = register_host,
    .is_pageable = is_pageable,
};
