/* Buffers that are shared between real processes, on the device under test. */
#include "peer.h"

#include <unistd.h>

#define SIZE (3 * MIB + 5)

static devbuf_env *env;
static devbuf_device *device;

static int set_up(void **state)
{
    (void)state;
    env = make_env();
    device = open_device(env, device_under_test());
    return 0;
}

/* No test may leave a descriptor or a mapping behind. */
static int tear_down(void **state)
{
    (void)state;
    devbuf_device_release(device);
    devbuf_env_release(env);
    return count_shared_memory(getpid()) != 0;
}

static bool can_export(void)
{
    return info_of(device).abilities & DEVBUF_CAN_EXPORT;
}

static devbuf_buffer *import_and_close(devbuf_device *onto, devbuf_shared shared)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_import(onto, &shared, &buffer));
    assert_int_equal(close(shared.fd), 0);
    return buffer;
}

/* Once the test's queue has written the buffer, checks it and writes it anew on a queue of its own. */
static void rewrite(int socket)
{
    set_up(NULL);
    devbuf_buffer *buffer = receive_buffer(socket, device);
    devbuf_condition *written = receive_condition(socket, env), *rewritten = make_condition(env);
    devbuf_queue *queue = make_queue(device);
    unsigned char *seen = make_bytes(SIZE, 0), *expected = make_bytes(SIZE, 2), *next = make_bytes(SIZE, 3);
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = written, .value = 1}));
    assert_ok(devbuf_queue_read(queue, seen, buffer, 0, SIZE, NULL));
    assert_ok(devbuf_queue_write(queue, buffer, 0, next, SIZE, NULL));
    assert_ok(devbuf_queue_signal(queue, rewritten, 1));
    send_condition(socket, rewritten);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_memory_equal(seen, expected, SIZE);
}

static void exchange_with(peer other)
{
    devbuf_buffer *buffer = make_shareable(device, SIZE, 1);
    devbuf_condition *written = make_condition(env);
    send_buffer(other.socket, buffer, 0);
    send_condition(other.socket, written);
    devbuf_condition *rewritten = receive_condition(other.socket, env);
    devbuf_queue *queue = make_queue(device);
    unsigned char *bytes = make_bytes(SIZE, 2);
    assert_ok(devbuf_queue_write(queue, buffer, 0, bytes, SIZE, NULL));
    assert_ok(devbuf_queue_signal(queue, written, 1));
    assert_ok(devbuf_condition_wait(rewritten, 1, PATIENCE_NS));
    /* This is met already. ThreadSanitizer cannot see the order that goes through the other process. */
    assert_ok(devbuf_condition_wait(written, 1, 0));
    assert_buffer_has_seed(buffer, 3);
    finish_peer(other);
    assert_fails(devbuf_condition_wait(rewritten, 2, PATIENCE_NS), DEVBUF_ERR_UNAVAILABLE, "exited or died");
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    devbuf_queue_release(queue);
    free(bytes);
    devbuf_condition_release(written);
    devbuf_condition_release(rewritten);
    devbuf_buffer_release(buffer);
}

static void two_processes_take_turns_on_one_buffer(void **state)
{
    (void)state;
    skip_without_robust_futexes();
    exchange_with(start_peer("rewrite"));
}

static void they_need_no_common_namespace(void **state)
{
    (void)state;
    skip_without_robust_futexes();
    exchange_with(start_isolated_peer("rewrite"));
}

static void export_and_wait(int socket)
{
    set_up(NULL);
    send_buffer(socket, make_shareable(device, SIZE, 4), 0);
    send_buffer(socket, make_shareable(device, SIZE, 5), 0);
    tell(socket);
    await_word(socket);
}

static void memory_outlives_a_killed_exporter_even_before_its_import(void **state)
{
    (void)state;
    const peer other = start_peer("export_and_wait");
    devbuf_buffer *early = receive_buffer(other.socket, device);
    devbuf_shared shared = {.struct_size = sizeof shared};
    assert_ok(devbuf_shared_receive(other.socket, PATIENCE_NS, &shared));
    await_word(other.socket);
    kill_peer(other);
    devbuf_buffer *late = import_and_close(device, shared);
    assert_buffer_has_seed(early, 4);
    assert_buffer_has_seed(late, 5);
    devbuf_buffer_release(early);
    devbuf_buffer_release(late);
}

static void keep_reading(int socket)
{
    set_up(NULL);
    devbuf_buffer *buffer = receive_buffer(socket, device);
    tell(socket);
    for (;;)
        assert_buffer_has_seed(buffer, 6);
}

static void a_killed_importer_changes_nothing(void **state)
{
    (void)state;
    const peer other = start_peer("keep_reading");
    devbuf_buffer *buffer = make_shareable(device, SIZE, 6);
    send_buffer(other.socket, buffer, DEVBUF_EXPORT_READ_ONLY);
    await_word(other.socket);
    kill_peer(other);
    assert_buffer_has_seed(buffer, 6);
    devbuf_buffer_release(buffer);
    assert_int_equal(counters_of(device).live_bytes + counters_of(device).host_bytes, 0);
}

static void read_only_affects_one_export_and_survives_the_next(void **state)
{
    (void)state;
    devbuf_buffer *buffer = make_shareable(device, SIZE, 7);
    devbuf_buffer *guarded = import_and_close(device, export_buffer(buffer, DEVBUF_EXPORT_READ_ONLY));
    devbuf_buffer *passed_on = import_and_close(device, export_buffer(guarded, 0));
    devbuf_buffer *writable = import_and_close(device, export_buffer(buffer, 0));
    assert_int_equal(devbuf_buffer_flags(passed_on), DEVBUF_BUFFER_SHAREABLE | DEVBUF_BUFFER_READ_ONLY);
    assert_int_equal(devbuf_buffer_flags(writable), DEVBUF_BUFFER_SHAREABLE);
    assert_fails(devbuf_buffer_write(guarded, 0, "x", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_buffer_fill(passed_on, 0, SIZE, "x", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_buffer_has_seed(buffer, 7);
    assert_ok(devbuf_buffer_write(writable, SIZE - 3, "new", 3));
    assert_buffer_equals(passed_on, SIZE - 3, "new", 3);
    devbuf_buffer *all[] = {buffer, guarded, passed_on, writable};
    for (size_t i = 0; i < 4; i++)
        devbuf_buffer_release(all[i]);
}

static void copies_between_imports_may_not_overlap(void **state)
{
    (void)state;
    devbuf_buffer *buffer = make_shareable(device, SIZE, 8), *view = NULL;
    assert_ok(devbuf_buffer_view(buffer, 1000, 500, &view));
    devbuf_buffer *whole = import_and_close(device, export_buffer(buffer, 0));
    devbuf_buffer *part = import_and_close(device, export_buffer(view, 0));
    assert_int_equal(devbuf_buffer_size(part), 500);
    assert_fails(devbuf_buffer_copy(whole, 1499, part, 0, 500), DEVBUF_ERR_INVALID, "overlap");
    assert_fails(devbuf_buffer_copy(part, 0, buffer, 501, 500), DEVBUF_ERR_INVALID, "overlap");
    assert_ok(devbuf_buffer_copy(whole, 1500, part, 0, 500));
    unsigned char *bytes = make_bytes(SIZE, 8);
    assert_buffer_equals(buffer, 1500, bytes + 1000, 500);
    free(bytes);
    devbuf_buffer *all[] = {buffer, view, whole, part};
    for (size_t i = 0; i < 4; i++)
        devbuf_buffer_release(all[i]);
}

static void nobody_can_change_the_size(void **state)
{
    (void)state;
    devbuf_buffer *buffer = make_shareable(device, SIZE, 9);
    const devbuf_shared shared = export_buffer(buffer, 0);
    assert_int_equal(ftruncate(shared.fd, 0), -1);
    assert_buffer_has_seed(buffer, 9);
    close(shared.fd);
    devbuf_buffer_release(buffer);
}

static void host_memory_imports_anywhere(void **state)
{
    (void)state;
    devbuf_device *cpu = open_device(env, "cpu");
    devbuf_buffer *host = NULL, *on_cpu = make_shareable(cpu, SIZE, 10);
    assert_ok(devbuf_buffer_alloc_host(device, SIZE, DEVBUF_HOST_SHAREABLE, &host));
    assert_true(devbuf_buffer_host_flags(host) & DEVBUF_HOST_SHAREABLE);
    devbuf_buffer *from_cpu = import_and_close(device, export_buffer(on_cpu, 0));
    devbuf_buffer *from_host = import_and_close(cpu, export_buffer(host, 0));
    assert_int_equal(devbuf_buffer_host_flags(from_host), 0);
    assert_ok(devbuf_buffer_copy(host, 0, from_cpu, 0, SIZE));
    assert_buffer_has_seed(from_host, 10);
    devbuf_buffer *all[] = {host, on_cpu, from_cpu, from_host};
    for (size_t i = 0; i < 4; i++)
        devbuf_buffer_release(all[i]);
    devbuf_device_release(cpu);
}

static void alignment_and_emptiness_are_kept(void **state)
{
    (void)state;
    devbuf_buffer *buffer = make_shareable(device, 0, 0),
                  *imported = import_and_close(device, export_buffer(buffer, 0));
    assert_int_equal(devbuf_buffer_size(imported), 0);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(imported);

    const devbuf_buffer_options options = {
        .struct_size = sizeof options, .alignment = 64 * MIB, .flags = DEVBUF_BUFFER_SHAREABLE};
    if (!can_export()) {
        assert_fails(devbuf_buffer_alloc(device, 1, &options, &buffer), DEVBUF_ERR_UNSUPPORTED, "cannot be shared");
        return;
    }
    assert_fails(devbuf_buffer_alloc(device, UINT64_MAX, &options, &buffer), DEVBUF_ERR_NO_MEMORY, "allocate");
    assert_ok(devbuf_buffer_alloc(device, 1, &options, &buffer));
    imported = import_and_close(device, export_buffer(buffer, 0));
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_native(imported, &native));
    const bool has_address = info_of(device).abilities & DEVBUF_CAN_ADDRESS;
    assert_int_equal((has_address ? native.handle : native.offset) % options.alignment, 0);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(imported);
}

static void a_drivers_memory_imports_only_on_its_own_gpu(void **state)
{
    (void)state;
    if (info_of(device).native_kind != DEVBUF_NATIVE_CUDA || !can_export())
        skip();
    devbuf_buffer *buffer = make_shareable(device, SIZE, 11), *small = make_shareable(device, 1, 0), *imported = NULL;
    devbuf_shared shared = export_buffer(buffer, 0), other = export_buffer(small, 0);
    devbuf_device *elsewhere = open_device(env, "cpu");
    assert_fails(devbuf_buffer_import(elsewhere, &shared, &imported), DEVBUF_ERR_UNSUPPORTED, "\"cuda\"");
    devbuf_device_release(elsewhere);
    if (devbuf_device_open(env, "cuda:1", &elsewhere) == DEVBUF_OK)
        assert_fails(devbuf_buffer_import(elsewhere, &shared, &imported), DEVBUF_ERR_UNSUPPORTED, "another GPU");
    devbuf_device_release(elsewhere);
    close(shared.fd);
    /* Drivers differ in their result for a descriptor of the wrong size or kind. */
    const int wrong[] = {other.fd, STDERR_FILENO};
    for (size_t i = 0; i < 2; i++) {
        shared.fd = wrong[i];
        assert_int_not_equal(devbuf_buffer_import(device, &shared, &imported), DEVBUF_OK);
        assert_non_null(strstr(devbuf_last_error(), "cannot import"));
    }
    close(other.fd);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(small);
}

#define device_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    play_role_if_peer(argc, argv,
                      (const role[]){{.name = "rewrite", .play = rewrite},
                                     {.name = "export_and_wait", .play = export_and_wait},
                                     {.name = "keep_reading", .play = keep_reading},
                                     {0}});
    const struct CMUnitTest tests[] = {
        device_test(two_processes_take_turns_on_one_buffer),
        device_test(they_need_no_common_namespace),
        device_test(memory_outlives_a_killed_exporter_even_before_its_import),
        device_test(a_killed_importer_changes_nothing),
        device_test(read_only_affects_one_export_and_survives_the_next),
        device_test(copies_between_imports_may_not_overlap),
        device_test(nobody_can_change_the_size),
        device_test(host_memory_imports_anywhere),
        device_test(alignment_and_emptiness_are_kept),
        device_test(a_drivers_memory_imports_only_on_its_own_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
