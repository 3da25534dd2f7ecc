/* Listing, opening and describing devices. */
#ifndef LIBS_PYTHON_DEVICE_H
#define LIBS_PYTHON_DEVICE_H

#include "handle.h"

extern const dvp_kind dvp_device_kind;
extern PyMethodDef dvp_device_functions[];

#endif
