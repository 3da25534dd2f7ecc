/* Physical allocations, as from cuMemCreate: GPU memory that has no address until it is mapped. The driver maps and
 * unmaps one only as a whole, and its costs follow their number more than their size. */
#ifndef PLUGINS_CUDA_PHYSICAL_H
#define PLUGINS_CUDA_PHYSICAL_H

#include "device.h"

#pragma GCC visibility push(hidden)

typedef struct cuda_physical {
    CUmemGenericAllocationHandle handle;
    uint64_t size;
} cuda_physical;

/* The unit of all sizes and addresses here, or 0 if the driver does not tell. Needs no context. */
size_t cuda_page_size(const cuda_driver *cu, const cuda_gpu *gpu);

/* The functions below need the device's scope. */

/* False if the driver's count of free memory shows that allocating `size` bytes would fail. */
bool cuda_physical_may_fit(const cuda_device *device, uint64_t size);

CUresult cuda_physical_create(const cuda_device *device, uint64_t size, cuda_physical *out);

/* The same, for memory that can be exported as a descriptor. That cannot be asked for later. */
CUresult cuda_physical_create_exportable(const cuda_device *device, uint64_t size, cuda_physical *out);

/* The memory goes back to the driver once it is also unmapped. */
CUresult cuda_physical_release(const cuda_device *device, const cuda_physical *memory);

/* Maps it at reserved addresses. No GPU can use them before cuda_grant_access. */
CUresult cuda_physical_map(const cuda_device *device, const cuda_physical *memory, CUdeviceptr address);
CUresult cuda_physical_unmap(const cuda_device *device, const cuda_physical *memory, CUdeviceptr address);

/* Lets one GPU read and write a run of whole mappings, until they are unmapped. */
CUresult cuda_grant_access(const cuda_device *device, CUdeviceptr address, uint64_t size, int ordinal);

#pragma GCC visibility pop
#endif
