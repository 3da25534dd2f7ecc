#include "reserved.h"

#include "arguments.h"
#include "buffer.h"
#include "device.h"

static PyObject *buffer_reserve(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    uint64_t size;
    devbuf_buffer_options options = DEVBUF_INIT(devbuf_buffer_options);
    if (!PyArg_ParseTuple(args, "OO&O&O&", &out, DVP_HANDLE(device), DVP_U64(size), DVP_U64(options.alignment)))
        return NULL;
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    devbuf_status status = devbuf_device_get_info(device.pointer, &info);
    dvp_region *region = dvp_region_create(info.page_size);
    if (!region)
        return NULL;
    devbuf_buffer *buffer = NULL;
    if (status == DEVBUF_OK)
        status = DVP_WITHOUT_GIL(devbuf_buffer_reserve(device.pointer, size, &options, &buffer));
    PyObject *result = dvp_handle_fill_in(region, 0, out, &dvp_buffer_kind, buffer, status);
    dvp_region_release(region);
    return result;
}

static PyObject *buffer_commit(PyObject *module, PyObject *args)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    uint64_t offset, size;
    if (!PyArg_ParseTuple(args, "O&O&O&", DVP_HANDLE(buffer), DVP_U64(offset), DVP_U64(size)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_buffer_commit(buffer.pointer, offset, size)));
}

static PyObject *buffer_decommit(PyObject *module, PyObject *args)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    uint64_t offset, size;
    int force;
    if (!PyArg_ParseTuple(args, "O&O&O&p", DVP_HANDLE(buffer), DVP_U64(offset), DVP_U64(size), &force))
        return NULL;
    const dvp_handle *handle = buffer.handle;
    if (handle->region && !force && dvp_region_check_unused(handle->region, handle->region_offset + offset, size) < 0)
        return NULL;
    /* This never waits for queued work. Keeping the GIL means that no access can begin after the check. */
    return dvp_none_or_raise(devbuf_buffer_decommit(buffer.pointer, offset, size));
}

PyMethodDef dvp_reserved_functions[] = {
    {"buffer_reserve", buffer_reserve, METH_VARARGS, NULL},
    {"buffer_commit", buffer_commit, METH_VARARGS, NULL},
    {"buffer_decommit", buffer_decommit, METH_VARARGS, NULL},
    {0},
};
