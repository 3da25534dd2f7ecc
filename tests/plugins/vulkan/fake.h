/* A Vulkan driver for tests. It passes the work on to lavapipe, but looks like a GPU with several memory types and
 * queue families, and it can count calls and fail them. As a driver it lies beneath the validation layer, which thus
 * holds the plugin to the made-up device's rules.
 *
 * A test program links it to reach `fake`. Other programs choose the GPU with FAKE_VULKAN_GPU=discrete or mobile. */
#ifndef TESTS_PLUGINS_VULKAN_FAKE_H
#define TESTS_PLUGINS_VULKAN_FAKE_H

#include "support/units.h"

#include <stdatomic.h>
#include <vulkan/vulkan_core.h>

typedef enum fake_gpu {
    /* Its own heap, a small window onto it, and three kinds of host memory, whose mappings are aligned to only 64
     * bytes. It has a video family and a transfer family, whose queue runs late. */
    FAKE_DISCRETE,
    /* One heap, whose memory is either coherent or cached. Cached memory reaches the device only through flushes. */
    FAKE_MOBILE
} fake_gpu;

enum { FAKE_TYPE_PLAIN_HOST, FAKE_TYPE_WINDOW, FAKE_TYPE_LOCAL, FAKE_TYPE_UNCACHED_HOST, FAKE_TYPE_CACHED_HOST };
enum { FAKE_MOBILE_LAZY, FAKE_MOBILE_CACHED, FAKE_MOBILE_COHERENT };
enum { FAKE_MAIN_FAMILY, FAKE_VIDEO_FAMILY, FAKE_TRANSFER_FAMILY, FAKE_FAMILY_COUNT };

#define FAKE_HEAP_SIZE (2 * DVB_GIB)

typedef struct fake_state {
    /* Set these before the environment's first use of Vulkan. 0 leaves a limit as it is. */
    fake_gpu gpu;
    uint32_t max_allocations, api_version;

    /* These may change at any time. */
    _Atomic bool is_lost;
    _Atomic uint8_t uuid_change;         /* makes devices that are opened later look like another GPU */
    _Atomic int64_t calls_until_failure; /* the call that brings this to 0 runs out of host memory */
    _Atomic uint64_t heap_budget;        /* what VK_EXT_memory_budget reports for each heap; 0 is the heap's size */

    /* Counts. */
    _Atomic int64_t live_allocations, live_semaphores, allocations_of_type[VK_MAX_MEMORY_TYPES];
    _Atomic int64_t submissions[FAKE_FAMILY_COUNT], semaphore_waits;
    _Atomic int64_t copy_commands, fill_commands, inner_barriers, host_barriers, ended_command_buffers;
    _Atomic int64_t flushes, invalidations, exclusive_buffers;
} fake_state;

extern fake_state fake;

/* Returns every setting and count to its start. No device may be open. */
void fake_reset(fake_gpu gpu);

#endif
