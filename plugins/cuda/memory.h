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
    CUDA_HOST_ALLOCATED,
    CUDA_HOST_REGISTERED
} cuda_memory_kind;

typedef struct cuda_memory {
    devbuf_env *env;
    cuda_device *device;
    cuda_memory_kind kind;
    uint32_t host_flags;
    CUdeviceptr address; /* 0 for host memory that is not mapped */
    uint64_t size;
    unsigned char *host;
    bool *committed; /* of a range, for each page */
} cuda_memory;

extern const devbuf_memory_ops cuda_memory_ops;

void *cuda_create(devbuf_env *env);
devbuf_status cuda_destroy(devbuf_env *env, void *obj);
devbuf_status cuda_malloc(void *obj, const devbuf_device *owner, uint64_t size);
devbuf_status cuda_free(void *obj);

/* Refuses what only a direct call of the table can ask: to fill an object twice, or with nothing. */
devbuf_status cuda_check_fillable(const cuda_memory *memory, const devbuf_device *owner, uint64_t size);

/* True if all the bytes are in one pinned allocation or registration, whoever made it. Needs a scope. */
bool cuda_is_pinned(const cuda_driver *cu, const void *memory, uint64_t size);

#pragma GCC visibility pop
#endif
