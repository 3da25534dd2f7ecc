#include "buffer_type.h"

#include "buffer.h"
#include "deferred.h"
#include "export.h"
#include "transfer.h"

/* What a Py_buffer points to until it is released. */
typedef struct view_storage {
    dvp_export *export;
    Py_ssize_t shape_and_strides[];
} view_storage;

/* The struct module's name for a type, or NULL if it has none. */
static const char *format_of(devbuf_dlpack_type type)
{
    static const struct {
        uint8_t code, bits;
        const char *format;
    } formats[] = {
        {DVB_DL_UINT, 8, "B"},      {DVB_DL_UINT, 16, "H"},      {DVB_DL_UINT, 32, "I"},  {DVB_DL_UINT, 64, "L"},
        {DVB_DL_INT, 8, "b"},       {DVB_DL_INT, 16, "h"},       {DVB_DL_INT, 32, "i"},   {DVB_DL_INT, 64, "l"},
        {DVB_DL_FLOAT, 16, "e"},    {DVB_DL_FLOAT, 32, "f"},     {DVB_DL_FLOAT, 64, "d"}, {DVB_DL_BOOL, 8, "?"},
        {DVB_DL_COMPLEX, 64, "Zf"}, {DVB_DL_COMPLEX, 128, "Zd"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (formats[i].code == type.code && formats[i].bits == type.bits && type.lanes == 1)
            return formats[i].format;
    return NULL;
}

static void describe(const dvb_dl_tensor *tensor, view_storage *storage, Py_buffer *view)
{
    static char no_bytes;
    const Py_ssize_t item_size = tensor->type.bits * tensor->type.lanes / 8;
    *view = (Py_buffer){.buf = tensor->data ? tensor->data : &no_bytes,
                        .len = item_size,
                        .itemsize = item_size,
                        .readonly = (tensor->flags & DEVBUF_TENSOR_READ_ONLY) != 0,
                        .ndim = tensor->rank,
                        .format = (char *)format_of(tensor->type),
                        .shape = storage->shape_and_strides,
                        .strides = storage->shape_and_strides + tensor->rank,
                        .internal = storage};
    for (int i = 0; i < tensor->rank; i++) {
        view->shape[i] = tensor->shape[i];
        view->strides[i] = (Py_ssize_t)((size_t)tensor->strides[i] * (size_t)item_size);
        view->len = (Py_ssize_t)((size_t)view->len * (size_t)tensor->shape[i]);
    }
}

static bool asks(int flags, int request)
{
    return (flags & request) == request;
}

/* Why the consumer cannot have the view that it asks for, or NULL. */
static const char *refusal(const Py_buffer *view, int flags)
{
    if (asks(flags, PyBUF_WRITABLE) && view->readonly)
        return "the buffer is read-only";
    if (asks(flags, PyBUF_FORMAT) && !view->format)
        return "the buffer protocol has no name for this type; use DLPack, or view() for the bytes";
    if (((!asks(flags, PyBUF_STRIDES) || asks(flags, PyBUF_C_CONTIGUOUS)) && !PyBuffer_IsContiguous(view, 'C')) ||
        (asks(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F')) ||
        (asks(flags, PyBUF_ANY_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'A')))
        return "the tensor is not contiguous";
    return NULL;
}

static void release_view(PyObject *self, Py_buffer *view)
{
    view_storage *storage = view->internal;
    dvp_export_end(storage->export);
    free(storage);
    dvp_deferred_run();
}

static int get_view(PyObject *self, Py_buffer *view, int flags)
{
    view->obj = NULL;
    DVP_BORROW(buffer, dvp_buffer_kind);
    if (!dvp_borrow_begin(self, &buffer))
        return -1;
    if (!devbuf_buffer_host_pointer(buffer.pointer) && devbuf_buffer_size(buffer.pointer)) {
        PyErr_SetString(PyExc_BufferError, "the CPU cannot reach this memory; use read(), or copy it with to(\"cpu\")");
        return -1;
    }
    dvp_export *export = dvp_export_begin(self);
    if (!export)
        return -1;
    const dvb_dl_tensor *tensor = dvp_export_tensor(export);
    view_storage *storage = malloc(sizeof *storage + 2 * sizeof(Py_ssize_t) * (size_t)tensor->rank);
    if (!storage) {
        dvp_export_end(export);
        PyErr_NoMemory();
        return -1;
    }
    storage->export = export;
    describe(tensor, storage, view);
    const char *reason = refusal(view, flags);
    if (reason) {
        release_view(self, view);
        PyErr_SetString(PyExc_BufferError, reason);
        return -1;
    }
    if (!asks(flags, PyBUF_FORMAT))
        view->format = NULL;
    if (!asks(flags, PyBUF_STRIDES))
        view->strides = NULL;
    if (!asks(flags, PyBUF_ND)) {
        view->ndim = 1;
        view->shape = NULL;
    }
    view->obj = Py_NewRef(self);
    return 0;
}

int dvp_buffer_type_init(PyObject *module)
{
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, get_view},
        {Py_bf_releasebuffer, release_view},
        {Py_tp_methods, dvp_transfer_methods},
        {0},
    };
    static PyType_Spec spec = {
        .name = "devbuf._native.BufferBase", .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots};
    PyObject *type = PyType_FromSpecWithBases(&spec, (PyObject *)dvp_handle_type);
    const int result = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return result;
}
