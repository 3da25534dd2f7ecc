/* A device that is emulated in host memory. Runtimes test their error paths on it, with the faults of faults.h. */
#ifndef PLUGINS_CPU_DEVICE_H
#define PLUGINS_CPU_DEVICE_H

#include "options.h"
#include "slab.h"

#include <stdatomic.h>

enum { CPU_ALIGNMENT = 256 };

/* What strict=on fills memory with. Both bytes make NaNs or large negative floats, which stand out in a result. */
enum { CPU_POISON_NEW = 0xFF, CPU_POISON_FREED = 0xFE };

typedef struct cpu_device {
    const devbuf_device *handle;
    cpu_options options;
    bool has_host_pointer;
    cpu_slabs device_slabs, host_slabs;

    /* For faults.h. */
    _Atomic uint64_t used, allocations, copies;
    _Atomic uint64_t link_free_at; /* when the link to the host will have carried all transfers so far */
    _Atomic bool is_lost;
} cpu_device;

extern const devbuf_device_ops cpu_device_ops;

/* Fills the bytes with `value` if the device is strict. */
void cpu_poison(const cpu_device *device, uint8_t *bytes, uint64_t size, uint8_t value);

#endif
