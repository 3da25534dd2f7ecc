/* Buffers of addresses, which grow and shrink in place. */
#ifndef LIBS_PYTHON_RESERVED_H
#define LIBS_PYTHON_RESERVED_H

#include "handle.h"

extern PyMethodDef dvp_reserved_functions[];

#endif
