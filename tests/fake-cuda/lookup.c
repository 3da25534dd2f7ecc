/* Versions, the names of results, and cuGetProcAddress. */
#include "copy.h"

#include <string.h>

typedef void any_function(void);

/* Stands for a signature that the real driver has and the simulator lacks. Whoever gets it asked for the wrong one. */
static CUresult other_signature(void)
{
    return violation("a function was looked up with a version that selects another signature");
}

static const struct entry {
    const char *name;
    int since;
    any_function *function;
} entries[] = {
/* clang-format off */
#define ENTRY(text, version, address) {.name = (text), .since = (version), .function = (any_function *)(address)}
#define HAS(name, since) ENTRY(#name, since, name)
#define OTHER(name, since) ENTRY(#name, since, other_signature)
    HAS(cuInit, 2000), HAS(cuDriverGetVersion, 2020), HAS(cuGetErrorName, 6000), HAS(cuGetErrorString, 6000),
    OTHER(cuGetProcAddress, 11030), HAS(cuGetProcAddress, 12000),

    HAS(cuDeviceGetCount, 2000), HAS(cuDeviceGet, 2000), HAS(cuDeviceGetName, 2000), HAS(cuDeviceGetAttribute, 2000),
    OTHER(cuDeviceGetUuid, 9020), HAS(cuDeviceGetUuid, 11040),
    OTHER(cuDeviceTotalMem, 2000), HAS(cuDeviceTotalMem, 3020),
    HAS(cuDeviceCanAccessPeer, 4000), HAS(cuDevicePrimaryCtxRetain, 7000), HAS(cuDevicePrimaryCtxGetState, 7000),
    OTHER(cuDevicePrimaryCtxRelease, 7000), HAS(cuDevicePrimaryCtxRelease, 11000),

    OTHER(cuCtxCreate, 2000), HAS(cuCtxCreate, 12050),
    OTHER(cuCtxDestroy, 2000), HAS(cuCtxDestroy, 4000),
    OTHER(cuCtxPushCurrent, 2000), HAS(cuCtxPushCurrent, 4000),
    OTHER(cuCtxPopCurrent, 2000), HAS(cuCtxPopCurrent, 4000),
    HAS(cuCtxGetDevice, 2000), OTHER(cuCtxGetDevice, 13000),
    HAS(cuCtxSynchronize, 2000), OTHER(cuCtxSynchronize, 13000),
    HAS(cuCtxGetCurrent, 4000), HAS(cuCtxSetCurrent, 4000), HAS(cuCtxEnablePeerAccess, 4000),

    OTHER(cuMemGetInfo, 2000), HAS(cuMemGetInfo, 3020),
    OTHER(cuMemAlloc, 2000), HAS(cuMemAlloc, 3020),
    OTHER(cuMemFree, 2000), HAS(cuMemFree, 3020),
    OTHER(cuMemHostRegister, 4000), HAS(cuMemHostRegister, 6050),
    OTHER(cuMemHostGetDevicePointer, 2020), HAS(cuMemHostGetDevicePointer, 3020),
    HAS(cuMemHostAlloc, 2020), HAS(cuMemFreeHost, 2000), HAS(cuMemHostUnregister, 4000),
    HAS(cuMemAllocManaged, 6000), HAS(cuPointerGetAttributes, 7000),

    HAS(cuMemGetAllocationGranularity, 10020), HAS(cuMemAddressReserve, 10020), HAS(cuMemAddressFree, 10020),
    HAS(cuMemCreate, 10020), HAS(cuMemRelease, 10020), HAS(cuMemMap, 10020), HAS(cuMemUnmap, 10020),
    HAS(cuMemSetAccess, 10020), HAS(cuMemGetAccess, 10020),
    HAS(cuMemExportToShareableHandle, 10020), HAS(cuMemImportFromShareableHandle, 10020),

    OTHER(cuMemcpyHtoD, 2000), HAS(cuMemcpyHtoD, 3020),
    OTHER(cuMemcpyDtoH, 2000), HAS(cuMemcpyDtoH, 3020),
    OTHER(cuMemcpyDtoD, 2000), HAS(cuMemcpyDtoD, 3020),
    OTHER(cuMemcpyHtoDAsync, 2000), HAS(cuMemcpyHtoDAsync, 3020),
    OTHER(cuMemcpyDtoHAsync, 2000), HAS(cuMemcpyDtoHAsync, 3020),
    OTHER(cuMemcpyDtoDAsync, 3000), HAS(cuMemcpyDtoDAsync, 3020),
    OTHER(cuMemcpy2DAsync, 2000), HAS(cuMemcpy2DAsync, 3020),
    HAS(cuMemcpyPeerAsync, 4000),
    ENTRY("cuMemcpyBatchAsync", 12080, memcpy_batch_12080), ENTRY("cuMemcpyBatchAsync", 13000, memcpy_batch_13000),
    HAS(cuMemsetD8Async, 3020), HAS(cuMemsetD16Async, 3020), HAS(cuMemsetD32Async, 3020),
    HAS(cuMemsetD2D32Async, 3020),

    HAS(cuStreamCreate, 2000), HAS(cuStreamCreateWithPriority, 5050), HAS(cuStreamGetPriority, 5050),
    OTHER(cuStreamDestroy, 2000), HAS(cuStreamDestroy, 4000),
    HAS(cuStreamGetCtx, 9020), OTHER(cuStreamGetCtx, 12050),
    HAS(cuStreamQuery, 2000), HAS(cuStreamSynchronize, 2000), HAS(cuStreamWaitEvent, 3020),
    HAS(cuLaunchHostFunc, 10000), HAS(cuLaunchKernel, 4000),
    HAS(cuModuleLoadData, 2000), HAS(cuModuleGetFunction, 2000), HAS(cuModuleUnload, 2000),

    HAS(cuDeviceGetDevResource, 12040), HAS(cuDevSmResourceSplitByCount, 12040), HAS(cuDevResourceGenerateDesc, 12040),
    HAS(cuGreenCtxCreate, 12040), HAS(cuGreenCtxDestroy, 12040), HAS(cuCtxFromGreenCtx, 12040),
    HAS(cuGreenCtxStreamCreate, 12050), HAS(cuStreamGetGreenCtx, 12040),

    HAS(cuEventCreate, 2000), HAS(cuEventRecord, 2000), HAS(cuEventQuery, 2000), HAS(cuEventSynchronize, 2000),
    OTHER(cuEventDestroy, 2000), HAS(cuEventDestroy, 4000), HAS(cuEventElapsedTime, 2000),

    OTHER(cuStreamBeginCapture, 10000), HAS(cuStreamBeginCapture, 10010),
    HAS(cuStreamEndCapture, 10000), HAS(cuStreamIsCapturing, 10000), HAS(cuThreadExchangeStreamCaptureMode, 10010),
    HAS(cuGraphGetNodes, 10000), HAS(cuGraphDestroy, 10000),
    HAS(cuGraphInstantiateWithFlags, 11040), HAS(cuGraphLaunch, 10000), HAS(cuGraphExecDestroy, 10000),
/* clang-format on */
#undef ENTRY
#undef HAS
#undef OTHER
};

CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *symbolStatus)
{
    ENTER(BEFORE_INIT);
    REQUIRE(symbol && pfn && cudaVersion <= settings.driver_version);
    REQUIRE(flags == CU_GET_PROC_ADDRESS_DEFAULT || flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM);
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    bool missing = settings.missing_function && strcmp(symbol, settings.missing_function) == 0;
    *pfn = NULL;
    for (size_t i = 0; !missing && i < sizeof entries / sizeof *entries; i++) {
        if (strcmp(entries[i].name, symbol) != 0 || entries[i].since > settings.driver_version)
            continue;
        if (entries[i].since <= cudaVersion)
            *pfn = (void *)entries[i].function;
        found = *pfn ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
    }
    if (symbolStatus)
        *symbolStatus = found;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    ENTER(BEFORE_INIT);
    REQUIRE(driverVersion);
    *driverVersion = settings.driver_version;
    return CUDA_SUCCESS;
}

static const struct {
    CUresult result;
    const char *name;
} names[] = {
/* clang-format off */
#define NAME(suffix) {.result = CUDA_##suffix, .name = "CUDA_" #suffix}
    NAME(SUCCESS), NAME(ERROR_INVALID_VALUE), NAME(ERROR_OUT_OF_MEMORY), NAME(ERROR_NOT_INITIALIZED),
    NAME(ERROR_DEINITIALIZED), NAME(ERROR_DEVICE_UNAVAILABLE), NAME(ERROR_NO_DEVICE), NAME(ERROR_INVALID_DEVICE),
    NAME(ERROR_INVALID_CONTEXT), NAME(ERROR_PEER_ACCESS_UNSUPPORTED), NAME(ERROR_OPERATING_SYSTEM),
    NAME(ERROR_INVALID_HANDLE), NAME(ERROR_ILLEGAL_STATE), NAME(ERROR_NOT_READY), NAME(ERROR_ILLEGAL_ADDRESS),
    NAME(ERROR_PEER_ACCESS_ALREADY_ENABLED), NAME(ERROR_CONTEXT_IS_DESTROYED), NAME(ERROR_TOO_MANY_PEERS),
    NAME(ERROR_HOST_MEMORY_ALREADY_REGISTERED), NAME(ERROR_HOST_MEMORY_NOT_REGISTERED), NAME(ERROR_LAUNCH_FAILED),
    NAME(ERROR_NOT_PERMITTED), NAME(ERROR_NOT_SUPPORTED), NAME(ERROR_SYSTEM_DRIVER_MISMATCH),
    NAME(ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE), NAME(ERROR_STREAM_CAPTURE_UNSUPPORTED),
    NAME(ERROR_STREAM_CAPTURE_INVALIDATED), NAME(ERROR_STREAM_CAPTURE_ISOLATION), NAME(ERROR_STREAM_CAPTURE_IMPLICIT),
    NAME(ERROR_CAPTURED_EVENT), NAME(ERROR_STREAM_CAPTURE_WRONG_THREAD), NAME(ERROR_UNKNOWN),
    NAME(ERROR_SYSTEM_NOT_READY), NAME(ERROR_NOT_FOUND),
/* clang-format on */
#undef NAME
};

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    ENTER(BEFORE_INIT | RELEASES);
    *pStr = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].result == error)
            *pStr = names[i].name;
    REQUIRE(*pStr);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    return cuGetErrorName(error, pStr);
}
