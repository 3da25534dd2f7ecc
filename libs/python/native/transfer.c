#include "transfer.h"

#include "arguments.h"
#include "buffer.h"
#include "support/math.h"

enum { MAX_GIL_THRESHOLD = 4096 };

/* Parses (memory, /, offset=0) without building a tuple. */
static bool parse_offset(PyObject *const *args, Py_ssize_t positional, PyObject *keywords, uint64_t *offset)
{
    const Py_ssize_t named = keywords ? PyTuple_Size(keywords) : 0;
    if (positional < 1 || positional + named > 2 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), "offset") != 0)) {
        PyErr_SetString(PyExc_TypeError, "expected an array or bytes, and optionally an offset");
        return false;
    }
    *offset = 0;
    return positional + named == 1 || dvp_to_u64(args[1], offset);
}

/* The size from which a transfer releases the GIL. Releasing it costs more than a small memcpy, and up to 5 ms if
 * another thread takes it. A pool's block always releases it, because it may wait for the memory's prior use. */
static uint64_t gil_threshold(dvp_handle *buffer)
{
    if (buffer->gil_threshold)
        return buffer->gil_threshold;
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    uint64_t memcpy_below = 0;
    if (!buffer->region && devbuf_buffer_host_pointer(buffer->pointer) &&
        devbuf_device_get_info(devbuf_buffer_device(buffer->pointer), &info) == DEVBUF_OK)
        memcpy_below = dvb_min(dvb_min(info.put_threshold, info.get_threshold), MAX_GIL_THRESHOLD);
    buffer->gil_threshold = dvb_max(memcpy_below, 1);
    return buffer->gil_threshold;
}

static devbuf_status run_transfer(dvp_handle *buffer, uint64_t offset, void *host, uint64_t size, bool to_host)
{
    PyThreadState *saved = size < gil_threshold(buffer) ? NULL : PyEval_SaveThread();
    const devbuf_status status = to_host ? devbuf_buffer_read(host, buffer->pointer, offset, size)
                                         : devbuf_buffer_write(buffer->pointer, offset, host, size);
    if (saved)
        PyEval_RestoreThread(saved);
    return status;
}

static PyObject *transfer_with_host(PyObject *self, PyObject *const *args, Py_ssize_t positional, PyObject *keywords,
                                    bool to_host)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    DVP_VIEW(host);
    uint64_t offset;
    if (!parse_offset(args, positional, keywords, &offset) || !dvp_borrow_begin(self, &buffer) ||
        !dvp_to_bytes(args[0], &host, to_host) || !dvp_borrow_access(&buffer, offset, (uint64_t)host.len))
        return NULL;
    return dvp_none_or_raise(run_transfer(buffer.handle, offset, host.buf, (uint64_t)host.len, to_host));
}

static PyObject *buffer_write(PyObject *self, PyObject *const *args, Py_ssize_t positional, PyObject *keywords)
{
    return transfer_with_host(self, args, positional, keywords, false);
}

static PyObject *buffer_read_into(PyObject *self, PyObject *const *args, Py_ssize_t positional, PyObject *keywords)
{
    return transfer_with_host(self, args, positional, keywords, true);
}

static PyObject *buffer_read(PyObject *module, PyObject *args)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    uint64_t offset, size;
    if (!PyArg_ParseTuple(args, "O&O&O&", DVP_HANDLE(buffer), DVP_U64(offset), DVP_U64(size)) ||
        !dvp_borrow_access(&buffer, offset, size))
        return NULL;
    /* A size that the buffer cannot have is refused by the read, before any byte is written. */
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size > devbuf_buffer_size(buffer.pointer) ? 0 : (Py_ssize_t)size);
    if (!bytes)
        return NULL;
    const devbuf_status status = run_transfer(buffer.handle, offset, PyBytes_AsString(bytes), size, true);
    if (status == DEVBUF_OK)
        return bytes;
    Py_DECREF(bytes);
    return dvp_raise(status);
}

static PyObject *buffer_fill(PyObject *module, PyObject *args)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    uint64_t offset, size;
    const char *pattern;
    Py_ssize_t pattern_size;
    if (!PyArg_ParseTuple(args, "O&O&O&y#", DVP_HANDLE(buffer), DVP_U64(offset), DVP_U64(size), &pattern,
                          &pattern_size) ||
        !dvp_borrow_access(&buffer, offset, size))
        return NULL;
    return dvp_none_or_raise(
        DVP_WITHOUT_GIL(devbuf_buffer_fill(buffer.pointer, offset, size, pattern, (size_t)pattern_size)));
}

/* From the first row's start to the last one's end. If this wraps around, the copy is refused anyway. */
static uint64_t span(const devbuf_rows *rows, uint64_t pitch)
{
    return rows->count ? (rows->count - 1) * pitch + rows->width : 0;
}

static PyObject *buffer_copy(PyObject *module, PyObject *args)
{
    DVP_BORROW(dst, dvp_buffer_kind);
    DVP_BORROW(src, dvp_buffer_kind);
    uint64_t dst_offset, src_offset;
    devbuf_rows rows;
    if (!PyArg_ParseTuple(args, "O&O&O&O&(O&O&O&O&)", DVP_HANDLE(dst), DVP_U64(dst_offset), DVP_HANDLE(src),
                          DVP_U64(src_offset), DVP_U64(rows.width), DVP_U64(rows.count), DVP_U64(rows.dst_pitch),
                          DVP_U64(rows.src_pitch)) ||
        !dvp_borrow_access(&dst, dst_offset, span(&rows, rows.dst_pitch)) ||
        !dvp_borrow_access(&src, src_offset, span(&rows, rows.src_pitch)))
        return NULL;
    return dvp_none_or_raise(
        DVP_WITHOUT_GIL(devbuf_buffer_copy_rows(dst.pointer, dst_offset, src.pointer, src_offset, &rows)));
}

PyMethodDef dvp_transfer_methods[] = {
    {"write", (PyCFunction)(void (*)(void))buffer_write, METH_FASTCALL | METH_KEYWORDS,
     "write($self, data, /, offset=0)\n--\n\nCopies all bytes of an array to `offset`, and blocks until that is done."},
    {"read_into", (PyCFunction)(void (*)(void))buffer_read_into, METH_FASTCALL | METH_KEYWORDS,
     "read_into($self, out, /, offset=0)\n--\n\nFills an array with the bytes from `offset`, and blocks until that is "
     "done."},
    {0},
};

PyMethodDef dvp_transfer_functions[] = {
    {"buffer_read", buffer_read, METH_VARARGS, NULL},
    {"buffer_fill", buffer_fill, METH_VARARGS, NULL},
    {"buffer_copy", buffer_copy, METH_VARARGS, NULL},
    {0},
};
