#include "slab.h"

#include "pages.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    MAX_SLAB_SIZE = 32 << 20,
    /* Slabs up to this size keep their pages, so that a program that cycles through a few buffers takes no faults. */
    MAX_CACHED_SLAB_SIZE = 4 << 20
};

struct cpu_slab {
    dvb_link link;
    cpu_size_class *size_class;
    uint8_t *bytes;
    uint64_t size, slot_size;
    bool is_pinned;
    size_t free_count;
    uint16_t free_slots[]; /* a stack; it lies outside the slots, since free ones are poisoned or discarded */
};

void cpu_slabs_init(cpu_slabs *slabs, bool wants_pinning)
{
    *slabs = (cpu_slabs){.wants_pinning = wants_pinning, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void destroy_slab(cpu_slab *slab)
{
    if (slab)
        cpu_pages_unmap(slab->bytes, slab->size);
    free(slab);
}

void cpu_slabs_deinit(cpu_slabs *slabs)
{
    for (size_t i = 0; i < CPU_SLOT_SIZE_COUNT; i++)
        destroy_slab(slabs->classes[i].spare);
    pthread_mutex_destroy(&slabs->lock);
}

/* The new slab is as large as all the others of its class together, so their number grows only slowly. */
static void add_slab(const cpu_slabs *slabs, cpu_size_class *size_class, uint64_t slot_size)
{
    const uint64_t size = dvb_max(dvb_max(slot_size, CPU_PAGE_SIZE), dvb_min(size_class->mapped_bytes, MAX_SLAB_SIZE));
    const size_t count = size / slot_size;
    cpu_slab *slab = malloc(sizeof *slab + count * sizeof *slab->free_slots);
    uint8_t *bytes = slab ? cpu_pages_map(size) : NULL;
    if (!bytes) {
        free(slab);
        return;
    }
    *slab = (cpu_slab){.size_class = size_class,
                       .bytes = bytes,
                       .size = size,
                       .slot_size = slot_size,
                       .is_pinned = slabs->wants_pinning && cpu_pages_lock(bytes, size),
                       .free_count = count};
    for (size_t i = 0; i < count; i++)
        slab->free_slots[i] = (uint16_t)(count - 1 - i);
    size_class->mapped_bytes += size;
    dvb_list_append(&size_class->open_slabs, &slab->link);
}

static uint8_t *take_slot(cpu_slab *slab)
{
    cpu_size_class *size_class = slab->size_class;
    if (size_class->spare == slab)
        size_class->spare = NULL;
    if (--slab->free_count == 0)
        dvb_list_remove(&size_class->open_slabs, &slab->link);
    return slab->bytes + slab->free_slots[slab->free_count] * slab->slot_size;
}

uint8_t *cpu_slabs_alloc(cpu_slabs *slabs, uint64_t size, cpu_slab **slab)
{
    cpu_size_class *size_class = slabs->classes;
    uint64_t slot_size = CPU_MIN_SLOT_SIZE;
    for (; slot_size < size; slot_size *= 2)
        size_class++;
    pthread_mutex_lock(&slabs->lock);
    if (!size_class->open_slabs.first)
        add_slab(slabs, size_class, slot_size);
    *slab = DVB_ITEM(size_class->open_slabs.first, cpu_slab, link);
    uint8_t *slot = *slab ? take_slot(*slab) : NULL;
    pthread_mutex_unlock(&slabs->lock);
    return slot;
}

/* Keeps a slab that has become empty as its class's spare, or takes it out of the class. True if it is out. A pinned
 * slab is never kept, since it would count against the process's limit of locked memory. */
static bool retire(cpu_slab *slab)
{
    cpu_size_class *size_class = slab->size_class;
    if (!size_class->spare && !slab->is_pinned && slab->size <= MAX_CACHED_SLAB_SIZE) {
        size_class->spare = slab;
        return false;
    }
    dvb_list_remove(&size_class->open_slabs, &slab->link);
    size_class->mapped_bytes -= slab->size;
    return true;
}

void cpu_slabs_free(cpu_slabs *slabs, cpu_slab *slab, uint8_t *slot, bool keep_content)
{
    if (!keep_content && !slab->is_pinned && slab->size > MAX_CACHED_SLAB_SIZE && slab->slot_size >= CPU_PAGE_SIZE)
        madvise(slot, slab->slot_size, MADV_DONTNEED);
    pthread_mutex_lock(&slabs->lock);
    if (slab->free_count == 0)
        dvb_list_insert_after(&slab->size_class->open_slabs, NULL, &slab->link);
    slab->free_slots[slab->free_count++] = (uint16_t)((uint64_t)(slot - slab->bytes) / slab->slot_size);
    const bool is_retired = slab->free_count * slab->slot_size == slab->size && retire(slab);
    pthread_mutex_unlock(&slabs->lock);
    if (is_retired)
        destroy_slab(slab);
}

bool cpu_slab_is_pinned(const cpu_slab *slab)
{
    return slab->is_pinned;
}
