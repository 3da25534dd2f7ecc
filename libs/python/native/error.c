#include "error.h"

static PyObject *error_from_status;

int dvp_error_init(void)
{
    PyObject *errors = PyImport_ImportModule("devbuf._errors");
    error_from_status = errors ? PyObject_GetAttrString(errors, "from_status") : NULL;
    Py_XDECREF(errors);
    return error_from_status ? 0 : -1;
}

PyObject *dvp_raise(devbuf_status status)
{
    if (PyErr_Occurred())
        return NULL;
    const char *text = devbuf_last_error();
    PyObject *error = PyObject_CallFunction(error_from_status, "iN", (int)status,
                                            PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace"));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *dvp_none_or_raise(devbuf_status status)
{
    return status == DEVBUF_OK ? Py_NewRef(Py_None) : dvp_raise(status);
}

PyObject *dvp_text(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

void dvp_append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}
