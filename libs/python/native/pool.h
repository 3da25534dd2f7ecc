/* Pools, and their sleep. */
#ifndef LIBS_PYTHON_POOL_H
#define LIBS_PYTHON_POOL_H

#include "handle.h"

extern const dvp_kind dvp_pool_kind;
extern PyMethodDef dvp_pool_functions[];

#endif
