/* Writing a safetensors file. */
#ifndef LIBS_PYTHON_SAVE_H
#define LIBS_PYTHON_SAVE_H

#include "handle.h"

extern PyMethodDef dvp_save_functions[];

#endif
