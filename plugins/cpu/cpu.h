/* The cpu backend: a device emulated in host memory, and a rig on which runtimes can test their error paths. */
#ifndef PLUGINS_CPU_CPU_H
#define PLUGINS_CPU_CPU_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <devbuf/backend.h>
#include <stdatomic.h>

enum { CPU_ALIGNMENT = 256, CPU_PAGE_SIZE = 64 * 1024 };

/* Under strict=on. Both make large negative or NaN floats, which show in a result. */
enum { CPU_POISON_NEW = 0xFF, CPU_POISON_FREED = 0xFE };

typedef struct cpu_device {
    const devbuf_device *handle;
    bool is_strict;
    bool has_host_pointer;
    uint64_t capacity;
    uint64_t latency_ns, bandwidth;             /* 0: none */
    uint64_t fail_alloc, fail_copy, lose_after; /* which one, counted from 1; 0: none */
    _Atomic uint64_t used, allocations, copies;
    _Atomic uint64_t link_free_at; /* copies take turns on one link */
    _Atomic bool is_lost;
} cpu_device;

typedef enum cpu_kind { CPU_EMPTY, CPU_DEVICE, CPU_RANGE, CPU_WRAPPED, CPU_HOST, CPU_REGISTERED } cpu_kind;

typedef struct cpu_object {
    devbuf_env *env;
    cpu_kind kind;
    cpu_device *device;
    uint8_t *bytes;
    uint64_t size;
    _Atomic uint64_t committed; /* of the device's capacity */
    uint32_t host_flags;
} cpu_object;

/* rig.c */
extern const devbuf_device_ops cpu_device_ops;
devbuf_status cpu_check_alive(const cpu_device *device);

/* Takes device memory from the capacity, unless the rig fails it. */
devbuf_status cpu_take(cpu_device *device, uint64_t size);

/* Around every copy and fill. `linked_bytes` cross the link to the host. */
devbuf_status cpu_begin_copy(cpu_device *device, uint64_t linked_bytes, uint64_t *ends_at);
void cpu_end_copy(uint64_t ends_at);

/* memory.c */
extern const devbuf_memory_ops cpu_memory_ops;
extern const devbuf_range_ops cpu_range_ops;
devbuf_status cpu_malloc(void *obj, const devbuf_device *handle, uint64_t size);
devbuf_status cpu_free(void *obj);

#endif
