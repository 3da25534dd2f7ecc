#include "buffer_list.h"

#include "buffer.h"

int dvp_to_buffer_list(PyObject *tuple, void *out)
{
    dvp_buffer_list *list = out;
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return 0;
    list->borrows = calloc((size_t)count + 1, sizeof *list->borrows);
    list->buffers = calloc((size_t)count + 1, sizeof *list->buffers);
    if (!list->borrows || !list->buffers) {
        PyErr_NoMemory();
        return 0;
    }
    list->count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        dvp_borrow *borrow = &list->borrows[i];
        borrow->kind = &dvp_buffer_kind;
        if (!dvp_borrow_begin(PyTuple_GetItem(tuple, i), borrow) ||
            !dvp_borrow_access(borrow, 0, devbuf_buffer_size(borrow->pointer)))
            return 0;
        list->buffers[i] = borrow->pointer;
    }
    return 1;
}

void dvp_buffer_list_deinit(dvp_buffer_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        dvp_borrow_end(&list->borrows[i]);
    free(list->borrows);
    free(list->buffers);
}
