/* An open device: its context, the arenas of its memory, and its options. */
#ifndef PLUGINS_VULKAN_DEVICE_H
#define PLUGINS_VULKAN_DEVICE_H

#include "arena.h"
#include "stream.h"

#pragma GCC visibility push(hidden)

/* A stream that a blocking call has to itself, with that call's staging memory. */
typedef struct vulkan_borrowed_stream {
    dvb_link link;
    vulkan_stream *stream;
    vulkan_allocation staging; /* allocated on first need */
} vulkan_borrowed_stream;

typedef struct vulkan_device {
    const devbuf_device *owner;
    vulkan_context context;
    vulkan_budget budget;
    vulkan_arena arenas[VULKAN_PURPOSE_COUNT]; /* one that the device has no memory type for has no `budget` */
    bool trusts_coherence;                     /* false with coherent=off */
    bool maps_device_memory;

    /* Holds the bytes 0 to 255. Vulkan fills whole words only, so the odd bytes of a fill are copied from here. */
    vulkan_block byte_table;

    pthread_mutex_t streams_lock;
    dvb_list idle_streams;

    pthread_mutex_t pinned_lock;
    pthread_cond_t pinned_returned; /* an object has lost its last borrower */
    void *pinned;                   /* the objects of host memory by address, for tsearch */
} vulkan_device;

extern const devbuf_device_ops vulkan_device_ops;

static inline bool vulkan_device_has_arena(const vulkan_device *device, vulkan_purpose purpose)
{
    return device->arenas[purpose].budget != NULL;
}

/* Gives back the spare blocks of all arenas. False if there were none. */
bool vulkan_device_trim(vulkan_device *device);

/* Allocates from an arena. Where memory is short, it trims the device and tries again. */
devbuf_status vulkan_device_alloc(vulkan_device *device, vulkan_purpose purpose, uint64_t size, vulkan_allocation *out);

devbuf_status vulkan_borrow_stream(vulkan_device *device, vulkan_borrowed_stream **out);

/* A stream that has failed is destroyed instead of being lent again. */
void vulkan_return_stream(vulkan_device *device, vulkan_borrowed_stream *borrowed, bool has_failed);

#pragma GCC visibility pop
#endif
