/* Opening a model, and reading its headers and metadata. */
#ifndef LIBS_PYTHON_MODEL_H
#define LIBS_PYTHON_MODEL_H

#include "handle.h"

extern const dvp_kind dvp_model_kind;
extern PyMethodDef dvp_model_functions[];

#endif
