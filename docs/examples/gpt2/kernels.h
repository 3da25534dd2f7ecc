/* Builds kernels.cl, and launches its kernels on a devbuf queue. This is the only part that calls OpenCL. */
#ifndef GPT2_KERNELS_H
#define GPT2_KERNELS_H

#include "config.h"

#include <devbuf/queue.h>

enum { MAX_KERNEL_BUFFERS = 4, MAX_KERNEL_NUMBERS = 2 };

typedef struct gpt2_kernels gpt2_kernels;

/* A kernel's name, and its arguments in the order in which every kernel takes them. */
typedef struct kernel_call {
    const char *name;
    uint64_t items;                             /* how many work-items */
    devbuf_buffer *buffers[MAX_KERNEL_BUFFERS]; /* the unused ones are NULL */
    uint32_t numbers[MAX_KERNEL_NUMBERS];       /* the kernel takes as many as it declares */
} kernel_call;

/* Dies unless the device is an OpenCL device. */
gpt2_kernels *kernels_build(devbuf_device *device, const gpt2_config *config);
void kernels_release(gpt2_kernels *kernels);

/* Enqueues the call without blocking. Its buffers may be released as soon as this returns. */
void kernels_launch(const gpt2_kernels *kernels, devbuf_queue *queue, const kernel_call *call);

#endif
