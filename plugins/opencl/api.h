/* The version of the OpenCL API that the plugin is written for. Include this instead of <CL/cl.h>. */
#ifndef PLUGINS_OPENCL_API_H
#define PLUGINS_OPENCL_API_H

/* Only svm.c calls functions of 2.0, and it looks them up at run time. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl.h>
#include <devbuf/backend.h>

#endif
