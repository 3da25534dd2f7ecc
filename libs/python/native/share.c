#include "share.h"

#include "buffer.h"
#include "condition.h"
#include "copy_on_write.h"
#include "device.h"
#include "env.h"

#include <devbuf/share.h>
#include <unistd.h>

static PyObject *shared_to_tuple(const devbuf_shared *shared, devbuf_status status)
{
    if (status != DEVBUF_OK)
        return dvp_raise(status);
    PyObject *tuple = Py_BuildValue("iy#", shared->fd, shared->description, (Py_ssize_t)sizeof shared->description);
    if (!tuple)
        close(shared->fd);
    return tuple;
}

static int to_shared(PyObject *tuple, void *out)
{
    devbuf_shared *shared = out;
    const char *description;
    Py_ssize_t size;
    if (!PyArg_Parse(tuple, "(iy#)", &shared->fd, &description, &size))
        return 0;
    if ((size_t)size != sizeof shared->description) {
        dvp_raise(
            devbuf_fail(DEVBUF_ERR_FORMAT, "a description has %zu bytes, not %zd", sizeof shared->description, size));
        return 0;
    }
    memcpy(shared->description, description, sizeof shared->description);
    return 1;
}

static PyObject *buffer_export(PyObject *module, PyObject *object)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    if (!dvp_borrow_begin(object, &buffer))
        return NULL;
    devbuf_shared shared = DEVBUF_INIT(devbuf_shared);
    return shared_to_tuple(&shared, DVP_WITHOUT_GIL(devbuf_buffer_export(buffer.pointer, 0, &shared)));
}

static PyObject *buffer_import(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    devbuf_shared shared = DEVBUF_INIT(devbuf_shared);
    if (!PyArg_ParseTuple(args, "OO&O&", &out, DVP_HANDLE(device), to_shared, &shared))
        return NULL;
    devbuf_buffer *buffer = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_buffer_import(device.pointer, &shared, &buffer));
    if (status == DEVBUF_OK)
        dvp_allow_copy_on_write(buffer);
    return dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
}

static PyObject *condition_export(PyObject *module, PyObject *object)
{
    DVP_BORROW(condition, dvp_condition_kind);
    if (!dvp_borrow_begin(object, &condition))
        return NULL;
    devbuf_shared shared = DEVBUF_INIT(devbuf_shared);
    return shared_to_tuple(&shared, DVP_WITHOUT_GIL(devbuf_condition_export(condition.pointer, &shared)));
}

static PyObject *condition_import(PyObject *module, PyObject *args)
{
    DVP_BORROW(env, dvp_env_kind);
    PyObject *out;
    devbuf_shared shared = DEVBUF_INIT(devbuf_shared);
    if (!PyArg_ParseTuple(args, "OO&O&", &out, DVP_HANDLE(env), to_shared, &shared))
        return NULL;
    devbuf_condition *condition = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_condition_import(env.pointer, &shared, &condition));
    return dvp_handle_fill(out, &dvp_condition_kind, condition, status);
}

PyMethodDef dvp_share_functions[] = {
    {"buffer_export", buffer_export, METH_O, NULL},
    {"buffer_import", buffer_import, METH_VARARGS, NULL},
    {"condition_export", condition_export, METH_O, NULL},
    {"condition_import", condition_import, METH_VARARGS, NULL},
    {0},
};
