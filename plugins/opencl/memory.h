/* The backend's objects. Each holds one cl_mem: device memory, host memory, or a wrapped buffer of the runtime's. */
#ifndef PLUGINS_OPENCL_MEMORY_H
#define PLUGINS_OPENCL_MEMORY_H

#include "device.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_object {
    devbuf_env *env;
    opencl_device *device;
    cl_mem mem;      /* NULL while the object is empty */
    uint64_t offset; /* of the object's first byte in `mem` */
    uint64_t size;

    /* Where the bytes really are, since several cl_mem can share them. */
    cl_mem root;               /* `mem`, or its parent if it is a sub-buffer */
    bool is_root_usable;       /* false for a parent that is private to the driver, and fit only for comparing */
    uint64_t root_offset;      /* of the object's first byte in `root` */
    uintptr_t backing_address; /* of that byte, if `root` was made with CL_MEM_USE_HOST_PTR; otherwise 0 */
    bool is_backed_in_place;   /* the device works at that address, and not on a copy of it */

    uint64_t charged_bytes; /* its share of the device's budget */
    unsigned char *host;    /* its first byte, if the host may use it at any time */
    uint32_t host_flags;
    bool is_host_memory;
    void *mapping;                            /* from clEnqueueMapBuffer, or NULL; no command may use `mem` meanwhile */
    struct opencl_destructor_wait *destroyed; /* for registered memory only */
} opencl_object;

extern const devbuf_memory_ops opencl_memory_ops;

/* The `malloc` and `free` slots of devbuf_callbacks. */
devbuf_status opencl_malloc(void *obj, const devbuf_device *handle, uint64_t size);
devbuf_status opencl_free(void *obj);

#pragma GCC visibility pop
#endif
