#include "arguments.h"

#include "error.h"

#include <devbuf/dlpack.h>

int dvp_to_u64(PyObject *object, void *out)
{
    PyObject *integer = PyNumber_Index(object);
    if (!integer)
        return 0;
    *(uint64_t *)out = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (!PyErr_Occurred())
        return 1;
    PyErr_Clear();
    dvp_raise(devbuf_fail(DEVBUF_ERR_RANGE, "a size, offset or count must be from 0 to 2**64 - 1"));
    return 0;
}

/* In a struct format, 'O' is a pointer to a Python object, and field names stand between colons. */
static bool holds_objects(const char *format)
{
    for (bool in_name = false; format && *format; format++) {
        in_name ^= *format == ':';
        if (*format == 'O' && !in_name)
            return true;
    }
    return false;
}

static int get_writable(PyObject *object, Py_buffer *out)
{
    if (PyObject_GetBuffer(object, out, PyBUF_WRITABLE | PyBUF_ND | PyBUF_FORMAT) < 0) {
        /* Types such as bfloat16 have bytes but no format. */
        PyErr_Clear();
        return PyObject_GetBuffer(object, out, PyBUF_WRITABLE) == 0;
    }
    if (!holds_objects(out->format))
        return 1;
    PyBuffer_Release(out);
    PyErr_SetString(PyExc_TypeError, "an array of Python objects cannot be overwritten with bytes");
    return 0;
}

int dvp_to_bytes(PyObject *object, Py_buffer *out, bool writable)
{
    if (PyObject_CheckBuffer(object))
        return writable ? get_writable(object, out) : PyObject_GetBuffer(object, out, PyBUF_SIMPLE) == 0;
    PyObject *module = PyImport_ImportModule("devbuf._importing");
    PyObject *tensor = module ? PyObject_CallMethod(module, "host_tensor", "(O)", object) : NULL;
    const int done = tensor && PyObject_GetBuffer(tensor, out, writable ? PyBUF_WRITABLE : PyBUF_SIMPLE) == 0;
    Py_XDECREF(tensor);
    Py_XDECREF(module);
    return done;
}

static void release_held_bytes(dvp_deferred *deferred)
{
    PyBuffer_Release(&((dvp_held_bytes *)deferred)->view);
    free(deferred);
}

dvp_held_bytes *dvp_hold_bytes(PyObject *object, bool writable)
{
    dvp_held_bytes *held = calloc(1, sizeof *held);
    if (!held)
        PyErr_NoMemory();
    if (!held || !dvp_to_bytes(object, &held->view, writable)) {
        free(held);
        return NULL;
    }
    held->deferred.run = release_held_bytes;
    return held;
}

void dvp_give_back_bytes(void *held)
{
    dvp_defer(held);
}

int dvp_to_integers(PyObject *object, void *address)
{
    dvp_integers *out = address;
    DVP_VIEW(view);
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO) < 0)
        return 0;
    const char *format = view.format ? view.format + strspn(view.format, "@=<") : "B";
    if (view.ndim != 1 || strlen(format) != 1 || !strchr("bhilqnBHILQN", *format) || view.itemsize > 8) {
        PyErr_Format(PyExc_TypeError, "expected a one-dimensional array of integers, not %d dimensions of format '%s'",
                     view.ndim, format);
        return 0;
    }
    out->count = (size_t)view.shape[0];
    out->values = calloc(out->count + 1, sizeof *out->values);
    if (!out->values) {
        PyErr_NoMemory();
        return 0;
    }
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow integer is copied to the low bytes");
    const uint64_t sign_bit = *format >= 'a' ? UINT64_C(1) << (8 * view.itemsize - 1) : 0;
    const Py_ssize_t stride = view.strides ? view.strides[0] : view.itemsize;
    for (size_t i = 0; i < out->count; i++) {
        memcpy(&out->values[i], (const char *)view.buf + (Py_ssize_t)i * stride, (size_t)view.itemsize);
        if (out->values[i] & sign_bit) {
            dvp_raise(devbuf_fail(DEVBUF_ERR_RANGE, "entry %zu of an array of indices is negative", i));
            return 0;
        }
    }
    return 1;
}

void dvp_integers_deinit(dvp_integers *integers)
{
    free(integers->values);
}

int dvp_to_dimensions(PyObject *tuple, int64_t *out)
{
    const Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank > DEVBUF_MAX_RANK)
        dvp_raise(devbuf_fail(DEVBUF_ERR_INVALID, "a tensor has at most %d dimensions", DEVBUF_MAX_RANK));
    for (Py_ssize_t i = 0; i < rank && !PyErr_Occurred(); i++)
        out[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? -1 : (int)rank;
}

PyObject *dvp_from_dimensions(const int64_t *dimensions, uint32_t rank)
{
    PyObject *tuple = PyTuple_New(rank);
    for (uint32_t i = 0; tuple && i < rank; i++) {
        PyObject *dimension = PyLong_FromLongLong(dimensions[i]);
        if (!dimension || PyTuple_SetItem(tuple, i, dimension) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}
