/* Controls of the simulated CUDA driver. Everything else is reached through cuda.h.
 *
 * The simulator is as late and as strict as the driver's contract allows. Work runs only when something forces it: a
 * synchronisation, a repeated query, or a full stream. Device addresses fault if the CPU touches them. What the
 * contract leaves undefined, such as freeing memory under pending work, is a violation and ends the process.
 *
 * The functions are weak, so that a program linked with them also starts on a real driver, or on the rehearsal's copy
 * of the simulator, which hides them. */
#ifndef TESTS_FAKE_CUDA_FAKE_CUDA_H
#define TESTS_FAKE_CUDA_FAKE_CUDA_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#define FAKE_CUDA_API __attribute__((weak))

typedef struct fake_cuda_settings {
    int driver_version;   /* as 12080; by default 13000, or the number in FAKE_CUDA_VERSION */
    int device_count;     /* 1 or 2; by default 2, or the number in FAKE_CUDA_DEVICES */
    uint64_t total_bytes; /* of each device */
    CUresult init_result;
    CUresult retain_result;
    const char *missing_function;
    bool no_peer_access, no_virtual_memory, no_host_register, no_read_only_register, no_host_mapping, no_rdma;
} fake_cuda_settings;

typedef struct fake_cuda_counts {
    uint64_t objects;        /* live retains, contexts, allocations, registrations, mappings, streams, events, graphs */
    uint64_t device_bytes;   /* of allocations, over all devices */
    uint64_t overhead_bytes; /* of device memory that events, streams and mappings take besides */
    uint64_t overhead_ns;    /* the assumed time to make and remove those, since the last fake_cuda_configure */
    uint64_t staged_peer_copies; /* that went through the host for lack of access, since then too */
    uint64_t pinned_bytes;
    uint64_t pending;    /* commands that have not run */
    uint64_t violations; /* while they are tolerated */
} fake_cuda_counts;

FAKE_CUDA_API fake_cuda_settings fake_cuda_defaults(void);

/* Starts over as a driver that has not been initialised. Nothing may be alive. */
FAKE_CUDA_API void fake_cuda_configure(const fake_cuda_settings *settings);

FAKE_CUDA_API fake_cuda_counts fake_cuda_count(void);

/* Calls since the last fake_cuda_configure, of one function by its name in cuda.h, or of all with NULL. */
FAKE_CUDA_API uint64_t fake_cuda_calls(const char *function);

/* The nth call from now, counted from 1, does nothing and gives `result`. NULL counts every function but those that
 * only give something back. A result that is fatal to a context also ends the current one. 0 cancels. Returns whether
 * an earlier failure was still to come. */
FAKE_CUDA_API bool fake_cuda_fail(const char *function, unsigned nth, CUresult result);

/* Puts a kernel on the stream that runs until fake_cuda_resume. Meanwhile, each call that may wait for the device
 * does: frees, unmaps, and copies of pageable memory behind the kernel. */
FAKE_CUDA_API void fake_cuda_hold(CUstream stream);
FAKE_CUDA_API void fake_cuda_resume(void);

/* Puts a kernel on the stream that ends its context with CUDA_ERROR_ILLEGAL_ADDRESS. */
FAKE_CUDA_API void fake_cuda_fault(CUstream stream);

/* Counts violations instead of aborting, until the next fake_cuda_configure. */
FAKE_CUDA_API void fake_cuda_tolerate_violations(void);

#endif
