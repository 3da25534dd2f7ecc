#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MIN_DRIVER_VERSION = 12000 };

cuda_driver *cuda_driver_create(devbuf_env *env)
{
    cuda_driver *cu = calloc(1, sizeof *cu);
    if (!cu)
        return NULL;
    cu->env = env;
    pthread_mutex_init(&cu->start_lock, NULL);
    pthread_mutex_init(&cu->peer_lock, NULL);
    return cu;
}

/* The library stays loaded: the driver has threads and exit handlers of its own. */
void cuda_driver_destroy(void *driver)
{
    cuda_driver *cu = driver;
    pthread_mutex_destroy(&cu->start_lock);
    pthread_mutex_destroy(&cu->peer_lock);
    free(cu);
}

cuda_result_name cuda_name(const cuda_driver *cu, CUresult result)
{
    cuda_result_name name;
    const char *known = NULL;
    if (cu->GetErrorName && cu->GetErrorName(result, &known) == CUDA_SUCCESS && known)
        snprintf(name.text, sizeof name.text, "%s", known);
    else
        snprintf(name.text, sizeof name.text, "CUDA error %d", (int)result);
    return name;
}

bool cuda_is_fatal(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return false;
    }
}

devbuf_status cuda_status(const cuda_driver *cu, CUresult result, const char *action)
{
    if (result == CUDA_SUCCESS)
        return DEVBUF_OK;
    if (cuda_is_fatal(result))
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_DEVICE_LOST, "the device is lost, and cannot %s (%s)", action,
                                   cuda_name(cu, result).text);
    return devbuf_backend_fail(cu->env, result == CUDA_ERROR_OUT_OF_MEMORY ? DEVBUF_ERR_NO_MEMORY : DEVBUF_ERR_DRIVER,
                               "the driver cannot %s (%s)", action, cuda_name(cu, result).text);
}

devbuf_status cuda_cannot_wait(const cuda_driver *cu, CUresult result)
{
    return devbuf_backend_fail(cu->env, DEVBUF_ERR_DEVICE_LOST, "the device is lost, and cannot wait for a stream (%s)",
                               cuda_name(cu, result).text);
}

static const char *why_no_driver(CUresult result)
{
    switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
        return "libcuda.so.1 is the toolkit's stub, not a driver";
    case CUDA_ERROR_NO_DEVICE:
        return "the driver sees no GPU; check CUDA_VISIBLE_DEVICES";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "libcuda.so.1 and the kernel module have different versions";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "this GPU does not support the forward-compatibility driver";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "the system is not ready; on a host with NVSwitch, start nvidia-fabricmanager";
    case CUDA_ERROR_NOT_INITIALIZED:
        return "the driver does not start, as happens in a process forked after CUDA was used";
    default:
        return "the driver does not start";
    }
}

/* A missing function can come back as a success with no address. */
static void *look_up(PFN_cuGetProcAddress_v12000 get, const char *name, int version)
{
    void *address = NULL;
    CUdriverProcAddressQueryResult found;
    return get(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found) == CUDA_SUCCESS ? address : NULL;
}

static devbuf_status find_functions(cuda_driver *cu, PFN_cuGetProcAddress_v12000 get, int driver_version)
{
#define CUDA_FIND(name, version)                                                                                       \
    cu->name = (PFN_cu##name##_v##version)look_up(get, "cu" #name, version);                                           \
    if (!cu->name)                                                                                                     \
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE, "the driver has no %s", "cu" #name);
    CUDA_FUNCTIONS(CUDA_FIND)
#undef CUDA_FIND

    if (driver_version >= 12040)
        cu->StreamGetGreenCtx = (PFN_cuStreamGetGreenCtx_v12040)look_up(get, "cuStreamGetGreenCtx", 12040);
    if (driver_version >= 13000)
        cu->MemcpyBatchAsync13 = (PFN_cuMemcpyBatchAsync_v13000)look_up(get, "cuMemcpyBatchAsync", 13000);
    else if (driver_version >= 12080)
        cu->MemcpyBatchAsync12 = (PFN_cuMemcpyBatchAsync_v12080)look_up(get, "cuMemcpyBatchAsync", 12080);
    return DEVBUF_OK;
}

static devbuf_status open_driver(cuda_driver *cu)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE, "no NVIDIA driver: %s", dlerror());

    PFN_cuInit_v2000 init = (PFN_cuInit_v2000)dlsym(library, "cuInit");
    PFN_cuDriverGetVersion_v2020 get_version = (PFN_cuDriverGetVersion_v2020)dlsym(library, "cuDriverGetVersion");
    PFN_cuGetProcAddress_v12000 get = (PFN_cuGetProcAddress_v12000)dlsym(library, "cuGetProcAddress_v2");
    cu->GetErrorName = (PFN_cuGetErrorName_v6000)dlsym(library, "cuGetErrorName");
    if (!init || !get_version)
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE, "libcuda.so.1 is not a CUDA driver");

    int version = 0;
    CUresult result = init(0);
    if (result == CUDA_SUCCESS)
        result = get_version(&version);
    if (result != CUDA_SUCCESS)
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE, "%s (%s)", why_no_driver(result),
                                   cuda_name(cu, result).text);
    if (version < MIN_DRIVER_VERSION || !get)
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE,
                                   "the driver is for CUDA %d.%d; 12.0 or later is needed", version / 1000,
                                   version % 1000 / 10);
    return find_functions(cu, get, version);
}

devbuf_status cuda_driver_start(cuda_driver *cu)
{
    long starter = atomic_load(&cu->started_by);
    if (starter == getpid())
        return DEVBUF_OK;
    if (starter)
        return devbuf_backend_fail(cu->env, DEVBUF_ERR_UNAVAILABLE,
                                   "CUDA cannot be used in a process forked after the driver started");

    pthread_mutex_lock(&cu->start_lock);
    devbuf_status status = atomic_load(&cu->started_by) ? DEVBUF_OK : open_driver(cu);
    if (status == DEVBUF_OK)
        atomic_store(&cu->started_by, getpid());
    pthread_mutex_unlock(&cu->start_lock);
    return status;
}

CUresult cuda_enter(cuda_scope *scope, const cuda_driver *cu, CUcontext context)
{
    *scope = (cuda_scope){.cu = cu, .mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    CUresult result = cu->ThreadExchangeStreamCaptureMode(&scope->mode);
    scope->relaxed = result == CUDA_SUCCESS;
    if (scope->relaxed && context) {
        result = cu->CtxPushCurrent(context);
        scope->pushed = result == CUDA_SUCCESS;
    }
    return result;
}

void cuda_leave(cuda_scope *scope)
{
    CUcontext popped;
    if (scope->pushed)
        scope->cu->CtxPopCurrent(&popped);
    if (scope->relaxed)
        scope->cu->ThreadExchangeStreamCaptureMode(&scope->mode);
}
