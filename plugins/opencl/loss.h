/* Tells a lost device from a failed command. OpenCL has no error code for the first: once a command has been
 * terminated, its context may or may not go on working, and only trying it shows which. */
#ifndef PLUGINS_OPENCL_LOSS_H
#define PLUGINS_OPENCL_LOSS_H

#include "context.h"

#pragma GCC visibility push(hidden)

/* The status for the code with which a command was refused or has ended. It is DEVICE_LOST in place of DRIVER if a
 * small command on a new command queue fails too. Finding that out can block for up to a second. */
devbuf_status opencl_diagnose(opencl_context *context, cl_int code);

/* As opencl_check, for a call that works on a command queue, with the status from opencl_diagnose. */
devbuf_status opencl_check_command(opencl_context *context, cl_int code, const char *call);

#pragma GCC visibility pop
#endif
