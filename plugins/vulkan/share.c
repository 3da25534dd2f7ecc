#include "share.h"

#include "memory.h"

#include <fcntl.h>

enum { DATA_VERSION = 1 };

/* What an import needs besides the descriptor. Other releases read these bytes, so a change needs a new version. */
typedef struct shared_data {
    uint32_t version, memory_type;
    uint64_t allocation_size;
    uint8_t device_uuid[VK_UUID_SIZE], driver_uuid[VK_UUID_SIZE];
} shared_data;
_Static_assert(sizeof(shared_data) <= DEVBUF_EXTERNAL_DATA_SIZE, "it travels in devbuf_external_memory");

/* Two imports of one allocation are two VkBuffers. The offset is 0, which has any alignment, but a mapping starts
 * wherever the driver puts it. So one that is less aligned than was asked for is not shown. */
static devbuf_status take_block(vulkan_object *object, vulkan_device *device, const vulkan_block_request *request,
                                uint64_t alignment)
{
    const devbuf_status status = vulkan_object_take_block(object, device, request);
    if (status == DEVBUF_OK)
        object->start.may_be_aliased = true;
    if ((uintptr_t)object->host & (alignment - 1))
        object->host = NULL;
    return status;
}

static devbuf_status alloc_shared(void *obj, const devbuf_device *owner, devbuf_external_memory *memory)
{
    vulkan_object *object = obj;
    vulkan_device *device = devbuf_backend_state(owner);
    const vulkan_context *context = &device->context;
    vulkan_block_request request = device->arenas[VULKAN_FOR_DEVICE].request;
    request.size = memory->size;
    request.is_exportable = true;
    devbuf_status status = take_block(object, device, &request, memory->alignment);
    if (status == DEVBUF_ERR_NO_MEMORY && vulkan_device_trim(device))
        status = take_block(object, device, &request, memory->alignment);
    if (status != DEVBUF_OK)
        return status;

    const VkMemoryGetFdInfoKHR question = {.sType = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
                                           .memory = object->own_block->memory,
                                           .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    int fd = -1;
    const VkResult result = context->GetMemoryFdKHR(context->device, &question, &fd);
    if (result != VK_SUCCESS) {
        vulkan_free(object);
        return vulkan_status(context->env, result, "export memory");
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    memory->fd = fd;

    shared_data data = {
        .version = DATA_VERSION, .memory_type = request.type, .allocation_size = object->own_block->allocation_size};
    memcpy(data.device_uuid, context->gpu.uuid, VK_UUID_SIZE);
    memcpy(data.driver_uuid, context->gpu.driver_uuid, VK_UUID_SIZE);
    memcpy(memory->data, &data, sizeof data);
    return DEVBUF_OK;
}

static devbuf_status check_data(const vulkan_context *context, const shared_data *data, uint64_t size)
{
    if (data->version != DATA_VERSION)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_VERSION,
                                   "the exporter describes its memory in version %u, and this plugin reads version %d",
                                   data->version, DATA_VERSION);
    if (memcmp(data->device_uuid, context->gpu.uuid, VK_UUID_SIZE) != 0)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_UNSUPPORTED, "the memory is on another GPU");
    if (memcmp(data->driver_uuid, context->gpu.driver_uuid, VK_UUID_SIZE) != 0)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_UNSUPPORTED, "the memory is from another Vulkan driver");
    if (data->memory_type >= context->gpu.memory.memoryTypeCount || data->allocation_size < size ||
        data->allocation_size > DVB_MAX_SIZE)
        return devbuf_backend_fail(context->env, DEVBUF_ERR_FORMAT, "its memory type or its size is impossible");
    return DEVBUF_OK;
}

static devbuf_status import_shared(void *obj, const devbuf_device *owner, const devbuf_external_memory *memory)
{
    vulkan_device *device = devbuf_backend_state(owner);
    shared_data data;
    memcpy(&data, memory->data, sizeof data);
    const devbuf_status status = check_data(&device->context, &data, memory->size);
    if (status != DEVBUF_OK)
        return status;
    const vulkan_block_request *usual = &device->arenas[VULKAN_FOR_DEVICE].request;
    const vulkan_block_request request = {.kind = VULKAN_BLOCK_IMPORTED,
                                          .size = memory->size,
                                          .type = data.memory_type,
                                          .is_mapped = usual->is_mapped && usual->type == data.memory_type,
                                          .imported_fd = memory->fd,
                                          .imported_size = data.allocation_size};
    return take_block(obj, device, &request, memory->alignment);
}

const devbuf_share_ops vulkan_share_ops = {
    .struct_size = sizeof vulkan_share_ops,
    .alloc = alloc_shared,
    .import = import_shared,
};
