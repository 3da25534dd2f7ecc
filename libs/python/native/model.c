#include "model.h"

#include "arguments.h"

#include <devbuf/weights.h>

DVP_DEFINE_KIND(dvp_model_kind, "model", devbuf_weights_release);

static PyObject *model_open(PyObject *module, PyObject *args)
{
    PyObject *out;
    const char *path;
    if (!PyArg_ParseTuple(args, "Oy", &out, &path))
        return NULL;
    devbuf_weights *weights = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_weights_open(path, &weights));
    return dvp_handle_fill(out, &dvp_model_kind, weights, status);
}

static PyObject *model_connect(PyObject *module, PyObject *args)
{
    PyObject *out;
    const char *socket;
    uint64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "OyO&", &out, &socket, DVP_U64(timeout_ns)))
        return NULL;
    devbuf_weights *weights = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_weights_connect(socket, timeout_ns, &weights));
    return dvp_handle_fill(out, &dvp_model_kind, weights, status);
}

static PyObject *model_tensors(PyObject *module, PyObject *object)
{
    DVP_BORROW(model, dvp_model_kind);
    PyObject *list = dvp_borrow_begin(object, &model) ? PyList_New(0) : NULL;
    devbuf_tensor_info info = DEVBUF_INIT(devbuf_tensor_info);
    for (size_t i = 0; list && devbuf_weights_get_tensor(model.pointer, i, &info) == DEVBUF_OK; i++)
        dvp_append(&list, Py_BuildValue("NsNK", dvp_text(info.name), info.dtype,
                                        dvp_from_dimensions(info.shape, info.rank), info.bytes));
    return list;
}

static PyObject *model_slice(PyObject *module, PyObject *args)
{
    DVP_BORROW(model, dvp_model_kind);
    uint64_t index, start, count;
    unsigned dimension;
    if (!PyArg_ParseTuple(args, "O&O&IO&O&", DVP_HANDLE(model), DVP_U64(index), &dimension, DVP_U64(start),
                          DVP_U64(count)))
        return NULL;
    uint64_t offset = 0;
    devbuf_rows rows;
    const devbuf_status status = devbuf_weights_slice(model.pointer, index, dimension, start, count, &offset, &rows);
    return status == DEVBUF_OK ? Py_BuildValue("KK", offset, rows.width * rows.count) : dvp_raise(status);
}

/* The recursion is bounded by DEVBUF_WEIGHTS_MAX_NESTING. */
static PyObject *value_to_object(const devbuf_value *value)
{
    switch (value->type) {
    case DEVBUF_VALUE_INT:
        return PyLong_FromLongLong(value->integer);
    case DEVBUF_VALUE_UINT:
        return PyLong_FromUnsignedLongLong((uint64_t)value->integer);
    case DEVBUF_VALUE_REAL:
        return PyFloat_FromDouble(value->real);
    case DEVBUF_VALUE_BOOL:
        return PyBool_FromLong(value->integer != 0);
    case DEVBUF_VALUE_TEXT:
        return PyUnicode_DecodeUTF8(value->text, (Py_ssize_t)value->length, "surrogateescape");
    default:
        break;
    }
    PyObject *list = PyList_New(0);
    for (uint64_t i = 0; list && i < value->length; i++) {
        devbuf_value element = DEVBUF_INIT(devbuf_value);
        const devbuf_status status = devbuf_value_element(value, i, &element);
        dvp_append(&list, status == DEVBUF_OK ? value_to_object(&element) : dvp_raise(status));
    }
    return list;
}

static PyObject *model_metadata(PyObject *module, PyObject *object)
{
    DVP_BORROW(model, dvp_model_kind);
    PyObject *pairs = dvp_borrow_begin(object, &model) ? PyList_New(0) : NULL;
    for (size_t i = 0; pairs; i++) {
        const char *key = NULL;
        devbuf_status status = DVP_WITHOUT_GIL(devbuf_weights_get_key(model.pointer, i, &key));
        if (status == DEVBUF_ERR_NOT_FOUND)
            break;
        devbuf_value value = DEVBUF_INIT(devbuf_value);
        if (status == DEVBUF_OK)
            status = devbuf_weights_get_value(model.pointer, key, &value);
        dvp_append(&pairs, status == DEVBUF_OK ? Py_BuildValue("NN", dvp_text(key), value_to_object(&value))
                                               : dvp_raise(status));
    }
    return pairs;
}

PyMethodDef dvp_model_functions[] = {
    {"model_open", model_open, METH_VARARGS, NULL},   {"model_connect", model_connect, METH_VARARGS, NULL},
    {"model_tensors", model_tensors, METH_O, NULL},   {"model_slice", model_slice, METH_VARARGS, NULL},
    {"model_metadata", model_metadata, METH_O, NULL}, {0},
};
