/* The backend's objects: device memory, pinned host memory, and the runtime's own memory. */
#ifndef PLUGINS_CUDA_MEMORY_H
#define PLUGINS_CUDA_MEMORY_H

#include "device.h"

#pragma GCC visibility push(hidden)

typedef enum cuda_memory_kind {
    CUDA_EMPTY,
    CUDA_ALLOCATED,
    CUDA_WRAPPED,
    CUDA_RANGE,
    CUDA_SHARED,
    CUDA_HOST_ALLOCATED,
    CUDA_HOST_REGISTERED
} cuda_memory_kind;

typedef struct cuda_memory {
    devbuf_env *env;
    cuda_device *device;
    cuda_memory_kind kind;
    uint32_t host_flags;
    CUdeviceptr address; /* where the device finds it; 0 for host memory that it cannot reach */
    uint64_t size;
    unsigned char *host;
    struct cuda_range *range; /* only for CUDA_RANGE */
} cuda_memory;

extern const devbuf_memory_ops cuda_memory_ops;

void *cuda_create(devbuf_env *env);
devbuf_status cuda_destroy(devbuf_env *env, void *obj);
devbuf_status cuda_malloc(void *obj, const devbuf_device *owner, uint64_t size);
devbuf_status cuda_free(void *obj);

/* Checks that the object is empty and `size` is not 0. The core sees to both, but a program may call the table itself.
 */
devbuf_status cuda_check_fillable(const cuda_memory *memory, const devbuf_device *owner, uint64_t size);

/* What the driver can do with some host bytes. */
typedef struct cuda_host_bytes {
    bool is_pinned;      /* all of them are in one pinned allocation or registration, whoever made it */
    CUdeviceptr address; /* where the device finds them, which need not be their host address; 0 if it cannot */
} cuda_host_bytes;

/* Makes up to two driver calls. Needs a scope. */
cuda_host_bytes cuda_query_host_bytes(const cuda_driver *cu, const void *memory, uint64_t size);

#pragma GCC visibility pop
#endif
