#include "discovery.h"

#include "errors.h"
#include "support/math.h"
#include "svm.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_PLATFORMS = 64, MAX_INFO_TEXT = 1024 };

/* While PoCL is starting on one thread, it tells other threads that it has no device. The lock is global because a
 * driver starts once for the whole process. */
static pthread_mutex_t driver_start_lock = PTHREAD_MUTEX_INITIALIZER;

/* A platform whose driver fails must not hide the others, so only a lack of host memory is an error. */
static devbuf_status append_devices(devbuf_env *env, cl_platform_id platform, cl_device_id **ids, uint32_t *count)
{
    cl_uint more = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &more) != CL_SUCCESS || more == 0)
        return DEVBUF_OK;
    cl_device_id *grown = realloc(*ids, (*count + more) * sizeof *grown);
    if (!grown)
        return opencl_no_host_memory(env);
    *ids = grown;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, more, grown + *count, NULL) == CL_SUCCESS)
        *count += more;
    return DEVBUF_OK;
}

static devbuf_status list_devices(devbuf_env *env, cl_device_id **ids, uint32_t *count)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    cl_int code = clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    if (code == CL_PLATFORM_NOT_FOUND_KHR || (code == CL_SUCCESS && platform_count == 0))
        return devbuf_backend_fail(env, DEVBUF_ERR_UNAVAILABLE,
                                   "no OpenCL platform is installed; add your device's driver, or PoCL for the CPU");
    devbuf_status status = opencl_check(env, code, "clGetPlatformIDs");
    for (cl_uint i = 0; status == DEVBUF_OK && i < platform_count && i < MAX_PLATFORMS; i++)
        status = append_devices(env, platforms[i], ids, count);
    if (status == DEVBUF_OK && *count == 0)
        return devbuf_backend_fail(env, DEVBUF_ERR_UNAVAILABLE, "no installed OpenCL platform has a device");
    return status;
}

devbuf_status opencl_list_devices(devbuf_env *env, cl_device_id **ids, uint32_t *count)
{
    *ids = NULL;
    *count = 0;
    pthread_mutex_lock(&driver_start_lock);
    devbuf_status status = list_devices(env, ids, count);
    pthread_mutex_unlock(&driver_start_lock);
    if (status != DEVBUF_OK) {
        free(*ids);
        *ids = NULL;
        *count = 0;
    }
    return status;
}

static bool has_unified_memory(cl_device_id id)
{
    cl_bool unified = CL_FALSE;
    return clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL) == CL_SUCCESS && unified;
}

/* A failed query means "no": a device older than OpenCL 2.0 does not know CL_DEVICE_SVM_CAPABILITIES. */
static bool has_svm(cl_device_id id, cl_device_svm_capabilities kind)
{
    cl_device_svm_capabilities svm = 0;
    return clGetDeviceInfo(id, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL) == CL_SUCCESS && (svm & kind);
}

static bool has_extension(cl_device_id id, const char *name)
{
    size_t size = 0;
    char *names = clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, NULL, &size) == CL_SUCCESS ? calloc(1, size + 1) : NULL;
    const bool is_listed =
        names && clGetDeviceInfo(id, CL_DEVICE_EXTENSIONS, size, names, NULL) == CL_SUCCESS && strstr(names, name);
    free(names);
    return is_listed;
}

static void read_identity(cl_device_id id, cl_device_type type, bool is_unified, opencl_traits *traits)
{
    traits->type = type & CL_DEVICE_TYPE_CPU ? DEVBUF_DEVICE_CPU
                   : is_unified              ? DEVBUF_DEVICE_INTEGRATED
                                             : DEVBUF_DEVICE_DISCRETE;
    if (!has_extension(id, "cl_khr_device_uuid") ||
        clGetDeviceInfo(id, CL_DEVICE_UUID_KHR, sizeof traits->uuid, traits->uuid, NULL) != CL_SUCCESS)
        memset(traits->uuid, 0, sizeof traits->uuid);
}

devbuf_status opencl_read_traits(devbuf_env *env, cl_device_id id, opencl_traits *traits)
{
    char name[MAX_INFO_TEXT] = "", version[MAX_INFO_TEXT] = "";
    cl_device_type type = 0;
    cl_uint alignment_bits = 0;
    const struct {
        cl_device_info what;
        size_t size;
        void *value;
    } queries[] = {
        {.what = CL_DEVICE_NAME, .size = sizeof name, .value = name},
        {.what = CL_DEVICE_VERSION, .size = sizeof version, .value = version},
        {.what = CL_DEVICE_TYPE, .size = sizeof type, .value = &type},
        {.what = CL_DEVICE_MEM_BASE_ADDR_ALIGN, .size = sizeof alignment_bits, .value = &alignment_bits},
        {.what = CL_DEVICE_GLOBAL_MEM_SIZE, .size = sizeof traits->total_bytes, .value = &traits->total_bytes},
        {.what = CL_DEVICE_MAX_MEM_ALLOC_SIZE,
         .size = sizeof traits->max_alloc_bytes,
         .value = &traits->max_alloc_bytes},
        {.what = CL_DEVICE_MAX_COMPUTE_UNITS, .size = sizeof traits->compute_units, .value = &traits->compute_units},
    };
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++) {
        cl_int code = clGetDeviceInfo(id, queries[i].what, queries[i].size, queries[i].value, NULL);
        if (code != CL_SUCCESS)
            return opencl_check(env, code, "clGetDeviceInfo");
    }

    snprintf(traits->name, sizeof traits->name, "%.*s", (int)sizeof traits->name - 1, name);
    snprintf(traits->version, sizeof traits->version, "%.*s", (int)sizeof traits->version - 1, version);
    traits->alignment = alignment_bits >= 8 ? alignment_bits / 8 : 1;
    traits->max_alloc_bytes = dvb_min(traits->max_alloc_bytes, SIZE_MAX / 2);
    traits->is_cpu = (type & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU;
    const bool is_unified = has_unified_memory(id);
    traits->has_unified_svm = is_unified && opencl_svm_is_available() && has_svm(id, CL_DEVICE_SVM_FINE_GRAIN_BUFFER);
    traits->has_system_svm = traits->has_unified_svm && has_svm(id, CL_DEVICE_SVM_FINE_GRAIN_SYSTEM);
    read_identity(id, type, is_unified, traits);
    return DEVBUF_OK;
}
