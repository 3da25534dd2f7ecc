/* The other tests prove something only while the simulator really catches these mistakes. */
#include "fixture.h"

#include <cudaTypedefs.h>
#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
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
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {.location = kind.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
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

static CUresult batch_of_one(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream)
{
    void *function = NULL;
    CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    size_t first = 0;
    assert_cu(cuGetProcAddress("cuMemcpyBatchAsync", &function, 13000, 0, NULL));
    return ((PFN_cuMemcpyBatchAsync_v13000)function)(&dst, &src, &size, 1, &attributes, &first, 1, stream);
}

static void a_batch_is_not_captured_and_faults_on_a_host_address(void **state)
{
    (void)state;
    static char host[64];
    simulate(driver_version, 13000);
    enter_runtime(0);
    CUstream stream = make_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr address = allocate(sizeof host), alias = 0;
    assert_cu(cuMemHostRegister(host, sizeof host, 0));
    assert_cu(cuMemHostGetDevicePointer(&alias, host, 0));
    assert_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_int_equal(batch_of_one(address, alias, sizeof host, stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_int_equal(end_capture(stream), 0);

    assert_cu(batch_of_one(address, alias, sizeof host, stream));
    assert_cu(cuStreamSynchronize(stream));
    assert_cu(batch_of_one(address, (uintptr_t)host, sizeof host, stream));
    assert_int_equal(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    leave_runtime(0);
}

static CUmemGenericAllocationHandle create_page(CUmemAllocationHandleType handle_types)
{
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .requestedHandleTypes = handle_types,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemGenericAllocationHandle memory = 0;
    assert_cu(cuMemCreate(&memory, 2 * MIB, &kind, 0));
    return memory;
}

static void grant(CUdeviceptr page, int ordinal, CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal}, .flags = flags};
    assert_cu(cuMemSetAccess(page, 2 * MIB, &access, 1));
}

static CUdeviceptr map_page(CUmemGenericAllocationHandle memory, CUmemAccess_flags flags)
{
    CUdeviceptr page = 0;
    assert_cu(cuMemAddressReserve(&page, 2 * MIB, 0, 0, 0));
    assert_cu(cuMemMap(page, 2 * MIB, 0, memory, 0));
    grant(page, 0, flags);
    return page;
}

static void unmap_page(CUdeviceptr page)
{
    assert_cu(cuMemUnmap(page, 2 * MIB));
    assert_cu(cuMemAddressFree(page, 2 * MIB));
}

static uint32_t word_at(CUdeviceptr address)
{
    uint32_t word = 0;
    assert_cu(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

static void a_peer_copy_is_direct_only_with_access(void **state)
{
    (void)state;
    CUcontext owner = enter_runtime(0), peer = enter_runtime(1);
    CUmemGenericAllocationHandle memory = create_page(CU_MEM_HANDLE_TYPE_NONE);
    CUdeviceptr page = map_page(memory, CU_MEM_ACCESS_FLAGS_PROT_READWRITE), dst = allocate(64);
    assert_cu(cuCtxEnablePeerAccess(owner, 0));
    assert_cu(cuMemcpyPeerAsync(dst, peer, page, owner, 64, NULL));
    assert_int_equal(fake_cuda_count().staged_peer_copies, 1);
    grant(page, 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    assert_cu(cuMemcpyPeerAsync(dst, peer, page, owner, 64, NULL));
    assert_int_equal(fake_cuda_count().staged_peer_copies, 1);
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemFree(dst));
    assert_cu(cuMemRelease(memory));
    unmap_page(page);
    leave_runtime(1);
    leave_runtime(0);
}

static void events_streams_and_mappings_cost_memory_and_time(void **state)
{
    (void)state;
    simulate(total_bytes, 4 * MIB);
    enter_runtime(0);
    CUevent event = NULL;
    CUstream stream = NULL;
    CUmemGenericAllocationHandle memory = create_page(CU_MEM_HANDLE_TYPE_NONE);
    CUdeviceptr rest = allocate(2 * MIB), page = 0;
    assert_cu(cuMemAddressReserve(&page, 2 * MIB, 0, 0, 0));
    assert_int_equal(cuEventCreate(&event, 0), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(cuStreamCreate(&stream, 0), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(cuMemMap(page, 2 * MIB, 0, memory, 0), CUDA_ERROR_OUT_OF_MEMORY);
    assert_int_equal(fake_cuda_count().overhead_ns, 0);

    assert_cu(cuMemFree(rest));
    assert_cu(cuEventCreate(&event, 0));
    assert_cu(cuMemMap(page, 2 * MIB, 0, memory, 0));
    assert_true(fake_cuda_count().overhead_bytes > 0 && fake_cuda_count().overhead_ns > 0);
    assert_cu(cuEventDestroy(event));
    assert_cu(cuMemRelease(memory));
    unmap_page(page);
    assert_int_equal(fake_cuda_count().overhead_bytes, 0);
    leave_runtime(0);
}

static void allocation_flags_are_checked(void **state)
{
    (void)state;
    simulate(no_rdma, true);
    enter_runtime(0);
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE},
                                .allocFlags = {.gpuDirectRDMACapable = 1}};
    CUmemGenericAllocationHandle memory = 0;
    int file = -1;
    assert_int_equal(cuMemCreate(&memory, 2 * MIB, &kind, 0), CUDA_ERROR_INVALID_DEVICE);
    memory = create_page(CU_MEM_HANDLE_TYPE_NONE);
    assert_int_equal(cuMemExportToShareableHandle(&file, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
                     CUDA_ERROR_INVALID_VALUE);
    assert_cu(cuMemRelease(memory));
    leave_runtime(0);
}

static void aliases_share_their_bytes_but_not_their_access(void **state)
{
    (void)state;
    enter_runtime(0);
    CUmemGenericAllocationHandle memory = create_page(CU_MEM_HANDLE_TYPE_NONE);
    CUdeviceptr writable = map_page(memory, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    assert_cu(cuMemsetD32Async(writable, 41, 1, NULL));
    assert_cu(cuCtxSynchronize());
    CUdeviceptr readable = map_page(memory, CU_MEM_ACCESS_FLAGS_PROT_READ);
    assert_cu(cuMemRelease(memory));
    assert_int_equal(cuMemsetD32Async(readable, 0, 1, NULL), CUDA_ERROR_INVALID_VALUE);
    unmap_page(writable);
    assert_int_equal(word_at(readable), 41);
    assert_int_equal(fake_cuda_count().device_bytes, 2 * MIB);
    unmap_page(readable);
    leave_runtime(0);
}

/* The other process of the next test. It adds 1 to the first word of the memory that its standard input stands for. */
static int run_importer(void)
{
    CUmemGenericAllocationHandle memory = 0;
    enter_runtime(0);
    assert_cu(cuMemImportFromShareableHandle(&memory, (void *)STDIN_FILENO, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    CUdeviceptr page = map_page(memory, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    assert_cu(cuMemsetD32Async(page, word_at(page) + 1, 1, NULL));
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemRelease(memory));
    unmap_page(page);
    leave_runtime(0);
    return 0;
}

static void another_process_imports_memory_by_its_descriptor(void **state)
{
    (void)state;
    enter_runtime(0);
    CUmemGenericAllocationHandle memory = create_page(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    CUdeviceptr page = map_page(memory, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    int file = -1, outcome = -1;
    assert_cu(cuMemsetD32Async(page, 41, 1, NULL));
    assert_cu(cuCtxSynchronize());
    assert_cu(cuMemExportToShareableHandle(&file, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));

    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    char *arguments[] = {program_invocation_name, "import", NULL};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    assert_int_equal(posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    assert_int_equal(word_at(page), 42);
    close(file);
    assert_cu(cuMemRelease(memory));
    unmap_page(page);
    leave_runtime(0);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "import") == 0)
        return run_importer();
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
        cuda_test(a_batch_is_not_captured_and_faults_on_a_host_address),
        cuda_test(a_peer_copy_is_direct_only_with_access),
        cuda_test(events_streams_and_mappings_cost_memory_and_time),
        cuda_test(allocation_flags_are_checked),
        cuda_test(aliases_share_their_bytes_but_not_their_access),
        cuda_test(another_process_imports_memory_by_its_descriptor),
    };
    return has_controls() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
