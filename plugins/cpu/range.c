#include "range.h"

#include "faults.h"
#include "pages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Guard regions, from Linux 6.13: pages that fault like inaccessible ones, and need no mapping of their own. */
#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#define MADV_GUARD_REMOVE 103
#endif

enum { MAX_EDGES = 32 };

/* The accessible parts of a range, as rising offsets: from edges[0] to edges[1], from edges[2] to edges[3], and so on.
 */
typedef struct run_list {
    size_t count;
    uint64_t edges[MAX_EDGES + 2]; /* with room for a change that turns out to need too many */
} run_list;

typedef struct cpu_range {
    pthread_mutex_t lock; /* guards the rest */
    uint64_t committed;
    run_list accessible;
    bool has_open_holes; /* some pages may be accessible and not committed */
} cpu_range;

/* How many edges lie before `offset`. That is odd if the byte before `offset` is accessible. */
static size_t count_edges_before(const run_list *runs, uint64_t offset)
{
    size_t count = 0;
    while (count < runs->count && runs->edges[count] < offset)
        count++;
    return count;
}

/* What the runs would be after changing the access to the bytes from `start` to `end`. */
static run_list runs_after_change(const run_list *runs, uint64_t start, uint64_t end, bool is_accessible)
{
    run_list changed = *runs;
    size_t kept = count_edges_before(runs, end + 1);
    changed.count = count_edges_before(runs, start);
    if (changed.count % 2 != is_accessible)
        changed.edges[changed.count++] = start;
    if (kept % 2 != is_accessible)
        changed.edges[changed.count++] = end;
    while (kept < runs->count)
        changed.edges[changed.count++] = runs->edges[kept++];
    return changed;
}

static bool can_set_access(const cpu_range *range, uint64_t start, uint64_t end, bool is_accessible)
{
    return runs_after_change(&range->accessible, start, end, is_accessible).count <= MAX_EDGES;
}

static bool set_access(const cpu_object *object, uint64_t start, uint64_t end, bool is_accessible)
{
    if (mprotect(object->bytes + start, end - start, is_accessible ? PROT_READ | PROT_WRITE : PROT_NONE) != 0)
        return false;
    object->range->accessible = runs_after_change(&object->range->accessible, start, end, is_accessible);
    return true;
}

/* The kernel would fill accessible holes to make huge pages, and so take back the memory that they gave up. */
static void set_has_open_holes(const cpu_object *object, bool has_open_holes)
{
    if (object->range->has_open_holes != has_open_holes)
        madvise(object->bytes, dvb_round_up(object->size, CPU_PAGE_SIZE),
                has_open_holes ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    object->range->has_open_holes = has_open_holes;
}

static bool open_pages(const cpu_object *object, uint64_t start, uint64_t end)
{
    const run_list *runs = &object->range->accessible;
    if (!can_set_access(object->range, start, end, true)) {
        /* These pages would be a new run, so join them to a neighbouring one. */
        const size_t before = count_edges_before(runs, start);
        if (before > 0)
            start = runs->edges[before - 1];
        else
            end = runs->edges[0];
        set_has_open_holes(object, true);
    }
    return set_access(object, start, end, true);
}

static void close_pages(const cpu_object *object, uint64_t start, uint64_t end)
{
    uint8_t *bytes = object->bytes + start;
    const bool is_closed = can_set_access(object->range, start, end, false) && set_access(object, start, end, false);
    if (!is_closed)
        set_has_open_holes(object, true);
    if (is_closed || !object->device->options.is_strict)
        madvise(bytes, end - start, MADV_DONTNEED);
    else if (madvise(bytes, end - start, MADV_GUARD_INSTALL) != 0)
        cpu_poison(object->device, bytes, end - start, CPU_POISON_FREED);
}

/* The kernel merges neighbouring mappings only if they share their record of anonymous memory (anon_vma), which it
 * makes at the first write. Writing once before the range is split gives all its later parts the same record. */
static void make_mergeable(uint8_t *bytes)
{
    if (mprotect(bytes, CPU_PAGE_SIZE, PROT_READ | PROT_WRITE) != 0)
        return;
    *(volatile uint8_t *)bytes = 0;
    madvise(bytes, CPU_PAGE_SIZE, MADV_DONTNEED);
    mprotect(bytes, CPU_PAGE_SIZE, PROT_NONE);
}

static devbuf_status reserve(void *obj, const devbuf_device *handle, uint64_t size)
{
    cpu_object *object = obj;
    const devbuf_status status = cpu_object_prepare(object, handle);
    if (status != DEVBUF_OK)
        return status;
    cpu_range *range = malloc(sizeof *range);
    uint8_t *bytes = range && size ? cpu_pages_reserve(size) : NULL;
    if (bytes) {
        make_mergeable(bytes);
        *range = (cpu_range){.lock = PTHREAD_MUTEX_INITIALIZER};
        object->range = range;
    } else {
        free(range);
    }
    return cpu_object_set_memory(object, CPU_RANGE, bytes, size);
}

static devbuf_status check_pages(const cpu_object *object, uint64_t offset, uint64_t size)
{
    if (object->kind != CPU_RANGE || !devbuf_range_fits(offset, size, object->size) || (offset | size) % CPU_PAGE_SIZE)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "these are not whole pages of a reserved range");
    return DEVBUF_OK;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    const cpu_object *object = obj;
    devbuf_status status = check_pages(object, offset, size);
    if (status == DEVBUF_OK)
        status = cpu_take_capacity(object->device, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    pthread_mutex_lock(&object->range->lock);
    const int error = open_pages(object, offset, offset + size) ? 0 : errno;
    object->range->committed += error ? 0 : size;
    pthread_mutex_unlock(&object->range->lock);
    if (error) {
        cpu_return_capacity(object->device, size);
        return devbuf_backend_fail(object->env, DEVBUF_ERR_NO_MEMORY, "mprotect: %s", strerror(error));
    }
    if (object->device->options.is_strict)
        madvise(object->bytes + offset, size, MADV_GUARD_REMOVE);
    cpu_poison(object->device, object->bytes + offset, size, CPU_POISON_NEW);
    return DEVBUF_OK;
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    const cpu_object *object = obj;
    const devbuf_status status = check_pages(object, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    cpu_range *range = object->range;
    pthread_mutex_lock(&range->lock);
    range->committed -= size;
    if (range->committed == 0 && range->has_open_holes) {
        /* Closing all of an empty range lets it have huge pages again. */
        set_has_open_holes(object, false);
        close_pages(object, 0, dvb_round_up(object->size, CPU_PAGE_SIZE));
    } else {
        close_pages(object, offset, offset + size);
    }
    pthread_mutex_unlock(&range->lock);
    cpu_return_capacity(object->device, size);
    return DEVBUF_OK;
}

void cpu_range_free(const cpu_object *object)
{
    cpu_pages_unmap(object->bytes, object->size);
    cpu_return_capacity(object->device, object->range->committed);
    pthread_mutex_destroy(&object->range->lock);
    free(object->range);
}

const devbuf_range_ops cpu_range_ops = {
    .struct_size = sizeof cpu_range_ops,
    .reserve = reserve,
    .commit = commit,
    .decommit = decommit,
};
