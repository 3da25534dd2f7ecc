#include "device.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct device_options {
    bool zero_copy, coherent, transfer_queue;
    uint64_t budget;
    uint32_t memory_type; /* VULKAN_NONE leaves the choice to the plugin */
} device_options;

static const device_options default_options = {
    .zero_copy = true, .coherent = true, .transfer_queue = true, .budget = UINT64_MAX, .memory_type = VULKAN_NONE};

static const char *const option_names[] = {"budget", "coherent", "memory_type", "transfer_queue", NULL};

static devbuf_status read_options(const devbuf_device *owner, device_options *options)
{
    const devbuf_services *core = devbuf_services_of(owner);
    *options = default_options;
    devbuf_status status = core->option_switch(owner, "zero_copy", &options->zero_copy);
    if (status == DEVBUF_OK)
        status = core->option_switch(owner, "coherent", &options->coherent);
    if (status == DEVBUF_OK)
        status = core->option_switch(owner, "transfer_queue", &options->transfer_queue);
    if (status == DEVBUF_OK)
        status = core->option_size(owner, "budget", &options->budget);
    if (status == DEVBUF_OK && options->budget == 0)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID, "budget is 0: leave it out to use the whole heap");

    const char *type = core->option(owner, "memory_type");
    if (status != DEVBUF_OK || !type)
        return status;
    char *end = NULL;
    const unsigned long number = strtoul(type, &end, 10);
    if (end == type || *end || number >= VK_MAX_MEMORY_TYPES)
        return devbuf_backend_fail(owner, DEVBUF_ERR_INVALID,
                                   "memory_type is '%s': give the number of a memory type, as vulkaninfo lists them",
                                   type);
    options->memory_type = (uint32_t)number;
    return DEVBUF_OK;
}

/* ---- Describing ---- */

/* Where the device's memory comes from, and how the CPU reaches it. */
typedef struct memory_choice {
    uint32_t types[VULKAN_PURPOSE_COUNT];
    uint64_t limit;
    bool is_mapped;
} memory_choice;

static devbuf_status choose_memory(devbuf_env *env, const vulkan_gpu *gpu, const device_options *options,
                                   uint32_t allowed_types, memory_choice *choice)
{
    for (vulkan_purpose purpose = 0; purpose < VULKAN_PURPOSE_COUNT; purpose++)
        choice->types[purpose] = vulkan_gpu_choose_type(gpu, purpose, allowed_types);
    const bool is_forced = options->memory_type != VULKAN_NONE;
    if (is_forced &&
        (options->memory_type >= gpu->memory.memoryTypeCount || !(allowed_types >> options->memory_type & 1)))
        return devbuf_backend_fail(env, DEVBUF_ERR_INVALID, "the device has no memory type %u that can hold buffers",
                                   options->memory_type);
    if (is_forced)
        choice->types[VULKAN_FOR_DEVICE] = options->memory_type;
    const uint32_t type = choice->types[VULKAN_FOR_DEVICE];
    if (type == VULKAN_NONE || choice->types[VULKAN_FOR_WRITE_COMBINED] == VULKAN_NONE)
        return devbuf_backend_fail(env, DEVBUF_ERR_DRIVER, "the driver offers no %s memory for buffers",
                                   type == VULKAN_NONE ? "device-local" : "coherent");

    choice->limit = dvb_min(options->budget, gpu->memory.memoryHeaps[gpu->memory.memoryTypes[type].heapIndex].size);
    choice->is_mapped = options->zero_copy && options->coherent && vulkan_type_has(gpu, type, VULKAN_COHERENT) &&
                        (is_forced || vulkan_gpu_is_unified(gpu));
    return DEVBUF_OK;
}

static uint32_t type_of(const vulkan_gpu *gpu)
{
    switch (gpu->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return DEVBUF_DEVICE_CPU;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return DEVBUF_DEVICE_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
    case VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU:
        return DEVBUF_DEVICE_DISCRETE;
    default:
        return DEVBUF_DEVICE_UNKNOWN;
    }
}

static void fill_info(const vulkan_gpu *gpu, const device_options *options, const memory_choice *choice,
                      uint64_t enabled, devbuf_device_info *info)
{
    snprintf(info->name, sizeof info->name, "%.127s", gpu->properties.deviceName);
    if (info->struct_size >= offsetof(devbuf_device_info, uuid) + sizeof info->uuid) {
        info->type = type_of(gpu);
        memcpy(info->uuid, gpu->uuid, sizeof info->uuid);
    }
    info->total_bytes = choice->limit;
    info->max_alloc_bytes = dvb_round_down(gpu->max_block, gpu->alignment);
    info->alignment = gpu->alignment;
    info->native_kind = DEVBUF_NATIVE_VULKAN;
    info->abilities = (info->abilities | DEVBUF_CAN_SUBALLOCATE) & ~(uint64_t)DEVBUF_CAN_COPY_PEER;
    if (choice->is_mapped)
        info->abilities |= DEVBUF_CAN_HOST_POINTER;
    /* The CPU reads uncached memory far more slowly than the device copies it. */
    if (!vulkan_type_has(gpu, choice->types[VULKAN_FOR_DEVICE], VK_MEMORY_PROPERTY_HOST_CACHED_BIT))
        info->get_threshold = 0;
    if (!options->coherent)
        info->abilities &= ~(uint64_t)DEVBUF_CAN_ALLOC_HOST;
    if (!options->coherent || !(enabled & DEVBUF_VULKAN_EXTERNAL_MEMORY_HOST))
        info->abilities &= ~(uint64_t)DEVBUF_CAN_REGISTER_HOST;
    if (!(enabled & DEVBUF_VULKAN_EXTERNAL_MEMORY_FD))
        info->abilities &= ~(uint64_t)DEVBUF_CAN_EXPORT;
}

static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env;
    vulkan_driver *driver = user;
    const devbuf_status status = vulkan_driver_start(driver);
    *out = status == DEVBUF_OK ? driver->device_count : 0;
    return status;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    vulkan_driver *driver = user;
    vulkan_gpu gpu;
    memory_choice choice = {0};
    devbuf_status status = vulkan_driver_start(driver);
    if (status == DEVBUF_OK)
        status = vulkan_gpu_inspect(&driver->instance, driver->devices[index], &gpu);
    if (status == DEVBUF_OK)
        status = choose_memory(env, &gpu, &default_options, UINT32_MAX, &choice);
    if (status == DEVBUF_OK)
        fill_info(&gpu, &default_options, &choice, gpu.supported, info);
    return status;
}

/* ---- What an open device lends ---- */

bool vulkan_device_trim(vulkan_device *device)
{
    bool has_trimmed = false;
    for (vulkan_purpose purpose = 0; purpose < VULKAN_PURPOSE_COUNT; purpose++)
        has_trimmed |= vulkan_device_has_arena(device, purpose) && vulkan_arena_trim(&device->arenas[purpose]);
    return has_trimmed;
}

devbuf_status vulkan_device_alloc(vulkan_device *device, vulkan_purpose purpose, uint64_t size, vulkan_allocation *out)
{
    const devbuf_status status = vulkan_arena_alloc(&device->arenas[purpose], size, out);
    if (status == DEVBUF_ERR_NO_MEMORY && vulkan_device_trim(device))
        return vulkan_arena_alloc(&device->arenas[purpose], size, out);
    return status;
}

devbuf_status vulkan_borrow_stream(vulkan_device *device, vulkan_borrowed_stream **out)
{
    pthread_mutex_lock(&device->streams_lock);
    *out = DVB_ITEM(dvb_list_pop(&device->idle_streams), vulkan_borrowed_stream, link);
    pthread_mutex_unlock(&device->streams_lock);
    if (*out)
        return DEVBUF_OK;

    vulkan_borrowed_stream *borrowed = calloc(1, sizeof *borrowed);
    if (!borrowed)
        return vulkan_no_host_memory(device->context.env);
    const devbuf_status status = vulkan_stream_create(&device->context, NULL, &borrowed->stream);
    if (status == DEVBUF_OK)
        *out = borrowed;
    else
        free(borrowed);
    return status;
}

static void destroy_borrowed_stream(vulkan_device *device, vulkan_borrowed_stream *borrowed)
{
    vulkan_stream_destroy(borrowed->stream);
    if (borrowed->staging.extent)
        vulkan_arena_free(&device->arenas[VULKAN_FOR_STAGING], &borrowed->staging);
    free(borrowed);
}

void vulkan_return_stream(vulkan_device *device, vulkan_borrowed_stream *borrowed, bool has_failed)
{
    if (has_failed) {
        destroy_borrowed_stream(device, borrowed);
        return;
    }
    pthread_mutex_lock(&device->streams_lock);
    dvb_list_insert_after(&device->idle_streams, NULL, &borrowed->link);
    pthread_mutex_unlock(&device->streams_lock);
}

/* ---- Opening and closing ---- */

static vulkan_device *allocate_device(const devbuf_device *owner)
{
    vulkan_device *device = calloc(1, sizeof *device);
    if (!device)
        return NULL;
    device->owner = owner;
    device->budget.context = &device->context;
    pthread_mutex_init(&device->budget.lock, NULL);
    pthread_mutex_init(&device->streams_lock, NULL);
    pthread_mutex_init(&device->pinned_lock, NULL);
    pthread_cond_init(&device->pinned_returned, NULL);
    return device;
}

static void destroy_device(vulkan_device *device)
{
    while (device->idle_streams.first)
        destroy_borrowed_stream(device, DVB_ITEM(dvb_list_pop(&device->idle_streams), vulkan_borrowed_stream, link));
    for (vulkan_purpose purpose = 0; purpose < VULKAN_PURPOSE_COUNT; purpose++)
        if (vulkan_device_has_arena(device, purpose))
            vulkan_arena_deinit(&device->arenas[purpose]);
    if (device->byte_table.mapped)
        vulkan_block_deinit(&device->byte_table, &device->budget);
    vulkan_context_deinit(&device->context);
    pthread_mutex_destroy(&device->budget.lock);
    pthread_mutex_destroy(&device->streams_lock);
    pthread_mutex_destroy(&device->pinned_lock);
    pthread_cond_destroy(&device->pinned_returned);
    free(device);
}

static void make_arenas(vulkan_device *device, const memory_choice *choice)
{
    static const vulkan_block_kind kinds[] = {[VULKAN_FOR_DEVICE] = VULKAN_BLOCK_DEVICE,
                                              [VULKAN_FOR_HOST] = VULKAN_BLOCK_HOST,
                                              [VULKAN_FOR_WRITE_COMBINED] = VULKAN_BLOCK_HOST,
                                              [VULKAN_FOR_STAGING] = VULKAN_BLOCK_INTERNAL};
    const vulkan_gpu *gpu = &device->context.gpu;
    device->budget.device_limit = choice->limit;
    for (vulkan_purpose purpose = 0; purpose < VULKAN_PURPOSE_COUNT; purpose++) {
        const vulkan_block_request request = {.kind = kinds[purpose],
                                              .type = choice->types[purpose],
                                              .is_mapped = purpose != VULKAN_FOR_DEVICE || choice->is_mapped};
        /* Flushes cover whole atoms, so no two streams' staging memory may share one. */
        const uint64_t atom = purpose == VULKAN_FOR_STAGING ? gpu->properties.limits.nonCoherentAtomSize : 1;
        if (request.type != VULKAN_NONE)
            vulkan_arena_init(&device->arenas[purpose], &device->budget, &request, dvb_max(gpu->alignment, atom));
    }
}

static devbuf_status make_byte_table(vulkan_device *device, uint32_t coherent_type)
{
    const vulkan_block_request request = {
        .kind = VULKAN_BLOCK_INTERNAL, .size = UINT8_MAX + 1, .type = coherent_type, .is_mapped = true};
    vulkan_block table;
    const devbuf_status status = vulkan_block_init(&table, &device->budget, &request);
    if (status != DEVBUF_OK)
        return status;
    for (uint64_t i = 0; i < request.size; i++)
        table.mapped[i] = (uint8_t)i;
    device->byte_table = table;
    return DEVBUF_OK;
}

/* Completes a device that has its context. */
static devbuf_status set_up_memory(vulkan_device *device, const device_options *options, devbuf_device_info *info)
{
    const vulkan_context *context = &device->context;
    uint32_t allowed_types = 0;
    memory_choice choice = {0};
    devbuf_status status = vulkan_block_allowed_types(context, &allowed_types);
    if (status == DEVBUF_OK)
        status = choose_memory(context->env, &context->gpu, options, allowed_types, &choice);
    if (status != DEVBUF_OK)
        return status;
    device->trusts_coherence = options->coherent;
    device->maps_device_memory = choice.is_mapped;
    make_arenas(device, &choice);
    fill_info(&context->gpu, options, &choice, context->native.enabled, info);
    return make_byte_table(device, choice.types[VULKAN_FOR_WRITE_COMBINED]);
}

static devbuf_status create_context(vulkan_device *device, const device_options *options, devbuf_device_info *info)
{
    vulkan_driver *driver = devbuf_backend_user(device->owner);
    devbuf_status status = vulkan_driver_start(driver);
    if (status == DEVBUF_OK)
        status = devbuf_services_of(device->owner)->index(device->owner, driver->device_count, &info->index);
    if (status != DEVBUF_OK)
        return status;
    return vulkan_context_create(&device->context, &driver->instance, driver->devices[info->index],
                                 options->transfer_queue);
}

/* An adopted device has the index that its own instance gives it. A spec that names another one is a mistake. */
static devbuf_status find_adopted_index(const vulkan_device *device, devbuf_device_info *info)
{
    const devbuf_services *core = devbuf_services_of(device->owner);
    VkPhysicalDevice *listed = NULL;
    uint32_t count = 0, index = 0, named = 0;
    devbuf_status status = vulkan_instance_list(&device->context.instance, &listed, &count);
    while (status == DEVBUF_OK && index < count && listed[index] != device->context.gpu.handle)
        index++;
    free(listed);
    if (status == DEVBUF_OK)
        status = core->index(device->owner, count, &named);
    if (status != DEVBUF_OK)
        return status;
    if (index == count)
        return devbuf_backend_fail(device->owner, DEVBUF_ERR_INVALID,
                                   "the context's physical_device is not one of its instance's");
    if (*core->address(device->owner) && named != index)
        return devbuf_backend_fail(device->owner, DEVBUF_ERR_INVALID, "the context is on device %u, not on device %u",
                                   index, named);
    info->index = index;
    snprintf(info->spec, sizeof info->spec, "vulkan:%u", index);
    return DEVBUF_OK;
}

static devbuf_status make_device(const devbuf_device *owner, bool is_adopted, const devbuf_vulkan_context *adopted,
                                 devbuf_device_info *info, void **state)
{
    devbuf_env *env = devbuf_services_of(owner)->env(owner);
    device_options options;
    devbuf_status status = read_options(owner, &options);
    if (status != DEVBUF_OK)
        return status;
    vulkan_device *device = allocate_device(owner);
    if (!device)
        return vulkan_no_host_memory(env);

    status = is_adopted ? vulkan_context_adopt(&device->context, env, adopted, options.transfer_queue)
                        : create_context(device, &options, info);
    if (status == DEVBUF_OK && is_adopted)
        status = find_adopted_index(device, info);
    if (status == DEVBUF_OK)
        status = set_up_memory(device, &options, info);
    if (status == DEVBUF_OK)
        *state = device;
    else
        destroy_device(device);
    return status;
}

static devbuf_status open_device(const devbuf_device *owner, devbuf_device_info *info, void **state)
{
    return make_device(owner, false, NULL, info, state);
}

static devbuf_status adopt_device(const devbuf_device *owner, void *native_context, void *native_device,
                                  devbuf_device_info *info, void **state)
{
    (void)native_device;
    return make_device(owner, true, native_context, info, state);
}

static void close_device(const devbuf_device *owner)
{
    destroy_device(devbuf_backend_state(owner));
}

static devbuf_status native_device(const devbuf_device *owner, void **context, void **handle)
{
    vulkan_device *device = devbuf_backend_state(owner);
    if (context)
        *context = &device->context.native;
    if (handle)
        *handle = device->context.device;
    return DEVBUF_OK;
}

static devbuf_status free_bytes(const devbuf_device *owner, uint64_t *out)
{
    vulkan_device *device = devbuf_backend_state(owner);
    vulkan_arena *arena = &device->arenas[VULKAN_FOR_DEVICE];
    const uint64_t room = vulkan_budget_room(&device->budget, VULKAN_BLOCK_DEVICE, arena->request.type);
    *out = dvb_min(room + vulkan_arena_free_bytes(arena), device->budget.device_limit);
    return DEVBUF_OK;
}

const devbuf_device_ops vulkan_device_ops = {
    .struct_size = sizeof vulkan_device_ops,
    .options = option_names,
    .count = count_devices,
    .describe = describe_device,
    .open = open_device,
    .close = close_device,
    .adopt = adopt_device,
    .native = native_device,
    .free_bytes = free_bytes,
};
