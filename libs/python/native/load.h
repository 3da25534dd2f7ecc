/* Turning a model's tensors into buffers. */
#ifndef LIBS_PYTHON_LOAD_H
#define LIBS_PYTHON_LOAD_H

#include "handle.h"

extern PyMethodDef dvp_load_functions[];

#endif
