/* The calls that reach the driver, on each kind of device that it may report. */
#include "spy_fixture.h"

#include <stdio.h>

enum { SIZE = 4096 };

static void require_zero_copy(devbuf_env *env)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    assert_ok(devbuf_device_describe(env, "opencl", 0, &info));
    if (!(info.abilities & DEVBUF_CAN_HOST_POINTER))
        skip();
}

static int driver_writes_for(devbuf_env *env, const char *spec, uint64_t size)
{
    devbuf_device *device = open_device(env, spec);
    int before = spy.writes;
    devbuf_buffer *buffer = make_buffer(device, size, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    return spy.writes - before;
}

static void small_writes_skip_the_driver_only_where_memory_is_shared(void **state)
{
    require_zero_copy(*state);
    assert_int_equal(driver_writes_for(*state, "opencl", 64), 0);
    assert_int_equal(driver_writes_for(*state, "opencl", MIB), 1);
    assert_int_equal(driver_writes_for(*state, "opencl?put_threshold=64", 64), 1);
    assert_int_equal(driver_writes_for(*state, "opencl?zero_copy=off&put_threshold=1M", 64), 1);
    spy.has_own_memory = true;
    assert_int_equal(driver_writes_for(*state, "opencl?zero_copy=on&put_threshold=1M", 64), 1);
}

static void queued_writes_cost_one_command_each(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    devbuf_queue *queue = make_queue(device);
    devbuf_request last = {0};
    spy.writes = 0;
    static const char source[100];
    for (int i = 0; i < 100; i++)
        assert_ok(devbuf_queue_write(queue, buffer, i, source + i, 1, &last));
    assert_ok(devbuf_request_wait(last, PATIENCE_NS));
    assert_int_equal(spy.writes, 100);
    assert_int_equal(spy.markers, 0);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void a_released_queue_and_its_buffers_leave_nothing_in_the_driver(void **state)
{
    const devbuf_rows rows = {.width = 64, .count = 8, .dst_pitch = 65, .src_pitch = 64};
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer_release(make_buffer(device, SIZE, 1)); /* makes the device's command queue for blocking calls */
    const int queues = spy.queues;
    for (int request = 0; request < 100; request++) {
        devbuf_queue *first = make_queue(device), *second = make_queue(device);
        devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *host = NULL;
        devbuf_request copied;
        assert_ok(devbuf_buffer_alloc_host(device, SIZE, 0, &host));
        assert_ok(devbuf_queue_copy_rows(first, buffer, SIZE / 2, buffer, 0, &rows, &copied));
        assert_ok(devbuf_queue_after(second, copied));
        assert_ok(devbuf_queue_copy(second, host, 0, buffer, 0, SIZE, NULL));
        assert_ok(devbuf_queue_finish(second, PATIENCE_NS));
        devbuf_queue_release(first);
        devbuf_queue_release(second);
        devbuf_buffer_release(buffer);
        devbuf_buffer_release(host);
    }
    assert_int_equal(spy.queues, queues);
    assert_int_equal(spy.events, 0);
    assert_int_equal(spy.mems, 0);
    assert_int_equal(spy.mappings, 0);
    devbuf_device_release(device);
}

static void a_discrete_gpu_pins_host_memory_and_never_blocks_the_enqueuer(void **state)
{
    spy.type = CL_DEVICE_TYPE_GPU;
    spy.has_own_memory = true;
    devbuf_device *device = open_device(*state, "opencl");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *host = NULL;
    assert_ok(devbuf_buffer_alloc_host(device, SIZE, DEVBUF_HOST_MAPPED, &host));
    assert_int_equal(devbuf_buffer_host_flags(host), DEVBUF_HOST_PINNED);
    assert_int_equal(spy.mappings, 1);

    devbuf_queue *queue = make_queue(device);
    spy_writes_here = 0;
    assert_ok(devbuf_queue_write(queue, buffer, 0, "late", 4, NULL));
    assert_int_equal(spy_writes_here, 0);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_equals(buffer, 0, "late", 4);
    devbuf_queue_release(queue);
    devbuf_buffer_release(host);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void the_type_and_uuid_come_from_the_driver(void **state)
{
    spy.uuid = "0123456789abcdef";
    const struct {
        cl_device_type type;
        bool has_own_memory;
        uint32_t expected;
    } cases[] = {
        {.type = CL_DEVICE_TYPE_CPU, .expected = DEVBUF_DEVICE_CPU},
        {.type = CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU, .has_own_memory = true, .expected = DEVBUF_DEVICE_CPU},
        {.type = CL_DEVICE_TYPE_GPU, .expected = DEVBUF_DEVICE_INTEGRATED},
        {.type = CL_DEVICE_TYPE_GPU, .has_own_memory = true, .expected = DEVBUF_DEVICE_DISCRETE},
        {.type = CL_DEVICE_TYPE_ACCELERATOR, .has_own_memory = true, .expected = DEVBUF_DEVICE_DISCRETE},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        devbuf_device_info info = {.struct_size = sizeof info};
        spy.type = cases[i].type;
        spy.has_own_memory = cases[i].has_own_memory;
        assert_ok(devbuf_device_describe(*state, "opencl", 0, &info));
        assert_int_equal(info.type, cases[i].expected);
        assert_memory_equal(info.uuid, spy.uuid, sizeof info.uuid);
    }
}

static void host_memory_is_aligned_wherever_the_driver_maps_it(void **state)
{
    spy.misaligns = true;
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    const devbuf_callbacks *table = devbuf_find_callbacks(*state, "opencl");
    void *obj = table->create(*state);
    devbuf_memory_info info = {.struct_size = sizeof info};
    assert_ok(table->memory->alloc_host(obj, device, SIZE, 0));
    assert_ok(table->memory->describe(obj, &info));
    assert_int_equal((uintptr_t)info.host % info_of(device).alignment, 0);
    memset(info.host, 1, SIZE);
    assert_ok(table->destroy(*state, obj));
    devbuf_device_release(device);
}

/* Checks that a buffer's bytes start its cl_mem, and gives the cl_mem's host pointer. */
static void *assert_starts_its_cl_mem(devbuf_buffer *buffer)
{
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_native(buffer, &native));
    assert_int_equal(native.offset, 0);
    cl_mem mem = (cl_mem)(uintptr_t)native.handle;
    unsigned char *start = NULL;
    assert_int_equal(clGetMemObjectInfo(mem, CL_MEM_HOST_PTR, sizeof start, &start, NULL), CL_SUCCESS);
    assert_ptr_equal(devbuf_buffer_host_pointer(buffer), start);
    assert_int_equal((uintptr_t)start % 256, 0);
    return start;
}

static void a_gpus_cl_mem_starts_at_the_base_of_its_shared_memory(void **state)
{
    require_zero_copy(*state);
    spy.type = CL_DEVICE_TYPE_GPU;
    devbuf_device *device = open_device(*state, "opencl");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *refused = NULL;
    assert_ptr_equal(assert_starts_its_cl_mem(buffer), spy.last_svm_block);
    spy.misaligns = true;
    assert_fails(devbuf_buffer_alloc(device, SIZE, NULL, &refused), DEVBUF_ERR_DRIVER, "zero_copy=off");
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void a_plain_allocation_has_offset_0_where_shared_memory_is_misaligned(void **state)
{
    require_zero_copy(*state);
    spy.misaligns = true;
    const cl_device_type types[] = {CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        spy.type = types[i];
        devbuf_device *device = open_device(*state, "opencl?put_threshold=0&get_threshold=0");
        devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
        unsigned char *expected = make_bytes(SIZE, 1), *start = assert_starts_its_cl_mem(buffer);
        const bool is_zero_copy = info_of(device).abilities & DEVBUF_CAN_HOST_POINTER;
        assert_int_equal(is_zero_copy, types[i] == CL_DEVICE_TYPE_CPU);
        assert_buffer_equals(buffer, 0, expected, SIZE);
        if (is_zero_copy)
            assert_memory_equal(start, expected, SIZE);
        free(expected);
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
}

static void memory_that_the_driver_would_copy_is_not_shown_to_it(void **state)
{
    _Alignas(SIZE) static unsigned char memory[SIZE];
    for (int is_gpu = 0; is_gpu < 2; is_gpu++) {
        spy.type = is_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
        devbuf_device *device = open_device(*state, "opencl");
        devbuf_buffer *host = NULL;
        assert_ok(devbuf_buffer_register_host(device, memory + (is_gpu ? 0 : 1), SIZE - 1, 0, NULL, NULL, &host));
        assert_int_equal(spy.mems, 0);
        devbuf_buffer_release(host);
        devbuf_device_release(device);
    }
}

static void a_device_from_before_1_2_is_listed_but_not_opened(void **state)
{
    spy.version = "OpenCL 1.1 Mesa";
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_describe(*state, "opencl", 0, &info));
    assert_fails(devbuf_device_open(*state, "opencl", &device), DEVBUF_ERR_VERSION, "OpenCL 1.1 Mesa");
}

static void keep_message(void *user, devbuf_log_level level, const char *message)
{
    if (level == DEVBUF_LOG_WARNING)
        snprintf(user, 256, "%s", message);
}

static void a_retained_cl_mem_of_registered_memory_is_a_warning_and_no_hang(void **state)
{
    require_zero_copy(*state);
    _Alignas(SIZE) static unsigned char memory[SIZE];
    char warning[256] = "";
    devbuf_env *env = NULL;
    assert_ok(devbuf_env_create(
        &(devbuf_env_options){.struct_size = sizeof(devbuf_env_options), .log = keep_message, .log_user = warning},
        &env));
    assert_ok(devbuf_env_load_plugins(env, NULL));
    devbuf_device *device = open_device(env, "opencl");
    devbuf_buffer *host = NULL;
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_register_host(device, memory, SIZE, DEVBUF_HOST_MAPPED, NULL, NULL, &host));
    assert_ok(devbuf_buffer_native(host, &native));
    clRetainMemObject((cl_mem)(uintptr_t)native.handle);
    devbuf_buffer_release(host);
    assert_non_null(strstr(warning, "still in use"));
    clReleaseMemObject((cl_mem)(uintptr_t)native.handle);
    devbuf_device_release(device);
    devbuf_env_release(env);
}

static void shared_memory_that_outlives_its_device_keeps_the_context_for_its_free(void **state)
{
    require_zero_copy(*state);
    devbuf_device *device = open_device(*state, "opencl");
    devbuf_buffer *buffer = NULL;
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_alloc(device, SIZE, NULL, &buffer));
    assert_ok(devbuf_buffer_native(buffer, &native));
    clRetainMemObject((cl_mem)(uintptr_t)native.handle);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_int_equal(spy.svm_blocks, 1);
    assert_int_equal(spy.contexts, 1);
    clReleaseMemObject((cl_mem)(uintptr_t)native.handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SPIED(small_writes_skip_the_driver_only_where_memory_is_shared),
        SPIED(queued_writes_cost_one_command_each),
        SPIED(a_released_queue_and_its_buffers_leave_nothing_in_the_driver),
        SPIED(a_discrete_gpu_pins_host_memory_and_never_blocks_the_enqueuer),
        SPIED(the_type_and_uuid_come_from_the_driver),
        SPIED(host_memory_is_aligned_wherever_the_driver_maps_it),
        SPIED(a_gpus_cl_mem_starts_at_the_base_of_its_shared_memory),
        SPIED(a_plain_allocation_has_offset_0_where_shared_memory_is_misaligned),
        SPIED(memory_that_the_driver_would_copy_is_not_shown_to_it),
        SPIED(a_device_from_before_1_2_is_listed_but_not_opened),
        SPIED(a_retained_cl_mem_of_registered_memory_is_a_warning_and_no_hang),
        SPIED(shared_memory_that_outlives_its_device_keeps_the_context_for_its_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
