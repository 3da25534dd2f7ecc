#include "batch.h"

#include "operation.h"

#include <stdlib.h>

/* The driver's arguments: three arrays of `count` entries. */
typedef struct batch {
    CUdeviceptr *dsts, *srcs;
    size_t *sizes;
    size_t count;
} batch;

bool cuda_can_batch(const cuda_driver *cu, CUstream stream)
{
    return (cu->MemcpyBatchAsync12 || cu->MemcpyBatchAsync13) && stream != CU_STREAM_LEGACY;
}

/* A single copy translates a host pointer, but a batch hands its addresses to the device as they are. Under WSL2, and
 * for write-combined memory, the device knows pinned bytes under another address, and the host's would end the context.
 * Gives 0 for bytes that the device cannot reach. */
static CUdeviceptr device_address(const cuda_driver *cu, const devbuf_op *op, const cuda_memory *memory,
                                  uint64_t offset)
{
    return memory ? memory->address + offset : cuda_host_side(cu, op).address;
}

static bool fill_entries(const cuda_driver *cu, const batch *copies, const devbuf_op *const *ops)
{
    for (size_t i = 0; i < copies->count; i++) {
        const devbuf_op *op = ops[i];
        if (!cuda_is_plain_copy(op))
            return false;
        copies->dsts[i] = device_address(cu, op, op->dst, op->dst_offset);
        copies->srcs[i] = device_address(cu, op, op->src, op->src_offset);
        copies->sizes[i] = op->size;
        if (!copies->dsts[i] || !copies->srcs[i])
            return false;
    }
    return true;
}

static CUresult call_driver(const cuda_driver *cu, CUstream stream, const batch *copies)
{
    CUmemcpyAttributes in_order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0, failed = 0;
    if (cu->MemcpyBatchAsync13)
        return cu->MemcpyBatchAsync13(copies->dsts, copies->srcs, copies->sizes, copies->count, &in_order, &first, 1,
                                      stream);
    return cu->MemcpyBatchAsync12(copies->dsts, copies->srcs, copies->sizes, copies->count, &in_order, &first, 1,
                                  &failed, stream);
}

devbuf_status cuda_start_batch(const cuda_driver *cu, CUstream stream, const devbuf_op *const *ops, size_t count)
{
    CUdeviceptr *arrays = calloc(count, 2 * sizeof(CUdeviceptr) + sizeof(size_t));
    if (!arrays)
        return DEVBUF_ERR_UNSUPPORTED;
    batch copies = {.dsts = arrays, .srcs = arrays + count, .sizes = (size_t *)(arrays + 2 * count), .count = count};
    CUresult result = fill_entries(cu, &copies, ops) ? call_driver(cu, stream, &copies) : CUDA_ERROR_NOT_SUPPORTED;
    free(arrays);
    if (result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_INVALID_VALUE)
        return DEVBUF_ERR_UNSUPPORTED;
    return cuda_status(cu, result, "start a batch of copies");
}
