#include "buffer.h"

#include "arguments.h"
#include "device.h"

#include <devbuf/file.h>

DVP_DEFINE_KIND(dvp_buffer_kind, "buffer", devbuf_buffer_release);

static PyObject *buffer_alloc(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    uint64_t size;
    devbuf_buffer_options options = DEVBUF_INIT(devbuf_buffer_options);
    if (!PyArg_ParseTuple(args, "OO&O&O&O&", &out, DVP_HANDLE(device), DVP_U64(size), DVP_U64(options.alignment),
                          DVP_U64(options.flags)))
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_buffer_alloc(device.pointer, size, &options, &buffer));
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

static PyObject *buffer_alloc_host(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    uint64_t size;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "OO&O&I", &out, DVP_HANDLE(device), DVP_U64(size), &flags))
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_buffer_alloc_host(device.pointer, size, flags, &buffer));
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

static PyObject *buffer_register(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out, *memory;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "OO&OI", &out, DVP_HANDLE(device), &memory, &flags))
        return NULL;
    dvp_held_bytes *held = dvp_hold_bytes(memory, !(flags & DEVBUF_HOST_READ_ONLY));
    if (!held)
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_buffer_register_host(
        device.pointer, held->view.buf, (uint64_t)held->view.len, flags, dvp_give_back_bytes, held, &buffer));
    if (status != DEVBUF_OK)
        dvp_give_back_bytes(held);
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

static PyObject *buffer_from_file(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    int fd;
    uint64_t offset, size;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "OO&iO&O&I", &out, DVP_HANDLE(device), &fd, DVP_U64(offset), DVP_U64(size), &flags))
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status =
        DVP_WITHOUT_GIL(devbuf_buffer_from_file(device.pointer, fd, offset, size, flags, &buffer));
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

static PyObject *buffer_view(PyObject *module, PyObject *args)
{
    DVP_BORROW(whole, dvp_buffer_kind);
    PyObject *out;
    uint64_t offset, size;
    if (!PyArg_ParseTuple(args, "OO&O&O&", &out, DVP_HANDLE(whole), DVP_U64(offset), DVP_U64(size)))
        return NULL;
    devbuf_buffer *view = NULL;
    const devbuf_status status = devbuf_buffer_view(whole.pointer, offset, size, &view);
    return dvp_handle_fill_in(whole.handle->region, whole.handle->region_offset + offset, out, &dvp_buffer_kind, view,
                              status);
}

static PyObject *buffer_describe(PyObject *module, PyObject *object)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    if (!dvp_borrow_begin(object, &buffer))
        return NULL;
    return Py_BuildValue("KKIN", devbuf_buffer_size(buffer.pointer), devbuf_buffer_flags(buffer.pointer),
                         devbuf_buffer_host_flags(buffer.pointer),
                         PyLong_FromVoidPtr(devbuf_buffer_host_pointer(buffer.pointer)));
}

static PyObject *buffer_native(PyObject *module, PyObject *object)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    if (!dvp_borrow_begin(object, &buffer))
        return NULL;
    devbuf_native native = DEVBUF_INIT(devbuf_native);
    const devbuf_status status = devbuf_buffer_native(buffer.pointer, &native);
    return status == DEVBUF_OK ? Py_BuildValue("KK", native.handle, native.offset) : dvp_raise(status);
}

static PyObject *buffer_set_label(PyObject *module, PyObject *args)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    const char *label;
    if (!PyArg_ParseTuple(args, "O&s", DVP_HANDLE(buffer), &label))
        return NULL;
    devbuf_buffer_set_label(buffer.pointer, label);
    return Py_NewRef(Py_None);
}

PyMethodDef dvp_buffer_functions[] = {
    {"buffer_alloc", buffer_alloc, METH_VARARGS, NULL},
    {"buffer_alloc_host", buffer_alloc_host, METH_VARARGS, NULL},
    {"buffer_register", buffer_register, METH_VARARGS, NULL},
    {"buffer_from_file", buffer_from_file, METH_VARARGS, NULL},
    {"buffer_view", buffer_view, METH_VARARGS, NULL},
    {"buffer_describe", buffer_describe, METH_O, NULL},
    {"buffer_native", buffer_native, METH_O, NULL},
    {"buffer_set_label", buffer_set_label, METH_VARARGS, NULL},
    {0},
};
