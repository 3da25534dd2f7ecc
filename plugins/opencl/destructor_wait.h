/* Waits until the driver has destroyed a cl_mem, which can be later than the return of its last clReleaseMemObject. */
#ifndef PLUGINS_OPENCL_DESTRUCTOR_WAIT_H
#define PLUGINS_OPENCL_DESTRUCTOR_WAIT_H

#include "api.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_destructor_wait opencl_destructor_wait;

/* Call this while `mem` is still held. */
devbuf_status opencl_destructor_wait_create(devbuf_env *env, cl_mem mem, opencl_destructor_wait **out);

/* Blocks until the cl_mem is destroyed, or gives false after `timeout_ns`. Either way, it releases `wait`. */
bool opencl_destructor_wait_finish(opencl_destructor_wait *wait, uint64_t timeout_ns);

#pragma GCC visibility pop
#endif
