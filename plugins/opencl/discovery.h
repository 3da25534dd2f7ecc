/* Finds the devices of every platform, and reads their properties. */
#ifndef PLUGINS_OPENCL_DISCOVERY_H
#define PLUGINS_OPENCL_DISCOVERY_H

#include "api.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_traits {
    char name[128];
    char version[128];
    uint64_t total_bytes, max_alloc_bytes;
    uint64_t alignment; /* in bytes */
    cl_uint compute_units;
    uint32_t type;        /* DEVBUF_DEVICE_* */
    uint8_t uuid[16];     /* zero without the extension cl_khr_device_uuid */
    bool is_cpu;          /* runs commands on host memory; false for a simulator, which claims every type at once */
    bool has_unified_svm; /* has fine-grain SVM, in physical memory that the host and the device share */
    bool has_system_svm;  /* all host memory is SVM, and not only that from clSVMAlloc */
} opencl_traits;

/* Lists the devices of all platforms, in an array that the caller frees. Fails with UNAVAILABLE if there is none. */
devbuf_status opencl_list_devices(devbuf_env *env, cl_device_id **ids, uint32_t *count);

devbuf_status opencl_read_traits(devbuf_env *env, cl_device_id id, opencl_traits *traits);

#pragma GCC visibility pop
#endif
