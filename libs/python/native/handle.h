/* The Python object that owns one devbuf handle. The classes of the Python layer derive from it.
 *
 * An object starts empty, and a native function that takes it as its first argument fills it. Native functions borrow
 * their other arguments. Closing a borrowed object only marks it, and the last borrower then releases the handle, so a
 * call that runs without the GIL never loses its handle to another thread. */
#ifndef LIBS_PYTHON_HANDLE_H
#define LIBS_PYTHON_HANDLE_H

#include "error.h"
#include "region.h"

typedef struct dvp_kind {
    const char *name;
    void (*release)(void *pointer); /* called without the GIL */
} dvp_kind;

typedef struct dvp_handle {
    PyObject ob_base;
    const dvp_kind *kind; /* NULL while it is empty */
    void *pointer;
    size_t borrowers;
    bool closed;
    dvp_region *region;     /* only for a pool, its blocks and a reserved buffer, and their views */
    uint64_t region_offset; /* where a buffer starts in its region */
    uint64_t gil_threshold; /* of a buffer, or 0 until its first transfer; see transfer.c */
} dvp_handle;

typedef struct dvp_borrow {
    const dvp_kind *kind;
    bool accepts_none;
    dvp_handle *handle;
    void *pointer;
    dvp_access *access;
} dvp_borrow;

extern PyTypeObject *dvp_handle_type;

/* Declare a borrow that ends with its scope. In PyArg_ParseTuple, "O&" with DVP_HANDLE(name) starts it. */
#define DVP_BORROW(name, of_kind) __attribute__((cleanup(dvp_borrow_end))) dvp_borrow name = {.kind = &(of_kind)}
#define DVP_BORROW_OR_NONE(name, of_kind)                                                                              \
    __attribute__((cleanup(dvp_borrow_end))) dvp_borrow name = {.kind = &(of_kind), .accepts_none = true}
#define DVP_HANDLE(name) dvp_borrow_begin, &(name)

/* Defines `variable`, a kind whose handles `release_function` releases. */
#define DVP_DEFINE_KIND(variable, kind_name, release_function)                                                         \
    static void variable##_release(void *pointer)                                                                      \
    {                                                                                                                  \
        release_function(pointer);                                                                                     \
    }                                                                                                                  \
    const dvp_kind variable = {.name = (kind_name), .release = variable##_release}

int dvp_handle_init(PyObject *module);

/* Finishes a call that makes a handle: raises if `status` is a failure, and otherwise gives `pointer` to the empty
 * object `out` and returns None. If `out` cannot take the pointer, it is released. */
PyObject *dvp_handle_fill(PyObject *out, const dvp_kind *kind, void *pointer, devbuf_status status);

/* The same for a handle that lies in `region`, which may be NULL, and which the object retains. */
PyObject *dvp_handle_fill_in(dvp_region *region, uint64_t region_offset, PyObject *out, const dvp_kind *kind,
                             void *pointer, devbuf_status status);

/* A converter for PyArg_ParseTuple: returns 1, or 0 with an exception if the object is closed or of another kind. */
int dvp_borrow_begin(PyObject *object, void *borrow);
void dvp_borrow_end(dvp_borrow *borrow);

/* Keeps these bytes of a borrowed buffer mapped until the borrow ends. Returns false with an exception. */
bool dvp_borrow_access(dvp_borrow *buffer, uint64_t offset, uint64_t size);

#endif
