/* Listing, opening and adopting, and the memory budget, on two PoCL devices of 1 GiB each. */
#include "runtime.h"

#include <pthread.h>
#include <stdio.h>

/* PoCL's LLVM replaces the signal stack of the thread that starts it, and AddressSanitizer dies freeing that one. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "use_sigaltstack=0";
}

static int start(void **state)
{
    *state = make_env();
    return 0;
}

static int stop(void **state)
{
    devbuf_env_release(*state);
    return 0;
}

static bool can(devbuf_device *device, uint64_t ability)
{
    return (info_of(device).abilities & ability) == ability;
}

static bool pocl_is_loaded(void)
{
    char line[1024];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    while (!found && fgets(line, sizeof line, maps))
        found = strstr(line, "libpocl") != NULL;
    fclose(maps);
    return found;
}

static void *count_devices(void *env)
{
    uint32_t count = 0;
    devbuf_device_count(env, "opencl", &count);
    return (void *)(uintptr_t)count;
}

/* This must be the first test of the process. */
static void the_driver_starts_only_when_asked_and_several_threads_may_ask(void **state)
{
    enum { THREADS = 4 };
    assert_false(pocl_is_loaded());
    pthread_t threads[THREADS];
    void *counts[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_devices, *state), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &counts[i]);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal((uintptr_t)counts[i], 2);
    assert_true(pocl_is_loaded());
}

static void devices_of_one_name_are_told_apart_by_number(void **state)
{
    for (uint32_t index = 0; index < 2; index++) {
        char spec[16], name[128];
        snprintf(spec, sizeof spec, "opencl:%u", index);
        assert_cl(clGetDeviceInfo(device_id(index), CL_DEVICE_NAME, sizeof name, name, NULL));
        devbuf_device_info described = {.struct_size = sizeof described};
        assert_ok(devbuf_device_describe(*state, "opencl", index, &described));
        assert_string_equal(described.spec, spec);
        assert_string_equal(described.name, name);
        assert_int_equal(described.total_bytes, GIB);

        devbuf_device *device = open_device(*state, spec);
        void *id = NULL;
        assert_ok(devbuf_device_native(device, NULL, &id));
        assert_ptr_equal(id, device_id(index));
        assert_int_equal(info_of(device).index, index);
        assert_int_equal(info_of(device).abilities, described.abilities);
        assert_int_equal(info_of(device).max_alloc_bytes, described.max_alloc_bytes);
        devbuf_device_release(device);
    }
}

static void a_bad_spec_is_refused_with_its_cause(void **state)
{
    devbuf_device *device = NULL;
    devbuf_device_info info = {.struct_size = sizeof info};
    assert_fails(devbuf_device_open(*state, "opencl:2", &device), DEVBUF_ERR_NOT_FOUND, "2");
    assert_fails(devbuf_device_describe(*state, "opencl", 2, &info), DEVBUF_ERR_NOT_FOUND, "2");
    assert_fails(devbuf_device_open(*state, "opencl?capcity=1M", &device), DEVBUF_ERR_INVALID, "capacity");
    assert_fails(devbuf_device_open(*state, "opencl?capacity=lots", &device), DEVBUF_ERR_INVALID, "lots");
    assert_fails(devbuf_device_open(*state, "opencl?capacity=0", &device), DEVBUF_ERR_INVALID, "1.0 GiB");
    assert_fails(devbuf_device_open(*state, "opencl?capacity=2G", &device), DEVBUF_ERR_INVALID, "1.0 GiB");
    assert_fails(devbuf_device_open(*state, "opencl?share_objects=2", &device), DEVBUF_ERR_INVALID, "share_objects");
}

static void options_turn_abilities_off(void **state)
{
    const uint64_t always = DEVBUF_CAN_ALLOC_HOST | DEVBUF_CAN_REGISTER_HOST | DEVBUF_CAN_FILL | DEVBUF_CAN_COPY |
                            DEVBUF_CAN_COPY_ROWS | DEVBUF_CAN_STREAM | DEVBUF_CAN_NATIVE | DEVBUF_CAN_WRAP;
    const struct {
        const char *spec;
        uint64_t abilities, alignment;
    } cases[] = {
        {.spec = "opencl", .abilities = always | DEVBUF_CAN_HOST_POINTER | DEVBUF_CAN_SHARE_OBJECTS, .alignment = 256},
        {.spec = "opencl?zero_copy=off", .abilities = always | DEVBUF_CAN_SHARE_OBJECTS, .alignment = 128},
        {.spec = "opencl?share_objects=off", .abilities = always | DEVBUF_CAN_HOST_POINTER, .alignment = 256},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        devbuf_device *device = open_device(*state, cases[i].spec);
        assert_int_equal(info_of(device).abilities, cases[i].abilities);
        assert_int_equal(info_of(device).alignment, cases[i].alignment);
        devbuf_device_release(device);
    }
}

static void fill_the_device(devbuf_env *env, const char *spec)
{
    enum { PARTS = 8 };
    devbuf_device *device = open_device(env, spec);
    uint64_t part = info_of(device).total_bytes / PARTS;
    devbuf_buffer *buffers[PARTS], *extra = NULL;
    for (int i = 0; i < PARTS; i++)
        assert_ok(devbuf_buffer_alloc(device, part, NULL, &buffers[i]));
    assert_fails(devbuf_buffer_alloc(device, 1, NULL, &extra), DEVBUF_ERR_NO_MEMORY, "0 B free of");
    assert_fails(devbuf_buffer_alloc(device, UINT64_MAX / 2, NULL, &extra), DEVBUF_ERR_NO_MEMORY, "");

    assert_ok(devbuf_buffer_alloc_host(device, 4096, 0, &extra));
    devbuf_buffer_release(extra);
    devbuf_buffer_release(buffers[0]);
    assert_fails(devbuf_buffer_alloc(device, part + 1, NULL, &extra), DEVBUF_ERR_NO_MEMORY, "free of");
    assert_ok(devbuf_buffer_alloc(device, part, NULL, &buffers[0]));
    for (int i = 0; i < PARTS; i++)
        devbuf_buffer_release(buffers[i]);
    devbuf_device_release(device);
}

/* The refusal must come from the plugin, because PoCL hands out any number of buffers. */
static void the_budget_refuses_what_the_device_cannot_hold(void **state)
{
    fill_the_device(*state, "opencl");
    fill_the_device(*state, "opencl?zero_copy=off");
    fill_the_device(*state, "opencl?capacity=1MiB");
    fill_the_device(*state, "opencl?capacity=1MiB&zero_copy=off");
}

static void the_largest_buffer_is_as_large_as_reported(void **state)
{
    const char *specs[] = {"opencl", "opencl?zero_copy=off"};
    for (size_t i = 0; i < 2; i++) {
        devbuf_device *device = open_device(*state, specs[i]);
        uint64_t largest = info_of(device).max_alloc_bytes;
        assert_in_range(largest, 255 * MIB, 256 * MIB);
        devbuf_buffer *buffer = NULL;
        assert_fails(devbuf_buffer_alloc(device, largest + 1, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "largest");
        assert_ok(devbuf_buffer_alloc(device, largest, NULL, &buffer));
        assert_ok(devbuf_buffer_fill(buffer, largest - 4, 4, "last", 4));
        assert_buffer_equals(buffer, largest - 4, "last", 4);
        devbuf_buffer_release(buffer);

        assert_ok(devbuf_buffer_alloc_host(device, 257 * MIB, DEVBUF_HOST_MAPPED, &buffer));
        assert_int_equal(devbuf_buffer_host_flags(buffer), 0);
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
}

static void a_pool_reaches_past_the_largest_buffer(void **state)
{
    enum { BLOCKS = 9 };
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_pool *pool = NULL;
    devbuf_buffer *blocks[BLOCKS];
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    for (int i = 0; i < BLOCKS; i++)
        assert_ok(devbuf_pool_alloc(pool, 100 * MIB, NULL, &blocks[i]));
    for (int i = 0; i < BLOCKS; i++)
        devbuf_buffer_release(blocks[i]);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static cl_uint references_of(cl_context context)
{
    cl_uint count = 0;
    assert_cl(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static void adopting_finds_the_device_and_leaves_the_context_as_it_was(void **state)
{
    cl_device_id id = device_id(1);
    cl_context context = make_context(1, &id);
    cl_uint references = references_of(context);
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_adopt(*state, "opencl", context, NULL, &device));
    assert_string_equal(info_of(device).spec, "opencl:1");
    assert_int_equal(info_of(device).index, 1);
    void *native_context, *native_device;
    assert_ok(devbuf_device_native(device, &native_context, &native_device));
    assert_ptr_equal(native_context, context);
    assert_ptr_equal(native_device, id);
    devbuf_device_release(device);
    assert_int_equal(references_of(context), references);

    assert_fails(devbuf_device_adopt(*state, "opencl:0", context, id, &device), DEVBUF_ERR_INVALID, "is opencl:1");
    assert_fails(devbuf_device_adopt(*state, "opencl", context, device_id(0), &device), DEVBUF_ERR_INVALID,
                 "one of the context's");
    assert_fails(devbuf_device_adopt(*state, "opencl", NULL, id, &device), DEVBUF_ERR_INVALID, "context");
    assert_int_equal(references_of(context), references);
    assert_cl(clReleaseContext(context));
}

static void a_context_of_two_devices_shares_no_object_that_could_move(void **state)
{
    cl_device_id ids[] = {device_id(0), device_id(1)};
    cl_context context = make_context(2, ids);
    devbuf_device *moving = NULL, *shared = NULL;
    assert_fails(devbuf_device_adopt(*state, "opencl", context, NULL, &moving), DEVBUF_ERR_INVALID, "context's 2");
    assert_ok(devbuf_device_adopt(*state, "opencl?zero_copy=off", context, ids[0], &moving));
    assert_ok(devbuf_device_adopt(*state, "opencl", context, ids[1], &shared));
    assert_false(can(moving, DEVBUF_CAN_SHARE_OBJECTS));
    assert_true(can(shared, DEVBUF_CAN_SHARE_OBJECTS));

    devbuf_buffer *src = make_buffer(moving, MIB, 1), *dst = make_buffer(shared, MIB, 2);
    assert_ok(devbuf_buffer_copy(dst, 0, src, 0, MIB));
    assert_buffer_has_seed(dst, 1);
    devbuf_buffer_release(src);
    devbuf_buffer_release(dst);
    devbuf_device_release(moving);
    devbuf_device_release(shared);
    assert_cl(clReleaseContext(context));
}

static void only_an_in_order_queue_of_the_same_device_is_adopted(void **state)
{
    cl_device_id ids[] = {device_id(0), device_id(1)};
    cl_context context = make_context(2, ids), other = make_context(1, ids);
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_adopt(*state, "opencl", context, ids[0], &device));
    const struct {
        cl_command_queue queue;
        const char *reason;
    } cases[] = {
        {.queue = make_command_queue(other, ids[0], 0), .reason = "another context"},
        {.queue = make_command_queue(context, ids[1], 0), .reason = "another device"},
        {.queue = make_command_queue(context, ids[0], CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
         .reason = "out-of-order"},
    };
    devbuf_queue *queue = NULL;
    assert_fails(devbuf_queue_adopt(device, NULL, &queue), DEVBUF_ERR_INVALID, "not a cl_command_queue");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(devbuf_queue_adopt(device, cases[i].queue, &queue), DEVBUF_ERR_INVALID, cases[i].reason);
        assert_cl(clReleaseCommandQueue(cases[i].queue));
    }
    devbuf_device_release(device);
    assert_cl(clReleaseContext(context));
    assert_cl(clReleaseContext(other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_starts_only_when_asked_and_several_threads_may_ask),
        cmocka_unit_test(devices_of_one_name_are_told_apart_by_number),
        cmocka_unit_test(a_bad_spec_is_refused_with_its_cause),
        cmocka_unit_test(options_turn_abilities_off),
        cmocka_unit_test(the_budget_refuses_what_the_device_cannot_hold),
        cmocka_unit_test(the_largest_buffer_is_as_large_as_reported),
        cmocka_unit_test(a_pool_reaches_past_the_largest_buffer),
        cmocka_unit_test(adopting_finds_the_device_and_leaves_the_context_as_it_was),
        cmocka_unit_test(a_context_of_two_devices_shares_no_object_that_could_move),
        cmocka_unit_test(only_an_in_order_queue_of_the_same_device_is_adopted),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
