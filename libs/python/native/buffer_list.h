/* A tuple of buffers, borrowed whole for a blocking call. */
#ifndef LIBS_PYTHON_BUFFER_LIST_H
#define LIBS_PYTHON_BUFFER_LIST_H

#include "handle.h"

typedef struct dvp_buffer_list {
    size_t count;
    dvp_borrow *borrows;
    devbuf_buffer **buffers;
} dvp_buffer_list;

#define DVP_BUFFER_LIST(name) __attribute__((cleanup(dvp_buffer_list_deinit))) dvp_buffer_list name = {0}

/* A converter for "O&". */
int dvp_to_buffer_list(PyObject *tuple, void *out);
void dvp_buffer_list_deinit(dvp_buffer_list *list);

#endif
