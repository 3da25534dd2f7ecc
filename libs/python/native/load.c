#include "load.h"

#include "arguments.h"
#include "buffer.h"
#include "buffer_list.h"
#include "copy_on_write.h"
#include "device.h"
#include "model.h"
#include "progress.h"

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "arrays of indices are passed on as they are");

static devbuf_buffer **make_slots(size_t count)
{
    devbuf_buffer **buffers = calloc(count + 1, sizeof *buffers);
    if (!buffers)
        PyErr_NoMemory();
    return buffers;
}

/* Gives each buffer to the matching object of the tuple `out`, and frees the array. */
static PyObject *fill_all(PyObject *out, devbuf_buffer **buffers, size_t count, devbuf_status status)
{
    if (status != DEVBUF_OK)
        dvp_raise(status);
    for (size_t i = 0; i < count; i++) {
        PyObject *object = PyErr_Occurred() ? NULL : PyTuple_GetItem(out, (Py_ssize_t)i);
        if (object)
            Py_XDECREF(dvp_handle_fill(object, &dvp_buffer_kind, buffers[i], DEVBUF_OK));
        else
            devbuf_buffer_release(buffers[i]);
    }
    free(buffers);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *model_load(PyObject *module, PyObject *args)
{
    DVP_BORROW(model, dvp_model_kind);
    DVP_BORROW(device, dvp_device_kind);
    DVP_INTEGERS(indices);
    PyObject *out;
    dvp_progress progress = {0};
    devbuf_weights_options options = DEVBUF_INIT(devbuf_weights_options);
    if (!PyArg_ParseTuple(args, "OO&O&O&O&O", &out, DVP_HANDLE(model), DVP_HANDLE(device), dvp_to_integers, &indices,
                          DVP_U64(options.file_flags), &progress.callback))
        return NULL;
    devbuf_buffer **buffers = make_slots(indices.count);
    if (!buffers)
        return NULL;
    dvp_progress_begin(&progress, &options);
    const devbuf_status status =
        devbuf_weights_load(model.pointer, device.pointer, indices.values, indices.count, &options, buffers);
    dvp_progress_end(&progress);
    return fill_all(out, buffers, indices.count, status);
}

static devbuf_status attach(devbuf_weights *weights, devbuf_device *device, const dvp_integers *indices,
                            devbuf_buffer **out)
{
    const devbuf_status status = devbuf_weights_attach(weights, device, indices->values, indices->count, out);
    for (size_t i = 0; i < indices->count && status == DEVBUF_OK; i++)
        dvp_allow_copy_on_write(out[i]);
    return status;
}

static PyObject *model_attach(PyObject *module, PyObject *args)
{
    DVP_BORROW(model, dvp_model_kind);
    DVP_BORROW(device, dvp_device_kind);
    DVP_INTEGERS(indices);
    PyObject *out;
    if (!PyArg_ParseTuple(args, "OO&O&O&", &out, DVP_HANDLE(model), DVP_HANDLE(device), dvp_to_integers, &indices))
        return NULL;
    devbuf_buffer **buffers = make_slots(indices.count);
    if (!buffers)
        return NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(attach(model.pointer, device.pointer, &indices, buffers));
    return fill_all(out, buffers, indices.count, status);
}

static PyObject *model_load_into(PyObject *module, PyObject *args)
{
    DVP_BORROW(model, dvp_model_kind);
    DVP_BUFFER_LIST(list);
    DVP_INTEGERS(indices);
    dvp_progress progress = {0};
    devbuf_weights_options options = DEVBUF_INIT(devbuf_weights_options);
    if (!PyArg_ParseTuple(args, "O&O&O&O&O", DVP_HANDLE(model), dvp_to_buffer_list, &list, dvp_to_integers, &indices,
                          DVP_U64(options.file_flags), &progress.callback))
        return NULL;
    if (indices.count != list.count)
        return PyErr_Format(PyExc_ValueError, "each buffer needs one index");
    dvp_progress_begin(&progress, &options);
    const devbuf_status status =
        devbuf_weights_load_into(model.pointer, list.buffers, indices.values, list.count, &options);
    dvp_progress_end(&progress);
    return PyErr_Occurred() ? NULL : dvp_none_or_raise(status);
}

static PyObject *model_file_buffer(PyObject *module, PyObject *args)
{
    DVP_BORROW(model, dvp_model_kind);
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    uint64_t index;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "OO&O&O&I", &out, DVP_HANDLE(model), DVP_HANDLE(device), DVP_U64(index), &flags))
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status =
        DVP_WITHOUT_GIL(devbuf_weights_file_buffer(model.pointer, device.pointer, index, flags, &buffer));
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

PyMethodDef dvp_load_functions[] = {
    {"model_load", model_load, METH_VARARGS, NULL},
    {"model_attach", model_attach, METH_VARARGS, NULL},
    {"model_load_into", model_load_into, METH_VARARGS, NULL},
    {"model_file_buffer", model_file_buffer, METH_VARARGS, NULL},
    {0},
};
