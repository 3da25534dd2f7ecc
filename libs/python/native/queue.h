/* A queue, and the host memory that its unfinished transfers use. */
#ifndef LIBS_PYTHON_QUEUE_H
#define LIBS_PYTHON_QUEUE_H

#include "arguments.h"
#include "handle.h"

#include <devbuf/queue.h>

typedef struct dvp_queue dvp_queue;

extern const dvp_kind dvp_queue_kind;
extern PyMethodDef dvp_queue_functions[];

int dvp_queue_init(void);

/* The devbuf queue of a borrow of dvp_queue_kind, or NULL if that took None. */
devbuf_queue *dvp_queue_of(const dvp_borrow *queue);

/* Finishes a call that enqueues: raises, or returns the request's value. */
PyObject *dvp_queue_submitted(const dvp_borrow *queue, devbuf_request request, devbuf_status status);

/* Enqueues a write or a read, and holds `host` until it has ended. */
PyObject *dvp_queue_transfer(const dvp_borrow *queue, devbuf_buffer *buffer, uint64_t offset, PyObject *host,
                             bool to_host);

#endif
