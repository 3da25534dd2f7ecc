/* Converters for the arguments that are not handles. Each returns 1, or 0 with an exception, as "O&" expects. */
#ifndef LIBS_PYTHON_ARGUMENTS_H
#define LIBS_PYTHON_ARGUMENTS_H

#include "deferred.h"

#include <stdint.h>

/* For "O&": an integer from 0 to 2**64 - 1. The format "K" would wrap a negative one around. */
#define DVP_U64(name) dvp_to_u64, &(name)
int dvp_to_u64(PyObject *object, void *out);

/* Declares a Py_buffer that is released at the end of its scope. */
#define DVP_VIEW(name) __attribute__((cleanup(PyBuffer_Release))) Py_buffer name = {0}

/* Gives the contiguous bytes of an object that has the buffer protocol, or that has DLPack and is in host memory. */
int dvp_to_bytes(PyObject *object, Py_buffer *out, bool writable);

/* The same bytes, held for devbuf until some thread gives them back. */
typedef struct dvp_held_bytes {
    dvp_deferred deferred;
    Py_buffer view;
} dvp_held_bytes;

dvp_held_bytes *dvp_hold_bytes(PyObject *object, bool writable);

/* A devbuf_release_fn for the result of dvp_hold_bytes. It needs no GIL. */
void dvp_give_back_bytes(void *held);

typedef struct dvp_integers {
    size_t count;
    uint64_t *values;
} dvp_integers;

/* Copies a one-dimensional array of any integer type, with any stride. Negative values are refused. */
#define DVP_INTEGERS(name) __attribute__((cleanup(dvp_integers_deinit))) dvp_integers name = {0}
int dvp_to_integers(PyObject *object, void *out);
void dvp_integers_deinit(dvp_integers *integers);

/* Copies a tuple of up to DEVBUF_MAX_RANK integers, and returns their number, or -1 with an exception. */
int dvp_to_dimensions(PyObject *tuple, int64_t *out);
PyObject *dvp_from_dimensions(const int64_t *dimensions, uint32_t rank);

#endif
