#include "pool.h"

#include "buffer.h"
#include "device.h"
#include "queue.h"

#include <devbuf/pool.h>

DVP_DEFINE_KIND(dvp_pool_kind, "pool", devbuf_pool_release);

static PyObject *pool_create(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out;
    devbuf_pool_options options = DEVBUF_INIT(devbuf_pool_options);
    if (!PyArg_ParseTuple(args, "OO&O&O&I|y", &out, DVP_HANDLE(device), DVP_U64(options.limit),
                          DVP_U64(options.alignment), &options.flags, &options.trace_file))
        return NULL;
    dvp_region *region = dvp_region_create(0);
    if (!region)
        return NULL;
    devbuf_pool *pool = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_pool_create(device.pointer, &options, &pool));
    PyObject *result = dvp_handle_fill_in(region, 0, out, &dvp_pool_kind, pool, status);
    dvp_region_release(region);
    return result;
}

static PyObject *pool_alloc(PyObject *module, PyObject *args)
{
    DVP_BORROW(pool, dvp_pool_kind);
    DVP_BORROW_OR_NONE(queue, dvp_queue_kind);
    PyObject *out;
    uint64_t size;
    if (!PyArg_ParseTuple(args, "OO&O&O&", &out, DVP_HANDLE(pool), DVP_U64(size), DVP_HANDLE(queue)))
        return NULL;
    devbuf_buffer *block = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_pool_alloc(pool.pointer, size, dvp_queue_of(&queue), &block));
    return dvp_handle_fill_in(pool.handle->region, 0, out, &dvp_buffer_kind, block, status);
}

static PyObject *pool_trim(PyObject *module, PyObject *args)
{
    DVP_BORROW(pool, dvp_pool_kind);
    uint64_t keep_bytes;
    if (!PyArg_ParseTuple(args, "O&O&", DVP_HANDLE(pool), DVP_U64(keep_bytes)))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_pool_trim(pool.pointer, keep_bytes)));
}

static PyObject *pool_stats(PyObject *module, PyObject *object)
{
    DVP_BORROW(pool, dvp_pool_kind);
    if (!dvp_borrow_begin(object, &pool))
        return NULL;
    devbuf_pool_stats stats = DEVBUF_INIT(devbuf_pool_stats);
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_pool_get_stats(pool.pointer, &stats));
    if (status != DEVBUF_OK)
        return dvp_raise(status);
    return Py_BuildValue("{sKsKsKsKsKsKsKsK}", "live_bytes", stats.live_bytes, "peak_live_bytes", stats.peak_live_bytes,
                         "reserved_bytes", stats.reserved_bytes, "peak_reserved_bytes", stats.peak_reserved_bytes,
                         "largest_free_block", stats.largest_free_block, "live_blocks", stats.live_blocks,
                         "pending_bytes", stats.pending_bytes, "backend_allocations", stats.backend_allocations);
}

static PyObject *pool_sleep(PyObject *module, PyObject *args)
{
    DVP_BORROW(pool, dvp_pool_kind);
    DVP_BORROW_OR_NONE(backup, dvp_buffer_kind);
    int force;
    uint64_t timeout_ns;
    if (!PyArg_ParseTuple(args, "O&O&pO&", DVP_HANDLE(pool), DVP_HANDLE(backup), &force, DVP_U64(timeout_ns)))
        return NULL;
    dvp_region *region = pool.handle->region;
    if ((!force && dvp_region_check_unused(region, 0, UINT64_MAX) < 0) ||
        !dvp_borrow_access(&backup, 0, devbuf_buffer_size(backup.pointer)))
        return NULL;
    dvp_region_begin_unmap(region);
    const devbuf_status status = DVP_WITHOUT_GIL(devbuf_pool_sleep(pool.pointer, backup.pointer, timeout_ns));
    dvp_region_end_unmap(region);
    return dvp_none_or_raise(status);
}

static PyObject *pool_wake(PyObject *module, PyObject *object)
{
    DVP_BORROW(pool, dvp_pool_kind);
    if (!dvp_borrow_begin(object, &pool))
        return NULL;
    return dvp_none_or_raise(DVP_WITHOUT_GIL(devbuf_pool_wake(pool.pointer)));
}

PyMethodDef dvp_pool_functions[] = {
    {"pool_create", pool_create, METH_VARARGS, NULL},
    {"pool_alloc", pool_alloc, METH_VARARGS, NULL},
    {"pool_trim", pool_trim, METH_VARARGS, NULL},
    {"pool_stats", pool_stats, METH_O, NULL},
    {"pool_sleep", pool_sleep, METH_VARARGS, NULL},
    {"pool_wake", pool_wake, METH_O, NULL},
    {0},
};
