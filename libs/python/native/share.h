/* Buffers and conditions as a descriptor and a description, for other processes. */
#ifndef LIBS_PYTHON_SHARE_H
#define LIBS_PYTHON_SHARE_H

#include "handle.h"

extern PyMethodDef dvp_share_functions[];

#endif
