#include "range.h"

#include "peer.h"
#include "physical.h"
#include "support/units.h"

#include <stdlib.h>

/* Larger mappings make growth cheaper, but one live page can keep a whole mapping from being given back. */
#define MAX_MAPPING_BYTES (32 * DVB_MIB)

/* A physical allocation at its place in a range. */
typedef struct mapping {
    dvb_link link; /* for the lists that a commit or decommit makes while it runs */
    cuda_physical memory;
    uint64_t first_page, page_count;
    uint64_t committed_pages;
    bool is_mapped;
} mapping;

typedef struct page {
    mapping *mapping; /* or NULL */
    bool is_committed;
} page;

struct cuda_range {
    const cuda_device *device;
    CUdeviceptr address;
    uint64_t page_size, page_count;

    /* Guards the pages and changes to `peers`. It is held across driver calls, because a commit may need a mapping that
     * a decommit of other pages is removing. */
    pthread_mutex_t lock;
    _Atomic uint64_t peers; /* bit n is set once the GPU with ordinal n has been admitted */
    page pages[];
};

/* The pages from `first` up to, but not including, `end`. */
typedef struct page_run {
    uint64_t first, end;
} page_run;

static CUdeviceptr page_address(const cuda_range *range, uint64_t index)
{
    return range->address + index * range->page_size;
}

static uint64_t size_of(const cuda_range *range, page_run run)
{
    return (run.end - run.first) * range->page_size;
}

/* Moves `run` on to the next run of pages before `limit` that all have a mapping, or all lack one. Start with an
 * empty run. False if there is none. */
static bool next_run(const cuda_range *range, bool with_mapping, uint64_t limit, page_run *run)
{
    run->first = run->end;
    while (run->first < limit && (range->pages[run->first].mapping != NULL) != with_mapping)
        run->first++;
    run->end = run->first;
    while (run->end < limit && (range->pages[run->end].mapping != NULL) == with_mapping)
        run->end++;
    return run->first < run->end;
}

static page_run all_pages(const cuda_range *range)
{
    return (page_run){.first = 0, .end = range->page_count};
}

/* Lists each mapping that has one of these pages, once. */
static dvb_list list_mappings(const cuda_range *range, page_run pages)
{
    dvb_list found = {0};
    for (uint64_t i = pages.first; i < pages.end; i++) {
        mapping *current = range->pages[i].mapping;
        if (current && found.last != &current->link)
            dvb_list_append(&found, &current->link);
    }
    return found;
}

static mapping *pop_mapping(dvb_list *list)
{
    return DVB_ITEM(dvb_list_pop(list), mapping, link);
}

static void point_pages_at(cuda_range *range, const mapping *place, mapping *target)
{
    for (uint64_t i = 0; i < place->page_count; i++)
        range->pages[place->first_page + i].mapping = target;
}

static CUresult unmap(const cuda_range *range, mapping *unused)
{
    CUresult result = cuda_physical_unmap(range->device, &unused->memory, page_address(range, unused->first_page));
    unused->is_mapped = result != CUDA_SUCCESS;
    return result;
}

/* Takes the mapping out of the range and frees it, whatever the driver answers. */
static CUresult discard_mapping(cuda_range *range, mapping *unused)
{
    if (unused->is_mapped)
        unmap(range, unused);
    CUresult result = cuda_physical_release(range->device, &unused->memory);
    point_pages_at(range, unused, NULL);
    free(unused);
    return result;
}

/* If the driver does not unmap it, the mapping stays in the range, where it can be used or removed later. */
static CUresult remove_mapping(cuda_range *range, mapping *unused)
{
    CUresult result = unmap(range, unused);
    return result == CUDA_SUCCESS ? discard_mapping(range, unused) : result;
}

/* Allocates memory for a run of pages, and adds it to `created` without mapping it.
 *
 * The last page gets an allocation of its own. The block that a pool grows for usually ends inside that page and shares
 * it with the next block, which would otherwise keep a large mapping alive after the first is released. */
static CUresult create_mappings(const cuda_range *range, page_run run, dvb_list *created)
{
    const uint64_t max_pages = dvb_max(MAX_MAPPING_BYTES / range->page_size, 1);
    while (run.first < run.end) {
        mapping *added = calloc(1, sizeof *added);
        if (!added)
            return CUDA_ERROR_OUT_OF_MEMORY;
        added->first_page = run.first;
        added->page_count = dvb_max(dvb_min(run.end - 1 - run.first, max_pages), 1);
        CUresult result = cuda_physical_create(range->device, added->page_count * range->page_size, &added->memory);
        if (result != CUDA_SUCCESS) {
            free(added);
            return result;
        }
        dvb_list_append(created, &added->link);
        run.first += added->page_count;
    }
    return CUDA_SUCCESS;
}

static CUresult map_all(cuda_range *range, const dvb_list *created)
{
    DVB_LIST_FOR_EACH(added, created, mapping, link) {
        CUresult result = cuda_physical_map(range->device, &added->memory, page_address(range, added->first_page));
        if (result != CUDA_SUCCESS)
            return result;
        added->is_mapped = true;
        point_pages_at(range, added, added);
    }
    return CUDA_SUCCESS;
}

static CUresult grant_run(const cuda_range *range, page_run run, int ordinal)
{
    return cuda_grant_access(range->device, page_address(range, run.first), size_of(range, run), ordinal);
}

/* Opens the new mappings to the owner and its peers, with one call a GPU for each run of neighbours. */
static CUresult grant_all(const cuda_range *range, const dvb_list *created)
{
    CUresult result = CUDA_SUCCESS;
    page_run run = {0};
    DVB_LIST_FOR_EACH(added, created, mapping, link) {
        if (run.end != added->first_page)
            run.first = added->first_page;
        run.end = added->first_page + added->page_count;
        const mapping *next = DVB_ITEM(added->link.next, mapping, link);
        if (next && next->first_page == run.end)
            continue;
        result = grant_run(range, run, range->device->gpu.ordinal);
        for (uint64_t peers = range->peers; peers && result == CUDA_SUCCESS; peers &= peers - 1)
            result = grant_run(range, run, __builtin_ctzll(peers));
        if (result != CUDA_SUCCESS)
            break;
    }
    return result;
}

/* Gives each of the pages a mapping, or changes nothing. A request that cannot fit is refused before it takes any
 * memory, so that it does not make the GPU's other users run out meanwhile. */
static CUresult map_pages(cuda_range *range, page_run pages)
{
    uint64_t missing_bytes = 0;
    for (page_run gap = {.end = pages.first}; next_run(range, false, pages.end, &gap);)
        missing_bytes += size_of(range, gap);
    if (missing_bytes > range->page_size && !cuda_physical_may_fit(range->device, missing_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;

    CUresult result = CUDA_SUCCESS;
    dvb_list created = {0};
    for (page_run gap = {.end = pages.first}; result == CUDA_SUCCESS && next_run(range, false, pages.end, &gap);)
        result = create_mappings(range, gap, &created);
    if (result == CUDA_SUCCESS)
        result = map_all(range, &created);
    if (result == CUDA_SUCCESS)
        result = grant_all(range, &created);
    while (result != CUDA_SUCCESS && created.first)
        discard_mapping(range, pop_mapping(&created));
    return result;
}

static devbuf_status commit_pages(cuda_range *range, page_run pages)
{
    for (uint64_t i = pages.first; i < pages.end; i++)
        if (range->pages[i].is_committed)
            return devbuf_backend_fail(range->device->cu->env, DEVBUF_ERR_INVALID,
                                       "some of the pages are already committed");
    CUresult result = map_pages(range, pages);
    for (uint64_t i = pages.first; result == CUDA_SUCCESS && i < pages.end; i++) {
        range->pages[i].is_committed = true;
        range->pages[i].mapping->committed_pages++;
    }
    return cuda_allocation_status(range->device, result, "map memory");
}

/* Decommits the pages, and removes the mappings that have no committed page left. It goes on past a failure and gives
 * the first. The pages count as decommitted in any case. */
static CUresult decommit_pages(cuda_range *range, page_run pages)
{
    for (uint64_t i = pages.first; i < pages.end; i++) {
        if (range->pages[i].is_committed)
            range->pages[i].mapping->committed_pages--;
        range->pages[i].is_committed = false;
    }
    CUresult first_failure = CUDA_SUCCESS;
    for (dvb_list touched = list_mappings(range, pages); touched.first;) {
        mapping *found = pop_mapping(&touched);
        CUresult result = found->committed_pages ? CUDA_SUCCESS : remove_mapping(range, found);
        if (first_failure == CUDA_SUCCESS)
            first_failure = result;
    }
    return first_failure;
}

/* After a failed decommit the core goes on using the pages, and some may be unmapped by then. So only the loss of the
 * context is reported. A mapping that stays is reused by a later commit, or removed with the range. */
static devbuf_status decommit_and_report(cuda_range *range, page_run pages)
{
    const cuda_driver *cu = range->device->cu;
    CUresult result = decommit_pages(range, pages);
    if (cuda_is_fatal(result))
        return cuda_status(cu, result, "unmap memory");
    if (result != CUDA_SUCCESS)
        devbuf_backend_log(cu->env, DEVBUF_LOG_WARNING, "cuda:%d: the driver cannot unmap memory (%s)",
                           range->device->gpu.ordinal, cuda_name(cu, result).text);
    return DEVBUF_OK;
}

/* Checks the arguments of a commit or decommit, and calls `change` in the device's scope with the range locked. */
static devbuf_status change_pages(const cuda_memory *memory, uint64_t offset, uint64_t size,
                                  devbuf_status (*change)(cuda_range *, page_run))
{
    cuda_range *range = memory->range;
    if (!range)
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_INVALID, "the object is not a reserved range");
    if (!devbuf_range_fits(offset, size, memory->size))
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_RANGE, "the pages are outside the range");
    if (offset % range->page_size || size % range->page_size)
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_INVALID, "the offset and size are not whole pages");

    const cuda_device *device = range->device;
    cuda_scope scope;
    devbuf_status status = cuda_status(device->cu, cuda_enter(&scope, device->cu, device->context), "use the context");
    if (status == DEVBUF_OK) {
        pthread_mutex_lock(&range->lock);
        status =
            change(range, (page_run){.first = offset / range->page_size, .end = (offset + size) / range->page_size});
        pthread_mutex_unlock(&range->lock);
    }
    cuda_leave(&scope);
    return status;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    return change_pages(obj, offset, size, commit_pages);
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    return change_pages(obj, offset, size, decommit_and_report);
}

static devbuf_status reserve(void *obj, const devbuf_device *owner, uint64_t size)
{
    cuda_memory *memory = obj;
    devbuf_status status = cuda_check_fillable(memory, owner, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    size_t page_size = device->gpu.page_size;
    if (!page_size)
        return devbuf_backend_fail(owner, DEVBUF_ERR_UNSUPPORTED, "this GPU has no virtual memory management");
    if (size % page_size)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "a range is a whole number of pages");

    CUdeviceptr address = 0;
    cuda_range *range = NULL;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = device->cu->MemAddressReserve(&address, size, page_size, 0, 0);
    if (result == CUDA_SUCCESS && !(range = calloc(1, sizeof *range + size / page_size * sizeof(page))))
        device->cu->MemAddressFree(address, size);
    cuda_leave(&scope);
    if (result != CUDA_SUCCESS)
        return cuda_status(device->cu, result, "reserve addresses");
    if (!range)
        return cuda_no_host_memory(device->cu);

    range->device = device;
    range->address = address;
    range->peers = device->range_peers;
    range->page_size = page_size;
    range->page_count = size / page_size;
    pthread_mutex_init(&range->lock, NULL);
    *memory = (cuda_memory){
        .env = memory->env, .device = device, .kind = CUDA_RANGE, .address = address, .size = size, .range = range};
    return DEVBUF_OK;
}

devbuf_status cuda_range_admit(const cuda_memory *memory, const cuda_gpu *peer, bool may_block)
{
    cuda_range *range = memory->range;
    const cuda_device *device = range->device;
    if (peer->ordinal == device->gpu.ordinal || peer->ordinal >= CUDA_MAX_PEERS || (range->peers >> peer->ordinal & 1))
        return DEVBUF_OK;
    if (!may_block)
        return DEVBUF_ERR_TIMEOUT;

    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    pthread_mutex_lock(&range->lock);
    for (page_run run = {0}; result == CUDA_SUCCESS && next_run(range, true, range->page_count, &run);)
        result = grant_run(range, run, peer->ordinal);
    if (result == CUDA_SUCCESS)
        range->peers |= UINT64_C(1) << peer->ordinal;
    pthread_mutex_unlock(&range->lock);
    cuda_leave(&scope);

    /* Without access the copy is still right, as the driver takes it through the host. */
    return cuda_is_fatal(result) ? cuda_status(device->cu, result, "give a peer access") : DEVBUF_OK;
}

CUresult cuda_range_free(const cuda_memory *memory)
{
    cuda_range *range = memory->range;
    CUresult result = decommit_pages(range, all_pages(range));
    return result == CUDA_SUCCESS ? range->device->cu->MemAddressFree(range->address, memory->size) : result;
}

void cuda_range_delete(cuda_range *range)
{
    if (!range)
        return;
    /* Mappings are left only where the driver refused to remove them. */
    for (dvb_list left = list_mappings(range, all_pages(range)); left.first;)
        free(pop_mapping(&left));
    pthread_mutex_destroy(&range->lock);
    free(range);
}

const devbuf_range_ops cuda_range_ops = {
    .struct_size = sizeof cuda_range_ops,
    .reserve = reserve,
    .commit = commit,
    .decommit = decommit,
};
