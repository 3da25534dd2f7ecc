#include "device.h"

#include "env.h"

#include <devbuf/device.h>

DVP_DEFINE_KIND(dvp_device_kind, "device", devbuf_device_release);

static PyObject *info_to_dict(const devbuf_device_info *info)
{
    return Py_BuildValue("{sNsNsKsKsKsKsKsIsIsIsy#}", "spec", dvp_text(info->spec), "name", dvp_text(info->name),
                         "total_bytes", info->total_bytes, "max_alloc_bytes", info->max_alloc_bytes, "alignment",
                         info->alignment, "page_size", info->page_size, "abilities", info->abilities, "ordinal",
                         info->index, "type", info->type, "dlpack_device_type", info->dlpack_device_type, "uuid",
                         info->uuid, (Py_ssize_t)sizeof info->uuid);
}

static PyObject *device_list(PyObject *module, PyObject *args)
{
    DVP_BORROW(env, dvp_env_kind);
    const char *backend;
    if (!PyArg_ParseTuple(args, "O&s", DVP_HANDLE(env), &backend))
        return NULL;
    uint32_t count = 0;
    devbuf_status status = DVP_WITHOUT_GIL(devbuf_device_count(env.pointer, backend, &count));
    PyObject *list = status == DEVBUF_OK ? PyList_New(0) : dvp_raise(status);
    for (uint32_t i = 0; list && i < count; i++) {
        devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
        status = DVP_WITHOUT_GIL(devbuf_device_describe(env.pointer, backend, i, &info));
        dvp_append(&list, status == DEVBUF_OK ? info_to_dict(&info) : dvp_raise(status));
    }
    return list;
}

static PyObject *device_open(PyObject *module, PyObject *args)
{
    DVP_BORROW(env, dvp_env_kind);
    PyObject *out;
    const char *spec;
    if (!PyArg_ParseTuple(args, "OO&s", &out, DVP_HANDLE(env), &spec))
        return NULL;
    devbuf_device *device = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_device_open(env.pointer, spec, &device));
    return dvp_handle_fill(out, &dvp_device_kind, device, status);
}

static PyObject *device_info(PyObject *module, PyObject *object)
{
    DVP_BORROW(device, dvp_device_kind);
    if (!dvp_borrow_begin(object, &device))
        return NULL;
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    const devbuf_status status = devbuf_device_get_info(device.pointer, &info);
    return status == DEVBUF_OK ? info_to_dict(&info) : dvp_raise(status);
}

static PyObject *device_counters(PyObject *module, PyObject *object)
{
    DVP_BORROW(device, dvp_device_kind);
    if (!dvp_borrow_begin(object, &device))
        return NULL;
    devbuf_device_counters counters = DEVBUF_INIT(devbuf_device_counters);
    const devbuf_status status = devbuf_device_get_counters(device.pointer, &counters);
    if (status != DEVBUF_OK)
        return dvp_raise(status);
    return Py_BuildValue("{sKsKsKsKsKsKsK}", "live_bytes", counters.live_bytes, "peak_live_bytes",
                         counters.peak_live_bytes, "host_bytes", counters.host_bytes, "staging_bytes",
                         counters.staging_bytes, "allocations", counters.allocations, "bytes_written",
                         counters.bytes_written, "bytes_read", counters.bytes_read);
}

static PyObject *device_free_bytes(PyObject *module, PyObject *object)
{
    DVP_BORROW(device, dvp_device_kind);
    if (!dvp_borrow_begin(object, &device))
        return NULL;
    uint64_t bytes = 0;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_device_free_bytes(device.pointer, &bytes));
    return status == DEVBUF_OK ? PyLong_FromUnsignedLongLong(bytes) : dvp_raise(status);
}

static PyObject *device_native(PyObject *module, PyObject *object)
{
    DVP_BORROW(device, dvp_device_kind);
    if (!dvp_borrow_begin(object, &device))
        return NULL;
    void *context = NULL, *native_device = NULL;
    const devbuf_status status = devbuf_device_native(device.pointer, &context, &native_device);
    return status == DEVBUF_OK ? Py_BuildValue("NN", PyLong_FromVoidPtr(context), PyLong_FromVoidPtr(native_device))
                               : dvp_raise(status);
}

PyMethodDef dvp_device_functions[] = {
    {"device_list", device_list, METH_VARARGS, NULL},
    {"device_open", device_open, METH_VARARGS, NULL},
    {"device_info", device_info, METH_O, NULL},
    {"device_counters", device_counters, METH_O, NULL},
    {"device_free_bytes", device_free_bytes, METH_O, NULL},
    {"device_native", device_native, METH_O, NULL},
    {0},
};
