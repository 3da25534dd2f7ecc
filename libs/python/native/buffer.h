/* Making buffers of every kind, and asking about them. */
#ifndef LIBS_PYTHON_BUFFER_H
#define LIBS_PYTHON_BUFFER_H

#include "handle.h"

extern const dvp_kind dvp_buffer_kind;
extern PyMethodDef dvp_buffer_functions[];

#endif
