#include "device.h"

#include "errors.h"
#include "support/units.h"
#include "svm.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* A pool aligns a block's offset to this. If the allocation is aligned as well, so is the block's host pointer. */
    SVM_ALIGNMENT = 256,
    /* Copying this much takes about as long as one round trip to a driver. */
    CPU_COPY_THRESHOLD = 256 * DVB_KIB
};

typedef struct device_settings {
    uint64_t capacity;
    bool zero_copy;
    bool share_objects;
} device_settings;

static uint64_t zero_copy_alignment(const opencl_traits *traits)
{
    return dvb_max(traits->alignment, SVM_ALIGNMENT);
}

static void fill_info(uint32_t index, const opencl_traits *traits, const device_settings *settings,
                      devbuf_device_info *info)
{
    snprintf(info->spec, sizeof info->spec, "opencl:%u", index);
    snprintf(info->name, sizeof info->name, "%s", traits->name);
    info->index = index;
    info->type = traits->type;
    memcpy(info->uuid, traits->uuid, sizeof info->uuid);
    info->total_bytes = settings->capacity;
    info->max_alloc_bytes = traits->max_alloc_bytes;
    info->alignment = traits->alignment;
    info->native_kind = DEVBUF_NATIVE_OPENCL;
    info->abilities &= ~(uint64_t)DEVBUF_CAN_COPY_PEER;
    if (settings->share_objects)
        info->abilities |= DEVBUF_CAN_SHARE_OBJECTS;
    if (settings->zero_copy) {
        info->abilities |= DEVBUF_CAN_HOST_POINTER;
        info->put_threshold = info->get_threshold = CPU_COPY_THRESHOLD;
        info->alignment = zero_copy_alignment(traits);
        info->max_alloc_bytes -= info->alignment; /* each allocation is padded, in order to align it */
    }
    info->max_alloc_bytes = dvb_min(info->max_alloc_bytes, settings->capacity);
}

static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)user;
    cl_device_id *ids;
    devbuf_status status = opencl_list_devices(env, &ids, out);
    free(ids);
    return status;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)user;
    cl_device_id *ids;
    uint32_t count;
    opencl_traits traits = {0};
    devbuf_status status = opencl_list_devices(env, &ids, &count);
    if (status != DEVBUF_OK)
        return status;
    status = index < count ? opencl_read_traits(env, ids[index], &traits)
                           : devbuf_backend_fail(env, DEVBUF_ERR_NOT_FOUND, "no device %u; there are %u", index, count);
    free(ids);
    const device_settings defaults = {
        .capacity = traits.total_bytes, .zero_copy = traits.has_unified_svm, .share_objects = true};
    if (status == DEVBUF_OK)
        fill_info(index, &traits, &defaults, info);
    return status;
}

static devbuf_status read_settings(const devbuf_device *handle, const opencl_traits *traits, bool is_alone_in_context,
                                   device_settings *settings)
{
    const devbuf_services *services = devbuf_services_of(handle);
    *settings = (device_settings){.capacity = traits->total_bytes, .zero_copy = true};
    devbuf_status status = services->option_switch(handle, "zero_copy", &settings->zero_copy);
    if (status != DEVBUF_OK)
        return status;
    settings->zero_copy = settings->zero_copy && traits->has_unified_svm;

    /* Two queues can safely write different parts of one cl_mem only if it stays in one place. In a context of several
     * devices, the driver may move the whole cl_mem from one to another. */
    settings->share_objects = settings->zero_copy || is_alone_in_context;
    status = services->option_switch(handle, "share_objects", &settings->share_objects);
    if (status == DEVBUF_OK)
        status = services->option_size(handle, "capacity", &settings->capacity);
    if (status == DEVBUF_OK && (settings->capacity == 0 || settings->capacity > traits->total_bytes))
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "capacity must be from 1 B to the device's %s",
                                   services->size_format(traits->total_bytes).text);
    return status;
}

/* The ICD loader does not check that a driver has a function, so a 1.2 call on an older driver would crash. */
static devbuf_status require_1_2(devbuf_env *env, const opencl_traits *traits)
{
    if (strncmp(traits->version, "OpenCL 1.0", 10) != 0 && strncmp(traits->version, "OpenCL 1.1", 10) != 0)
        return DEVBUF_OK;
    return devbuf_backend_fail(env, DEVBUF_ERR_VERSION, "%s has \"%s\"; OpenCL 1.2 or later is needed", traits->name,
                               traits->version);
}

static devbuf_status make_state(const devbuf_device *handle, cl_context context, cl_device_id id, uint32_t index,
                                bool is_alone_in_context, devbuf_device_info *info, void **state)
{
    devbuf_env *env = devbuf_services_of(handle)->env(handle);
    opencl_traits traits = {0};
    device_settings settings = {0};
    devbuf_status status = opencl_read_traits(env, id, &traits);
    if (status == DEVBUF_OK)
        status = require_1_2(env, &traits);
    if (status == DEVBUF_OK && traits.has_unified_svm && !traits.is_cpu)
        traits.has_unified_svm = opencl_svm_is_aligned(context, id, zero_copy_alignment(&traits));
    if (status == DEVBUF_OK)
        status = read_settings(handle, &traits, is_alone_in_context, &settings);
    if (status != DEVBUF_OK)
        return status;
    opencl_device *device = malloc(sizeof *device);
    if (!device)
        return opencl_no_host_memory(env);

    fill_info(index, &traits, &settings, info);
    *device = (opencl_device){.traits = traits,
                              .zero_copy = settings.zero_copy,
                              .alignment = info->alignment,
                              .max_alloc_bytes = info->max_alloc_bytes,
                              .capacity = settings.capacity};
    opencl_context_init(&device->context, env, context, id);
    opencl_stream_pool_init(&device->blocking_streams, &device->context,
                            settings.share_objects ? OPENCL_MAX_POOLED_STREAMS : 1);
    *state = device;
    return DEVBUF_OK;
}

static devbuf_status create_context(devbuf_env *env, cl_device_id id, cl_context *out)
{
    cl_platform_id platform;
    cl_int code = clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    if (code != CL_SUCCESS)
        return opencl_check(env, code, "clGetDeviceInfo");
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    *out = clCreateContext(properties, 1, &id, NULL, NULL, &code);
    return opencl_check(env, code, "clCreateContext");
}

static devbuf_status open_device(const devbuf_device *handle, devbuf_device_info *info, void **state)
{
    const devbuf_services *services = devbuf_services_of(handle);
    cl_device_id *ids;
    uint32_t count, index = 0;
    cl_context context = NULL;
    devbuf_status status = opencl_list_devices(services->env(handle), &ids, &count);
    if (status == DEVBUF_OK)
        status = services->index(handle, count, &index);
    if (status == DEVBUF_OK)
        status = create_context(services->env(handle), ids[index], &context);
    if (status == DEVBUF_OK) {
        status = make_state(handle, context, ids[index], index, true, info, state);
        clReleaseContext(context);
    }
    free(ids);
    return status;
}

static uint32_t position_of(cl_device_id id, const cl_device_id *ids, uint32_t count)
{
    uint32_t position = 0;
    while (position < count && ids[position] != id)
        position++;
    return position;
}

/* Checks that `*id` is a device of the context. If it is NULL and the context has one device, sets it to that. */
static devbuf_status choose_member(devbuf_env *env, cl_context context, cl_device_id *id, bool *is_alone)
{
    size_t size = 0;
    if (!context || clGetContextInfo(context, CL_CONTEXT_DEVICES, 0, NULL, &size) != CL_SUCCESS || size == 0)
        return devbuf_backend_fail(env, DEVBUF_ERR_INVALID, "the native context is not a cl_context");
    cl_device_id *members = malloc(size);
    if (!members)
        return opencl_no_host_memory(env);

    uint32_t count = (uint32_t)(size / sizeof *members);
    cl_int code = clGetContextInfo(context, CL_CONTEXT_DEVICES, size, members, NULL);
    devbuf_status status = opencl_check(env, code, "clGetContextInfo");
    *is_alone = count == 1;
    if (status == DEVBUF_OK && !*id && *is_alone)
        *id = members[0];
    else if (status == DEVBUF_OK && position_of(*id, members, count) == count)
        status = devbuf_backend_fail(env, DEVBUF_ERR_INVALID,
                                     "the native device must be one of the context's %u cl_device_id", count);
    free(members);
    return status;
}

/* Finds the N of "opencl:N", and checks it against the spec. A sub-device has the number of its root device. */
static devbuf_status find_index(const devbuf_device *handle, cl_device_id id, uint32_t *index)
{
    const devbuf_services *services = devbuf_services_of(handle);
    cl_device_id parent, *ids;
    while (clGetDeviceInfo(id, CL_DEVICE_PARENT_DEVICE, sizeof parent, &parent, NULL) == CL_SUCCESS && parent)
        id = parent;
    uint32_t count;
    devbuf_status status = opencl_list_devices(services->env(handle), &ids, &count);
    if (status != DEVBUF_OK)
        return status;
    *index = position_of(id, ids, count);
    free(ids);
    if (*index == count)
        return devbuf_backend_fail(handle, DEVBUF_ERR_NOT_FOUND, "no platform lists the native device");

    uint32_t named = *index;
    if (*services->address(handle))
        status = services->index(handle, count, &named);
    if (status == DEVBUF_OK && named != *index)
        return devbuf_backend_fail(handle, DEVBUF_ERR_INVALID, "the native device is opencl:%u", *index);
    return status;
}

static devbuf_status adopt_device(const devbuf_device *handle, void *native_context, void *native_device,
                                  devbuf_device_info *info, void **state)
{
    cl_device_id id = native_device;
    uint32_t index = 0;
    bool is_alone = false;
    devbuf_status status = choose_member(devbuf_services_of(handle)->env(handle), native_context, &id, &is_alone);
    if (status == DEVBUF_OK)
        status = find_index(handle, id, &index);
    return status == DEVBUF_OK ? make_state(handle, native_context, id, index, is_alone, info, state) : status;
}

static void close_device(const devbuf_device *handle)
{
    opencl_device *device = devbuf_backend_state(handle);
    opencl_stream_pool_deinit(&device->blocking_streams);
    opencl_context_deinit(&device->context);
    free(device);
}

static devbuf_status native_handles(const devbuf_device *handle, void **native_context, void **native_device)
{
    const opencl_device *device = devbuf_backend_state(handle);
    if (native_context)
        *native_context = device->context.handle;
    if (native_device)
        *native_device = device->context.device;
    return DEVBUF_OK;
}

static const char *const options[] = {"capacity", "share_objects", NULL};

const devbuf_device_ops opencl_device_ops = {
    .struct_size = sizeof(devbuf_device_ops),
    .options = options,
    .count = count_devices,
    .describe = describe_device,
    .open = open_device,
    .close = close_device,
    .adopt = adopt_device,
    .native = native_handles,
};
