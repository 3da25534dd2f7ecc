#include "commands.h"

#include "errors.h"
#include "memory.h"
#include "overlap.h"
#include "support/units.h"

enum { SCRATCH_BYTES = DVB_MIB, MAX_PATTERN_BYTES = 128 };

/* The source or the destination of a transfer. If `mem` is NULL, it is the transfer's host memory. */
typedef struct side {
    cl_mem mem;
    size_t offset, pitch;
} side;

typedef struct transfer {
    side dst, src;
    void *host;
    size_t width, rows;
    cl_bool blocking;
} transfer;

/* Several rows in a sub-buffer are addressed through its parent, because PoCL 3.1 crashes on a rectangular copy of a
 * sub-buffer. */
static side side_of(const opencl_object *object, uint64_t offset, uint64_t pitch, uint64_t rows)
{
    if (!object)
        return (side){.pitch = pitch};
    if (rows > 1 && object->is_root_usable)
        return (side){.mem = object->root, .offset = object->root_offset + offset, .pitch = pitch};
    return (side){.mem = object->mem, .offset = object->offset + offset, .pitch = pitch};
}

static side from_row(side whole, size_t row)
{
    return (side){.mem = whole.mem, .offset = whole.offset + row * whole.pitch, .pitch = whole.pitch};
}

static devbuf_status enqueue_line(opencl_stream *stream, const transfer *t, cl_event *event)
{
    cl_command_queue queue = stream->queue;
    cl_int code;
    if (!t->src.mem) {
        code = clEnqueueWriteBuffer(queue, t->dst.mem, t->blocking, t->dst.offset, t->width, t->host, 0, NULL, event);
        return opencl_stream_commit(stream, code, "clEnqueueWriteBuffer");
    }
    if (!t->dst.mem) {
        code = clEnqueueReadBuffer(queue, t->src.mem, t->blocking, t->src.offset, t->width, t->host, 0, NULL, event);
        return opencl_stream_commit(stream, code, "clEnqueueReadBuffer");
    }
    code = clEnqueueCopyBuffer(queue, t->src.mem, t->dst.mem, t->src.offset, t->dst.offset, t->width, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueCopyBuffer");
}

static devbuf_status enqueue_rectangle(opencl_stream *stream, const transfer *t, cl_event *event)
{
    cl_command_queue queue = stream->queue;
    const size_t dst_origin[3] = {t->dst.offset}, src_origin[3] = {t->src.offset}, region[3] = {t->width, t->rows, 1};
    cl_int code;
    if (!t->src.mem) {
        code = clEnqueueWriteBufferRect(queue, t->dst.mem, t->blocking, dst_origin, src_origin, region, t->dst.pitch, 0,
                                        t->src.pitch, 0, t->host, 0, NULL, event);
        return opencl_stream_commit(stream, code, "clEnqueueWriteBufferRect");
    }
    if (!t->dst.mem) {
        code = clEnqueueReadBufferRect(queue, t->src.mem, t->blocking, src_origin, dst_origin, region, t->src.pitch, 0,
                                       t->dst.pitch, 0, t->host, 0, NULL, event);
        return opencl_stream_commit(stream, code, "clEnqueueReadBufferRect");
    }
    code = clEnqueueCopyBufferRect(queue, t->src.mem, t->dst.mem, src_origin, dst_origin, region, t->src.pitch, 0,
                                   t->dst.pitch, 0, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueCopyBufferRect");
}

static devbuf_status enqueue_transfer(opencl_stream *stream, const transfer *t)
{
    cl_event *event;
    devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    return t->rows == 1 ? enqueue_line(stream, t, event) : enqueue_rectangle(stream, t, event);
}

static devbuf_status enqueue_copy(opencl_stream *stream, side dst, side src, size_t width, size_t rows)
{
    return enqueue_transfer(stream, &(transfer){.dst = dst, .src = src, .width = width, .rows = rows});
}

static devbuf_status enqueue_row_by_row(opencl_stream *stream, const transfer *t)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t row = 0; status == DEVBUF_OK && row < t->rows; row++)
        status = enqueue_copy(stream, from_row(t->dst, row), from_row(t->src, row), t->width, 1);
    return status;
}

/* Copies as many rows as fit into the scratch buffer and out again. That takes two commands, however many they are. */
static devbuf_status enqueue_through_scratch(opencl_stream *stream, const transfer *t)
{
    cl_int code = CL_SUCCESS;
    if (!stream->scratch)
        stream->scratch = clCreateBuffer(stream->context->handle, CL_MEM_READ_WRITE, SCRATCH_BYTES, NULL, &code);
    devbuf_status status = opencl_check(stream->context->env, code, "clCreateBuffer");

    const side scratch = {.mem = stream->scratch, .pitch = t->width};
    const size_t step = SCRATCH_BYTES / t->width;
    for (size_t row = 0; status == DEVBUF_OK && row < t->rows; row += step) {
        const size_t rows = dvb_min(t->rows - row, step);
        status = enqueue_copy(stream, scratch, from_row(t->src, row), t->width, rows);
        if (status == DEVBUF_OK)
            status = enqueue_copy(stream, from_row(t->dst, row), scratch, t->width, rows);
    }
    return status;
}

/* Copies within one cl_mem, as between two blocks of a pool. One clEnqueueCopyBufferRect cannot do that: OpenCL
 * refuses it for different pitches, and PoCL reports overlaps between rows that have none. */
static devbuf_status enqueue_inner_copy(opencl_stream *stream, const transfer *t)
{
    devbuf_status status = t->rows <= 2 || t->width > SCRATCH_BYTES / 4 ? enqueue_row_by_row(stream, t)
                                                                        : enqueue_through_scratch(stream, t);
    /* Earlier commands of the copy may be running. After a failure the core may reuse their memory, so wait. */
    if (status != DEVBUF_OK)
        clFinish(stream->queue);
    return status;
}

/* Repeats the pattern as often as the range's alignment allows, and gives its new size. That is faster, because
 * drivers store one pattern at a time. A single byte is left alone, so that the driver can use memset. */
static size_t widen_pattern(const devbuf_op *op, size_t offset, uint8_t pattern[MAX_PATTERN_BYTES])
{
    size_t size = op->pattern_size;
    memcpy(pattern, op->pattern, size);
    for (; size > 1 && size < MAX_PATTERN_BYTES && (offset | op->size) % (2 * size) == 0; size *= 2)
        memcpy(pattern + size, pattern, size);
    return size;
}

static devbuf_status enqueue_fill(opencl_stream *stream, const devbuf_op *op)
{
    side dst = side_of(op->dst, op->dst_offset, op->size, 1);
    /* OpenCL needs an aligned offset, which a cl_mem that was wrapped at an odd offset may not give. */
    if (dst.offset % op->pattern_size != 0)
        return DEVBUF_ERR_UNSUPPORTED;
    uint8_t pattern[MAX_PATTERN_BYTES];
    size_t pattern_size = widen_pattern(op, dst.offset, pattern);
    cl_event *event;
    devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    cl_int code =
        clEnqueueFillBuffer(stream->queue, dst.mem, pattern, pattern_size, dst.offset, op->size, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueFillBuffer");
}

static devbuf_status enqueue_rows(opencl_stream *stream, const devbuf_op *op, uint64_t rows, cl_bool blocking)
{
    if (opencl_op_overlaps(op, rows))
        return devbuf_backend_fail(stream->context->env, DEVBUF_ERR_INVALID,
                                   "the source and the destination overlap, through a sub-buffer or a host pointer");
    const opencl_object *dst = op->dst, *src = op->src;
    const transfer t = {.dst = side_of(dst, op->dst_offset, op->dst_pitch, rows),
                        .src = side_of(src, op->src_offset, op->src_pitch, rows),
                        .host = op->host,
                        .width = op->size,
                        .rows = rows,
                        .blocking = blocking};
    return dst && src && dst->root == src->root ? enqueue_inner_copy(stream, &t) : enqueue_transfer(stream, &t);
}

devbuf_status opencl_enqueue(opencl_stream *stream, const devbuf_op *op, cl_bool blocking)
{
    switch (op->kind) {
    case DEVBUF_OP_FILL:
        return enqueue_fill(stream, op);
    case DEVBUF_OP_WRITE:
    case DEVBUF_OP_READ:
    case DEVBUF_OP_COPY:
        return enqueue_rows(stream, op, 1, blocking);
    case DEVBUF_OP_WRITE_ROWS:
    case DEVBUF_OP_READ_ROWS:
    case DEVBUF_OP_COPY_ROWS:
        return enqueue_rows(stream, op, op->rows, blocking);
    default:
        return DEVBUF_ERR_UNSUPPORTED;
    }
}
