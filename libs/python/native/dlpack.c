#include "dlpack.h"

#include "arguments.h"
#include "buffer.h"
#include "device.h"
#include "export.h"

#include <stdatomic.h>

#define VERSIONED "dltensor_versioned"
#define UNVERSIONED "dltensor"

/* Both forms contain a DLTensor, which is the end of dvb_dl_tensor. */
#define DL_TENSOR_SIZE (sizeof(dvb_dl_tensor) - offsetof(dvb_dl_tensor, data))

/* DLManagedTensor, of DLPack before 1.0. */
typedef struct unversioned_tensor {
    char dl_tensor[DL_TENSOR_SIZE];
    void *context;
    void (*deleter)(struct unversioned_tensor *self);
} unversioned_tensor;

/* A consumer that fails may call the deleter and still leave the capsule marked as unused, as PyTorch does for a device
 * that it lacks. So this struct lives until the capsule is gone too, and only the first deletion counts. */
typedef struct outgoing {
    dvb_dl_tensor versioned;
    unversioned_tensor unversioned;
    _Atomic(dvp_export *) export;
    atomic_int owners; /* the capsule, and the export until it ends */
} outgoing;

static void drop_owner(outgoing *tensor)
{
    if (--tensor->owners == 0)
        free(tensor);
}

static void delete_outgoing(outgoing *tensor)
{
    dvp_export *export = atomic_exchange(&tensor->export, NULL);
    if (!export)
        return;
    dvp_export_end(export);
    drop_owner(tensor);
}

static void delete_versioned(struct DLManagedTensorVersioned *self)
{
    delete_outgoing(((dvb_dl_tensor *)self)->context);
}

static void delete_unversioned(unversioned_tensor *self)
{
    delete_outgoing(self->context);
}

static void destroy_capsule(PyObject *capsule)
{
    outgoing *tensor = PyCapsule_GetContext(capsule);
    if (PyCapsule_IsValid(capsule, VERSIONED) || PyCapsule_IsValid(capsule, UNVERSIONED))
        delete_outgoing(tensor);
    drop_owner(tensor); /* NOLINT(clang-analyzer-unix.Malloc): the capsule is still an owner */
}

static PyObject *make_capsule(dvp_export *export, bool versioned, uint64_t flags)
{
    if (!versioned && (dvp_export_tensor(export)->flags & DEVBUF_TENSOR_READ_ONLY))
        return PyErr_Format(PyExc_BufferError, "the buffer is read-only, which DLPack before 1.0 cannot express");
    outgoing *tensor = malloc(sizeof *tensor);
    if (!tensor)
        return PyErr_NoMemory();
    *tensor = (outgoing){.versioned = *dvp_export_tensor(export),
                         .unversioned = {.context = tensor, .deleter = delete_unversioned},
                         .export = export,
                         .owners = 2};
    tensor->versioned.context = tensor;
    tensor->versioned.deleter = delete_versioned;
    tensor->versioned.flags |= flags;
    memcpy(tensor->unversioned.dl_tensor, (char *)&tensor->versioned + offsetof(dvb_dl_tensor, data), DL_TENSOR_SIZE);
    PyObject *capsule = versioned ? PyCapsule_New(&tensor->versioned, VERSIONED, destroy_capsule)
                                  : PyCapsule_New(&tensor->unversioned, UNVERSIONED, destroy_capsule);
    if (capsule)
        PyCapsule_SetContext(capsule, tensor);
    else
        free(tensor);
    return capsule;
}

static PyObject *dlpack_export(PyObject *module, PyObject *args)
{
    enum { DLPACK_IS_COPIED = 1 << 1 };
    PyObject *buffer;
    int versioned, copied;
    if (!PyArg_ParseTuple(args, "Opp", &buffer, &versioned, &copied))
        return NULL;
    dvp_export *export = dvp_export_begin(buffer);
    PyObject *capsule = export ? make_capsule(export, versioned, copied ? DLPACK_IS_COPIED : 0) : NULL;
    if (export && !capsule)
        dvp_export_end(export);
    return capsule;
}

/* devbuf deletes an imported tensor on any thread, and the producer's deleter may take the GIL. So devbuf gets a copy,
 * whose deleter defers the real one. */
typedef struct incoming {
    dvp_deferred deferred;
    dvb_dl_tensor copy;
    struct DLManagedTensorVersioned *versioned;
    unversioned_tensor *unversioned;
} incoming;

static void delete_incoming(dvp_deferred *deferred)
{
    incoming *tensor = (incoming *)deferred;
    devbuf_dlpack_delete(tensor->versioned);
    if (tensor->unversioned && tensor->unversioned->deleter)
        tensor->unversioned->deleter(tensor->unversioned);
    free(tensor);
}

static void defer_deletion(struct DLManagedTensorVersioned *self)
{
    dvp_defer(((dvb_dl_tensor *)self)->context);
}

static incoming *take_capsule(PyObject *capsule)
{
    const bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, UNVERSIONED)) {
        PyErr_SetString(PyExc_TypeError, "__dlpack__ did not return an unused DLPack capsule");
        return NULL;
    }
    incoming *tensor = calloc(1, sizeof *tensor);
    if (!tensor) {
        PyErr_NoMemory();
        return NULL;
    }
    if (versioned) {
        tensor->versioned = PyCapsule_GetPointer(capsule, VERSIONED);
        const dvb_dl_tensor *given = (dvb_dl_tensor *)tensor->versioned;
        memcpy(&tensor->copy, given, given->major == DVB_DL_MAJOR ? sizeof *given : offsetof(dvb_dl_tensor, flags));
    } else {
        tensor->unversioned = PyCapsule_GetPointer(capsule, UNVERSIONED);
        tensor->copy.major = DVB_DL_MAJOR;
        memcpy((char *)&tensor->copy + offsetof(dvb_dl_tensor, data), tensor->unversioned->dl_tensor, DL_TENSOR_SIZE);
    }
    tensor->deferred.run = delete_incoming;
    tensor->copy.context = tensor;
    tensor->copy.deleter = defer_deletion;
    PyCapsule_SetName(capsule, versioned ? "used_" VERSIONED : "used_" UNVERSIONED);
    return tensor;
}

static PyObject *dlpack_import(PyObject *module, PyObject *args)
{
    DVP_BORROW(device, dvp_device_kind);
    PyObject *out, *capsule;
    if (!PyArg_ParseTuple(args, "OO&O", &out, DVP_HANDLE(device), &capsule))
        return NULL;
    incoming *tensor = take_capsule(capsule);
    if (!tensor)
        return NULL;
    devbuf_tensor_layout layout = DEVBUF_INIT(devbuf_tensor_layout);
    devbuf_buffer *buffer = NULL;
    const devbuf_status status = DVP_WITHOUT_GIL(
        devbuf_dlpack_import(device.pointer, (struct DLManagedTensorVersioned *)&tensor->copy, &layout, &buffer));
    if (status != DEVBUF_OK) {
        dvp_defer(&tensor->deferred);
        return dvp_raise(status);
    }
    PyObject *result = Py_BuildValue(
        "(iii)NNK", layout.type.code, layout.type.bits, layout.type.lanes,
        dvp_from_dimensions(layout.shape, layout.rank),
        layout.strides ? dvp_from_dimensions(layout.strides, layout.rank) : Py_NewRef(Py_None), layout.offset);
    PyObject *filled = dvp_handle_fill(out, &dvp_buffer_kind, buffer, status);
    if (!filled)
        Py_CLEAR(result);
    Py_XDECREF(filled);
    return result;
}

PyMethodDef dvp_dlpack_functions[] = {
    {"dlpack_export", dlpack_export, METH_VARARGS, NULL},
    {"dlpack_import", dlpack_import, METH_VARARGS, NULL},
    {0},
};
