#include "operation.h"

#include "peer.h"
#include "range.h"

#include <inttypes.h>

/* An 8-byte pattern is set with strided stores up to this size, and doubled by copies from there. */
enum { FILL_SEED_BYTES = 256 * 1024 };

/* A run of bytes. With unified addressing, a host pointer is an address like any other. */
typedef struct span {
    CUdeviceptr dst, src;
    uint64_t size;
} span;

static CUdeviceptr address_of(const cuda_memory *memory, uint64_t offset, const void *host)
{
    return memory ? memory->address + offset : (uintptr_t)host;
}

static span first_row(const devbuf_op *op)
{
    return (span){.dst = address_of(op->dst, op->dst_offset, op->host),
                  .src = address_of(op->src, op->src_offset, op->host),
                  .size = op->size};
}

static CUresult copy_whole(const cuda_driver *cu, CUstream stream, const devbuf_op *op, span bytes)
{
    if (!op->src)
        return cu->MemcpyHtoDAsync(bytes.dst, (const void *)(uintptr_t)bytes.src, bytes.size, stream);
    if (!op->dst)
        return cu->MemcpyDtoHAsync((void *)(uintptr_t)bytes.dst, bytes.src, bytes.size, stream);
    return cu->MemcpyDtoDAsync(bytes.dst, bytes.src, bytes.size, stream);
}

/* The driver refuses host bytes that cross the edge of a registration, and cannot list its registrations, which the
 * runtime may have made too. Halving what it refuses finds each edge in a few dozen calls, and costs nothing where
 * there is none. */
static CUresult copy_span(const cuda_driver *cu, CUstream stream, const devbuf_op *op, span bytes)
{
    CUresult result = copy_whole(cu, stream, op, bytes);
    if (result != CUDA_ERROR_INVALID_VALUE || bytes.size == 1 || (op->dst && op->src))
        return result;
    uint64_t half = bytes.size / 2;
    result = copy_span(cu, stream, op, (span){.dst = bytes.dst, .src = bytes.src, .size = half});
    if (result != CUDA_SUCCESS)
        return result;
    return copy_span(cu, stream, op,
                     (span){.dst = bytes.dst + half, .src = bytes.src + half, .size = bytes.size - half});
}

static CUresult copy_2d(const cuda_device *device, CUstream stream, const devbuf_op *op)
{
    if (op->dst_pitch > (uint64_t)device->gpu.max_pitch || op->src_pitch > (uint64_t)device->gpu.max_pitch)
        return CUDA_ERROR_INVALID_VALUE;
    span row = first_row(op);
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = op->src ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .srcDevice = op->src ? row.src : 0,
        .srcHost = op->src ? NULL : op->host,
        .srcPitch = op->src_pitch,
        .dstMemoryType = op->dst ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
        .dstDevice = op->dst ? row.dst : 0,
        .dstHost = op->dst ? NULL : op->host,
        .dstPitch = op->dst_pitch,
        .WidthInBytes = op->size,
        .Height = op->rows,
    };
    return device->cu->Memcpy2DAsync(&copy, stream);
}

/* The driver may refuse any pitch that it did not choose itself, and host bytes that cross an edge. */
static devbuf_status copy_status(const cuda_driver *cu, CUresult result)
{
    return result == CUDA_ERROR_INVALID_VALUE ? DEVBUF_ERR_UNSUPPORTED : cuda_status(cu, result, "start a copy");
}

bool cuda_is_plain_copy(const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_WRITE || op->kind == DEVBUF_OP_READ || op->kind == DEVBUF_OP_COPY;
}

static bool has_rows(const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_WRITE_ROWS || op->kind == DEVBUF_OP_READ_ROWS || op->kind == DEVBUF_OP_COPY_ROWS;
}

/* Starts a copy that the driver refused as a whole, row by row and split at the edges of registrations. Only blocking
 * calls do this, because so many commands could fill a queue's stream and make an enqueue wait. */
static devbuf_status start_in_pieces(const cuda_driver *cu, CUstream stream, const devbuf_op *op)
{
    span row = first_row(op);
    uint64_t rows = has_rows(op) ? op->rows : 1;
    CUresult result = CUDA_SUCCESS;
    for (uint64_t i = 0; result == CUDA_SUCCESS && i < rows; i++) {
        result = copy_span(cu, stream, op, row);
        row.dst += op->dst_pitch;
        row.src += op->src_pitch;
    }
    return cuda_status(cu, result, "start a copy");
}

static bool is_fill_of_pairs(const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_FILL && op->pattern_size == 8 && memcmp(op->pattern, op->pattern + 4, 4) != 0;
}

unsigned cuda_extra_commands(const devbuf_op *op)
{
    if (!is_fill_of_pairs(op))
        return 0;
    unsigned extra = 1;
    for (uint64_t done = FILL_SEED_BYTES; done < op->size; done *= 2)
        extra++;
    return extra;
}

/* Sets every other word of `size` bytes. */
static CUresult fill_strided(const cuda_driver *cu, CUstream stream, CUdeviceptr dst, uint64_t size, uint32_t word)
{
    return cu->MemsetD2D32Async(dst, 2 * sizeof word, word, 1, size / (2 * sizeof word), stream);
}

/* Nothing promises that a strided fill may span two mappings of a range. If the driver refuses one, this answers
 * UNSUPPORTED, and the core fills by copies. */
static devbuf_status fill_pairs(const cuda_driver *cu, CUstream stream, CUdeviceptr dst, uint64_t size,
                                const uint32_t words[2])
{
    uint64_t done = dvb_min(size, FILL_SEED_BYTES);
    CUresult result = fill_strided(cu, stream, dst, done, words[0]);
    if (result == CUDA_SUCCESS) {
        result = fill_strided(cu, stream, dst + sizeof *words, done, words[1]);
        /* After UNSUPPORTED the core does not expect the first half to be running. */
        if (result == CUDA_ERROR_INVALID_VALUE)
            cu->StreamSynchronize(stream);
    }
    if (result == CUDA_ERROR_INVALID_VALUE)
        return DEVBUF_ERR_UNSUPPORTED;
    for (; result == CUDA_SUCCESS && done < size; done *= 2)
        result = cu->MemcpyDtoDAsync(dst + done, dst, dvb_min(done, size - done), stream);
    return cuda_status(cu, result, "start a fill");
}

static devbuf_status start_fill(const cuda_driver *cu, CUstream stream, const devbuf_op *op)
{
    CUdeviceptr dst = first_row(op).dst;
    union {
        uint16_t half;
        uint32_t words[2];
    } pattern;
    memcpy(&pattern, op->pattern, sizeof pattern);

    /* Wrapped memory can start anywhere. */
    if (dst % (op->pattern_size < 4 ? op->pattern_size : 4))
        return DEVBUF_ERR_UNSUPPORTED;
    CUresult result;
    if (op->pattern_size == 1)
        result = cu->MemsetD8Async(dst, op->pattern[0], op->size, stream);
    else if (op->pattern_size == 2)
        result = cu->MemsetD16Async(dst, pattern.half, op->size / 2, stream);
    else if (!is_fill_of_pairs(op))
        result = cu->MemsetD32Async(dst, pattern.words[0], op->size / 4, stream);
    else
        return fill_pairs(cu, stream, dst, op->size, pattern.words);
    return cuda_status(cu, result, "start a fill");
}

static devbuf_status start_peer_copy(cuda_device *device, CUstream stream, const devbuf_op *op, bool may_block)
{
    const cuda_memory *dst = op->dst, *src = op->src;
    const cuda_device *to = dst->device, *from = src->device;
    devbuf_status status = cuda_connect_peers(to, from, may_block);
    if (status == DEVBUF_OK && dst->range)
        status = cuda_range_admit(dst, &from->gpu, may_block);
    if (status == DEVBUF_OK && src->range)
        status = cuda_range_admit(src, &to->gpu, may_block);
    if (status != DEVBUF_OK)
        return status;
    span bytes = first_row(op);
    CUresult result = to->context == from->context ? copy_whole(device->cu, stream, op, bytes)
                                                   : device->cu->MemcpyPeerAsync(bytes.dst, to->context, bytes.src,
                                                                                 from->context, bytes.size, stream);
    return cuda_status(device->cu, result, "start a peer copy");
}

cuda_host_bytes cuda_host_side(const cuda_driver *cu, const devbuf_op *op)
{
    bool has_host_obj = op->struct_size >= offsetof(devbuf_op, host_offset) + sizeof op->host_offset && op->host_obj;
    if (has_host_obj) {
        const cuda_memory *memory = op->host_obj;
        return (cuda_host_bytes){.is_pinned = true, .address = memory->address ? memory->address + op->host_offset : 0};
    }
    uint64_t before_last_row = has_rows(op) ? (op->rows - 1) * (op->dst ? op->src_pitch : op->dst_pitch) : 0;
    return cuda_query_host_bytes(cu, op->host, before_last_row + op->size);
}

devbuf_status cuda_start(cuda_device *device, CUstream stream, const devbuf_op *op, bool may_block)
{
    /* An asynchronous copy of pageable memory may wait for everything before it on the stream. */
    if (!may_block && op->host && !cuda_host_side(device->cu, op).is_pinned)
        return DEVBUF_ERR_TIMEOUT;
    if (cuda_is_plain_copy(op))
        return copy_status(device->cu, copy_whole(device->cu, stream, op, first_row(op)));
    if (has_rows(op))
        return copy_status(device->cu, copy_2d(device, stream, op));
    if (op->kind == DEVBUF_OP_FILL)
        return start_fill(device->cu, stream, op);
    return op->kind == DEVBUF_OP_COPY_PEER ? start_peer_copy(device, stream, op, may_block) : DEVBUF_ERR_UNSUPPORTED;
}

/* Waits for work whose start gave `started`. It waits even after a failure, and again if the wait itself fails, because
 * part of the work may still be using the caller's memory. */
static devbuf_status finish(const cuda_driver *cu, CUstream stream, devbuf_status started)
{
    CUresult result = cu->StreamSynchronize(stream);
    if (result != CUDA_SUCCESS && !cuda_is_fatal(result) && cu->StreamSynchronize(stream) != CUDA_SUCCESS)
        return cuda_cannot_wait(cu, result);
    return started == DEVBUF_OK ? cuda_status(cu, result, "finish the transfer") : started;
}

/* The driver's calls without "Async" can return before the device has the bytes, and use the legacy stream, which
 * waits for the runtime's work. So start the operations on a stream of our own, and wait for that. */
static devbuf_status run_and_wait(cuda_device *device, const devbuf_op *const *ops, size_t count)
{
    cuda_scope scope;
    cuda_borrowed_stream *stream = NULL;
    CUresult result = cuda_enter(&scope, device->cu, device->context);
    if (result == CUDA_SUCCESS)
        result = cuda_borrow_stream(device, &stream);
    devbuf_status status = cuda_status(device->cu, result, "create a stream");
    if (stream) {
        for (size_t i = 0; i < count && status == DEVBUF_OK; i++) {
            status = cuda_start(device, stream->handle, ops[i], true);
            if (status == DEVBUF_ERR_UNSUPPORTED && (cuda_is_plain_copy(ops[i]) || has_rows(ops[i])))
                status = start_in_pieces(device->cu, stream->handle, ops[i]);
        }
        status = finish(device->cu, stream->handle, status);
        cuda_return_stream(device, stream);
    }
    cuda_leave(&scope);
    return status;
}

devbuf_status cuda_run(const devbuf_device *owner, const devbuf_op *op)
{
    return run_and_wait(devbuf_backend_state(owner), &op, 1);
}

devbuf_status cuda_run_batch(const devbuf_device *owner, const devbuf_op *const *ops, size_t count)
{
    return run_and_wait(devbuf_backend_state(owner), ops, count);
}

static devbuf_status check_copy(const cuda_memory *memory, const void *host, uint64_t offset, uint64_t size)
{
    if (!memory)
        return DEVBUF_ERR_INVALID;
    if (!devbuf_range_fits(offset, size, memory->size))
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_RANGE,
                                   "%" PRIu64 " bytes at %" PRIu64 " are outside the object's %" PRIu64, size, offset,
                                   memory->size);
    if (!host && size)
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_INVALID, "the host pointer is NULL");
    return DEVBUF_OK;
}

devbuf_status cuda_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    const cuda_memory *memory = obj;
    devbuf_status status = check_copy(memory, src, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    if (memory->host_flags & DEVBUF_HOST_READ_ONLY)
        return devbuf_backend_fail(memory->env, DEVBUF_ERR_DENIED, "the memory is read-only");
    if (memory->host) {
        memmove(memory->host + offset, src, size);
        return DEVBUF_OK;
    }
    devbuf_op op = {.struct_size = sizeof op,
                    .kind = DEVBUF_OP_WRITE,
                    .dst = obj,
                    .host = (void *)src,
                    .dst_offset = offset,
                    .size = size};
    return run_and_wait(memory->device, &(const devbuf_op *){&op}, 1);
}

devbuf_status cuda_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    const cuda_memory *memory = obj;
    devbuf_status status = check_copy(memory, dst, offset, size);
    if (status != DEVBUF_OK || size == 0)
        return status;
    if (memory->host) {
        memmove(dst, memory->host + offset, size);
        return DEVBUF_OK;
    }
    devbuf_op op = {
        .struct_size = sizeof op, .kind = DEVBUF_OP_READ, .src = obj, .host = dst, .src_offset = offset, .size = size};
    return run_and_wait(memory->device, &(const devbuf_op *){&op}, 1);
}
