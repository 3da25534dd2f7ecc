/* An operation as OpenCL commands. */
#include "opencl.h"

enum { SCRATCH_BYTES = 1024 * 1024, WIDEST_PATTERN = 128 };

/* One side of a transfer: a place in a cl_mem or, if that is NULL, in the transfer's host memory. */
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

static side side_of(const opencl_object *object, uint64_t offset, uint64_t pitch)
{
    return object ? (side){object->mem, object->offset + offset, pitch} : (side){.pitch = pitch};
}

static side from_row(side whole, size_t row)
{
    return (side){whole.mem, whole.offset + row * whole.pitch, whole.pitch};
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

static devbuf_status enqueue_row_by_row(opencl_stream *stream, const transfer *t)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t row = 0; status == DEVBUF_OK && row < t->rows; row++)
        status = enqueue_transfer(stream, &(transfer){from_row(t->dst, row), from_row(t->src, row), NULL, t->width, 1});
    return status;
}

/* Two commands for each scratch buffer's worth of rows, instead of one for each row. */
static devbuf_status enqueue_through_scratch(opencl_stream *stream, const transfer *t)
{
    cl_int code = CL_SUCCESS;
    if (!stream->scratch)
        stream->scratch = clCreateBuffer(stream->device->context, CL_MEM_READ_WRITE, SCRATCH_BYTES, NULL, &code);
    devbuf_status status = opencl_check(stream->device->env, code, "clCreateBuffer");

    const side scratch = {stream->scratch, 0, t->width};
    const size_t step = SCRATCH_BYTES / t->width;
    for (size_t row = 0; status == DEVBUF_OK && row < t->rows; row += step) {
        size_t rows = t->rows - row < step ? t->rows - row : step;
        status = enqueue_transfer(stream, &(transfer){scratch, from_row(t->src, row), NULL, t->width, rows});
        if (status == DEVBUF_OK)
            status = enqueue_transfer(stream, &(transfer){from_row(t->dst, row), scratch, NULL, t->width, rows});
    }
    return status;
}

/* The copy is within one cl_mem, as between two blocks of a pool. OpenCL then refuses rows of different pitches,
 * and PoCL finds overlaps between rows that have none. */
static devbuf_status enqueue_inner_copy(opencl_stream *stream, const devbuf_op *op, const transfer *t)
{
    uint64_t dst_start = ((const opencl_object *)op->dst)->root_offset + op->dst_offset;
    uint64_t src_start = ((const opencl_object *)op->src)->root_offset + op->src_offset;
    uint64_t distance = dst_start > src_start ? dst_start - src_start : src_start - dst_start;
    /* The core cannot know that a wrapped sub-buffer shares bytes with its parent, and not every driver looks. */
    if (distance < t->width)
        return devbuf_backend_fail(stream->device->env, DEVBUF_ERR_INVALID,
                                   "the source and the destination overlap in one cl_mem");
    devbuf_status status = t->rows <= 2 || t->width > SCRATCH_BYTES / 4 ? enqueue_row_by_row(stream, t)
                                                                        : enqueue_through_scratch(stream, t);
    /* The core takes a failed operation to have ended, and may reuse its memory. */
    if (status != DEVBUF_OK)
        clFinish(stream->queue);
    return status;
}

/* Drivers store one pattern at a time, so it is repeated to the widest that the range allows. A single byte stays as
 * it is, for memset. */
static size_t widen_pattern(const devbuf_op *op, size_t offset, uint8_t pattern[WIDEST_PATTERN])
{
    size_t size = op->pattern_size;
    memcpy(pattern, op->pattern, size);
    for (; size > 1 && size < WIDEST_PATTERN && (offset | op->size) % (2 * size) == 0; size *= 2)
        memcpy(pattern + size, pattern, size);
    return size;
}

static devbuf_status enqueue_fill(opencl_stream *stream, const devbuf_op *op)
{
    side dst = side_of(op->dst, op->dst_offset, 0);
    if (dst.offset % op->pattern_size != 0) /* a cl_mem wrapped at an odd offset */
        return DEVBUF_ERR_UNSUPPORTED;
    uint8_t pattern[WIDEST_PATTERN];
    size_t pattern_size = widen_pattern(op, dst.offset, pattern);
    cl_event *event;
    devbuf_status status = opencl_stream_reserve(stream, &event);
    if (status != DEVBUF_OK)
        return status;
    cl_int code =
        clEnqueueFillBuffer(stream->queue, dst.mem, pattern, pattern_size, dst.offset, op->size, 0, NULL, event);
    return opencl_stream_commit(stream, code, "clEnqueueFillBuffer");
}

devbuf_status opencl_enqueue(opencl_stream *stream, const devbuf_op *op, cl_bool blocking)
{
    const opencl_object *dst = op->dst, *src = op->src;
    transfer t = {.dst = side_of(dst, op->dst_offset, op->dst_pitch),
                  .src = side_of(src, op->src_offset, op->src_pitch),
                  .host = op->host,
                  .width = op->size,
                  .rows = 1,
                  .blocking = blocking};
    switch (op->kind) {
    case DEVBUF_OP_FILL:
        return enqueue_fill(stream, op);
    case DEVBUF_OP_WRITE_ROWS:
    case DEVBUF_OP_READ_ROWS:
    case DEVBUF_OP_COPY_ROWS:
        t.rows = op->rows;
        break;
    case DEVBUF_OP_WRITE:
    case DEVBUF_OP_READ:
    case DEVBUF_OP_COPY:
        break;
    default:
        return DEVBUF_ERR_UNSUPPORTED;
    }
    return dst && src && dst->root == src->root ? enqueue_inner_copy(stream, op, &t) : enqueue_transfer(stream, &t);
}
