/* devbuf inside somebody else's long-running process: its limits, its signals and its other threads. */
#include "harness/jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static devbuf_status write_a_byte(void *buffer)
{
    return devbuf_buffer_write(buffer, 0, "w", 1);
}

/* A backend that takes one call at a time, with another thread stuck inside it until MOCK_UPLOAD is resumed. */
static job *occupy(mock *m, devbuf_buffer *buffer)
{
    const uint64_t uploads = mock_calls(m, MOCK_UPLOAD);
    mock_hold(m, MOCK_UPLOAD);
    job *writer = start_job(write_a_byte, buffer);
    assert_eventually(mock_calls(m, MOCK_UPLOAD) > uploads);
    return writer;
}

static mock *a_serial_mock(void)
{
    mock *m = a_mock();
    m->table.flags = 0;
    return m;
}

TEST(releases_do_not_wait_for_another_threads_call_into_the_backend)
{
    mock *m = a_serial_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *idle = a_blank_buffer(device, 64), *host = a_host_buffer(device, 64, 1), *block = NULL;
    devbuf_pool *pool = a_pool(device);
    assert_ok(devbuf_pool_alloc(pool, 64, NULL, &block));
    job *writer = occupy(m, a_blank_buffer(device, 1));
    release_now(idle);
    release_now(host);
    release_now(pool);
    devbuf_buffer_release(block);
    assert_int_equal(mock_calls(m, MOCK_FREE), 0);
    mock_resume(m, MOCK_UPLOAD);
    assert_ok(join_job(writer));
    assert_eventually(counters_of(device).live_bytes == 1 && counters_of(device).host_bytes == 0);
}

TEST(enqueueing_does_not_wait_to_check_a_stream_but_its_work_waits_for_the_check)
{
    mock *m = a_serial_mock();
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *buffer = a_blank_buffer(device, 64);
    devbuf_queue *queue = NULL;
    assert_ok(devbuf_queue_adopt(device, mock_native_stream(m), &queue));
    keep(KEPT_QUEUE, queue);
    job *writer = occupy(m, a_blank_buffer(device, 1));
    mock_fail(m, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_ERR_UNSUPPORTED);
    devbuf_request request;
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 64, "a", 1, &request));
    mock_resume(m, MOCK_UPLOAD);
    assert_ok(join_job(writer));
    assert_eventually(mock_calls(m, MOCK_CHECK) > 1);
    assert_int_equal(mock_calls(m, MOCK_SUBMIT), 0);
    mock_fail(m, MOCK_CHECK, MOCK_EVERY_CALL, DEVBUF_OK);
    assert_completes(request);
    assert_buffer_is_all(buffer, 'a');
}

static devbuf_condition *inside_backend, *may_leave;

static devbuf_status upload_slowly(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    (void)obj, (void)src, (void)offset, (void)size;
    devbuf_condition_signal(inside_backend, 1);
    return devbuf_condition_wait(may_leave, 1, PATIENCE_NS);
}

static devbuf_status allocate_on_a_new_device(void *env)
{
    devbuf_device *device = NULL;
    devbuf_buffer *buffer = NULL;
    TRY(devbuf_device_open(env, "slow", &device));
    return devbuf_buffer_alloc(device, 8, NULL, &buffer);
}

TEST(a_child_forked_while_another_thread_is_inside_a_backend_can_use_that_backend)
{
    devbuf_callbacks table = *devbuf_find_callbacks(the.env, "six");
    table.memcpy_cpu_to_device = upload_slowly;
    assert_ok(devbuf_install(the.env, "slow", &table));
    inside_backend = a_condition();
    may_leave = a_condition();
    job *writer = start_job(write_a_byte, a_blank_buffer(a_device("slow"), 1));
    assert_ok(devbuf_condition_wait(inside_backend, 1, PATIENCE_NS));
    run_in_child(allocate_on_a_new_device, the.env);
    assert_ok(devbuf_condition_signal(may_leave, 1));
    assert_ok(join_job(writer));
}

/* Writes more than 100 bytes of trace, and gives what the trim then says. */
static devbuf_status trace_into(const char *file, int fd_to_close)
{
    const devbuf_pool_options options = {.struct_size = sizeof options, .trace_file = file};
    devbuf_device *device = NULL;
    devbuf_pool *pool = NULL;
    TRY(devbuf_device_open(the.env, "six", &device));
    TRY(devbuf_pool_create(device, &options, &pool));
    close(fd_to_close);
    for (int i = 0; i < 20; i++) {
        devbuf_buffer *block = NULL;
        TRY(devbuf_pool_alloc(pool, 123456, NULL, &block));
        devbuf_buffer_release(block);
    }
    REQUIRE(devbuf_pool_trim(pool, 0) == DEVBUF_ERR_IO);
    sigset_t pending;
    REQUIRE(sigpending(&pending) == 0 && sigisemptyset(&pending));
    return DEVBUF_OK;
}

static devbuf_status trace_into_a_closed_pipe(void *unused)
{
    (void)unused;
    int ends[2];
    char path[32];
    signal(SIGPIPE, SIG_DFL);
    REQUIRE(pipe(ends) == 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[1]);
    return trace_into(path, ends[0]);
}

TEST(a_trace_whose_reader_has_gone_does_not_end_the_program)
{
    run_in_child(trace_into_a_closed_pipe, NULL);
}

static devbuf_status trace_into_a_full_file(void *file)
{
    struct rlimit before;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 40, .rlim_max = before.rlim_max}) == 0);
    const devbuf_status status = trace_into(file, -1);
    setrlimit(RLIMIT_FSIZE, &before);
    return status;
}

TEST(a_trace_that_runs_out_of_room_ends_with_a_whole_line)
{
    const char *file = a_file("full.trace", "", 0);
    run_in_child(trace_into_a_full_file, (void *)file);
    char text[64] = "";
    assert_true(read(a_descriptor(file, O_RDONLY), text, sizeof text - 1) > 0);
    assert_string_equal(text, "# devbuf trace 1\na 0 123456\nf 0\n");
}

static devbuf_status allocate_under_an_address_limit(void *in_use)
{
    devbuf_device *device = NULL;
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL, *weights = NULL;
    TRY(devbuf_device_open(the.env, "cpu?capacity=4GiB", &device));
    TRY(devbuf_device_get_info(device, &info));
    const uint64_t limit = *(uint64_t *)in_use + 2 * info.total_bytes + GIB;
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){.rlim_cur = limit, .rlim_max = limit}) == 0);
    TRY(devbuf_pool_create(device, NULL, &pool));
    TRY(devbuf_pool_alloc(pool, 4096, NULL, &block));
    return devbuf_buffer_alloc(device, 2 * GIB, NULL, &weights);
}

TEST(a_pool_leaves_a_limited_address_space_to_the_program)
{
    uint64_t in_use = process_figure("VmSize") * KIB;
    if (in_use > 64 * GIB)
        skip(); /* A sanitizer has reserved more than any sensible limit. */
    run_in_child(allocate_under_an_address_limit, &in_use);
}
