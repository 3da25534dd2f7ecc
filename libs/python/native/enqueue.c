#include "enqueue.h"

#include "buffer.h"
#include "condition.h"
#include "queue.h"

static PyObject *queue_transfer(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(buffer, dvp_buffer_kind);
    uint64_t offset;
    PyObject *host;
    int to_host;
    if (!PyArg_ParseTuple(args, "O&O&O&Op", DVP_HANDLE(queue), DVP_HANDLE(buffer), DVP_U64(offset), &host, &to_host))
        return NULL;
    return dvp_queue_transfer(&queue, buffer.pointer, offset, host, to_host);
}

static PyObject *queue_fill(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(dst, dvp_buffer_kind);
    uint64_t offset, size;
    const char *pattern;
    Py_ssize_t pattern_size;
    if (!PyArg_ParseTuple(args, "O&O&O&O&y#", DVP_HANDLE(queue), DVP_HANDLE(dst), DVP_U64(offset), DVP_U64(size),
                          &pattern, &pattern_size))
        return NULL;
    devbuf_request request = {0};
    const devbuf_status status = DVP_WITHOUT_GIL(
        devbuf_queue_fill(dvp_queue_of(&queue), dst.pointer, offset, size, pattern, (size_t)pattern_size, &request));
    return dvp_queue_submitted(&queue, request, status);
}

static PyObject *queue_copy(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(dst, dvp_buffer_kind);
    DVP_BORROW(src, dvp_buffer_kind);
    uint64_t dst_offset, src_offset;
    devbuf_rows rows;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&(O&O&O&O&)", DVP_HANDLE(queue), DVP_HANDLE(dst), DVP_U64(dst_offset),
                          DVP_HANDLE(src), DVP_U64(src_offset), DVP_U64(rows.width), DVP_U64(rows.count),
                          DVP_U64(rows.dst_pitch), DVP_U64(rows.src_pitch)))
        return NULL;
    devbuf_request request = {0};
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_queue_copy_rows(dvp_queue_of(&queue), dst.pointer, dst_offset,
                                                                        src.pointer, src_offset, &rows, &request));
    return dvp_queue_submitted(&queue, request, status);
}

/* Entry i copies `common.rows` from byte src[i] * unit to byte dst[i] * unit, with widths[i] if there are widths. */
typedef struct batch {
    devbuf_rows_copy common;
    uint64_t unit;
    const dvp_integers *dst, *src, *widths;
} batch;

static devbuf_status enqueue_batch(devbuf_queue *queue, const batch *given, devbuf_request *out)
{
    const size_t count = given->dst->count;
    if (given->src->count != count || (given->widths && given->widths->count != count))
        return devbuf_fail(DEVBUF_ERR_INVALID, "the arrays of a batch differ in length: %zu and %zu", count,
                           given->src->count != count ? given->src->count : given->widths->count);
    devbuf_rows_copy *copies = calloc(count + 1, sizeof *copies);
    if (!copies)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no host memory for a batch of %zu copies", count);
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++) {
        devbuf_rows_copy *copy = &copies[i];
        *copy = given->common;
        if (given->widths)
            copy->rows.width = copy->rows.dst_pitch = copy->rows.src_pitch = given->widths->values[i];
        if (__builtin_mul_overflow(given->dst->values[i], given->unit, &copy->dst_offset) ||
            __builtin_mul_overflow(given->src->values[i], given->unit, &copy->src_offset))
            status = devbuf_fail(DEVBUF_ERR_RANGE, "entry %zu of the batch is outside its buffer", i);
    }
    if (status == DEVBUF_OK)
        status = devbuf_queue_copy_rows_batch(queue, copies, count, out);
    free(copies);
    return status;
}

static PyObject *queue_copy_batch(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(dst, dvp_buffer_kind);
    DVP_BORROW(src, dvp_buffer_kind);
    DVP_INTEGERS(dst_indices);
    DVP_INTEGERS(src_indices);
    DVP_INTEGERS(widths);
    batch given = {.dst = &dst_indices, .src = &src_indices};
    devbuf_rows *rows = &given.common.rows;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&(O&O&O&O&)|O&", DVP_HANDLE(queue), DVP_HANDLE(dst), dvp_to_integers,
                          &dst_indices, DVP_HANDLE(src), dvp_to_integers, &src_indices, DVP_U64(given.unit),
                          DVP_U64(rows->width), DVP_U64(rows->count), DVP_U64(rows->dst_pitch),
                          DVP_U64(rows->src_pitch), dvp_to_integers, &widths))
        return NULL;
    given.common.dst = dst.pointer;
    given.common.src = src.pointer;
    given.widths = widths.values ? &widths : NULL;
    devbuf_request request = {0};
    const devbuf_status status = DVP_WITHOUT_GIL(enqueue_batch(dvp_queue_of(&queue), &given, &request));
    return dvp_queue_submitted(&queue, request, status);
}

static PyObject *queue_mark(PyObject *module, PyObject *object)
{
    DVP_BORROW(queue, dvp_queue_kind);
    if (!dvp_borrow_begin(object, &queue))
        return NULL;
    devbuf_request request = {0};
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_queue_mark(dvp_queue_of(&queue), &request));
    return dvp_queue_submitted(&queue, request, status);
}

static PyObject *queue_after(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(condition, dvp_condition_kind);
    uint64_t value;
    if (!PyArg_ParseTuple(args, "O&O&O&", DVP_HANDLE(queue), DVP_HANDLE(condition), DVP_U64(value)))
        return NULL;
    const devbuf_request request = {.condition = condition.pointer, .value = value};
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_queue_after(dvp_queue_of(&queue), request)));
}

static PyObject *queue_signal(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(condition, dvp_condition_kind);
    uint64_t delta;
    if (!PyArg_ParseTuple(args, "O&O&O&", DVP_HANDLE(queue), DVP_HANDLE(condition), DVP_U64(delta)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_queue_signal(dvp_queue_of(&queue), condition.pointer, delta)));
}

static PyObject *queue_uses(PyObject *module, PyObject *args)
{
    DVP_BORROW(queue, dvp_queue_kind);
    DVP_BORROW(buffer, dvp_buffer_kind);
    if (!PyArg_ParseTuple(args, "O&O&", DVP_HANDLE(queue), DVP_HANDLE(buffer)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_queue_uses(dvp_queue_of(&queue), buffer.pointer)));
}

PyMethodDef dvp_enqueue_functions[] = {
    {"queue_transfer", queue_transfer, METH_VARARGS, NULL},
    {"queue_fill", queue_fill, METH_VARARGS, NULL},
    {"queue_copy", queue_copy, METH_VARARGS, NULL},
    {"queue_copy_batch", queue_copy_batch, METH_VARARGS, NULL},
    {"queue_mark", queue_mark, METH_O, NULL},
    {"queue_after", queue_after, METH_VARARGS, NULL},
    {"queue_signal", queue_signal, METH_VARARGS, NULL},
    {"queue_uses", queue_uses, METH_VARARGS, NULL},
    {0},
};
