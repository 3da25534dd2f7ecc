/* A remote device is a device like any other. */
#include "fixture.h"
#include "relay.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* The server reaches the first one's memory itself, and the second one's through its bounce buffer. */
#define TWO_DEVICES ARGUMENTS("--device", "cpu:0", "--device", "cpu:1?strict=on")

static void bytes_survive_at_sizes_around_every_boundary(void **state)
{
    static const uint64_t edges[] = {2, 8 * KIB, 16 * KIB, 64 * KIB, MIB, 4 * MIB};
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    devbuf_device *strict = open_at(remote.env, remote.server.at, "cpu:1", "");
    for (size_t i = 0; i < 3 * sizeof edges / sizeof *edges; i++) {
        for (int is_strict = 0; is_strict < 2; is_strict++) {
            devbuf_buffer *buffer = make_buffer(is_strict ? strict : remote.device, edges[i / 3] + i % 3 - 1, i);
            assert_buffer_has_seed(buffer, i);
            devbuf_buffer_release(buffer);
        }
    }
    devbuf_device_release(strict);
    fixture_stop(&remote);
}

static void transfers_fit_the_servers_frame_limit(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu", "--max-frame", "4k"), "");
    devbuf_buffer *buffer = make_buffer(remote.device, MIB + 3, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

enum { MODEL_SIZE = 256 << 10, MODEL_STEPS = 3000 };

typedef struct model {
    devbuf_queue *queue;
    devbuf_buffer *buffer;
    unsigned char *source, *bytes; /* what writes take, and what the buffer should hold */
    unsigned char *got[MODEL_STEPS], *expected[MODEL_STEPS];
    uint64_t sizes[MODEL_STEPS], seed;
} model;

static void enqueue_random_step(model *self, size_t step)
{
    uint64_t half = MODEL_SIZE / 2, size = 1 + random_below(&self->seed, step % 16 ? 300 : 40 * KIB);
    uint64_t low = random_below(&self->seed, half - size), high = half + random_below(&self->seed, half - size);
    uint64_t at = step % 2 ? low : high, other = step % 2 ? high : low;
    uint8_t pattern = (uint8_t)step;
    switch (random_below(&self->seed, 4)) {
    case 0:
        assert_ok(devbuf_queue_write(self->queue, self->buffer, at, self->source + other, size, NULL));
        memcpy(self->bytes + at, self->source + other, size);
        break;
    case 1:
        assert_ok(devbuf_queue_fill(self->queue, self->buffer, at, size, &pattern, 1, NULL));
        memset(self->bytes + at, pattern, size);
        break;
    case 2:
        assert_ok(devbuf_queue_copy(self->queue, self->buffer, at, self->buffer, other, size, NULL));
        memcpy(self->bytes + at, self->bytes + other, size);
        break;
    default:
        self->sizes[step] = size;
        self->got[step] = make_bytes(size, 0);
        self->expected[step] = memcpy(make_bytes(size, 0), self->bytes + at, size);
        assert_ok(devbuf_queue_read(self->queue, self->got[step], self->buffer, at, size, NULL));
    }
}

static void queued_operations_keep_their_order(void **state)
{
    static model self;
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    self = (model){.queue = make_queue(remote.device),
                   .buffer = make_buffer(remote.device, MODEL_SIZE, 1),
                   .source = make_bytes(MODEL_SIZE, 2),
                   .bytes = make_bytes(MODEL_SIZE, 1),
                   .seed = 3};
    for (size_t step = 0; step < MODEL_STEPS; step++)
        enqueue_random_step(&self, step);
    assert_ok(devbuf_queue_finish(self.queue, PATIENCE_NS));
    for (size_t step = 0; step < MODEL_STEPS; step++) {
        if (self.got[step])
            assert_memory_equal(self.got[step], self.expected[step], self.sizes[step]);
        free(self.got[step]);
        free(self.expected[step]);
    }
    assert_buffer_equals(self.buffer, 0, self.bytes, MODEL_SIZE);
    free(self.source);
    free(self.bytes);
    devbuf_buffer_release(self.buffer);
    devbuf_queue_release(self.queue);
    fixture_stop(&remote);
}

static void more_queued_writes_than_fit_in_flight_need_no_reply_to_start(void **state)
{
    enum { COUNT = 40000 };
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "&timeout=60s");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, COUNT * 8);
    devbuf_queue *queue = make_queue(remote.device);
    unsigned char *bytes = make_bytes(COUNT * 8, 1);
    served_freeze(&remote.server);
    for (uint64_t i = 0; i < COUNT; i++)
        assert_ok(devbuf_queue_write(queue, buffer, 8 * i, bytes + 8 * i, 8, NULL));
    assert_fails(devbuf_queue_finish(queue, 1000000), DEVBUF_ERR_TIMEOUT, "");
    kill(remote.server.pid, SIGCONT);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(buffer, 1);
    free(bytes);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void rows_move_between_the_host_and_the_server(void **state)
{
    enum { SIZE = 64 << 10 };
    const devbuf_rows up = {.width = 100, .count = 200, .dst_pitch = 300, .src_pitch = 101};
    const devbuf_rows within = {.width = 100, .count = 200, .dst_pitch = 100, .src_pitch = 300};
    const devbuf_rows down = {.width = 100, .count = 200, .dst_pitch = 101, .src_pitch = 100};
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    devbuf_buffer *first = make_blank_buffer(remote.device, SIZE), *second = make_blank_buffer(remote.device, SIZE);
    devbuf_buffer *host = NULL;
    unsigned char *expected = make_bytes(SIZE, 1);
    assert_ok(devbuf_buffer_alloc_host(remote.device, SIZE, 0, &host));
    random_fill(devbuf_buffer_host_pointer(host), SIZE, 1);
    assert_ok(devbuf_buffer_copy_rows(first, 7, host, 0, &up));
    assert_buffer_equals(first, 7 + 300 * 199, expected + 101 * 199, 100);
    assert_ok(devbuf_buffer_copy_rows(second, 9, first, 7, &within));
    memset(devbuf_buffer_host_pointer(host), 0, SIZE);
    assert_ok(devbuf_buffer_copy_rows(host, 0, second, 9, &down));
    for (size_t row = 0; row < 200; row++)
        expected[101 * row + 100] = 0;
    assert_buffer_equals(host, 0, expected, 101 * 200);
    free(expected);
    devbuf_buffer_release(host);
    devbuf_buffer_release(first);
    devbuf_buffer_release(second);
    fixture_stop(&remote);
}

static void fills_and_copies_within_a_server_move_no_data(void **state)
{
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    endpoint via[2];
    relay *relays[] = {relay_start(remote.server.at, (relay_options){0}, &via[0]),
                       relay_start(remote.server.at, (relay_options){0}, &via[1])};
    devbuf_device *first = open_at(remote.env, via[0], "cpu:0", ""), *second = open_at(remote.env, via[1], "cpu:1", "");
    devbuf_queue *queue = make_queue(second);
    devbuf_buffer *a = make_buffer(first, MIB, 1), *b = make_blank_buffer(first, MIB);
    devbuf_buffer *c = make_blank_buffer(second, MIB);
    uint64_t before = relay_bytes(relays[0]) + relay_bytes(relays[1]), pattern = 0x0102030405060708;

    assert_ok(devbuf_buffer_copy(b, 0, a, 0, MIB));
    assert_ok(devbuf_buffer_copy(c, 0, b, 0, MIB));
    assert_ok(devbuf_buffer_fill(a, 0, MIB, &pattern, 8));
    assert_ok(devbuf_buffer_fill(b, 0, MIB, &pattern, 8));
    assert_ok(devbuf_queue_copy(queue, a, 0, c, 0, MIB, NULL));
    assert_ok(devbuf_queue_copy(queue, c, 0, b, 0, MIB, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_in_range(relay_bytes(relays[0]) + relay_bytes(relays[1]) - before, 1, 4096);
    assert_buffer_has_seed(a, 1);
    assert_buffer_equals(c, MIB - 8, &pattern, 8);

    devbuf_queue_release(queue);
    devbuf_buffer_release(a);
    devbuf_buffer_release(b);
    devbuf_buffer_release(c);
    devbuf_device_release(first);
    devbuf_device_release(second);
    relay_finish(relays[0]);
    relay_finish(relays[1]);
    fixture_stop(&remote);
}

static void a_copy_between_two_servers_goes_through_the_client(void **state)
{
    (void)state;
    fixture one = fixture_start(OVER_TLS, TWO_DEVICES, "");
    served other = served_start(OVER_UNIX, TWO_DEVICES);
    devbuf_device *far = open_at(one.env, other.at, "cpu:0", "");
    devbuf_queue *queue = make_queue(far);
    devbuf_buffer *a = make_buffer(one.device, 5 * MIB, 1), *b = make_blank_buffer(far, 5 * MIB);
    devbuf_buffer *c = make_blank_buffer(one.device, 5 * MIB);
    assert_ok(devbuf_buffer_copy(b, 0, a, 0, 5 * MIB));
    assert_ok(devbuf_queue_copy(queue, c, 0, b, 0, 5 * MIB, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(c, 1);
    devbuf_queue_release(queue);
    devbuf_buffer_release(a);
    devbuf_buffer_release(b);
    devbuf_buffer_release(c);
    devbuf_device_release(far);
    assert_int_equal(served_end(&other, SIGTERM), 0);
    fixture_stop(&one);
}

static void a_pool_reuses_remote_memory_on_a_queue(void **state)
{
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    devbuf_queue *queue = make_queue(remote.device);
    devbuf_pool *pool = NULL;
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    uint32_t got[100];
    assert_ok(devbuf_pool_create(remote.device, NULL, &pool));
    for (uint32_t i = 0; i < 100; i++) {
        devbuf_buffer *block = NULL;
        assert_ok(devbuf_pool_alloc(pool, 64 * KIB, queue, &block));
        assert_ok(devbuf_queue_fill(queue, block, 0, 64 * KIB, &i, sizeof i, NULL));
        assert_ok(devbuf_queue_read(queue, &got[i], block, 4 * i, sizeof i, NULL));
        devbuf_buffer_release(block);
    }
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    for (uint32_t i = 0; i < 100; i++)
        assert_int_equal(got[i], i);
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    assert_int_equal(stats.backend_allocations, 1);
    devbuf_pool_release(pool);
    devbuf_queue_release(queue);
    fixture_stop(&remote);
}

static void a_file_loads_into_remote_memory(void **state)
{
    const uint64_t size = 9 * MIB + 5;
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    unsigned char *bytes = make_bytes(size, 1);
    int fd = open(scratch_new_path().chars, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, bytes, size, 3), size);
    devbuf_file_range range = {.dst = make_blank_buffer(remote.device, size), .fd = fd, .file_offset = 3, .size = size};
    assert_ok(devbuf_load(&range, 1, NULL));
    assert_buffer_has_seed(range.dst, 1);
    close(fd);
    free(bytes);
    devbuf_buffer_release(range.dst);
    fixture_stop(&remote);
}

static void it_passes_devbuf_check(void **state)
{
    text output;
    const char *device = transport_of(state) == OVER_TLS ? "cpu?capacity=256MiB" : "cpu?capacity=256MiB&strict=on";
    served server = served_start(transport_of(state), ARGUMENTS("--device", device));
    if (run_devbuf(ARGUMENTS("check", "--quick", spec_of(server.at, "cpu:0", "").chars), &output) != 0)
        fail_msg("%s", output.chars);
    assert_int_equal(served_end(&server, SIGTERM), 0);
}

static void host_buffers_are_local_and_there_are_no_native_handles(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    devbuf_buffer *host = NULL, *wrapped = NULL, *buffer = make_buffer(remote.device, 100, 1);
    devbuf_native native = {.struct_size = sizeof native, .kind = DEVBUF_NATIVE_POINTER, .handle = 4096};
    assert_ok(devbuf_buffer_alloc_host(remote.device, 100, DEVBUF_HOST_MAPPED, &host));
    assert_int_equal(devbuf_buffer_host_flags(host), 0);
    assert_ok(devbuf_buffer_copy(host, 0, buffer, 0, 100));
    assert_buffer_equals(buffer, 0, devbuf_buffer_host_pointer(host), 100);
    assert_null(devbuf_buffer_host_pointer(buffer));
    assert_fails(devbuf_buffer_wrap(remote.device, &native, 8, NULL, NULL, &wrapped), DEVBUF_ERR_UNSUPPORTED, "");
    assert_fails(devbuf_buffer_native(buffer, &native), DEVBUF_ERR_UNSUPPORTED, "");
    devbuf_buffer_release(host);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void the_table_may_be_called_directly(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    const devbuf_callbacks *table = devbuf_find_callbacks(remote.env, "remote");
    void *object = table->create(remote.env);
    char got[4] = "";
    assert_ok(table->free(object));
    assert_fails(table->memcpy_device_to_cpu(object, got, 0, 1), DEVBUF_ERR_RANGE, "outside");
    assert_ok(table->malloc(object, remote.device, 8));
    assert_ok(table->memcpy_cpu_to_device(object, "abc", 4, 4));
    assert_fails(table->memcpy_cpu_to_device(object, "abc", UINT64_MAX, 4), DEVBUF_ERR_RANGE, "outside");
    assert_ok(table->memcpy_device_to_cpu(object, got, 4, 4));
    assert_string_equal(got, "abc");
    assert_ok(table->free(object));
    assert_ok(table->destroy(remote.env, object));
    fixture_stop(&remote);
}

static void a_forked_child_leaves_the_parents_session_alone(void **state)
{
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    devbuf_buffer *buffer = make_buffer(remote.device, 1000, 1);
    pid_t child = fork_beside_threads();
    if (child == 0) {
        char byte;
        devbuf_status status = devbuf_buffer_read(&byte, buffer, 0, 1);
        devbuf_buffer_release(buffer);
        devbuf_device_release(remote.device);
        devbuf_env_release(remote.env);
        _exit((int)status);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), DEVBUF_ERR_DEVICE_LOST);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void sockets_and_threads_come_only_with_need(void **state)
{
    served server = served_start(transport_of(state), TWO_DEVICES);
    size_t files = count_descriptors(getpid());
    uint32_t count = 1;
    devbuf_env *env = make_env();
    assert_ok(devbuf_device_count(env, "remote", &count));
    assert_int_equal(count, 0);
    assert_int_equal(count_descriptors(getpid()), files);

    uint64_t threads = process_figure(getpid(), "Threads");
    devbuf_device *device = open_at(env, server.at, "", "");
    devbuf_buffer *buffer = make_buffer(device, 1000, 1);
    assert_buffer_has_seed(buffer, 1);
    assert_in_range(process_figure(getpid(), "Threads"), 1, threads);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_int_equal(count_descriptors(getpid()), files);
    devbuf_env_release(env);
    assert_int_equal(served_end(&server, SIGTERM), 0);
}

/* With no --device, the server chooses as this process would. That is a GPU with a UUID where CUDA is simulated. */
static void the_type_and_uuid_are_those_of_the_served_device(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--max-clients", "1"), "");
    devbuf_device *local = open_device(remote.env, "auto");
    const devbuf_device_info expected = info_of(local), got = info_of(remote.device);
    assert_int_not_equal(got.type, DEVBUF_DEVICE_UNKNOWN);
    assert_int_equal(got.type, expected.type);
    assert_memory_equal(got.uuid, expected.uuid, sizeof got.uuid);
    devbuf_device_release(local);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER_BOTH(sockets_and_threads_come_only_with_need),
        OVER_BOTH(bytes_survive_at_sizes_around_every_boundary),
        OVER_BOTH(transfers_fit_the_servers_frame_limit),
        OVER_BOTH(queued_operations_keep_their_order),
        OVER_BOTH(more_queued_writes_than_fit_in_flight_need_no_reply_to_start),
        OVER_BOTH(rows_move_between_the_host_and_the_server),
        OVER_BOTH(fills_and_copies_within_a_server_move_no_data),
        cmocka_unit_test(a_copy_between_two_servers_goes_through_the_client),
        OVER_BOTH(a_pool_reuses_remote_memory_on_a_queue),
        OVER_BOTH(a_file_loads_into_remote_memory),
        OVER_BOTH(it_passes_devbuf_check),
        cmocka_unit_test(host_buffers_are_local_and_there_are_no_native_handles),
        cmocka_unit_test(the_table_may_be_called_directly),
        OVER_BOTH(a_forked_child_leaves_the_parents_session_alone),
        OVER(OVER_UNIX, "", the_type_and_uuid_are_those_of_the_served_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
