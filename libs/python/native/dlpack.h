/* DLPack capsules in both directions, of version 1 and of the older form without a version. */
#ifndef LIBS_PYTHON_DLPACK_H
#define LIBS_PYTHON_DLPACK_H

#include "handle.h"

extern PyMethodDef dvp_dlpack_functions[];

#endif
