/* The backend's object: empty, or one piece of memory of any kind. */
#ifndef PLUGINS_CPU_OBJECT_H
#define PLUGINS_CPU_OBJECT_H

#include "device.h"

typedef enum cpu_kind {
    CPU_EMPTY,
    CPU_DEVICE,
    CPU_RANGE,
    CPU_SHAREABLE,
    CPU_WRAPPED,
    CPU_HOST,
    CPU_REGISTERED
} cpu_kind;

typedef struct cpu_object {
    devbuf_env *env;
    cpu_kind kind;
    cpu_device *device;
    uint8_t *bytes;
    uint64_t size;
    cpu_slab *slab;          /* if the bytes are a slot of one */
    struct cpu_range *range; /* for CPU_RANGE */
    uint32_t host_flags;
} cpu_object;

/* The first step of giving an object memory: checks that it is empty and the device works, and sets `device`. */
devbuf_status cpu_object_prepare(cpu_object *object, const devbuf_device *handle);

/* The last step. If `bytes` is NULL, gives NO_MEMORY and leaves the object empty. */
devbuf_status cpu_object_set_memory(cpu_object *object, cpu_kind kind, uint8_t *bytes, uint64_t size);

#endif
