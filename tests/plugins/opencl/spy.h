/* Intercepts the plugin's calls to the ICD loader; the test program must export its symbols for that. The spy counts
 * calls and references, makes calls fail, and makes the driver look like other devices. */
#ifndef TESTS_PLUGINS_OPENCL_SPY_H
#define TESTS_PLUGINS_OPENCL_SPY_H

#include <CL/cl.h>
#include <stdatomic.h>

typedef struct opencl_spy {
    /* References that have not been released yet. */
    atomic_int contexts, queues, mems, svm_blocks, events, mappings;

    /* Calls so far. */
    atomic_int writes, markers, finishes;

    /* The call that makes `fail_countdown` reach 0 gives `fail_code` and does nothing. Releases never fail. */
    atomic_int fail_countdown, fail_code;
    _Atomic(const char *) fail_only; /* if set, only calls of this name count */

    /* While this is set, every call that can fail does. */
    atomic_bool fails_all;

    /* The next write is reported to have ended with this status, while later commands succeed. */
    atomic_int next_write_status;

    /* If set, these replace the answers of clGetDeviceInfo. */
    _Atomic(const char *) version;
    _Atomic cl_device_type type;
    atomic_bool has_own_memory;
    _Atomic(const char *) uuid; /* 16 bytes; the device then also lists cl_khr_device_uuid */

    /* Makes mappings and SVM blocks start as badly as OpenCL allows: at odd multiples of 8 and of 128 bytes. */
    atomic_bool misaligns;
    _Atomic(void *) last_svm_block;
} opencl_spy;

extern opencl_spy spy;

/* Writes that this thread has enqueued. */
extern _Thread_local int spy_writes_here;

#endif
