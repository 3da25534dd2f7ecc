/* The environment and its plugins. */
#ifndef LIBS_PYTHON_ENV_H
#define LIBS_PYTHON_ENV_H

#include "handle.h"

extern const dvp_kind dvp_env_kind;
extern PyMethodDef dvp_env_functions[];

#endif
