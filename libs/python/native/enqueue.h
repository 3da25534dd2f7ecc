/* The work that a queue takes. A function that makes a request returns its value on the queue's condition. */
#ifndef LIBS_PYTHON_ENQUEUE_H
#define LIBS_PYTHON_ENQUEUE_H

#include "handle.h"

extern PyMethodDef dvp_enqueue_functions[];

#endif
