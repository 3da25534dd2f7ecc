/* Virtual memory management. None of it belongs to a context, so it outlives even a lost one. */
#include "state.h"

#include <stdlib.h>
#include <sys/mman.h>

typedef struct physical {
    tracked handle;
    CUdevice device;
    size_t size;
    bool released, mapped;
} physical;

struct page {
    physical *memory;
    bool first, accessible; /* the first page of its mapping */
};

static CUresult check_kind(const CUmemAllocationProp *kind)
{
    if (settings.no_virtual_memory)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(kind && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED && kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    return is_device(kind->location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option)
{
    ENTER(0);
    TRY(check_kind(prop));
    REQUIRE(option == CU_MEM_ALLOC_GRANULARITY_MINIMUM || option == CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    *granularity = PAGE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    ENTER(UNSAFE);
    (void)addr;
    if (settings.no_virtual_memory)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(ptr && size > 0 && size % PAGE_BYTES == 0 && (alignment & (alignment - 1)) == 0 && flags == 0);
    if (alignment < PAGE_BYTES)
        alignment = PAGE_BYTES;
    unsigned char *mapping = size < SIZE_MAX - alignment ? map_bytes(size + alignment) : NULL;
    if (!mapping)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t before = -(uintptr_t)mapping & (alignment - 1);
    if (before)
        munmap(mapping, before);
    munmap(mapping + before + size, alignment - before);
    struct page *pages = allocate(size / PAGE_BYTES * sizeof *pages);
    region_add((region){mapping + before, size, RESERVATION, .own_address = true, .pages = pages});
    *ptr = address_of(mapping + before);
    return CUDA_SUCCESS;
}

/* Whole pages inside one reservation. `end` is where the reservation's pages end. */
static CUresult find_pages(CUdeviceptr address, size_t size, struct page **pages, struct page **end)
{
    const region *found = region_at_address(address);
    REQUIRE(found && found->kind == RESERVATION && size > 0 && size % PAGE_BYTES == 0 && address % PAGE_BYTES == 0);
    size_t offset = address - address_of(found->bytes);
    REQUIRE(size <= found->size - offset);
    *pages = found->pages + offset / PAGE_BYTES;
    *end = found->pages + found->size / PAGE_BYTES;
    return CUDA_SUCCESS;
}

/* Whole mappings, with no gap between them. */
static CUresult find_mappings(CUdeviceptr address, size_t size, struct page **pages)
{
    struct page *end = NULL;
    TRY(find_pages(address, size, pages, &end));
    const struct page *after = *pages + size / PAGE_BYTES;
    REQUIRE((*pages)->first && (after == end || after->first || !after->memory));
    for (const struct page *page = *pages; page < after; page++)
        REQUIRE(page->memory);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    ENTER(UNSAFE | RELEASES);
    region *found = region_at_address(ptr);
    REQUIRE(found && found->kind == RESERVATION && ptr == address_of(found->bytes) && size == found->size);
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        REQUIRE(!found->pages[i].memory);
    region_remove(found);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags)
{
    ENTER(UNSAFE);
    TRY(check_kind(prop));
    REQUIRE(handle && size > 0 && size % PAGE_BYTES == 0 && flags == 0);
    if (size > settings.total_bytes - used_bytes[prop->location.id])
        return CUDA_ERROR_OUT_OF_MEMORY;
    physical *memory = allocate(sizeof *memory);
    *memory = (physical){.device = prop->location.id, .size = size};
    handle_open(&memory->handle, PHYSICAL_HANDLE, NULL);
    used_bytes[memory->device] += size;
    *handle = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

static void free_if_unreferenced(physical *memory)
{
    if (!memory->released || memory->mapped)
        return;
    used_bytes[memory->device] -= memory->size;
    handle_close(&memory->handle);
    free(memory);
}

static physical *find_physical(CUmemGenericAllocationHandle id)
{
    physical *memory = (physical *)(uintptr_t)id;
    return handle_is(memory, PHYSICAL_HANDLE) && !memory->released ? memory : NULL;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(UNSAFE | RELEASES);
    physical *memory = find_physical(handle);
    if (!memory)
        return violation("cuMemRelease was given a handle that is not valid");
    memory->released = true;
    free_if_unreferenced(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER(UNSAFE);
    struct page *pages = NULL, *end = NULL;
    physical *memory = find_physical(handle);
    TRY(find_pages(ptr, size, &pages, &end));
    REQUIRE(memory && size == memory->size && offset == 0 && flags == 0);
    if (memory->mapped)
        return violation("mapping one allocation at two addresses is not simulated");
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        REQUIRE(!pages[i].memory);
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        pages[i] = (struct page){memory, .first = i == 0};
    memory->mapped = true;
    poison(bytes_of(ptr), size);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    ENTER(UNSAFE);
    struct page *pages = NULL;
    TRY(find_mappings(ptr, size, &pages));
    REQUIRE(desc && count > 0);
    for (const CUmemAccessDesc *access = desc; access < desc + count; access++) {
        REQUIRE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
        if (!is_device(access->location.id))
            return CUDA_ERROR_INVALID_DEVICE;
        for (size_t i = 0; i < size / PAGE_BYTES; i++)
            if (pages[i].memory->device == access->location.id)
                pages[i].accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    ENTER(UNSAFE | RELEASES);
    struct page *pages = NULL;
    TRY(find_mappings(ptr, size, &pages));
    physical *memory = pages->memory;
    REQUIRE(size == memory->size);
    TRY(check_unused(bytes_of(ptr), size, "unmapped"));
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        pages[i] = (struct page){0};
    madvise(bytes_of(ptr), size, MADV_DONTNEED);
    memory->mapped = false;
    free_if_unreferenced(memory);
    wait_for_resume();
    return CUDA_SUCCESS;
}

CUdevice reservation_device(const region *reservation, const unsigned char *bytes, size_t size)
{
    size_t offset = (size_t)(bytes - reservation->bytes), first = offset / PAGE_BYTES;
    size_t last = size ? (offset + size - 1) / PAGE_BYTES : first;
    for (size_t i = first; i <= last; i++)
        if (!reservation->pages[i].accessible)
            return -1;
    return reservation->pages[first].memory->device;
}
