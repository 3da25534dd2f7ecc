/* devbuf/vulkan.h: a runtime's own device, queues and buffers. */
#include "fake.h"
#include "runtime.h"

static runtime own;

static void start_runtime(void)
{
    fake_reset(FAKE_DISCRETE);
    runtime_init(&own, FAKE_FAMILY_COUNT);
}

static devbuf_device *adopt(void)
{
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_adopt(the.env, "vulkan", &own.context, NULL, &device));
    return device;
}

TEST(every_submission_holds_the_runtimes_lock)
{
    start_runtime();
    own.context.transfer_queue = &own.queues[FAKE_TRANSFER_FAMILY].native;
    devbuf_device *device = adopt();
    assert_string_equal(info_of(device).spec, "vulkan:0");
    assert_false(can(device, DEVBUF_CAN_REGISTER_HOST));
    devbuf_buffer *buffer = make_buffer(device, 2 * MIB, 1);
    assert_ok(devbuf_buffer_copy(buffer, MIB, buffer, 0, MIB));
    assert_buffer_equals(buffer, MIB, some_bytes(2 * MIB, 1), MIB);
    for (int family = 0; family < FAKE_FAMILY_COUNT; family++) {
        assert_int_equal(own.queues[family].times_locked, fake.submissions[family]);
        assert_int_equal(fake.submissions[family] > 0, family != FAKE_VIDEO_FAMILY);
    }
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_int_equal(fake.live_allocations + fake.live_semaphores, 0);
    runtime_deinit(&own);
}

TEST(an_adopted_queue_must_be_of_a_family_that_shares_the_buffers)
{
    start_runtime();
    devbuf_vulkan_queue *video = &own.queues[FAKE_VIDEO_FAMILY].native;
    devbuf_device *device = adopt();
    devbuf_queue *queue = NULL;
    assert_fails(devbuf_queue_adopt(device, video, &queue), DEVBUF_ERR_INVALID, "`families`");
    assert_fails(devbuf_queue_adopt(device, NULL, &queue), DEVBUF_ERR_INVALID, "devbuf_vulkan_queue");
    devbuf_device_release(device);

    own.context.families = (const uint32_t[]){FAKE_VIDEO_FAMILY, FAKE_MAIN_FAMILY, FAKE_VIDEO_FAMILY};
    own.context.family_count = 3;
    device = adopt();
    devbuf_buffer *first = make_buffer(device, 100, 1), *second = make_buffer(device, 100, 2);
    assert_ok(devbuf_queue_adopt(device, video, &queue));
    const runtime_work work = runtime_begin(device, native_queue_of(queue));
    assert_ptr_equal(work.queue, video);
    runtime_copy(&work, second, first);
    runtime_submit(&work);
    assert_ok(devbuf_queue_fill(queue, first, 0, 100, "x", 1, NULL));
    devbuf_queue_release(queue);
    runtime_free(&work);
    assert_buffer_is_all(first, 'x');
    assert_buffer_has_seed(second, 1);
    devbuf_buffer_release(first);
    devbuf_buffer_release(second);
    devbuf_device_release(device);
    runtime_deinit(&own);
}

TEST(the_runtimes_buffer_is_wrapped_and_not_freed)
{
    start_runtime();
    VkDevice handle = own.context.device;
    VkBuffer buffer = VK_NULL_HANDLE, seen = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    VkDeviceSize offset = 0;
    const VkBufferCreateInfo request = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                        .size = 1024,
                                        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    const VkMemoryAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = 1024, .memoryTypeIndex = FAKE_TYPE_WINDOW};
    unsigned char *bytes = NULL;
    assert_vk(vkCreateBuffer(handle, &request, NULL, &buffer));
    assert_vk(vkAllocateMemory(handle, &allocation, NULL, &memory));
    assert_vk(vkBindBufferMemory(handle, buffer, memory, 0));
    assert_vk(vkMapMemory(handle, memory, 0, VK_WHOLE_SIZE, 0, (void **)&bytes));

    devbuf_device *device = adopt();
    devbuf_buffer *wrapped = NULL;
    assert_fails(devbuf_vulkan_wrap(device, VK_NULL_HANDLE, 0, 8, NULL, NULL, &wrapped), DEVBUF_ERR_INVALID, "");
    assert_ok(devbuf_vulkan_wrap(device, buffer, 3, 1000, NULL, NULL, &wrapped));
    assert_ok(devbuf_buffer_write(wrapped, 0, some_bytes(1000, 1), 1000));
    assert_ok(devbuf_vulkan_buffer(wrapped, &seen, &offset));
    assert_true(seen == buffer && offset == 3);
    assert_fails(devbuf_vulkan_buffer(a_blank_buffer(the.device, 8), &seen, &offset), DEVBUF_ERR_INVALID, "not on a");
    devbuf_buffer_release(wrapped);
    devbuf_device_release(device);
    assert_memory_equal(bytes + 3, some_bytes(1000, 1), 1000);
    vkDestroyBuffer(handle, buffer, NULL);
    vkFreeMemory(handle, memory, NULL);
    runtime_deinit(&own);
}

TEST(what_an_opened_device_shows_can_be_adopted)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_device *opened = a_device("vulkan"), *adopted = NULL;
    void *context = NULL, *handle = NULL;
    assert_ok(devbuf_device_native(opened, &context, &handle));
    assert_ok(devbuf_device_adopt(the.env, "vulkan:0", context, handle, &adopted));
    assert_int_equal(info_of(adopted).abilities, info_of(opened).abilities);

    /* Buffers have device addresses, which the validation layer checks. */
    VkBufferDeviceAddressInfo question = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO};
    devbuf_buffer *buffer = make_buffer(adopted, 100, 1);
    assert_ok(devbuf_vulkan_buffer(buffer, &question.buffer, &(VkDeviceSize){0}));
    assert_int_not_equal(vkGetBufferDeviceAddress(handle, &question), 0);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(adopted);
}

#define assert_refused(change, text)                                                                                   \
    do {                                                                                                               \
        devbuf_vulkan_queue queue = own.queues[0].native;                                                              \
        devbuf_vulkan_context context = own.context;                                                                   \
        context.queue = &queue;                                                                                        \
        (change);                                                                                                      \
        assert_fails(devbuf_device_adopt(the.env, "vulkan", &context, NULL, &device), DEVBUF_ERR_INVALID, text);       \
    } while (0)

TEST(a_bad_context_is_refused_with_its_cause)
{
    start_runtime();
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_adopt(the.env, "vulkan", NULL, NULL, &device), DEVBUF_ERR_INVALID, "is NULL");
    assert_fails(devbuf_device_adopt(the.env, "vulkan:1", &own.context, NULL, &device), DEVBUF_ERR_NOT_FOUND, "");
    assert_refused(context.struct_size = 0, "sizeof(devbuf_vulkan_context)");
    assert_refused(context.device = NULL, "device is NULL");
    assert_refused(context.get_instance_proc_addr = NULL, "get_instance_proc_addr is NULL");
    assert_refused(context.enabled = 0, "timelineSemaphore");
    assert_refused(context.enabled |= DEVBUF_VULKAN_EXTERNAL_MEMORY_FD, "has no vkGetMemoryFdKHR");
    assert_refused(context.queue = NULL, "queue is NULL");
    assert_refused(context.family_count = 1, "families is NULL");
    assert_refused(queue.struct_size = 8, "sizeof(devbuf_vulkan_queue)");
    assert_refused(queue.unlock = NULL, "lock and unlock");
    assert_refused(queue.family = 3, "family 3");
    runtime_deinit(&own);
}
