/* Finding the driver, and sharing contexts with the runtime. */
#include "fixture.h"

#include "cuda/driver.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void assert_no_devices(const char *reason)
{
    devbuf_env *env = make_env();
    devbuf_device *device = NULL;
    uint32_t count = 9;
    assert_fails(devbuf_device_count(env, "cuda", &count), DEVBUF_ERR_UNAVAILABLE, reason);
    assert_int_equal(count, 0);
    assert_fails(devbuf_device_open(env, "cuda", &device), DEVBUF_ERR_UNAVAILABLE, reason);
    devbuf_env_release(env);
}

static void assert_round_trip(devbuf_device *device)
{
    devbuf_buffer *buffer = make_buffer(device, 100003, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
}

static void loading_the_plugin_makes_no_driver_call(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    assert_non_null(devbuf_find_callbacks(env, "cuda"));
    const cuda_driver *cu = devbuf_find_callbacks(env, "cuda")->user;
    assert_int_equal(cu->started_by, 0);
    devbuf_env_release(env);
    if (has_controls())
        assert_int_equal(fake_cuda_calls(NULL), 0);
}

static void each_kind_of_missing_driver_is_named(void **state)
{
    (void)state;
    simulate(init_result, CUDA_ERROR_STUB_LIBRARY);
    assert_no_devices("stub, not a driver (CUDA error 34)");
    simulate(init_result, CUDA_ERROR_NO_DEVICE);
    assert_no_devices("sees no GPU; check CUDA_VISIBLE_DEVICES (CUDA_ERROR_NO_DEVICE)");
    simulate(init_result, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    assert_no_devices("different versions");
    simulate(init_result, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
    assert_no_devices("forward-compatibility");
    simulate(init_result, CUDA_ERROR_SYSTEM_NOT_READY);
    assert_no_devices("start nvidia-fabricmanager (CUDA_ERROR_SYSTEM_NOT_READY)");
    simulate(init_result, (CUresult)998);
    assert_no_devices("does not start (CUDA error 998)");
    simulate(driver_version, 11080);
    assert_no_devices("CUDA 11.8; 12.0 or later");
    simulate(missing_function, "cuEventQuery");
    assert_no_devices("has no cuEventQuery");
}

static void every_driver_from_12_0_on_works(void **state)
{
    (void)state;
    static const int versions[] = {12000, 12040, 12050, 12080, 12090, 13000, 14020};
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        simulate(driver_version, versions[i]);
        CUcontext context = enter_runtime(1);
        devbuf_env *env = make_env();
        devbuf_device *device = NULL;
        devbuf_queue *queue = NULL;
        CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
        assert_ok(devbuf_device_adopt(env, "cuda", context, NULL, &device));
        assert_ok(devbuf_queue_adopt(device, stream, &queue));
        assert_round_trip(device);
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
        devbuf_queue_release(queue);
        devbuf_device_release(device);
        devbuf_env_release(env);
        assert_cu(cuStreamDestroy(stream));
        leave_runtime(1);
    }
}

static void listing_retains_no_context(void **state)
{
    (void)state;
    devbuf_env *env = make_spied_env();
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device *device = NULL;
    uint32_t count = 0;
    const int last = gpu_count() - 1;
    char name[sizeof info.name], last_spec[32], missing_spec[32];
    size_t total_bytes = 0;
    snprintf(last_spec, sizeof last_spec, "cuda:%d", last);
    snprintf(missing_spec, sizeof missing_spec, "cuda:%d", last + 1);
    assert_cu(cuDeviceGetName(name, sizeof name, last));
    assert_cu(cuDeviceTotalMem(&total_bytes, last));
    CUuuid uuid;
    assert_cu(cuDeviceGetUuid(&uuid, last));

    assert_ok(devbuf_device_count(env, "cuda", &count));
    assert_int_equal(count, last + 1);
    assert_ok(devbuf_device_describe(env, "cuda", last, &info));
    assert_string_equal(info.spec, last_spec);
    assert_string_equal(info.name, name);
    assert_int_equal(info.total_bytes, total_bytes);
    assert_memory_equal(info.uuid, uuid.bytes, sizeof info.uuid);
    assert_int_equal(info.type,
                     gpu_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) ? DEVBUF_DEVICE_INTEGRATED : DEVBUF_DEVICE_DISCRETE);
    assert_int_equal(spy_calls("cuDevicePrimaryCtxRetain"), 0);

    spy_fail("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_DEVICE_UNAVAILABLE);
    assert_fails(devbuf_device_open(env, last_spec, &device), DEVBUF_ERR_UNAVAILABLE, "compute mode");
    assert_fails(devbuf_device_open(env, missing_spec, &device), DEVBUF_ERR_NOT_FOUND, missing_spec + strlen("cuda:"));
    assert_fails(devbuf_device_open(env, "cuda?pear=off", &device), DEVBUF_ERR_INVALID, "peer");
    assert_fails(devbuf_device_open(env, "cuda?peer=maybe", &device), DEVBUF_ERR_INVALID, "maybe");
    devbuf_env_release(env);
}

static void everything_but_a_host_pointer_is_native(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_device_info info = info_of(device);
    assert_int_equal(info.abilities, DEVBUF_CAN_ALLOC_HOST | DEVBUF_CAN_REGISTER_HOST | DEVBUF_CAN_FILL |
                                         DEVBUF_CAN_COPY | DEVBUF_CAN_COPY_ROWS | DEVBUF_CAN_COPY_PEER |
                                         DEVBUF_CAN_STREAM | DEVBUF_CAN_GROW | DEVBUF_CAN_NATIVE | DEVBUF_CAN_WRAP |
                                         DEVBUF_CAN_SHARE_OBJECTS | DEVBUF_CAN_ADDRESS | DEVBUF_CAN_EXPORT);
    assert_int_equal(info.native_kind, DEVBUF_NATIVE_CUDA);
    assert_int_equal(info.page_size, 2 * MIB);
    devbuf_device_release(device);
}

static void the_callers_context_and_capture_mode_are_left_alone(void **state)
{
    (void)state;
    CUcontext own = NULL, current = NULL;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    assert_cu(cuInit(0));
    assert_cu(cuCtxCreate(&own, NULL, 0, 0));
    assert_cu(cuThreadExchangeStreamCaptureMode(&mode));

    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *too_large = NULL;
    assert_round_trip(device);
    assert_fails(devbuf_buffer_alloc(device, info_of(device).total_bytes + 1, NULL, &too_large), DEVBUF_ERR_NO_MEMORY,
                 "");
    devbuf_device_release(device);

    assert_cu(cuThreadExchangeStreamCaptureMode(&mode));
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    assert_cu(cuCtxGetCurrent(&current));
    assert_ptr_equal(current, own);
    assert_cu(cuCtxDestroy(own));
}

static void an_adopted_context_is_used_and_left_alive(void **state)
{
    (void)state;
    CUcontext own = NULL, owner = NULL;
    assert_cu(cuInit(0));
    assert_cu(cuCtxCreate(&own, NULL, 0, 0));
    assert_cu(cuCtxPopCurrent(&own));

    devbuf_env *env = make_env();
    devbuf_device *adopted = NULL, *primary = open_device(env, "cuda:0");
    assert_fails(devbuf_device_adopt(env, "cuda", NULL, NULL, &adopted), DEVBUF_ERR_INVALID, "NULL");
    assert_ok(devbuf_device_adopt(env, "cuda", own, NULL, &adopted));
    devbuf_buffer *theirs = make_buffer(adopted, 5000, 1), *ours = make_buffer(primary, 5000, 2);
    assert_ok(devbuf_buffer_copy(theirs, 0, ours, 0, 5000));
    assert_buffer_has_seed(theirs, 2);

    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_CONTEXT;
    void *value = &owner;
    assert_cu(cuCtxPushCurrent(own));
    assert_cu(cuPointerGetAttributes(1, &name, &value, address_of(theirs)));
    assert_ptr_equal(owner, own);

    devbuf_buffer_release(theirs);
    devbuf_buffer_release(ours);
    devbuf_device_release(adopted);
    devbuf_device_release(primary);
    devbuf_env_release(env);
    assert_cu(cuCtxSynchronize());
    assert_cu(cuCtxDestroy(own));
}

static void an_adopted_context_tells_which_device_it_is_on(void **state)
{
    (void)state;
    need_two_gpus();
    CUcontext context = enter_runtime(1);
    devbuf_env *env = make_env();
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_adopt(env, "cuda:0", context, NULL, &device), DEVBUF_ERR_INVALID, "is on device 1");
    assert_ok(devbuf_device_adopt(env, "cuda", context, NULL, &device));
    assert_int_equal(info_of(device).index, 1);
    assert_string_equal(info_of(device).spec, "cuda:1");
    devbuf_device_release(device);
    devbuf_env_release(env);
    leave_runtime(1);
}

static bool child_is_refused(devbuf_env *env, devbuf_buffer *inherited)
{
    uint64_t calls = spy_calls(NULL);
    devbuf_device *device = NULL;
    char byte = 0;
    bool refused = devbuf_buffer_write(inherited, 0, &byte, 1) == DEVBUF_ERR_DEVICE_LOST &&
                   devbuf_device_open(env, "cuda:0", &device) != DEVBUF_OK && strstr(devbuf_last_error(), "fork");
    devbuf_buffer_release(inherited);
    return refused && spy_calls(NULL) == calls;
}

static void a_forked_child_makes_no_driver_call(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, 4096, 5);
    pid_t child = fork_beside_threads();
    if (child == 0)
        _exit(child_is_refused(devbuf_device_env(device), buffer) ? 0 : 1);
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    assert_buffer_has_seed(buffer, 5);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void the_table_is_safe_to_call_directly(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_env *env = devbuf_device_env(device);
    const devbuf_callbacks *table = devbuf_find_callbacks(env, "cuda");
    char sent[8] = "devbuf!", got[8] = "";
    void *obj = table->create(env);
    assert_ok(table->free(obj));
    assert_fails(table->memcpy_cpu_to_device(obj, sent, 0, 1), DEVBUF_ERR_RANGE, "outside");
    assert_fails(table->malloc(obj, device, UINT64_MAX), DEVBUF_ERR_NO_MEMORY, "free of");
    for (int round = 0; round < 2; round++) {
        assert_ok(table->malloc(obj, device, 16));
        assert_fails(table->malloc(obj, device, 16), DEVBUF_ERR_INVALID, "already");
        assert_fails(table->memcpy_cpu_to_device(obj, sent, 9, 8), DEVBUF_ERR_RANGE, "outside");
        assert_fails(table->memcpy_device_to_cpu(obj, got, UINT64_MAX, 2), DEVBUF_ERR_RANGE, "outside");
        assert_ok(table->memcpy_cpu_to_device(obj, NULL, 16, 0));
        assert_ok(table->memcpy_cpu_to_device(obj, sent, 8, 8));
        assert_ok(table->memcpy_device_to_cpu(obj, got, 8, 8));
        assert_string_equal(got, sent);
        assert_ok(table->free(obj));
    }
    assert_ok(table->destroy(env, obj));
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(loading_the_plugin_makes_no_driver_call),
        cuda_test(each_kind_of_missing_driver_is_named),
        cuda_test(every_driver_from_12_0_on_works),
        cuda_test(listing_retains_no_context),
        cuda_test(everything_but_a_host_pointer_is_native),
        cuda_test(the_callers_context_and_capture_mode_are_left_alone),
        cuda_test(an_adopted_context_is_used_and_left_alive),
        cuda_test(an_adopted_context_tells_which_device_it_is_on),
        cuda_test(a_forked_child_makes_no_driver_call),
        cuda_test(the_table_is_safe_to_call_directly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
