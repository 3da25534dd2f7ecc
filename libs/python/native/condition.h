/* Conditions. */
#ifndef LIBS_PYTHON_CONDITION_H
#define LIBS_PYTHON_CONDITION_H

#include "handle.h"

extern const dvp_kind dvp_condition_kind;
extern PyMethodDef dvp_condition_functions[];

#endif
