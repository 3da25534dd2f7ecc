#include "export.h"

#include "arguments.h"
#include "buffer.h"

struct dvp_export {
    dvp_deferred deferred;
    struct DLManagedTensorVersioned *tensor;
    dvp_access *access;
};

typedef struct layout_storage {
    devbuf_tensor_layout layout;
    int64_t shape[DEVBUF_MAX_RANK], strides[DEVBUF_MAX_RANK];
} layout_storage;

static bool parse_layout(PyObject *tuple, layout_storage *out)
{
    devbuf_tensor_layout *layout = &out->layout;
    PyObject *shape, *strides;
    if (!PyArg_Parse(tuple, "((bbH)OOO&)", &layout->type.code, &layout->type.bits, &layout->type.lanes, &shape,
                     &strides, DVP_U64(layout->offset)))
        return false;
    const int rank = dvp_to_dimensions(shape, out->shape);
    if (rank < 0 || (strides != Py_None && dvp_to_dimensions(strides, out->strides) < 0))
        return false;
    layout->rank = (uint32_t)rank;
    layout->shape = out->shape;
    layout->strides = strides == Py_None ? NULL : out->strides;
    return true;
}

static void end_access(dvp_deferred *deferred)
{
    dvp_access_end(((dvp_export *)deferred)->access);
    free(deferred);
}

/* The CPU would fault on memory that is unmapped now or later. A GPU reports that as an error instead. */
static bool keep_mapped(dvp_export *export, const dvp_handle *buffer)
{
    if (!buffer->region || dvp_export_tensor(export)->device_type != DVB_DL_CPU)
        return true;
    export->access = dvp_access_begin(buffer->region, buffer->region_offset, devbuf_buffer_size(buffer->pointer));
    return export->access && dvp_region_check_mapped(buffer->region, buffer->pointer) == 0;
}

dvp_export *dvp_export_begin(PyObject *object)
{
    DVP_BORROW(buffer, dvp_buffer_kind);
    layout_storage storage = {.layout = DEVBUF_INIT(devbuf_tensor_layout)};
    PyObject *tuple = dvp_borrow_begin(object, &buffer) ? PyObject_CallMethod(object, "_layout", NULL) : NULL;
    const bool parsed = tuple && parse_layout(tuple, &storage);
    Py_XDECREF(tuple);
    if (!parsed)
        return NULL;
    dvp_export *export = calloc(1, sizeof *export);
    if (!export) {
        PyErr_NoMemory();
        return NULL;
    }
    export->deferred.run = end_access;
    if (devbuf_dlpack_export(buffer.pointer, &storage.layout, &export->tensor) != DEVBUF_OK)
        PyErr_Format(PyExc_BufferError, "%s", devbuf_last_error());
    else if (keep_mapped(export, buffer.handle))
        return export;
    dvp_export_end(export);
    return NULL;
}

const dvb_dl_tensor *dvp_export_tensor(const dvp_export *export)
{
    return (const dvb_dl_tensor *)export->tensor;
}

void dvp_export_end(dvp_export *export)
{
    devbuf_dlpack_delete(export->tensor);
    if (export->access)
        dvp_defer(&export->deferred);
    else
        free(export);
}
