#include "virtual.h"

#include "context.h"
#include "kernel.h"
#include "stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Its bytes are part of a memory file, so that several mappings and processes can see them. An allocation that can be
 * exported has a file of its own, with its properties after the last byte. The others share one file, to save
 * descriptors. */
typedef struct physical {
    tracked handle;
    CUmemAllocationProp properties;
    size_t size;
    int file;
    off_t file_offset;
    bool is_imported, is_poisoned, is_released;
    unsigned mappings;
} physical;

struct page {
    physical *memory;
    bool first;                  /* it is the first page of its mapping */
    uint8_t access[MAX_DEVICES]; /* CUmemAccess_flags */
};

static CUresult check_kind(const CUmemAllocationProp *kind)
{
    if (settings.no_virtual_memory)
        return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(kind && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED && kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    if (!is_device(kind->location.id) || (kind->allocFlags.gpuDirectRDMACapable && settings.no_rdma))
        return CUDA_ERROR_INVALID_DEVICE;
    bool is_known = !(kind->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) &&
                    !kind->allocFlags.compressionType && !kind->allocFlags.usage;
    return is_known ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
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
    region_add(
        (region){.bytes = mapping + before, .size = size, .kind = RESERVATION, .own_address = true, .pages = pages});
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

static CUmemGenericAllocationHandle add_physical(physical description)
{
    physical *memory = allocate(sizeof *memory);
    *memory = description;
    handle_open(&memory->handle, PHYSICAL_HANDLE, NULL);
    if (!memory->is_imported)
        used_bytes[memory->properties.location.id] += memory->size;
    return (uintptr_t)memory;
}

static bool place_in_own_file(physical *memory)
{
    memory->file = memfd_create("simulated-gpu-export", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory->file < 0)
        return false;
    if (pwrite(memory->file, &memory->properties, sizeof memory->properties, (off_t)memory->size) > 0 &&
        fcntl(memory->file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ==
            0) /* a driver's descriptor has no size to change */
        return true;
    close(memory->file);
    return false;
}

static bool place_in_common_file(physical *memory)
{
    static int file = -1;
    static off_t end;
    if (file < 0)
        file = memfd_create("simulated-gpu", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, end + (off_t)memory->size) != 0)
        return false;
    memory->file = file;
    memory->file_offset = end;
    end += (off_t)memory->size;
    return true;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *prop,
                     unsigned long long flags)
{
    ENTER(UNSAFE);
    TRY(check_kind(prop));
    REQUIRE(handle && size > 0 && size % PAGE_BYTES == 0 && flags == 0);
    physical memory = {.properties = *prop, .size = size};
    if (size > free_bytes(prop->location.id) ||
        !(prop->requestedHandleTypes ? place_in_own_file(&memory) : place_in_common_file(&memory)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = add_physical(memory);
    return CUDA_SUCCESS;
}

static void free_if_unreferenced(physical *memory)
{
    if (!memory->is_released || memory->mappings)
        return;
    if (!memory->is_imported)
        used_bytes[memory->properties.location.id] -= memory->size;
    if (memory->properties.requestedHandleTypes)
        close(memory->file);
    else
        fallocate(memory->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, memory->file_offset, (off_t)memory->size);
    handle_close(&memory->handle);
    free(memory);
}

static physical *find_physical(CUmemGenericAllocationHandle id)
{
    physical *memory = (physical *)(uintptr_t)id;
    return handle_is(memory, PHYSICAL_HANDLE) && !memory->is_released ? memory : NULL;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER(UNSAFE | RELEASES);
    physical *memory = find_physical(handle);
    if (!memory)
        return violation("cuMemRelease was given a handle that is not valid");
    memory->is_released = true;
    free_if_unreferenced(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType, unsigned long long flags)
{
    ENTER(UNSAFE);
    const physical *memory = find_physical(handle);
    REQUIRE(shareableHandle && memory && flags == 0 && handleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    REQUIRE(memory->properties.requestedHandleTypes & handleType);
    *(int *)shareableHandle = fcntl(memory->file, F_DUPFD_CLOEXEC, 0);
    return *(int *)shareableHandle < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    ENTER(UNSAFE);
    const int file = (int)(intptr_t)osHandle;
    struct stat facts;
    physical memory = {.is_imported = true, .is_poisoned = true};
    REQUIRE(handle && shHandleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && fstat(file, &facts) == 0);
    REQUIRE(facts.st_size > PAGE_BYTES && facts.st_size % PAGE_BYTES == sizeof memory.properties);
    memory.size = (size_t)facts.st_size - sizeof memory.properties;
    REQUIRE(pread(file, &memory.properties, sizeof memory.properties, (off_t)memory.size) > 0);
    TRY(check_kind(&memory.properties));
    REQUIRE(memory.properties.requestedHandleTypes);
    memory.file = fcntl(file, F_DUPFD_CLOEXEC, 0);
    if (memory.file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *handle = add_physical(memory);
    return CUDA_SUCCESS;
}

/* With a negative `file`, the addresses go back to being merely reserved. */
static void map_file(CUdeviceptr address, size_t size, int file, off_t offset)
{
    const int kind = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    if (mmap(bytes_of(address), size, PROT_READ | PROT_WRITE, kind | MAP_FIXED, file, offset) == MAP_FAILED)
        abort();
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER(UNSAFE);
    struct page *pages = NULL, *end = NULL;
    physical *memory = find_physical(handle);
    TRY(find_pages(ptr, size, &pages, &end));
    REQUIRE(memory && size == memory->size && offset == 0 && flags == 0);
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        REQUIRE(!pages[i].memory);
    TRY(charge(memory->properties.location.id, MAPPING_BYTES, MAPPING_NS));
    map_file(ptr, size, memory->file, memory->file_offset);
    for (size_t i = 0; i < size / PAGE_BYTES; i++)
        pages[i] = (struct page){.memory = memory, .first = i == 0};
    memory->mappings++;
    if (!memory->is_poisoned)
        poison(bytes_of(ptr), size);
    memory->is_poisoned = true;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    ENTER(UNSAFE);
    struct page *pages = NULL;
    TRY(find_mappings(ptr, size, &pages));
    REQUIRE(desc && count > 0);
    for (const CUmemAccessDesc *access = desc; access < desc + count; access++) {
        const CUdevice user = access->location.id;
        REQUIRE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
        if (!is_device(user) || (settings.no_peer_access && user != pages->memory->properties.location.id))
            return CUDA_ERROR_INVALID_DEVICE;
        for (size_t i = 0; i < size / PAGE_BYTES; i++) {
            pages[i].access[user] = (uint8_t)access->flags;
            counts.overhead_ns += pages[i].first ? MAPPING_NS : 0;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr)
{
    ENTER(0);
    const region *found = region_at_address(ptr);
    REQUIRE(flags && location && location->type == CU_MEM_LOCATION_TYPE_DEVICE && is_device(location->id));
    REQUIRE(found && found->kind == RESERVATION && mapped_at(found, bytes_of(ptr)));
    *flags = access_to(found, bytes_of(ptr), 1, location->id);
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
    map_file(ptr, size, -1, 0);
    overhead_bytes[memory->properties.location.id] -= MAPPING_BYTES;
    counts.overhead_ns += MAPPING_NS;
    memory->mappings--;
    free_if_unreferenced(memory);
    wait_for_resume();
    return CUDA_SUCCESS;
}

static const struct page *page_at(const region *reservation, const unsigned char *bytes)
{
    return &reservation->pages[(size_t)(bytes - reservation->bytes) / PAGE_BYTES];
}

const CUmemAllocationProp *mapped_at(const region *reservation, const unsigned char *bytes)
{
    const physical *memory = page_at(reservation, bytes)->memory;
    return memory ? &memory->properties : NULL;
}

CUmemAccess_flags access_to(const region *reservation, const unsigned char *bytes, size_t size, CUdevice user)
{
    unsigned access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    const struct page *last = page_at(reservation, bytes + (size ? size - 1 : 0));
    for (const struct page *page = page_at(reservation, bytes); page <= last; page++)
        access &= page->access[user];
    return (CUmemAccess_flags)access;
}
