/* The blocking transfers. Writing and reading are methods, because a Python wrapper would double a small one's cost. */
#ifndef LIBS_PYTHON_TRANSFER_H
#define LIBS_PYTHON_TRANSFER_H

#include "handle.h"

extern PyMethodDef dvp_transfer_methods[];
extern PyMethodDef dvp_transfer_functions[];

#endif
