/* A stand-in for the CUDA runtime API, to preload into PyTorch. NVIDIA's libcudart does not start on the simulated
 * driver, so this passes the calls that allocate, copy and capture straight to it. There is one GPU, and no kernel
 * runs. The runtime's streams, events and error numbers are the driver's. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

/* Makes a driver call as the runtime would, with the primary context current. */
#define DRIVER(call) (use_primary_context(), (cudaError_t)(call))

static CUcontext primary;

static void start(void)
{
    cuInit(0);
    cuDevicePrimaryCtxRetain(&primary, 0);
}

static void use_primary_context(void)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    CUcontext current = NULL;
    pthread_once(&started, start);
    if (cuCtxGetCurrent(&current) == CUDA_SUCCESS && !current)
        cuCtxSetCurrent(primary);
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

cudaError_t cudaPeekAtLastError(void)
{
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return DRIVER(cuDriverGetVersion(version));
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return DRIVER(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *device)
{
    return DRIVER(cuCtxGetDevice(device));
}

cudaError_t cudaSetDevice(int device)
{
    return DRIVER(device == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    *properties = (struct cudaDeviceProp){.major = 9,
                                          .warpSize = 32,
                                          .multiProcessorCount = 132,
                                          .maxThreadsPerBlock = 1024,
                                          .maxThreadsPerMultiProcessor = 2048};
    cudaError_t result = DRIVER(cuDeviceGetName(properties->name, sizeof properties->name, device));
    return result ? result : DRIVER(cuDeviceTotalMem(&properties->totalGlobalMem, device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return DRIVER(cuCtxSynchronize());
}

cudaError_t cudaMalloc(void **memory, size_t size)
{
    return DRIVER(cuMemAlloc((CUdeviceptr *)memory, size));
}

/* The real one waits for the device, which the simulator's cuMemFree does not. */
cudaError_t cudaFree(void *memory)
{
    cudaError_t result = cudaDeviceSynchronize();
    return result || !memory ? result : DRIVER(cuMemFree((uintptr_t)memory));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    return DRIVER(cuMemGetInfo(free_bytes, total_bytes));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    if (kind == cudaMemcpyHostToDevice)
        return DRIVER(cuMemcpyHtoDAsync((uintptr_t)dst, src, size, stream));
    if (kind == cudaMemcpyDeviceToHost)
        return DRIVER(cuMemcpyDtoHAsync(dst, (uintptr_t)src, size, stream));
    return DRIVER(cuMemcpyDtoDAsync((uintptr_t)dst, (uintptr_t)src, size, stream));
}

cudaError_t cudaMemsetAsync(void *dst, int value, size_t size, cudaStream_t stream)
{
    return DRIVER(cuMemsetD8Async((uintptr_t)dst, (unsigned char)value, size, stream));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest)
{
    *lowest = 0;
    *highest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    return DRIVER(cuStreamCreateWithPriority(stream, flags, priority));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return DRIVER(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return DRIVER(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return DRIVER(cuEventCreate(event, flags));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return DRIVER(cuEventRecord(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    return flags == cudaEventRecordDefault ? cudaEventRecord(event, stream) : cudaErrorNotSupported;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return DRIVER(cuEventQuery(event));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return DRIVER(cuEventDestroy(event));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return DRIVER(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    return DRIVER(cuStreamIsCapturing(stream, (CUstreamCaptureStatus *)status));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return DRIVER(cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    return DRIVER(cuStreamEndCapture(stream, graph));
}

/* The tests capture one graph at a time on a stream, so the stream's handle serves as the capture's id. */
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
                                     cudaGraph_t *graph, const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *dependency_count)
{
    if (graph || dependencies || edges || dependency_count)
        return cudaErrorNotSupported;
    if (id)
        *id = (uintptr_t)stream;
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    return DRIVER(cuGraphGetNodes(graph, nodes, count));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *replay, cudaGraph_t graph, unsigned long long flags)
{
    return DRIVER(cuGraphInstantiate(replay, graph, flags));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream)
{
    return DRIVER(cuGraphLaunch(replay, stream));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay)
{
    return DRIVER(cuGraphExecDestroy(replay));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    return DRIVER(cuGraphDestroy(graph));
}

/* PyTorch sets its random generator's state with a kernel whenever a capture begins. The tests draw no random numbers,
 * and one that relied on any other kernel would see wrong bytes. */
cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                             cudaStream_t stream)
{
    (void)function, (void)grid, (void)block, (void)arguments, (void)shared_bytes, (void)stream;
    return cudaSuccess;
}
