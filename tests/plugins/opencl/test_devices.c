/* Listing, opening and adopting, and the memory budget, checked against what the driver itself reports. */
#include "runtime.h"

#include "support/math.h"

#include <dlfcn.h>
#include <limits.h>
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

/* The ICD loader is linked, and loads a driver when it is first called. The driver's library is named in its ICD file,
 * which the build passes in the environment. */
static bool driver_is_loaded(void)
{
    char library[PATH_MAX] = "";
    const char *icd = getenv("DEVBUF_TEST_ICD");
    FILE *file = icd ? fopen(icd, "r") : NULL;
    assert_non_null(file);
    assert_non_null(fgets(library, sizeof library, file));
    fclose(file);
    library[strcspn(library, "\n")] = '\0';
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static uint32_t device_count(void)
{
    uint32_t count = 0;
    while (device_id(count))
        count++;
    return count;
}

static void require_two_devices(void)
{
    if (device_count() < 2)
        skip();
}

static cl_ulong size_reported(cl_uint index, cl_device_info what)
{
    cl_ulong size = 0;
    assert_cl(clGetDeviceInfo(device_id(index), what, sizeof size, &size, NULL));
    return size;
}

static uint64_t base_alignment(void)
{
    cl_uint bits = 0;
    assert_cl(clGetDeviceInfo(device_id(0), CL_DEVICE_MEM_BASE_ADDR_ALIGN, sizeof bits, &bits, NULL));
    return bits / 8;
}

/* Every driver that is tested here runs on the CPU, so its memory is unified. */
static bool has_fine_grain_svm(void)
{
    cl_device_svm_capabilities svm = 0;
    clGetDeviceInfo(device_id(0), CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    return svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER;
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
    assert_false(driver_is_loaded());
    pthread_t threads[THREADS];
    void *counts[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_devices, *state), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &counts[i]);
    assert_true(driver_is_loaded());
    for (int i = 0; i < THREADS; i++)
        assert_int_equal((uintptr_t)counts[i], device_count());
}

static void devices_of_one_name_are_told_apart_by_number(void **state)
{
    for (uint32_t index = 0; index < device_count(); index++) {
        char spec[32], name[128];
        snprintf(spec, sizeof spec, "opencl:%u", index);
        assert_cl(clGetDeviceInfo(device_id(index), CL_DEVICE_NAME, sizeof name, name, NULL));
        devbuf_device_info described = {.struct_size = sizeof described};
        assert_ok(devbuf_device_describe(*state, "opencl", index, &described));
        assert_string_equal(described.spec, spec);
        assert_string_equal(described.name, name);
        assert_int_equal(described.total_bytes, size_reported(index, CL_DEVICE_GLOBAL_MEM_SIZE));
        assert_int_equal(described.type, DEVBUF_DEVICE_CPU);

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
    const devbuf_size_text total = devbuf_size_format(size_reported(0, CL_DEVICE_GLOBAL_MEM_SIZE));
    assert_fails(devbuf_device_open(*state, "opencl:9", &device), DEVBUF_ERR_NOT_FOUND, "9");
    assert_fails(devbuf_device_describe(*state, "opencl", device_count(), &info), DEVBUF_ERR_NOT_FOUND, "no device");
    assert_fails(devbuf_device_open(*state, "opencl?capcity=1M", &device), DEVBUF_ERR_INVALID, "capacity");
    assert_fails(devbuf_device_open(*state, "opencl?capacity=lots", &device), DEVBUF_ERR_INVALID, "lots");
    assert_fails(devbuf_device_open(*state, "opencl?capacity=0", &device), DEVBUF_ERR_INVALID, total.text);
    assert_fails(devbuf_device_open(*state, "opencl?capacity=999T", &device), DEVBUF_ERR_INVALID, total.text);
    assert_fails(devbuf_device_open(*state, "opencl?share_objects=2", &device), DEVBUF_ERR_INVALID, "share_objects");
}

static void options_turn_abilities_off(void **state)
{
    const uint64_t always = DEVBUF_CAN_ALLOC_HOST | DEVBUF_CAN_REGISTER_HOST | DEVBUF_CAN_FILL | DEVBUF_CAN_COPY |
                            DEVBUF_CAN_COPY_ROWS | DEVBUF_CAN_STREAM | DEVBUF_CAN_NATIVE | DEVBUF_CAN_WRAP;
    const uint64_t zero_copy = has_fine_grain_svm() ? DEVBUF_CAN_HOST_POINTER : 0;
    const uint64_t alignment = dvb_max(base_alignment(), zero_copy ? 256 : 1);
    const struct {
        const char *spec;
        uint64_t abilities, alignment;
    } cases[] = {
        {.spec = "opencl", .abilities = always | zero_copy | DEVBUF_CAN_SHARE_OBJECTS, .alignment = alignment},
        {.spec = "opencl?zero_copy=off", .abilities = always | DEVBUF_CAN_SHARE_OBJECTS, .alignment = base_alignment()},
        {.spec = "opencl?share_objects=off", .abilities = always | zero_copy, .alignment = alignment},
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

/* The refusal must come from the plugin, because drivers hand out any number of buffers. */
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
        const uint64_t limit = size_reported(0, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        assert_in_range(largest, limit - info_of(device).alignment, limit);
        devbuf_buffer *buffer = NULL;
        assert_fails(devbuf_buffer_alloc(device, largest + 1, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "largest");
        assert_ok(devbuf_buffer_alloc(device, largest, NULL, &buffer));
        assert_ok(devbuf_buffer_fill(buffer, largest - 4, 4, "last", 4));
        assert_buffer_equals(buffer, largest - 4, "last", 4);
        devbuf_buffer_release(buffer);

        assert_ok(devbuf_buffer_alloc_host(device, limit + 1, DEVBUF_HOST_MAPPED, &buffer));
        assert_int_equal(devbuf_buffer_host_flags(buffer), 0);
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
}

static void a_pool_reaches_past_the_largest_buffer(void **state)
{
    enum { BLOCKS = 4 };
    const uint64_t size = size_reported(0, CL_DEVICE_MAX_MEM_ALLOC_SIZE) / 5 * 2;
    if (BLOCKS * size > size_reported(0, CL_DEVICE_GLOBAL_MEM_SIZE))
        skip();
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_pool *pool = NULL;
    devbuf_buffer *blocks[BLOCKS];
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    for (int i = 0; i < BLOCKS; i++)
        assert_ok(devbuf_pool_alloc(pool, size, NULL, &blocks[i]));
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
    const uint32_t last = device_count() - 1;
    char spec[32];
    snprintf(spec, sizeof spec, "opencl:%u", last);
    cl_device_id id = device_id(last);
    cl_context context = make_context(1, &id);
    cl_uint references = references_of(context);
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_adopt(*state, "opencl", context, NULL, &device));
    assert_string_equal(info_of(device).spec, spec);
    assert_int_equal(info_of(device).index, last);
    void *native_context, *native_device;
    assert_ok(devbuf_device_native(device, &native_context, &native_device));
    assert_ptr_equal(native_context, context);
    assert_ptr_equal(native_device, id);
    devbuf_device_release(device);
    assert_int_equal(references_of(context), references);

    if (last > 0) {
        assert_fails(devbuf_device_adopt(*state, "opencl:0", context, id, &device), DEVBUF_ERR_INVALID, spec);
        assert_fails(devbuf_device_adopt(*state, "opencl", context, device_id(0), &device), DEVBUF_ERR_INVALID,
                     "one of the context's");
    }
    assert_fails(devbuf_device_adopt(*state, "opencl", NULL, id, &device), DEVBUF_ERR_INVALID, "context");
    assert_int_equal(references_of(context), references);
    assert_cl(clReleaseContext(context));
}

static void a_context_of_two_devices_shares_no_object_that_could_move(void **state)
{
    require_two_devices();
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
    require_two_devices();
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
