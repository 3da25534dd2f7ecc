/* The driver's functions, found at run time, and the meaning of its results. */
#ifndef PLUGINS_CUDA_DRIVER_H
#define PLUGINS_CUDA_DRIVER_H

#include "support/list.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <devbuf/backend.h>
#include <pthread.h>
#include <stdatomic.h>

/* Keeps the plugin to one exported symbol, however it is compiled. */
#pragma GCC visibility push(hidden)

/* The version picks both the symbol and its type, so neither a newer header nor a newer driver changes a signature.
 * Every 12.x driver has all of these. */
#define CUDA_FUNCTIONS(X)                                                                                              \
    X(DeviceGetCount, 2000)                                                                                            \
    X(DeviceGet, 2000)                                                                                                 \
    X(DeviceGetName, 2000)                                                                                             \
    X(DeviceGetUuid, 11040)                                                                                            \
    X(DeviceGetAttribute, 2000)                                                                                        \
    X(DeviceTotalMem, 3020)                                                                                            \
    X(DeviceCanAccessPeer, 4000)                                                                                       \
    X(DevicePrimaryCtxRetain, 7000)                                                                                    \
    X(DevicePrimaryCtxRelease, 11000)                                                                                  \
    X(CtxPushCurrent, 4000)                                                                                            \
    X(CtxPopCurrent, 4000)                                                                                             \
    X(CtxGetCurrent, 4000)                                                                                             \
    X(CtxGetDevice, 2000)                                                                                              \
    X(CtxEnablePeerAccess, 4000)                                                                                       \
    X(ThreadExchangeStreamCaptureMode, 10010)                                                                          \
    X(MemGetInfo, 3020)                                                                                                \
    X(MemAlloc, 3020)                                                                                                  \
    X(MemFree, 3020)                                                                                                   \
    X(MemHostAlloc, 2020)                                                                                              \
    X(MemFreeHost, 2000)                                                                                               \
    X(MemHostRegister, 6050)                                                                                           \
    X(MemHostUnregister, 4000)                                                                                         \
    X(MemHostGetDevicePointer, 3020)                                                                                   \
    X(PointerGetAttributes, 7000)                                                                                      \
    X(MemGetAllocationGranularity, 10020)                                                                              \
    X(MemAddressReserve, 10020)                                                                                        \
    X(MemAddressFree, 10020)                                                                                           \
    X(MemCreate, 10020)                                                                                                \
    X(MemRelease, 10020)                                                                                               \
    X(MemMap, 10020)                                                                                                   \
    X(MemUnmap, 10020)                                                                                                 \
    X(MemSetAccess, 10020)                                                                                             \
    X(MemExportToShareableHandle, 10020)                                                                               \
    X(MemImportFromShareableHandle, 10020)                                                                             \
    X(MemcpyHtoDAsync, 3020)                                                                                           \
    X(MemcpyDtoHAsync, 3020)                                                                                           \
    X(MemcpyDtoDAsync, 3020)                                                                                           \
    X(MemcpyPeerAsync, 4000)                                                                                           \
    X(Memcpy2DAsync, 3020)                                                                                             \
    X(MemsetD8Async, 3020)                                                                                             \
    X(MemsetD16Async, 3020)                                                                                            \
    X(MemsetD32Async, 3020)                                                                                            \
    X(MemsetD2D32Async, 3020)                                                                                          \
    X(StreamCreateWithPriority, 5050)                                                                                  \
    X(StreamDestroy, 4000)                                                                                             \
    X(StreamGetCtx, 9020)                                                                                              \
    X(StreamIsCapturing, 10000)                                                                                        \
    X(StreamSynchronize, 2000)                                                                                         \
    X(StreamWaitEvent, 3020)                                                                                           \
    X(EventCreate, 2000)                                                                                               \
    X(EventDestroy, 4000)                                                                                              \
    X(EventElapsedTime, 2000)                                                                                          \
    X(EventRecord, 2000)                                                                                               \
    X(EventQuery, 2000)

/* The backend's state, one for each environment. */
typedef struct cuda_driver {
    devbuf_env *env;
    pthread_mutex_t start_lock;
    atomic_long started_by; /* a process id; 0 until the functions below are filled */

    pthread_mutex_t peer_lock; /* guards `peer_pairs`, and is never held across a driver call */
    dvb_list peer_pairs;       /* see peer.c */

    PFN_cuGetErrorName_v6000 GetErrorName;
#define CUDA_MEMBER(name, version) PFN_cu##name##_v##version name;
    CUDA_FUNCTIONS(CUDA_MEMBER)
#undef CUDA_MEMBER

    /* Older drivers lack these. At most one form of the batch copy is set. */
    PFN_cuStreamGetGreenCtx_v12040 StreamGetGreenCtx;
    PFN_cuMemcpyBatchAsync_v12080 MemcpyBatchAsync12;
    PFN_cuMemcpyBatchAsync_v13000 MemcpyBatchAsync13;
} cuda_driver;

/* Does not load the driver yet. */
cuda_driver *cuda_driver_create(devbuf_env *env);
void cuda_driver_destroy(void *driver);

/* Opens and initialises the driver, once. UNAVAILABLE says why there is none. */
devbuf_status cuda_driver_start(cuda_driver *cu);

/* The result's name, or its number where the driver has no name for it. */
typedef struct cuda_result_name {
    char text[64];
} cuda_result_name;
cuda_result_name cuda_name(const cuda_driver *cu, CUresult result);

/* True for the results after which a context takes no more work. */
bool cuda_is_fatal(CUresult result);

/* OK for success; otherwise sets the last error to "cannot <action> (<result>)". */
devbuf_status cuda_status(const cuda_driver *cu, CUresult result, const char *action);

/* For a stream that the driver cannot wait for. No memory can be proved idle any more, so the device counts as lost. */
devbuf_status cuda_cannot_wait(const cuda_driver *cu, CUresult result);

/* Sets the last error for a failed malloc. */
static inline devbuf_status cuda_no_host_memory(const cuda_driver *cu)
{
    devbuf_backend_fail(cu->env, DEVBUF_ERR_NO_MEMORY, "out of host memory");
    return DEVBUF_ERR_NO_MEMORY;
}

/* A scope surrounds driver calls on a context. Entering it makes the context current, and relaxes the thread's capture
 * mode so that no call can invalidate a graph capture elsewhere. Leaving it puts both back as they were. */
typedef struct cuda_scope {
    const cuda_driver *cu;
    CUstreamCaptureMode mode;
    bool relaxed, pushed;
} cuda_scope;

/* `context` may be NULL. Leave the scope whether or not this succeeds. */
CUresult cuda_enter(cuda_scope *scope, const cuda_driver *cu, CUcontext context);
void cuda_leave(cuda_scope *scope);

#pragma GCC visibility pop
#endif
