#include "copy.h"

#include "capture.h"
#include "context.h"
#include "virtual.h"

#include <stdlib.h>
#include <string.h>

/* cuMemAllocPitch gives multiples of this, and a copy within a device may refuse any other pitch. */
enum { PITCH_STEP = 512 };

static void fill_row(unsigned char *row, const command *work)
{
    memcpy(row, &work->pattern, work->pattern_size);
    for (size_t done = work->pattern_size; done < work->width; done *= 2)
        memcpy(row + done, row, done < work->width - done ? done : work->width - done);
}

void run_transfer(const command *work)
{
    for (size_t i = 0; i < work->rows; i++) {
        unsigned char *row = work->dst.bytes + i * work->dst_pitch;
        if (work->kind == FILL)
            fill_row(row, work);
        else
            memcpy(row, work->src.bytes + i * work->src_pitch, work->width);
    }
}

static CUresult check_transfer(const command *work)
{
    REQUIRE(!work->dst.read_only);
    if (work->width == 0 || work->rows == 0)
        return violation("the driver documents no copy or fill of 0 bytes");
    uintptr_t dst = (uintptr_t)work->dst.bytes, src = (uintptr_t)work->src.bytes;
    if (work->kind == COPY && dst < src + work->width && src < dst + work->width)
        return violation("a copy overlaps itself");
    return CUDA_SUCCESS;
}

static CUresult find_own_stream(CUstream *stream)
{
    TRY(stream_find(stream));
    return (*stream)->context == current_context() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult start(CUstream stream, command work)
{
    TRY(check_transfer(&work));
    TRY(find_own_stream(&stream));
    stream_enqueue(stream, work);
    return CUDA_SUCCESS;
}

static command copy_of(size_t size)
{
    return (command){.kind = COPY, .width = size, .rows = 1};
}

static CUresult upload(CUdeviceptr dst, const void *src, size_t size, CUstream stream)
{
    command work = copy_of(size);
    TRY(resolve_device(dst, size, current_context(), &work.dst));
    TRY(resolve_host(src, size, &work.src));
    return start(stream, work);
}

static CUresult download(void *dst, CUdeviceptr src, size_t size, CUstream stream)
{
    command work = copy_of(size);
    TRY(resolve_host(dst, size, &work.dst));
    TRY(resolve_device(src, size, current_context(), &work.src));
    return start(stream, work);
}

static CUresult copy_within(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream)
{
    command work = copy_of(size);
    TRY(resolve_device(dst, size, current_context(), &work.dst));
    TRY(resolve_device(src, size, current_context(), &work.src));
    return start(stream, work);
}

static CUresult finish_legacy_stream(void)
{
    CUstream legacy = current_context()->legacy;
    return stream_finish(legacy, legacy->submitted);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return upload(dstDevice, srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return download(dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return copy_within(dstDevice, srcDevice, ByteCount, hStream);
}

/* From pageable memory, only the source is free at return: the bytes wait in a buffer on the legacy stream. */
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    ENTER(IN_CONTEXT | UNSAFE);
    command work = copy_of(ByteCount);
    TRY(resolve_device(dstDevice, ByteCount, current_context(), &work.dst));
    TRY(resolve_host(srcHost, ByteCount, &work.src));
    if (!work.src.pageable) {
        TRY(start(NULL, work));
        return finish_legacy_stream();
    }
    work.src.bytes = work.staged = memcpy(allocate(ByteCount + 1), srcHost, ByteCount);
    CUresult result = start(NULL, work);
    if (result != CUDA_SUCCESS)
        free(work.staged);
    return result;
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER(IN_CONTEXT | UNSAFE);
    TRY(download(dstHost, srcDevice, ByteCount, NULL));
    return finish_legacy_stream();
}

/* Does not wait at all. */
CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER(IN_CONTEXT);
    return copy_within(dstDevice, srcDevice, ByteCount, NULL);
}

static CUresult resolve_in(CUcontext context, CUdeviceptr address, size_t size, place *out)
{
    if (!handle_is(context, CONTEXT_HANDLE))
        return CUDA_ERROR_INVALID_CONTEXT;
    TRY(context->lost);
    const region *found = region_at_address(address);
    REQUIRE(found && (found->kind == RESERVATION || found->kind == MANAGED_MEMORY || found->context == context->owner));
    return resolve_device(address, size, context, out);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice, CUcontext srcContext,
                           size_t ByteCount, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    command work = copy_of(ByteCount);
    TRY(resolve_in(dstContext, dstDevice, ByteCount, &work.dst));
    TRY(resolve_in(srcContext, srcDevice, ByteCount, &work.src));

    /* The bytes arrive either way, but only with access do they go straight from one GPU to the other. */
    place unused;
    bool is_direct = resolve_device(dstDevice, ByteCount, current_context(), &unused) == CUDA_SUCCESS &&
                     resolve_device(srcDevice, ByteCount, current_context(), &unused) == CUDA_SUCCESS;
    counts.staged_peer_copies += !is_direct && dstContext->device != srcContext->device;
    return start(hStream, work);
}

static CUresult resolve_rows(const CUDA_MEMCPY2D *copy, CUmemorytype type, const void *host, CUdeviceptr device,
                             size_t x, size_t y, size_t pitch, place *out)
{
    REQUIRE(pitch <= MAX_PITCH && copy->WidthInBytes <= pitch && x <= pitch - copy->WidthInBytes);
    size_t offset = y * pitch + x, extent = (copy->Height - 1) * pitch + copy->WidthInBytes;
    if (type == CU_MEMORYTYPE_HOST)
        return resolve_host((const unsigned char *)host + offset, extent, out);
    if (type == CU_MEMORYTYPE_UNIFIED)
        return resolve_unified(device + offset, extent, current_context(), out);
    REQUIRE(type == CU_MEMORYTYPE_DEVICE);
    return resolve_device(device + offset, extent, current_context(), out);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    const CUDA_MEMCPY2D *c = pCopy;
    REQUIRE(c && c->Height > 0);
    command work = {
        .kind = COPY, .width = c->WidthInBytes, .rows = c->Height, .dst_pitch = c->dstPitch, .src_pitch = c->srcPitch};
    TRY(resolve_rows(c, c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstPitch, &work.dst));
    TRY(resolve_rows(c, c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcPitch, &work.src));
    if (c->dstMemoryType == CU_MEMORYTYPE_DEVICE && c->srcMemoryType == CU_MEMORYTYPE_DEVICE)
        REQUIRE(c->dstPitch % PITCH_STEP == 0 && c->srcPitch % PITCH_STEP == 0);
    return start(hStream, work);
}

static CUresult fill(CUdeviceptr dst, size_t pitch, const void *pattern, size_t pattern_size, size_t count, size_t rows,
                     CUstream stream)
{
    command work = {
        .kind = FILL, .width = count * pattern_size, .rows = rows, .dst_pitch = pitch, .pattern_size = pattern_size};
    memcpy(&work.pattern, pattern, pattern_size);
    REQUIRE(dst % pattern_size == 0 && pitch % pattern_size == 0 && rows > 0 && (rows == 1 || work.width <= pitch));
    TRY(resolve_device(dst, (rows - 1) * pitch + work.width, current_context(), &work.dst));
    return start(stream, work);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return fill(dstDevice, 0, &uc, sizeof uc, N, 1, hStream);
}

CUresult cuMemsetD16Async(CUdeviceptr dstDevice, unsigned short us, size_t N, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return fill(dstDevice, 0, &us, sizeof us, N, 1, hStream);
}

CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned int ui, size_t N, CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return fill(dstDevice, 0, &ui, sizeof ui, N, 1, hStream);
}

CUresult cuMemsetD2D32Async(CUdeviceptr dstDevice, size_t dstPitch, unsigned int ui, size_t Width, size_t Height,
                            CUstream hStream)
{
    ENTER(IN_CONTEXT);
    return fill(dstDevice, dstPitch, &ui, sizeof ui, Width, Height, hStream);
}

typedef struct batch {
    const CUdeviceptr *dsts, *srcs;
    const size_t *sizes;
    size_t count;
    const CUmemcpyAttributes *attributes;
    const size_t *starts;
    size_t attribute_count;
} batch;

static CUresult check_attributes(const batch *copies)
{
    REQUIRE(copies->count > 0 && copies->attribute_count > 0 && copies->starts[0] == 0);
    for (size_t i = 0; i < copies->attribute_count; i++) {
        REQUIRE(copies->starts[i] < copies->count && (i == 0 || copies->starts[i] > copies->starts[i - 1]));
        CUmemcpySrcAccessOrder order = copies->attributes[i].srcAccessOrder;
        REQUIRE(order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM && order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    }
    return CUDA_SUCCESS;
}

static CUresult resolve_copy(const batch *copies, size_t index, command *work)
{
    *work = copy_of(copies->sizes[index]);
    TRY(resolve_unified(copies->dsts[index], work->width, current_context(), &work->dst));
    TRY(resolve_unified(copies->srcs[index], work->width, current_context(), &work->src));
    return check_transfer(work);
}

/* A batch gives its addresses to the device untranslated. True if this one is the host's address for pinned bytes that
 * the device knows under another. */
static bool is_foreign_to_device(CUdeviceptr address, place side)
{
    return !side.pageable && !region_at_address(address);
}

/* The copies run backwards, and a source that need not be read in stream order is read at once. */
static CUresult start_batch(const batch *copies, size_t *failed, CUstream stream)
{
    *failed = SIZE_MAX;
    REQUIRE(stream && stream != CU_STREAM_LEGACY);
    TRY(find_own_stream(&stream));
    if (stream->capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED; /* and the capture stays valid */
    TRY(check_attributes(copies));
    command work;
    for (*failed = 0; *failed < copies->count; ++*failed)
        TRY(resolve_copy(copies, *failed, &work));
    *failed = SIZE_MAX;

    size_t attribute = copies->attribute_count - 1;
    for (size_t i = copies->count; i-- > 0;) {
        if (i < copies->starts[attribute])
            attribute--;
        TRY(resolve_copy(copies, i, &work));
        if (is_foreign_to_device(copies->dsts[i], work.dst) || is_foreign_to_device(copies->srcs[i], work.src))
            work = (command){.kind = FAULT};
        else if (copies->attributes[attribute].srcAccessOrder != CU_MEMCPY_SRC_ACCESS_ORDER_STREAM)
            work.src.bytes = work.staged = memcpy(allocate(work.width), work.src.bytes, work.width);
        work.joined = i + 1 < copies->count;
        stream_enqueue(stream, work);
    }
    return CUDA_SUCCESS;
}

/* Neither form is exported: a 12.0 driver has no such symbol, so they are found only through cuGetProcAddress. */
CUresult memcpy_batch_12080(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, size_t *failed,
                            CUstream stream)
{
    ENTER_AS("cuMemcpyBatchAsync_v12080", IN_CONTEXT);
    if (!failed || handle_is(failed, STREAM_HANDLE))
        return violation("the 12.8 batch copy was called with the 13.0 signature");
    return start_batch(&(batch){.dsts = dsts,
                                .srcs = srcs,
                                .sizes = sizes,
                                .count = count,
                                .attributes = attributes,
                                .starts = starts,
                                .attribute_count = attribute_count},
                       failed, stream);
}

CUresult memcpy_batch_13000(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                            CUmemcpyAttributes *attributes, size_t *starts, size_t attribute_count, CUstream stream)
{
    ENTER_AS("cuMemcpyBatchAsync_v13000", IN_CONTEXT);
    size_t failed;
    return start_batch(&(batch){.dsts = dsts,
                                .srcs = srcs,
                                .sizes = sizes,
                                .count = count,
                                .attributes = attributes,
                                .starts = starts,
                                .attribute_count = attribute_count},
                       &failed, stream);
}
