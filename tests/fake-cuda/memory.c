#include "memory.h"

#include "context.h"
#include "kernel.h"
#include "stream.h"
#include "virtual.h"

#include <linux/futex.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A device address is the backing's own with this bit set, which no process can map. */
#define DEVICE_BIT (UINT64_C(1) << 54)

/* Allocations start this far into their mapping, so that nothing can rely on more alignment. */
enum { DEVICE_ALIGNMENT = 256, POISONED_BYTES = 16384 };

uint64_t used_bytes[MAX_DEVICES], overhead_bytes[MAX_DEVICES];
static void *regions;

/* Regions never overlap, so any that does overlap is the one looked for. */
static int compare_regions(const void *left, const void *right)
{
    const region *a = left, *b = right;
    return ((uintptr_t)a->bytes >= (uintptr_t)b->bytes + b->size) -
           ((uintptr_t)b->bytes >= (uintptr_t)a->bytes + a->size);
}

static region *region_touching(const void *bytes, size_t size)
{
    region key = {.bytes = (unsigned char *)bytes, .size = size};
    region **found = tfind(&key, &regions, compare_regions);
    return found ? *found : NULL;
}

static bool is_host(const region *found)
{
    return found->kind == HOST_ALLOCATION || found->kind == HOST_REGISTRATION;
}

static bool contains(const region *found, const unsigned char *bytes, size_t size)
{
    return bytes >= found->bytes && size <= found->size - (size_t)(bytes - found->bytes);
}

uint64_t free_bytes(CUdevice device)
{
    return settings.total_bytes - used_bytes[device] - overhead_bytes[device];
}

CUresult charge(CUdevice device, uint64_t bytes, uint64_t ns)
{
    if (bytes > free_bytes(device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    overhead_bytes[device] += bytes;
    counts.overhead_ns += ns;
    return CUDA_SUCCESS;
}

region *region_add(region description)
{
    static unsigned long long last_id;
    region *added = allocate(sizeof *added);
    *added = description;
    added->id = ++last_id;
    if (!tsearch(added, &regions, compare_regions))
        abort();
    counts.objects++;
    if (is_host(added))
        counts.pinned_bytes += added->size;
    if (added->kind == DEVICE_MEMORY)
        used_bytes[added->context->device] += added->size;
    return added;
}

void region_remove(region *found)
{
    tdelete(found, &regions, compare_regions);
    counts.objects--;
    if (is_host(found))
        counts.pinned_bytes -= found->size;
    if (found->kind == DEVICE_MEMORY) {
        used_bytes[found->context->device] -= found->size;
        munmap(found->bytes - DEVICE_ALIGNMENT, found->size + DEVICE_ALIGNMENT);
    } else if (found->kind != HOST_REGISTRATION) {
        munmap(found->bytes, found->size);
    }
    free(found->pages);
    free(found);
}

CUdeviceptr address_of(const unsigned char *bytes)
{
    return (uintptr_t)bytes | DEVICE_BIT;
}

unsigned char *bytes_of(CUdeviceptr address)
{
    return (unsigned char *)(uintptr_t)(address & ~DEVICE_BIT);
}

/* The region that a kernel would reach at this address. */
region *region_at_address(CUdeviceptr address)
{
    region *found = region_touching(bytes_of(address), 1);
    return found && found->own_address == ((address & DEVICE_BIT) != 0) ? found : NULL;
}

unsigned char *map_bytes(size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* Only the start, so that a large allocation costs no real memory until it is used. */
void poison(unsigned char *bytes, size_t size)
{
    memset(bytes, 0xd5, size < POISONED_BYTES ? size : POISONED_BYTES);
}

CUresult resolve_device(CUdeviceptr address, size_t size, CUcontext user, place *out)
{
    const region *found = region_at_address(address);
    unsigned char *bytes = bytes_of(address);
    REQUIRE(found && contains(found, bytes, size));
    bool read_only = found->read_only;
    if (found->kind == RESERVATION) {
        CUmemAccess_flags access = access_to(found, bytes, size, user->device);
        REQUIRE(access != CU_MEM_ACCESS_FLAGS_PROT_NONE);
        read_only = access == CU_MEM_ACCESS_FLAGS_PROT_READ;
    } else if (found->kind == DEVICE_MEMORY) {
        REQUIRE(user->owner == found->context || user->owner->reaches[found->context->device]);
    }
    *out = (place){.bytes = bytes, .read_only = read_only, .is_device = found->own_address};
    return CUDA_SUCCESS;
}

/* Host bytes must be all inside one pinned region, or all outside any. */
CUresult resolve_host(const void *pointer, size_t size, place *out)
{
    REQUIRE(pointer && !((uintptr_t)pointer & DEVICE_BIT));
    const region *found = region_touching(pointer, size ? size : 1);
    REQUIRE(!found || ((is_host(found) || found->kind == MANAGED_MEMORY) && contains(found, pointer, size)));
    *out = (place){.bytes = (unsigned char *)pointer, .pageable = !found, .read_only = found && found->read_only};
    return CUDA_SUCCESS;
}

CUresult resolve_unified(CUdeviceptr address, size_t size, CUcontext user, place *out)
{
    return address & DEVICE_BIT ? resolve_device(address, size, user, out) : resolve_host(bytes_of(address), size, out);
}

typedef struct region_search {
    CUcontext context;
    region *found;
} region_search;

static void note_if_owned(const void *node, VISIT visit, void *closure)
{
    (void)visit;
    region_search *search = closure;
    region *candidate = *(region *const *)node;
    if (candidate->context == search->context)
        search->found = candidate;
}

unsigned free_regions_of(CUcontext context)
{
    for (unsigned freed = 0;; freed++) {
        region_search search = {.context = context};
        twalk_r(regions, note_if_owned, &search);
        if (!search.found)
            return freed;
        region_remove(search.found);
    }
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    ENTER(IN_CONTEXT);
    *free = free_bytes(current_context()->device);
    *total = settings.total_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(dptr && bytesize > 0);
    CUcontext context = current_context()->owner;
    bool fits = bytesize <= free_bytes(context->device);
    unsigned char *bytes = fits ? map_bytes(bytesize + DEVICE_ALIGNMENT) : NULL;
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    bytes += DEVICE_ALIGNMENT;
    poison(bytes, bytesize);
    region_add(
        (region){.bytes = bytes, .size = bytesize, .kind = DEVICE_MEMORY, .context = context, .own_address = true});
    *dptr = address_of(bytes);
    return CUDA_SUCCESS;
}

/* Does the worst that the contract allows: it waits for unrelated kernels, but does not finish the work that uses the
 * memory. */
static CUresult free_region(const void *bytes, region_kind kind, CUresult if_unknown, const char *action)
{
    region *found = region_touching(bytes, 1);
    if (!found || found->bytes != bytes || found->kind != kind)
        return if_unknown;
    TRY(check_unused(found->bytes, found->size, action));
    region_remove(found);
    wait_for_resume();
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    ENTER(IN_CONTEXT | UNSAFE | RELEASES);
    region_kind kind = dptr & DEVICE_BIT ? DEVICE_MEMORY : MANAGED_MEMORY;
    return free_region(bytes_of(dptr), kind, CUDA_ERROR_INVALID_VALUE, "freed");
}

/* The CPU and every GPU reach it at one address. */
CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned int flags)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(dptr && bytesize > 0 && (flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    unsigned char *bytes = map_bytes(bytesize);
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    poison(bytes, bytesize);
    region_add((region){.bytes = bytes, .size = bytesize, .kind = MANAGED_MEMORY, .context = current_context()->owner});
    *dptr = (uintptr_t)bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags)
{
    ENTER(IN_CONTEXT | UNSAFE);
    REQUIRE(pp && bytesize > 0);
    REQUIRE(!(Flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)));
    unsigned char *bytes = bytesize <= settings.total_bytes ? map_bytes(bytesize) : NULL;
    if (!bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;
    poison(bytes, bytesize);
    region_add((region){.bytes = bytes,
                        .size = bytesize,
                        .kind = HOST_ALLOCATION,
                        .context = current_context()->owner,
                        .own_address = Flags & CU_MEMHOSTALLOC_WRITECOMBINED});
    *pp = bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    ENTER(IN_CONTEXT | UNSAFE | RELEASES);
    return free_region(p, HOST_ALLOCATION, CUDA_ERROR_INVALID_VALUE, "freed");
}

/* Has the kernel add 0 to a word there, which changes nothing and fails on a read-only page. */
static bool is_writable(void *pointer)
{
    uint32_t nobody = 0;
    return syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, NULL, (uintptr_t)pointer & ~(uintptr_t)3,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >= 0;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
    ENTER(IN_CONTEXT | UNSAFE);
    bool read_only = Flags & CU_MEMHOSTREGISTER_READ_ONLY;
    REQUIRE(p && bytesize > 0 && !((uintptr_t)p & DEVICE_BIT));
    REQUIRE(!(Flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_IOMEMORY |
                        CU_MEMHOSTREGISTER_READ_ONLY)));
    if (settings.no_host_register || (read_only && settings.no_read_only_register))
        return CUDA_ERROR_NOT_SUPPORTED;
    const region *taken = region_touching(p, bytesize);
    if (taken)
        return taken->kind == HOST_REGISTRATION ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED : CUDA_ERROR_INVALID_VALUE;
    REQUIRE(read_only || is_writable(p));
    region_add((region){.bytes = p,
                        .size = bytesize,
                        .kind = HOST_REGISTRATION,
                        .context = current_context()->owner,
                        .read_only = read_only,
                        .own_address = true});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    ENTER(IN_CONTEXT | UNSAFE | RELEASES);
    return free_region(p, HOST_REGISTRATION, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "unregistered");
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned int Flags)
{
    ENTER(IN_CONTEXT);
    const region *found = region_touching(p, 1);
    REQUIRE(pdptr && Flags == 0 && found && is_host(found) && !settings.no_host_mapping);
    *pdptr = found->own_address ? address_of(p) : (uintptr_t)p;
    return CUDA_SUCCESS;
}

/* An address that the driver does not know has zero for every attribute. */
static CUresult get_attribute(CUpointer_attribute attribute, void *value, const region *found,
                              const unsigned char *bytes)
{
    const CUmemAllocationProp *mapped = found->kind == RESERVATION ? mapped_at(found, bytes) : NULL;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = found->context;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !found->bytes ? 0 : is_host(found) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = found->id;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(bool *)value = found->kind == MANAGED_MEMORY;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *(bool *)value = mapped ? mapped->allocFlags.gpuDirectRDMACapable
                                : found->context && found->kind == DEVICE_MEMORY && !settings.no_rdma;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        if (!found->bytes || (is_host(found) && settings.no_host_mapping))
            *(CUdeviceptr *)value = 0;
        else
            *(CUdeviceptr *)value = found->own_address ? address_of(bytes) : (uintptr_t)bytes;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = mapped ? mapped->location.id : found->context ? found->context->device : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = found->own_address ? address_of(found->bytes) : (uintptr_t)found->bytes;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = found->size;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttributes(unsigned int numAttributes, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr ptr)
{
    ENTER(IN_CONTEXT);
    static const region unknown;
    const region *found = ptr & DEVICE_BIT ? region_at_address(ptr) : region_touching(bytes_of(ptr), 1);
    if (!found || (found->kind == RESERVATION && !mapped_at(found, bytes_of(ptr))))
        found = &unknown;
    for (unsigned i = 0; i < numAttributes; i++)
        TRY(get_attribute(attributes[i], data[i], found, bytes_of(ptr)));
    return CUDA_SUCCESS;
}
