#include "block.h"

#include "support/math.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Staging memory can be allocated even when the program has taken all of the allocations that it may. */
enum { ALLOCATIONS_KEPT_FOR_STAGING = 8 };

static uint32_t heap_of(const vulkan_budget *budget, uint32_t type)
{
    return budget->context->gpu.memory.memoryTypes[type].heapIndex;
}

static uint64_t heap_size_of(const vulkan_budget *budget, uint32_t type)
{
    return budget->context->gpu.memory.memoryHeaps[heap_of(budget, type)].size;
}

static bool is_limited(vulkan_block_kind kind)
{
    return kind == VULKAN_BLOCK_DEVICE || kind == VULKAN_BLOCK_HOST;
}

static uint64_t room_by_driver(const vulkan_budget *budget, vulkan_block_kind kind, uint32_t type)
{
    const vulkan_context *context = budget->context;
    return is_limited(kind) ? vulkan_gpu_heap_room(&context->instance, &context->gpu, heap_of(budget, type))
                            : UINT64_MAX;
}

/* The caller holds the lock. */
static uint64_t room_by_count(const vulkan_budget *budget, vulkan_block_kind kind, uint32_t type)
{
    if (!is_limited(kind))
        return UINT64_MAX;
    const uint64_t room = heap_size_of(budget, type) - budget->heap_bytes[heap_of(budget, type)];
    return kind == VULKAN_BLOCK_DEVICE ? dvb_min(room, budget->device_limit - budget->device_bytes) : room;
}

uint64_t vulkan_budget_room(vulkan_budget *budget, vulkan_block_kind kind, uint32_t type)
{
    pthread_mutex_lock(&budget->lock);
    const uint64_t room = room_by_count(budget, kind, type);
    pthread_mutex_unlock(&budget->lock);
    return dvb_min(room, room_by_driver(budget, kind, type));
}

/* Sets the last error to how much is free, with `cause` after it. */
static devbuf_status fail_for_room(const vulkan_budget *budget, const vulkan_block *block, uint64_t room,
                                   const char *cause)
{
    devbuf_env *env = budget->context->env;
    const devbuf_services *core = devbuf_services_of(env);
    const uint64_t total =
        block->kind == VULKAN_BLOCK_DEVICE ? budget->device_limit : heap_size_of(budget, block->type);
    return devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "%s free of %s (%s)",
                               core->size_format(dvb_min(room, total)).text, core->size_format(total).text, cause);
}

static devbuf_status charge(vulkan_budget *budget, const vulkan_block *block)
{
    const uint32_t max_count = budget->context->gpu.properties.limits.maxMemoryAllocationCount;
    const uint32_t kept = block->kind == VULKAN_BLOCK_INTERNAL ? 0 : ALLOCATIONS_KEPT_FOR_STAGING;
    const uint64_t driver_room = room_by_driver(budget, block->kind, block->type);

    pthread_mutex_lock(&budget->lock);
    const uint64_t room = dvb_min(room_by_count(budget, block->kind, block->type), driver_room);
    const bool has_slot = budget->block_count + kept < max_count, fits = has_slot && block->size <= room;
    if (fits) {
        budget->block_count++;
        budget->heap_bytes[heap_of(budget, block->type)] += is_limited(block->kind) ? block->size : 0;
        budget->device_bytes += block->kind == VULKAN_BLOCK_DEVICE ? block->size : 0;
    }
    pthread_mutex_unlock(&budget->lock);

    if (!has_slot)
        return devbuf_backend_fail(budget->context->env, DEVBUF_ERR_NO_MEMORY,
                                   "the driver allows only %u allocations (maxMemoryAllocationCount)", max_count);
    return fits ? DEVBUF_OK
                : fail_for_room(budget, block, room, room == driver_room ? "the driver's budget" : "the budget");
}

static void refund(vulkan_budget *budget, const vulkan_block *block)
{
    pthread_mutex_lock(&budget->lock);
    budget->block_count--;
    budget->heap_bytes[heap_of(budget, block->type)] -= is_limited(block->kind) ? block->size : 0;
    budget->device_bytes -= block->kind == VULKAN_BLOCK_DEVICE ? block->size : 0;
    pthread_mutex_unlock(&budget->lock);
}

static bool has_addresses(const vulkan_context *context)
{
    return context->native.enabled & DEVBUF_VULKAN_BUFFER_DEVICE_ADDRESS;
}

/* The core has no step that passes a buffer from one queue family to another, so buffers are concurrent. */
static devbuf_status create_buffer(const vulkan_context *context, uint64_t size,
                                   VkExternalMemoryHandleTypeFlags handle_types, VkBuffer *buffer,
                                   VkMemoryRequirements *needs)
{
    const VkExternalMemoryBufferCreateInfo external = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
                                                       .handleTypes = handle_types};
    const VkBufferCreateInfo request = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = handle_types ? &external : NULL,
        .size = size,
        .usage = VULKAN_BUFFER_USAGE | (has_addresses(context) ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0),
        .sharingMode = context->native.family_count > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = (uint32_t)context->native.family_count,
        .pQueueFamilyIndices = context->families};
    const VkResult result = context->CreateBuffer(context->device, &request, NULL, buffer);
    if (result == VK_SUCCESS)
        context->GetBufferMemoryRequirements(context->device, *buffer, needs);
    return vulkan_status(context->env, result, "create a buffer");
}

devbuf_status vulkan_block_allowed_types(const vulkan_context *context, uint32_t *out)
{
    VkBuffer sample = VK_NULL_HANDLE;
    VkMemoryRequirements needs = {0};
    const devbuf_status status = create_buffer(context, 1, 0, &sample, &needs);
    if (status == DEVBUF_OK)
        context->DestroyBuffer(context->device, sample, NULL);
    *out = needs.memoryTypeBits;
    return status;
}

static devbuf_status choose_registered_type(const vulkan_context *context, vulkan_block *block,
                                            const VkMemoryRequirements *needs)
{
    VkMemoryHostPointerPropertiesEXT pointer = {.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    const VkResult result = context->GetMemoryHostPointerPropertiesEXT(
        context->device, VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT, block->mapped, &pointer);
    const uint32_t allowed = result == VK_SUCCESS ? pointer.memoryTypeBits & needs->memoryTypeBits : 0;
    block->type = vulkan_gpu_choose_type(&context->gpu, VULKAN_FOR_HOST, allowed);
    if (block->type == VULKAN_NONE || needs->size > block->size)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_UNSUPPORTED, "the driver cannot use that host memory");
    return DEVBUF_OK;
}

static VkExternalMemoryHandleTypeFlags handle_type_of(const vulkan_block_request *request)
{
    if (request->kind == VULKAN_BLOCK_REGISTERED)
        return VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
    const bool has_fd = request->is_exportable || request->kind == VULKAN_BLOCK_IMPORTED;
    return has_fd ? VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT : 0;
}

static VkResult allocate_with(const vulkan_context *context, vulkan_block *block, const void *extension)
{
    const VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .pNext = extension,
                                             .flags =
                                                 has_addresses(context) ? VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT : 0};
    const VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                          .pNext = &flags,
                                          .allocationSize = block->allocation_size,
                                          .memoryTypeIndex = block->type};
    return context->AllocateMemory(context->device, &request, NULL, &block->memory);
}

static bool are_same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static VkResult import_fd(const vulkan_context *context, vulkan_block *block, int fd, const void *extension)
{
    const VkImportMemoryFdInfoKHR import = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                                            .pNext = extension,
                                            .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT,
                                            .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    if (import.fd < 0)
        return VK_ERROR_TOO_MANY_OBJECTS;
    const VkResult result = allocate_with(context, block, &import);
    /* A driver should take the descriptor only if it succeeds, but lavapipe closes it after a failure too. */
    if (result != VK_SUCCESS && are_same_file(import.fd, fd))
        close(import.fd);
    return result;
}

static VkResult allocate(const vulkan_context *context, vulkan_block *block, const vulkan_block_request *request)
{
    const VkImportMemoryHostPointerInfoEXT registered = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                                         .handleType =
                                                             VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
                                                         .pHostPointer = request->registered};
    /* Some drivers share only memory that is dedicated to one buffer, and all allow that. */
    const VkMemoryDedicatedAllocateInfo dedicated = {.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
                                                     .buffer = block->buffer};
    const VkExportMemoryAllocateInfo exportable = {.sType = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
                                                   .pNext = &dedicated,
                                                   .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    if (request->kind == VULKAN_BLOCK_IMPORTED)
        return import_fd(context, block, request->imported_fd, &dedicated);
    if (request->kind == VULKAN_BLOCK_REGISTERED)
        return allocate_with(context, block, &registered);
    return allocate_with(context, block, request->is_exportable ? &exportable : NULL);
}

static devbuf_status explain_refusal(vulkan_budget *budget, const vulkan_block *block, VkResult result)
{
    devbuf_env *env = budget->context->env;
    if (block->kind == VULKAN_BLOCK_REGISTERED && result != VK_ERROR_DEVICE_LOST)
        return devbuf_backend_fail(env, DEVBUF_ERR_UNSUPPORTED, "the driver cannot pin that host memory (%s)",
                                   vulkan_name(result).text);
    if (result == VK_ERROR_INVALID_EXTERNAL_HANDLE)
        return devbuf_backend_fail(env, DEVBUF_ERR_FORMAT,
                                   "the descriptor is not the memory that its description names (%s)",
                                   vulkan_name(result).text);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY && is_limited(block->kind) && budget->context->gpu.reports_budget)
        return fail_for_room(budget, block, vulkan_budget_room(budget, block->kind, block->type),
                             vulkan_name(result).text);
    return vulkan_status(env, result, "allocate memory");
}

/* Gives the block's buffer its memory. */
static devbuf_status back(vulkan_block *block, vulkan_budget *budget, const vulkan_block_request *request)
{
    const vulkan_context *context = budget->context;
    const devbuf_status status = charge(budget, block);
    if (status != DEVBUF_OK)
        return status;
    VkResult result = allocate(context, block, request);
    if (result == VK_SUCCESS) {
        result = context->BindBufferMemory(context->device, block->buffer, block->memory, 0);
        if (result == VK_SUCCESS && request->is_mapped)
            result = context->MapMemory(context->device, block->memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped);
        if (result == VK_SUCCESS)
            return DEVBUF_OK;
        context->FreeMemory(context->device, block->memory, NULL);
    }
    refund(budget, block);
    return explain_refusal(budget, block, result);
}

devbuf_status vulkan_block_init(vulkan_block *block, vulkan_budget *budget, const vulkan_block_request *request)
{
    const vulkan_context *context = budget->context;
    *block = (vulkan_block){
        .mapped = request->registered, .kind = request->kind, .type = request->type, .size = request->size};
    if (request->size > context->gpu.max_block)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_NO_MEMORY, "its largest allocation is %s",
                                   devbuf_services_of(context->env)->size_format(context->gpu.max_block).text);

    VkMemoryRequirements needs = {0};
    devbuf_status status = create_buffer(context, block->size, handle_type_of(request), &block->buffer, &needs);
    if (status != DEVBUF_OK)
        return status;
    block->allocation_size = dvb_max(needs.size, block->size);
    if (request->kind == VULKAN_BLOCK_REGISTERED)
        status = choose_registered_type(context, block, &needs);
    else if (request->kind == VULKAN_BLOCK_IMPORTED && request->imported_size != block->allocation_size)
        status = devbuf_backend_fail(context->env, DEVBUF_ERR_FORMAT,
                                     "its allocation does not have the size of such a buffer");
    else if (!(needs.memoryTypeBits >> block->type & 1))
        status = devbuf_backend_fail(context->env, DEVBUF_ERR_UNSUPPORTED, "memory of type %u cannot be shared",
                                     block->type);
    if (status == DEVBUF_OK)
        status = back(block, budget, request);
    if (status != DEVBUF_OK)
        context->DestroyBuffer(context->device, block->buffer, NULL);
    return status;
}

void vulkan_block_deinit(vulkan_block *block, vulkan_budget *budget)
{
    const vulkan_context *context = budget->context;
    context->DestroyBuffer(context->device, block->buffer, NULL);
    context->FreeMemory(context->device, block->memory, NULL);
    refund(budget, block);
}
