/* The calls that reach the driver, and what follows when they fail. After each test, the plugin must have
 * released every OpenCL object. */
#include "spy.h"
#include "support/clock.h"
#include "support/support.h"

#include <stdio.h>
#include <unistd.h>

enum { SIZE = 4096 };

static int start(void **state)
{
    spy = (opencl_spy){0};
    *state = make_env();
    return 0;
}

static void assert_nothing_is_held(void)
{
    /* The driver frees shared memory on a thread of its own, and there is nothing to wait on. */
    const uint64_t deadline = dvb_deadline(PATIENCE_NS);
    while (spy.contexts > 0 && dvb_time_left(deadline) > 0)
        usleep(1000);
    assert_int_equal(spy.svm_blocks, 0);
    assert_int_equal(spy.mappings, 0);
    assert_int_equal(spy.events, 0);
    assert_int_equal(spy.mems, 0);
    assert_int_equal(spy.queues, 0);
    assert_int_equal(spy.contexts, 0);
}

static int stop(void **state)
{
    devbuf_env_release(*state);
    assert_nothing_is_held();
    return 0;
}

static void fail_next(const char *call, cl_int code)
{
    spy.fail_only = call;
    spy.fail_code = code;
    spy.fail_countdown = 1;
}

static void require_zero_copy(devbuf_env *env)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    assert_ok(devbuf_device_describe(env, "opencl", 0, &info));
    if (!(info.abilities & DEVBUF_CAN_HOST_POINTER))
        skip();
}

typedef struct job {
    devbuf_device *device;
    devbuf_buffer *buffer, *allocated, *registered;
    devbuf_queue *first, *second;
    unsigned char in[SIZE], out[SIZE];
} job;

/* Takes some bytes through every kind of call, and stops at the first failure. */
static devbuf_status run_job(job *j, devbuf_env *env, const char *spec)
{
    const devbuf_rows spread = {.width = 64, .count = SIZE / 64, .dst_pitch = 65, .src_pitch = 64},
                      gather = {.width = 64, .count = SIZE / 64, .dst_pitch = 64, .src_pitch = 65};
    devbuf_request done = {0};
    devbuf_status status = devbuf_device_open(env, spec, &j->device);
    status = status ? status : devbuf_buffer_alloc(j->device, 4 * SIZE, NULL, &j->buffer);
    status = status ? status : devbuf_buffer_alloc_host(j->device, SIZE, 0, &j->allocated);
    status = status ? status : devbuf_buffer_register_host(j->device, j->in, SIZE, 0, NULL, NULL, &j->registered);
    status = status ? status : devbuf_queue_create(j->device, NULL, &j->first);
    status = status ? status : devbuf_queue_create(j->device, NULL, &j->second);
    status = status ? status : devbuf_buffer_fill(j->buffer, 0, 4 * SIZE, "x", 1);
    status = status ? status : devbuf_buffer_copy(j->buffer, 0, j->registered, 0, SIZE);
    status = status ? status : devbuf_buffer_copy_rows(j->buffer, 2 * SIZE, j->buffer, 0, &spread);
    status = status ? status : devbuf_queue_copy_rows(j->first, j->buffer, SIZE, j->buffer, 2 * SIZE, &gather, &done);
    status = status ? status : devbuf_queue_after(j->second, done);
    status = status ? status : devbuf_queue_copy(j->second, j->buffer, 3 * SIZE, j->buffer, SIZE, SIZE, NULL);
    status = status ? status : devbuf_queue_read(j->second, j->out, j->buffer, 3 * SIZE, SIZE, NULL);
    return status ? status : devbuf_queue_finish(j->second, PATIENCE_NS);
}

/* Runs the job with its Nth driver call failing, where N is `call`. Says whether the job made that many calls. */
static bool check_job_with_failing_call(devbuf_env *env, const char *spec, int call)
{
    job j = {0};
    random_fill(j.in, SIZE, call);
    spy.fail_code = CL_OUT_OF_RESOURCES;
    spy.fail_countdown = call;
    devbuf_status status = run_job(&j, env, spec);
    bool was_hit = atomic_exchange(&spy.fail_countdown, 0) <= 0;
    if (status == DEVBUF_OK) {
        assert_memory_equal(j.out, j.in, SIZE);
    } else {
        assert_true(was_hit);
        if (status == DEVBUF_ERR_NO_MEMORY)
            assert_fails(status, DEVBUF_ERR_NO_MEMORY, "clSVMAlloc");
        else
            assert_fails(status, DEVBUF_ERR_DRIVER, "failed (CL_OUT_OF_RESOURCES, -5)");
    }

    devbuf_queue_release(j.first);
    devbuf_queue_release(j.second);
    devbuf_buffer_release(j.buffer);
    devbuf_buffer_release(j.allocated);
    devbuf_buffer_release(j.registered);
    devbuf_device_release(j.device);
    assert_nothing_is_held();
    return was_hit;
}

static void whichever_call_fails_the_error_is_named_and_nothing_leaks(void **state)
{
    const char *specs[] = {"opencl?put_threshold=0&get_threshold=0", "opencl?zero_copy=off"};
    for (size_t i = 0; i < 2; i++) {
        int call = 1;
        while (check_job_with_failing_call(*state, specs[i], call))
            call++;
        assert_in_range(call, 25, 200);
    }
}

static void a_failed_allocation_gives_its_budget_back(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?capacity=4k");
    devbuf_buffer *buffer = NULL;
    fail_next("clCreateBuffer", CL_OUT_OF_RESOURCES);
    assert_fails(devbuf_buffer_alloc(device, SIZE, NULL, &buffer), DEVBUF_ERR_DRIVER, "clCreateBuffer");
    assert_ok(devbuf_buffer_alloc(device, SIZE, NULL, &buffer));
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void late_failures_keep_their_meaning(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    fail_next("clEnqueueWriteBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_NO_MEMORY, "CL_MEM_OBJECT_ALLOCATION_FAILURE");
    spy.next_write_status = -9999;
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DRIVER, "execution status -9999");
    assert_ok(devbuf_buffer_write(buffer, 0, "x", 1));
    fail_next("clEnqueueWriteBuffer", CL_DEVICE_NOT_AVAILABLE);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "CL_DEVICE_NOT_AVAILABLE");
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void a_context_that_runs_nothing_after_a_failure_is_a_lost_device(void **state)
{
    for (int is_queued = 0; is_queued < 2; is_queued++) {
        devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
        devbuf_buffer *buffer = make_buffer(device, SIZE, 1), *another = NULL;
        devbuf_queue *queue = make_queue(device);
        if (is_queued) {
            /* The write is terminated on the device, and the next fill, which is the plugin's probe, is refused. */
            spy.next_write_status = CL_OUT_OF_RESOURCES;
            fail_next("clEnqueueFillBuffer", CL_INVALID_COMMAND_QUEUE);
            assert_ok(devbuf_queue_write(queue, buffer, 0, "x", 1, NULL));
            assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DEVICE_LOST, "execution status -5");
        } else {
            spy.fail_code = CL_OUT_OF_RESOURCES;
            spy.fails_all = true;
            assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "clEnqueueWriteBuffer");
            spy.fails_all = false;
        }
        assert_fails(devbuf_buffer_alloc(device, SIZE, NULL, &another), DEVBUF_ERR_DEVICE_LOST, "");
        devbuf_queue_release(queue);
        devbuf_buffer_release(buffer);
        devbuf_device_release(device);
    }
}

static void a_device_that_is_only_full_is_not_lost(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    spy.next_write_status = CL_OUT_OF_RESOURCES;
    fail_next("clCreateBuffer", CL_MEM_OBJECT_ALLOCATION_FAILURE);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DRIVER, "execution status -5");
    assert_ok(devbuf_buffer_write(buffer, 0, "x", 1));
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void a_failed_command_is_not_hidden_by_the_success_of_later_ones(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    devbuf_queue *queue = make_queue(device);
    spy.next_write_status = -77;
    devbuf_status status = DEVBUF_OK;
    for (int i = 0; i < 20 && status == DEVBUF_OK; i++)
        status = devbuf_queue_write(queue, buffer, i, "x", 1, NULL);
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DRIVER, "execution status -77");
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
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

/* Makes a queue whose command fails on the device, and releases it. */
static void release_a_failed_queue(devbuf_device *device, devbuf_buffer *buffer)
{
    devbuf_queue *queue = make_queue(device);
    spy.next_write_status = -77;
    assert_ok(devbuf_queue_write(queue, buffer, 0, "x", 1, NULL));
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DRIVER, "execution status -77");
    devbuf_queue_release(queue);
}

static void the_events_of_failed_queues_go_while_the_device_stays_open(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    for (int i = 0; i < 50; i++)
        release_a_failed_queue(device, buffer);

    /* The plugin keeps failed events for a second, and releases them as later queues end. */
    const uint64_t deadline = dvb_deadline(PATIENCE_NS);
    while (spy.events > 0 && dvb_time_left(deadline) > 0) {
        usleep(50000);
        devbuf_queue *queue = make_queue(device);
        assert_ok(devbuf_queue_fill(queue, buffer, 0, SIZE, "x", 1, NULL));
        devbuf_queue_release(queue);
    }
    assert_int_equal(spy.events, 0);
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

static void a_refused_write_fails_its_own_request(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, SIZE, 1);
    for (int round = 0; round < 20; round++) {
        devbuf_queue *queue = make_queue(device);
        devbuf_request written;
        fail_next("clEnqueueWriteBuffer", CL_OUT_OF_RESOURCES);
        assert_ok(devbuf_queue_write(queue, buffer, 0, "x", 1, &written));
        if (round % 2)
            devbuf_queue_fill(queue, buffer, 8, 1, "y", 1, NULL); /* a later step must not take the error */
        assert_fails(devbuf_request_wait(written, PATIENCE_NS), DEVBUF_ERR_DRIVER, "CL_OUT_OF_RESOURCES");
        devbuf_queue_release(queue);
    }
    devbuf_buffer_release(buffer);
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

static void a_copy_that_fails_half_way_has_ended_when_its_failure_is_told(void **state)
{
    devbuf_device *device = open_device(*state, "opencl?zero_copy=off");
    devbuf_buffer *buffer = make_buffer(device, 4 * SIZE, 1);
    devbuf_queue *queue = make_queue(device);
    fail_next("clEnqueueCopyBufferRect", CL_OUT_OF_RESOURCES);
    spy.fail_countdown = 2;
    devbuf_status status =
        devbuf_queue_copy_rows(queue, buffer, 2 * SIZE, buffer, 0,
                               &(devbuf_rows){.width = 64, .count = 8, .dst_pitch = 65, .src_pitch = 64}, NULL);
    status = status ? status : devbuf_queue_finish(queue, PATIENCE_NS);
    assert_fails(status, DEVBUF_ERR_DRIVER, "clEnqueueCopyBufferRect");
    assert_int_equal(spy.finishes, 1);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

#define SPIED(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SPIED(whichever_call_fails_the_error_is_named_and_nothing_leaks),
        SPIED(a_failed_allocation_gives_its_budget_back),
        SPIED(late_failures_keep_their_meaning),
        SPIED(a_context_that_runs_nothing_after_a_failure_is_a_lost_device),
        SPIED(a_device_that_is_only_full_is_not_lost),
        SPIED(a_failed_command_is_not_hidden_by_the_success_of_later_ones),
        SPIED(small_writes_skip_the_driver_only_where_memory_is_shared),
        SPIED(queued_writes_cost_one_command_each),
        SPIED(the_events_of_failed_queues_go_while_the_device_stays_open),
        SPIED(a_released_queue_and_its_buffers_leave_nothing_in_the_driver),
        SPIED(a_refused_write_fails_its_own_request),
        SPIED(a_discrete_gpu_pins_host_memory_and_never_blocks_the_enqueuer),
        SPIED(the_type_and_uuid_come_from_the_driver),
        SPIED(host_memory_is_aligned_wherever_the_driver_maps_it),
        SPIED(a_gpus_cl_mem_starts_at_the_base_of_its_shared_memory),
        SPIED(a_plain_allocation_has_offset_0_where_shared_memory_is_misaligned),
        SPIED(memory_that_the_driver_would_copy_is_not_shown_to_it),
        SPIED(a_device_from_before_1_2_is_listed_but_not_opened),
        SPIED(a_retained_cl_mem_of_registered_memory_is_a_warning_and_no_hang),
        SPIED(shared_memory_that_outlives_its_device_keeps_the_context_for_its_free),
        SPIED(a_copy_that_fails_half_way_has_ended_when_its_failure_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
