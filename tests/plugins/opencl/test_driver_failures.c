/* What follows when a call of the driver, or a command on the device, fails. */
#include "spy_fixture.h"
#include "support/clock.h"

#include <unistd.h>

enum { SIZE = 4096 };

static void fail_next(const char *call, cl_int code)
{
    spy.fail_only = call;
    spy.fail_code = code;
    spy.fail_countdown = 1;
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        SPIED(whichever_call_fails_the_error_is_named_and_nothing_leaks),
        SPIED(a_failed_allocation_gives_its_budget_back),
        SPIED(late_failures_keep_their_meaning),
        SPIED(a_context_that_runs_nothing_after_a_failure_is_a_lost_device),
        SPIED(a_device_that_is_only_full_is_not_lost),
        SPIED(a_failed_command_is_not_hidden_by_the_success_of_later_ones),
        SPIED(the_events_of_failed_queues_go_while_the_device_stays_open),
        SPIED(a_refused_write_fails_its_own_request),
        SPIED(a_copy_that_fails_half_way_has_ended_when_its_failure_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
