#include "range.h"

#include <stdlib.h>

static CUmemAllocationProp device_memory(CUdevice handle)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = handle}};
}

size_t cuda_page_size(const cuda_driver *cu, CUdevice handle)
{
    size_t size = 0;
    CUmemAllocationProp kind = device_memory(handle);
    return cu->MemGetAllocationGranularity(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS ? size : 0;
}

static devbuf_status reserve(void *obj, const devbuf_device *owner, uint64_t size)
{
    cuda_memory *range = obj;
    devbuf_status status = cuda_check_fillable(range, owner, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_device *device = devbuf_backend_state(owner);
    size_t page_size = device->gpu.page_size;
    if (!page_size)
        return devbuf_backend_fail(owner, DEVBUF_ERR_UNSUPPORTED, "this GPU has no virtual memory management");
    if (size % page_size)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "a range is a whole number of pages");

    CUdeviceptr address = 0;
    bool *committed = NULL;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = device->cu->MemAddressReserve(&address, size, page_size, 0, 0);
    if (result == CUDA_SUCCESS) {
        committed = calloc(size / page_size, sizeof *committed);
        if (!committed)
            device->cu->MemAddressFree(address, size);
    }
    cuda_leave(&scope);
    if (result != CUDA_SUCCESS)
        return cuda_status(device->cu, result, "reserve addresses");
    if (!committed)
        return cuda_no_host_memory(device->cu);
    *range = (cuda_memory){range->env, device, CUDA_RANGE, .address = address, .size = size, .committed = committed};
    return DEVBUF_OK;
}

/* Part of a mapping cannot be unmapped, so each page is an allocation of its own. The mapping alone keeps it alive. */
static CUresult map_page(const cuda_memory *range, uint64_t offset)
{
    const cuda_device *device = range->device;
    CUmemAllocationProp kind = device_memory(device->gpu.handle);
    CUmemGenericAllocationHandle page = 0;
    CUresult result = device->cu->MemCreate(&page, device->gpu.page_size, &kind, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = device->cu->MemMap(range->address + offset, device->gpu.page_size, 0, page, 0);
    range->committed[offset / device->gpu.page_size] = result == CUDA_SUCCESS;
    CUresult released = device->cu->MemRelease(page);
    return result == CUDA_SUCCESS ? released : result;
}

/* Goes on past a failure, and gives the first. */
static CUresult unmap_pages(const cuda_memory *range, uint64_t offset, uint64_t size)
{
    size_t page_size = range->device->gpu.page_size;
    CUresult first = CUDA_SUCCESS;
    for (uint64_t page = offset / page_size; page < (offset + size) / page_size; page++) {
        if (!range->committed[page])
            continue;
        CUresult result = range->device->cu->MemUnmap(range->address + page * page_size, page_size);
        range->committed[page] = result != CUDA_SUCCESS;
        if (first == CUDA_SUCCESS)
            first = result;
    }
    return first;
}

static CUresult map_pages(const cuda_memory *range, uint64_t offset, uint64_t size)
{
    const cuda_device *device = range->device;
    if (size > device->gpu.total_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = CUDA_SUCCESS;
    for (uint64_t done = 0; result == CUDA_SUCCESS && done < size; done += device->gpu.page_size)
        result = map_page(range, offset + done);
    CUmemAccessDesc access = {device_memory(device->gpu.handle).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (result == CUDA_SUCCESS)
        result = device->cu->MemSetAccess(range->address + offset, size, &access, 1);
    if (result != CUDA_SUCCESS)
        unmap_pages(range, offset, size);
    return result;
}

static devbuf_status check_pages(const cuda_memory *range, uint64_t offset, uint64_t size)
{
    if (range->kind != CUDA_RANGE)
        return devbuf_backend_fail(range->env, DEVBUF_ERR_INVALID, "the object is not a reserved range");
    if (!devbuf_range_fits(offset, size, range->size))
        return devbuf_backend_fail(range->env, DEVBUF_ERR_RANGE, "the pages are outside the range");
    if (offset % range->device->gpu.page_size || size % range->device->gpu.page_size)
        return devbuf_backend_fail(range->env, DEVBUF_ERR_INVALID, "the offset and size are not whole pages");
    return DEVBUF_OK;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    const cuda_memory *range = obj;
    devbuf_status status = check_pages(range, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    const cuda_device *device = range->device;
    if (memchr(range->committed + offset / device->gpu.page_size, true, size / device->gpu.page_size))
        return devbuf_backend_fail(range->env, DEVBUF_ERR_INVALID, "some of the pages are already committed");

    cuda_scope scope;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = map_pages(range, offset, size);
    status = cuda_allocation_status(device, result, "map memory");
    cuda_leave(&scope);
    return status;
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    const cuda_memory *range = obj;
    devbuf_status status = check_pages(range, offset, size);
    if (status != DEVBUF_OK)
        return status;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, range->device->cu, range->device->context);
    if (result == CUDA_SUCCESS)
        result = unmap_pages(range, offset, size);
    cuda_leave(&scope);
    return cuda_status(range->device->cu, result, "unmap memory");
}

CUresult cuda_range_give_back(const cuda_memory *range)
{
    CUresult result = unmap_pages(range, 0, range->size);
    return result == CUDA_SUCCESS ? range->device->cu->MemAddressFree(range->address, range->size) : result;
}

const devbuf_range_ops cuda_range_ops = {
    .struct_size = sizeof cuda_range_ops,
    .reserve = reserve,
    .commit = commit,
    .decommit = decommit,
};
