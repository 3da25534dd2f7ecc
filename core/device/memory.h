/* One piece of memory from a backend: what buffers, a pool's slabs and staging are all made of. */
#ifndef CORE_DEVICE_MEMORY_H
#define CORE_DEVICE_MEMORY_H

#include "base/file.h"
#include "base/page_set.h"
#include "condition/timeline.h"
#include "device/shared_memory.h"

#include <devbuf/buffer.h>
#include <stdatomic.h>

typedef enum dvb_memory_kind {
    DVB_MEMORY_DEVICE,
    DVB_MEMORY_RANGE, /* addresses, with memory only where it is committed */
    DVB_MEMORY_WRAPPED,
    DVB_MEMORY_FILE, /* no memory at all, and unknown to the backend */
    DVB_MEMORY_HOST, /* this kind and those below are host memory */
    DVB_MEMORY_REGISTERED,
    DVB_MEMORY_STAGING
} dvb_memory_kind;

typedef struct dvb_memory {
    devbuf_device *device; /* not held */
    dvb_memory_kind kind;
    uint32_t host_flags; /* as asked for, and once it is open, as granted */
    uint64_t size;
    uint8_t *host;        /* NULL where the CPU cannot reach it */
    dvb_file *file;       /* only for DVB_MEMORY_FILE; not owned */
    devbuf_native native; /* kind 0 where there is no handle */
    bool handle_is_address;
    /* The first byte's place, in a form that is equal for all handles of the same memory. For an address, the handle
     * is 0 and the offset is the address. */
    uint64_t root_handle, root_offset;

    /* The same as `host` for device memory of which every byte may be used now, and otherwise NULL. The smallest writes
     * and reads then need only this one test. It is NULL too while there is a profile, which must see them. */
    uint8_t *_Atomic plain_host;

    /* These are for a range. */
    dvb_bitmap backed_pages;    /* those that have memory */
    dvb_page_set *usable_pages; /* for a reserved buffer, those that new operations may touch; not owned */
    _Atomic bool is_asleep;     /* for a pool: no new operation may touch any page */
    uint8_t page_bits;          /* the page size's base-2 logarithm */

    void *obj;             /* NULL for an empty piece, and for host memory that the backend does not know */
    uint64_t host_padding; /* the bytes of `obj` before `host`, where the backend misaligns host memory */
    _Atomic uint64_t committed;
    dvb_shared_memory *shared; /* only for shareable and imported memory; not owned */
    bool is_listed;            /* among the device's host ranges */

    /* Where only one queue at a time may work on an object: the last step that has taken its turn. Holds its timeline.
     */
    dvb_timepoint last_exclusive_use;
} dvb_memory;

/* The caller sets `device`, `kind`, `size` and any `host_flags`, also `host` to register or `native` to wrap, and
 * zeroes the rest. The struct must not move while it is open. */
devbuf_status dvb_memory_open(dvb_memory *memory);
void dvb_memory_close(dvb_memory *memory);

/* Gives memory to those of the pages that have none, or changes nothing. Threads may work on different pages at once.
 */
devbuf_status dvb_memory_commit(dvb_memory *range, dvb_run pages);

/* Gives back the memory of those that have any. It goes on after a failure, whose pages keep theirs. */
devbuf_status dvb_memory_decommit(dvb_memory *range, dvb_run pages);

void dvb_memory_set_asleep(dvb_memory *range, bool is_asleep);

/* The pages of a range that have one of these bytes. The size is not 0. */
static inline dvb_run dvb_memory_pages_touched(const dvb_memory *range, uint64_t offset, uint64_t size)
{
    return (dvb_run){.first = offset >> range->page_bits, .end = ((offset + size - 1) >> range->page_bits) + 1};
}

/* Refuses flags that this kind of host memory does not take. */
devbuf_status dvb_memory_check_flags(dvb_memory_kind kind, uint32_t flags);

/* How many more bytes to ask for so that an aligned start lies among them, and then where that start is. */
uint64_t dvb_memory_slack(const devbuf_device *device, dvb_memory_kind kind, uint64_t alignment);
uint64_t dvb_memory_padding(const dvb_memory *memory, uint64_t alignment);

static inline bool dvb_memory_is_host(const dvb_memory *memory)
{
    return memory->kind >= DVB_MEMORY_HOST;
}

/* Where the first byte is: for the CPU if it is host memory, and otherwise for kernels if they use addresses. If there
 * is no address, it is the offset in the native handle. */
static inline uint64_t dvb_memory_address(const dvb_memory *memory)
{
    if (!dvb_memory_is_host(memory) && memory->handle_is_address)
        return memory->native.handle + memory->native.offset;
    return memory->host ? (uintptr_t)memory->host : memory->native.offset;
}

/* The number that a requested alignment applies to. Where allocations share a handle that is no address, kernels bind
 * the offset, so that comes before the host pointer: a driver may map the handle anywhere, and then only one of the two
 * can be aligned. */
uint64_t dvb_memory_position(const dvb_memory *memory);

#endif
