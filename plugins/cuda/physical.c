#include "physical.h"

static CUmemLocation location_of(int ordinal)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
}

/* Without the RDMA flag, a network card's driver refuses to register the memory. It cannot be set later. */
static CUmemAllocationProp properties_for(const cuda_gpu *gpu)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = location_of(gpu->ordinal),
                                 .allocFlags = {.gpuDirectRDMACapable = gpu->can_rdma}};
}

size_t cuda_page_size(const cuda_driver *cu, const cuda_gpu *gpu)
{
    size_t size = 0;
    CUmemAllocationProp properties = properties_for(gpu);
    CUresult result = cu->MemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return result == CUDA_SUCCESS ? size : 0;
}

bool cuda_physical_may_fit(const cuda_device *device, uint64_t size)
{
    if (size > device->gpu.total_bytes)
        return false;
    /* On an integrated GPU the count leaves out the page cache, which the system gives up on demand. */
    size_t free_bytes = 0, total_bytes = 0;
    return device->gpu.is_integrated || device->cu->MemGetInfo(&free_bytes, &total_bytes) != CUDA_SUCCESS ||
           size <= free_bytes;
}

CUresult cuda_physical_create(const cuda_device *device, uint64_t size, cuda_physical *out)
{
    CUmemAllocationProp properties = properties_for(&device->gpu);
    out->size = size;
    return device->cu->MemCreate(&out->handle, size, &properties, 0);
}

CUresult cuda_physical_create_exportable(const cuda_device *device, uint64_t size, cuda_physical *out)
{
    CUmemAllocationProp properties = properties_for(&device->gpu);
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    out->size = size;
    return device->cu->MemCreate(&out->handle, size, &properties, 0);
}

CUresult cuda_physical_release(const cuda_device *device, const cuda_physical *memory)
{
    return device->cu->MemRelease(memory->handle);
}

CUresult cuda_physical_map(const cuda_device *device, const cuda_physical *memory, CUdeviceptr address)
{
    return device->cu->MemMap(address, memory->size, 0, memory->handle, 0);
}

CUresult cuda_physical_unmap(const cuda_device *device, const cuda_physical *memory, CUdeviceptr address)
{
    return device->cu->MemUnmap(address, memory->size);
}

CUresult cuda_grant_access(const cuda_device *device, CUdeviceptr address, uint64_t size, int ordinal)
{
    CUmemAccessDesc access = {.location = location_of(ordinal), .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return device->cu->MemSetAccess(address, size, &access, 1);
}
