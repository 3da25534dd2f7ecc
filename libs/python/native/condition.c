#include "condition.h"

#include "arguments.h"
#include "env.h"

#include <devbuf/condition.h>

DVP_DEFINE_KIND(dvp_condition_kind, "condition", devbuf_condition_release);

static PyObject *condition_create(PyObject *module, PyObject *args)
{
    DVP_BORROW(env, dvp_env_kind);
    PyObject *out;
    uint64_t initial;
    if (!PyArg_ParseTuple(args, "OO&O&", &out, DVP_HANDLE(env), DVP_U64(initial)))
        return NULL;
    devbuf_condition *condition = NULL;
    const devbuf_status status = devbuf_condition_create(env.pointer, initial, &condition);
    return dvp_handle_fill(out, &dvp_condition_kind, condition, status);
}

static PyObject *condition_value(PyObject *module, PyObject *object)
{
    DVP_BORROW(condition, dvp_condition_kind);
    if (!dvp_borrow_begin(object, &condition))
        return NULL;
    return PyLong_FromUnsignedLongLong(devbuf_condition_value(condition.pointer));
}

static PyObject *condition_test(PyObject *module, PyObject *args)
{
    DVP_BORROW(condition, dvp_condition_kind);
    uint64_t value;
    if (!PyArg_ParseTuple(args, "O&O&", DVP_HANDLE(condition), DVP_U64(value)))
        return NULL;
    bool met = false;
    const devbuf_status status = devbuf_condition_test(condition.pointer, value, &met);
    return status == DEVBUF_OK ? PyBool_FromLong(met) : dvp_raise(status);
}

static PyObject *condition_wait(PyObject *module, PyObject *args)
{
    DVP_BORROW(condition, dvp_condition_kind);
    uint64_t value, timeout_ns;
    if (!PyArg_ParseTuple(args, "O&O&O&", DVP_HANDLE(condition), DVP_U64(value), DVP_U64(timeout_ns)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_condition_wait(condition.pointer, value, timeout_ns)));
}

static PyObject *advance(PyObject *args, devbuf_status (*function)(devbuf_condition *, uint64_t))
{
    DVP_BORROW(condition, dvp_condition_kind);
    uint64_t amount;
    if (!PyArg_ParseTuple(args, "O&O&", DVP_HANDLE(condition), DVP_U64(amount)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(function(condition.pointer, amount)));
}

static PyObject *condition_signal(PyObject *module, PyObject *args)
{
    return advance(args, devbuf_condition_signal);
}

static PyObject *condition_set(PyObject *module, PyObject *args)
{
    return advance(args, devbuf_condition_set);
}

static PyObject *condition_fail(PyObject *module, PyObject *args)
{
    DVP_BORROW(condition, dvp_condition_kind);
    const char *reason;
    if (!PyArg_ParseTuple(args, "O&s", DVP_HANDLE(condition), &reason))
        return NULL;
    PyThreadState *saved = PyEval_SaveThread();
    devbuf_condition_fail_with(condition.pointer, DEVBUF_ERR_CANCELLED, reason);
    PyEval_RestoreThread(saved);
    return Py_NewRef(Py_None);
}

PyMethodDef dvp_condition_functions[] = {
    {"condition_create", condition_create, METH_VARARGS, NULL}, {"condition_value", condition_value, METH_O, NULL},
    {"condition_test", condition_test, METH_VARARGS, NULL},     {"condition_wait", condition_wait, METH_VARARGS, NULL},
    {"condition_signal", condition_signal, METH_VARARGS, NULL}, {"condition_set", condition_set, METH_VARARGS, NULL},
    {"condition_fail", condition_fail, METH_VARARGS, NULL},     {0},
};
