/* Stands between the plugin and the driver, real or simulated, to count the plugin's calls and to make them fail. The
 * test's own driver calls go past it. Functions are named as in cuda.h, such as "cuEventRecord". */
#ifndef TESTS_PLUGINS_CUDA_SPY_H
#define TESTS_PLUGINS_CUDA_SPY_H

#include <cuda.h>
#include <devbuf/devbuf.h>

/* Starts the driver, and routes this environment's later calls through the spy. No other thread may be using it. */
void spy_on(devbuf_env *env);

/* Sets the counts to zero, and cancels what the functions below have arranged. */
void spy_reset(void);

/* The calls of one function since spy_reset, or of all with NULL. */
uint64_t spy_calls(const char *function);

/* The nth call from now, counted from 1, gives `result` without reaching the driver. NULL counts every function but
 * those that only give something back. An `nth` of 0 cancels. Returns whether an earlier failure was still to come. */
bool spy_fail(const char *function, unsigned nth, CUresult result);

/* True once the failure that spy_fail arranged has happened. */
bool spy_has_failed(void);

/* Devices that are opened from now on read this attribute as 0. */
void spy_hide_attribute(CUdevice_attribute attribute);

/* `hook` runs before each call, on the calling thread. A result other than success takes the place of the call. */
typedef CUresult spy_hook(const char *function);
void spy_set_hook(spy_hook *hook);

#endif
