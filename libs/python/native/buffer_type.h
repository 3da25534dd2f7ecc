/* The base class of Buffer: a handle with the buffer protocol, write() and read_into(). */
#ifndef LIBS_PYTHON_BUFFER_TYPE_H
#define LIBS_PYTHON_BUFFER_TYPE_H

#include "handle.h"

int dvp_buffer_type_init(PyObject *module);

#endif
