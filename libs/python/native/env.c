#include "env.h"

#include <devbuf/devbuf.h>

DVP_DEFINE_KIND(dvp_env_kind, "environment", devbuf_env_release);

static PyObject *version(PyObject *module, PyObject *unused)
{
    return dvp_text(devbuf_version());
}

static PyObject *parse_size(PyObject *module, PyObject *args)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    uint64_t size = 0;
    const devbuf_status status = devbuf_size_parse(text, &size);
    return status == DEVBUF_OK ? PyLong_FromUnsignedLongLong(size) : dvp_raise(status);
}

static PyObject *env_create(PyObject *module, PyObject *out)
{
    devbuf_env *env = NULL;
    devbuf_status status = DVP_WITHOUT_GIL(devbuf_env_create(NULL, &env));
    if (status == DEVBUF_OK)
        status = DVP_WITHOUT_GIL(devbuf_env_load_plugins(env, NULL));
    PyObject *result = dvp_handle_fill(out, &dvp_env_kind, env, status);
    if (status != DEVBUF_OK)
        devbuf_env_release(env);
    return result;
}

static PyObject *env_load_plugin(PyObject *module, PyObject *args)
{
    DVP_BORROW(env, dvp_env_kind);
    const char *file;
    if (!PyArg_ParseTuple(args, "O&y", DVP_HANDLE(env), &file))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_env_load_plugin(env.pointer, file)));
}

static PyObject *env_backends(PyObject *module, PyObject *object)
{
    DVP_BORROW(env, dvp_env_kind);
    PyObject *names = dvp_borrow_begin(object, &env) ? PyList_New(0) : NULL;
    devbuf_backend_info info = DEVBUF_INIT(devbuf_backend_info);
    for (size_t i = 0; names && devbuf_env_get_backend(env.pointer, i, &info) == DEVBUF_OK; i++)
        dvp_append(&names, dvp_text(info.name));
    return names;
}

static PyObject *env_failed_plugins(PyObject *module, PyObject *object)
{
    DVP_BORROW(env, dvp_env_kind);
    PyObject *failures = dvp_borrow_begin(object, &env) ? PyList_New(0) : NULL;
    devbuf_failed_plugin plugin = DEVBUF_INIT(devbuf_failed_plugin);
    for (size_t i = 0; failures && devbuf_env_get_failed_plugin(env.pointer, i, &plugin) == DEVBUF_OK; i++)
        dvp_append(&failures, Py_BuildValue("NN", dvp_text(plugin.file), dvp_text(plugin.reason)));
    return failures;
}

PyMethodDef dvp_env_functions[] = {
    {"version", version, METH_NOARGS, NULL},
    {"parse_size", parse_size, METH_VARARGS, NULL},
    {"env_create", env_create, METH_O, NULL},
    {"env_load_plugin", env_load_plugin, METH_VARARGS, NULL},
    {"env_backends", env_backends, METH_O, NULL},
    {"env_failed_plugins", env_failed_plugins, METH_O, NULL},
    {0},
};
