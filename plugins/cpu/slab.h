/* A slab allocator for buffers smaller than a huge page, so that many of them share one mapping. Each slab is divided
 * into slots of one size, a power of two. Slabs get larger as a size is used more, and are unmapped once empty. */
#ifndef PLUGINS_CPU_SLAB_H
#define PLUGINS_CPU_SLAB_H

#include "support/list.h"

#include <pthread.h>

/* Slots are from 4 KiB to 2 MiB, and so are aligned to 4 KiB. */
enum { CPU_MIN_SLOT_SIZE = 4096, CPU_SLOT_SIZE_COUNT = 10 };

typedef struct cpu_slab cpu_slab;

typedef struct cpu_size_class {
    dvb_list open_slabs; /* those with a free slot */
    uint64_t mapped_bytes;
    cpu_slab *spare; /* an empty slab, which is also among the open ones; or NULL */
} cpu_size_class;

typedef struct cpu_slabs {
    bool wants_pinning;
    pthread_mutex_t lock;
    cpu_size_class classes[CPU_SLOT_SIZE_COUNT];
} cpu_slabs;

void cpu_slabs_init(cpu_slabs *slabs, bool wants_pinning);

/* Every slot must have been freed. */
void cpu_slabs_deinit(cpu_slabs *slabs);

/* Gives a slot of at least `size` bytes and the slab that it lies in, or NULL if there is no memory. */
uint8_t *cpu_slabs_alloc(cpu_slabs *slabs, uint64_t size, cpu_slab **slab);

/* Unless `keep_content` is set, the slot's pages may go back to the kernel. */
void cpu_slabs_free(cpu_slabs *slabs, cpu_slab *slab, uint8_t *slot, bool keep_content);

bool cpu_slab_is_pinned(const cpu_slab *slab);

#endif
