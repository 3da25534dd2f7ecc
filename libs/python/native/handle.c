#include "handle.h"

#include "deferred.h"

PyTypeObject *dvp_handle_type;

static void release_pointer(const dvp_kind *kind, void *pointer)
{
    PyThreadState *saved = PyEval_SaveThread();
    kind->release(pointer);
    PyEval_RestoreThread(saved);
    dvp_deferred_run();
}

static void release_if_closed_and_unused(dvp_handle *handle)
{
    void *pointer = handle->pointer;
    if (!handle->closed || handle->borrowers || !pointer)
        return;
    handle->pointer = NULL;
    dvp_region_release(handle->region);
    handle->region = NULL;
    release_pointer(handle->kind, pointer);
}

PyObject *dvp_handle_fill_in(dvp_region *region, uint64_t region_offset, PyObject *out, const dvp_kind *kind,
                             void *pointer, devbuf_status status)
{
    if (status != DEVBUF_OK)
        return dvp_raise(status);
    dvp_handle *handle = (dvp_handle *)out;
    if (!PyObject_TypeCheck(out, dvp_handle_type) || handle->kind || handle->closed) {
        release_pointer(kind, pointer);
        return PyErr_Format(PyExc_TypeError, "a new %s needs a new object", kind->name);
    }
    handle->kind = kind;
    handle->pointer = pointer;
    handle->region = dvp_region_retain(region);
    handle->region_offset = region_offset;
    return Py_NewRef(Py_None);
}

PyObject *dvp_handle_fill(PyObject *out, const dvp_kind *kind, void *pointer, devbuf_status status)
{
    return dvp_handle_fill_in(NULL, 0, out, kind, pointer, status);
}

int dvp_borrow_begin(PyObject *object, void *address)
{
    dvp_borrow *borrow = address;
    if (object == Py_None && borrow->accepts_none)
        return 1;
    dvp_handle *handle = (dvp_handle *)object;
    if (!PyObject_TypeCheck(object, dvp_handle_type) || (handle->kind && handle->kind != borrow->kind)) {
        PyErr_Format(PyExc_TypeError, "expected a devbuf %s, not %R", borrow->kind->name, Py_TYPE(object));
        return 0;
    }
    if (handle->closed || !handle->pointer) {
        const char *state = handle->closed ? "closed" : "empty: make it with a method of a device, not with its class";
        dvp_raise(devbuf_fail(DEVBUF_ERR_INVALID, "the %s is %s", borrow->kind->name, state));
        return 0;
    }
    Py_INCREF(object);
    handle->borrowers++;
    borrow->handle = handle;
    borrow->pointer = handle->pointer;
    return 1;
}

void dvp_borrow_end(dvp_borrow *borrow)
{
    if (!borrow->handle)
        return;
    dvp_access_end(borrow->access);
    borrow->handle->borrowers--;
    release_if_closed_and_unused(borrow->handle);
    Py_DECREF((PyObject *)borrow->handle);
}

bool dvp_borrow_access(dvp_borrow *buffer, uint64_t offset, uint64_t size)
{
    if (!buffer->handle || !buffer->handle->region)
        return true;
    buffer->access = dvp_access_begin(buffer->handle->region, buffer->handle->region_offset + offset, size);
    return buffer->access != NULL;
}

static void close_handle(dvp_handle *handle)
{
    handle->closed = true;
    release_if_closed_and_unused(handle);
}

static PyObject *handle_close(PyObject *self, PyObject *unused)
{
    close_handle((dvp_handle *)self);
    return Py_NewRef(Py_None);
}

static PyObject *handle_enter(PyObject *self, PyObject *unused)
{
    return Py_NewRef(self);
}

static PyObject *handle_is_closed(PyObject *self, void *unused)
{
    const dvp_handle *handle = (dvp_handle *)self;
    return PyBool_FromLong(handle->closed || !handle->pointer);
}

/* In a forked child an inherited handle is useless, and needs no release. This swaps it for a working one. */
static PyObject *handle_replace_inherited(PyObject *self, PyObject *other)
{
    dvp_handle *handle = (dvp_handle *)self, *source = (dvp_handle *)other;
    if (!PyObject_TypeCheck(other, dvp_handle_type) || source == handle || source->kind != handle->kind ||
        source->borrowers || !source->pointer)
        return PyErr_Format(PyExc_TypeError, "the replacement must be an unused object of the same kind");
    handle->pointer = source->pointer;
    source->pointer = NULL;
    return Py_NewRef(Py_None);
}

static void handle_dealloc(PyObject *self)
{
    close_handle((dvp_handle *)self);
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

int dvp_handle_init(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"close", handle_close, METH_NOARGS,
         "close($self, /)\n--\n\nReleases the handle now. What was made from it stays valid."},
        {"__enter__", handle_enter, METH_NOARGS, NULL},
        {"__exit__", handle_close, METH_VARARGS, NULL},
        {"_replace_inherited", handle_replace_inherited, METH_O, NULL},
        {0},
    };
    static PyGetSetDef properties[] = {{.name = "closed", .get = handle_is_closed}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_new, PyType_GenericNew},
        {Py_tp_dealloc, handle_dealloc},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {0},
    };
    static PyType_Spec spec = {.name = "devbuf._native.Handle",
                               .basicsize = sizeof(dvp_handle),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                               .slots = slots};
    dvp_handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return dvp_handle_type ? PyModule_AddType(module, dvp_handle_type) : -1;
}
