/* Objects: device memory, pinned or registered host memory, and the runtime's own buffers. */
#ifndef PLUGINS_VULKAN_MEMORY_H
#define PLUGINS_VULKAN_MEMORY_H

#include "device.h"

#pragma GCC visibility push(hidden)

typedef struct vulkan_object {
    devbuf_env *env;
    vulkan_device *device; /* NULL while the object is empty */
    vulkan_place start;
    uint64_t size;
    uint8_t *host;       /* the first byte, if the CPU may use it at any time */
    uint32_t host_flags; /* DEVBUF_HOST_*; 0 for device memory */
    uint32_t borrowers;  /* see vulkan_borrow_pinned; guarded by the device's pinned_lock */

    /* The memory is part of an arena, or a block of its own. A wrapped buffer has neither. */
    vulkan_arena *arena;
    vulkan_allocation allocation;
    vulkan_block *own_block;
} vulkan_object;

extern const devbuf_memory_ops vulkan_memory_ops;

void *vulkan_create(devbuf_env *env);
devbuf_status vulkan_destroy(devbuf_env *env, void *obj);
devbuf_status vulkan_malloc(void *obj, const devbuf_device *owner, uint64_t size);
devbuf_status vulkan_free(void *obj);

/* Fills an empty object with a new block of its own. */
devbuf_status vulkan_object_take_block(vulkan_object *object, vulkan_device *device,
                                       const vulkan_block_request *request);

static inline vulkan_place vulkan_advance(vulkan_place place, uint64_t bytes)
{
    place.offset += bytes;
    return place;
}

/* Finds where these host bytes are for the device. False unless one object from alloc_host holds them all. Such an
 * object lives as long as its bytes are valid, but registered memory may be unregistered while they are in use. */
bool vulkan_find_allocated(vulkan_device *device, const void *memory, uint64_t size, vulkan_place *out);

/* Gives the allocated or registered object that holds all of these host bytes, or NULL. Freeing it waits until it is
 * returned, so only a blocking call may borrow it. */
vulkan_object *vulkan_borrow_pinned(vulkan_device *device, const void *memory, uint64_t size);
void vulkan_return_pinned(vulkan_object *object);

#pragma GCC visibility pop
#endif
