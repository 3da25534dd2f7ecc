/* The other tests prove something only while the simulator really catches these mistakes. */
#include "rig.h"

#include <errno.h>
#include <unistd.h>

static CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address = 0;
    assert_cu(cuMemAlloc(&address, size));
    return address;
}

static void calls_need_init_and_a_current_context(void **state)
{
    (void)state;
    CUdeviceptr address = 0;
    CUcontext context = NULL;
    assert_int_equal(cuMemAlloc(&address, 64), CUDA_ERROR_NOT_INITIALIZED);
    assert_cu(cuInit(0));
    assert_cu(cuDevicePrimaryCtxRetain(&context, 0));
    assert_int_equal(cuMemAlloc(&address, 64), CUDA_ERROR_INVALID_CONTEXT);
    assert_cu(cuDevicePrimaryCtxRelease(0));
}

static void the_cpu_cannot_read_device_addresses(void **state)
{
    (void)state;
    enter_runtime(0);
    CUdeviceptr address = allocate(64);
    assert_int_equal(address % 512, 256);
    assert_int_equal(access((const char *)(uintptr_t)address, F_OK), -1);
    assert_int_equal(errno, EFAULT);
    assert_int_equal(cuMemsetD8Async(address, 0, 65, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemsetD32Async(address + 2, 0, 1, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuMemFree(address));
    leave_runtime(0);
}

static void work_runs_only_when_forced(void **state)
{
    (void)state;
    enter_runtime(0);
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address = allocate(4);
    uint32_t sent = 7, got = 0;
    assert_cu(cuMemsetD32Async(address, 1, 1, stream));
    assert_cu(cuStreamSynchronize(stream));

    assert_cu(cuMemcpyHtoD(address, &sent, 4));
    assert_cu(cuMemcpyDtoHAsync(&got, address, 4, stream));
    assert_int_equal(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    assert_int_equal(got, 0);
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY)
        continue;
    assert_int_equal(got, 1);

    sent = 8;
    assert_cu(cuMemcpyDtoH(&got, address, 4));
    assert_int_equal(got, 7);
    assert_cu(cuMemFree(address));
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

static void call_the_driver(void *result)
{
    int count = 0;
    *(CUresult *)result = cuDeviceGetCount(&count);
}

static void undefined_behaviour_is_a_violation(void **state)
{
    (void)state;
    fake_cuda_tolerate_violations();
    enter_runtime(0);
    CUdeviceptr address = allocate(64);
    assert_int_not_equal(cuMemcpyDtoDAsync(address, address + 8, 16, NULL), CUDA_SUCCESS);
    assert_int_equal(fake_cuda_count().violations, 1);

    assert_cu(cuMemsetD8Async(address, 0, 64, NULL));
    assert_int_not_equal(cuMemFree(address), CUDA_SUCCESS);
    assert_int_equal(fake_cuda_count().violations, 2);

    CUresult in_callback = CUDA_SUCCESS;
    assert_cu(cuLaunchHostFunc(NULL, call_the_driver, &in_callback));
    assert_cu(cuCtxSynchronize());
    assert_int_not_equal(in_callback, CUDA_SUCCESS);
    assert_int_equal(fake_cuda_count().violations, 3);

    leave_runtime(0); /* with the allocation leaked */
    assert_int_equal(fake_cuda_count().violations, 4);
}

static void lookups_follow_the_drivers_version(void **state)
{
    (void)state;
    void *old_form = NULL, *new_form = NULL;
    simulate(driver_version, 12000);
    assert_int_equal(cuGetProcAddress("cuMemAlloc", &new_form, 13000, 0, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuGetProcAddress("cuMemcpyBatchAsync", &new_form, 12000, 0, NULL));
    assert_null(new_form);

    simulate(driver_version, 13000);
    assert_cu(cuGetProcAddress("cuMemcpyBatchAsync", &old_form, 12080, 0, NULL));
    assert_cu(cuGetProcAddress("cuMemcpyBatchAsync", &new_form, 13000, 0, NULL));
    assert_true(old_form && new_form && old_form != new_form);
    assert_cu(cuGetProcAddress("cuCtxGetDevice", &old_form, 12090, 0, NULL));
    assert_cu(cuGetProcAddress("cuCtxGetDevice", &new_form, 13000, 0, NULL));
    assert_ptr_not_equal(old_form, new_form);
}

static void a_copy_cannot_cross_the_edge_of_a_registration(void **state)
{
    (void)state;
    static char host[300];
    enter_runtime(0);
    CUdeviceptr address = allocate(sizeof host);
    assert_cu(cuMemHostRegister(host + 100, 100, 0));
    assert_int_equal(cuMemHostRegister(host + 199, 2, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    assert_int_equal(cuMemcpyHtoD(address, host, 101), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyHtoD(address, host + 100, 101), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuMemcpyHtoD(address, host + 100, 100));
    assert_int_equal(cuMemHostUnregister(host + 101), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    assert_cu(cuMemHostUnregister(host + 100));
    assert_cu(cuMemFree(address));
    leave_runtime(0);
}

static void mappings_are_whole_and_start_inaccessible(void **state)
{
    (void)state;
    enter_runtime(0);
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr range = 0;
    assert_int_equal(cuMemCreate(&memory, MIB, &kind, 0), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuMemCreate(&memory, 4 * MIB, &kind, 0));
    assert_cu(cuMemAddressReserve(&range, 8 * MIB, 0, 0, 0));
    assert_cu(cuMemMap(range, 4 * MIB, 0, memory, 0));
    assert_cu(cuMemRelease(memory));
    assert_int_equal(cuMemsetD8Async(range, 0, 1, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuMemSetAccess(range, 4 * MIB, &access, 1));
    assert_cu(cuMemsetD8Async(range, 0, 4 * MIB, NULL));
    assert_int_equal(cuMemsetD8Async(range, 0, 4 * MIB + 1, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuCtxSynchronize());
    assert_int_equal(cuMemUnmap(range, 2 * MIB), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(fake_cuda_count().device_bytes, 4 * MIB);
    assert_cu(cuMemUnmap(range, 4 * MIB));
    assert_int_equal(fake_cuda_count().device_bytes, 0);
    assert_cu(cuMemAddressFree(range, 8 * MIB));
    leave_runtime(0);
}

static void assert_capture_was_invalidated(CUstream stream)
{
    CUgraph graph = NULL;
    assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void careless_calls_invalidate_a_capture(void **state)
{
    (void)state;
    enter_runtime(0);
    CUstream stream = make_stream(CU_STREAM_DEFAULT);
    CUevent event = NULL;
    assert_cu(cuEventCreate(&event, 0));

    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_capture_was_invalidated(stream);

    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    assert_int_equal(cuEventRecord(event, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assert_capture_was_invalidated(stream);

    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    assert_cu(cuEventRecord(event, stream));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT);
    assert_capture_was_invalidated(stream);

    assert_cu(cuEventDestroy(event));
    assert_cu(cuStreamDestroy(stream));
    leave_runtime(0);
}

static void a_fault_is_sticky_and_skips_host_functions(void **state)
{
    (void)state;
    enter_runtime(0);
    CUresult in_callback = CUDA_SUCCESS;
    CUdeviceptr address = 0;
    fake_cuda_fault(NULL);
    assert_cu(cuLaunchHostFunc(NULL, call_the_driver, &in_callback));
    assert_int_equal(cuStreamSynchronize(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuMemAlloc(&address, 64), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(in_callback, CUDA_SUCCESS);
    leave_runtime(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(calls_need_init_and_a_current_context),
        cuda_test(the_cpu_cannot_read_device_addresses),
        cuda_test(work_runs_only_when_forced),
        cuda_test(undefined_behaviour_is_a_violation),
        cuda_test(lookups_follow_the_drivers_version),
        cuda_test(a_copy_cannot_cross_the_edge_of_a_registration),
        cuda_test(mappings_are_whole_and_start_inaccessible),
        cuda_test(careless_calls_invalidate_a_capture),
        cuda_test(a_fault_is_sticky_and_skips_host_functions),
    };
    return is_simulated() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
