/* Either side dies, freezes or fails, and the other copes. */
#include "fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CPU ARGUMENTS("--device", "cpu")

enum { TRANSFER_SIZE = 8 << 20, KINDS_OF_USER = 4 };

/* Moves data until that fails: by blocking writes or reads, or by queued ones. */
typedef struct user {
    pthread_t thread;
    devbuf_queue *queue;
    devbuf_buffer *buffer;
    unsigned char *bytes;
    sem_t *under_way;
    devbuf_status status;
    bool reads;
} user;

static devbuf_status move_once(const user *self)
{
    if (!self->queue)
        return self->reads ? devbuf_buffer_read(self->bytes, self->buffer, 0, TRANSFER_SIZE)
                           : devbuf_buffer_write(self->buffer, 0, self->bytes, TRANSFER_SIZE);
    devbuf_request request;
    devbuf_status status = self->reads
                               ? devbuf_queue_read(self->queue, self->bytes, self->buffer, 0, TRANSFER_SIZE, &request)
                               : devbuf_queue_write(self->queue, self->buffer, 0, self->bytes, TRANSFER_SIZE, &request);
    return status == DEVBUF_OK ? devbuf_request_wait(request, DEVBUF_FOREVER) : status;
}

static void *move_until_failure(void *argument)
{
    user *self = argument;
    self->status = move_once(self);
    sem_post(self->under_way);
    while (self->status == DEVBUF_OK)
        self->status = move_once(self);
    return NULL;
}

static void start_users(user *users, devbuf_device *device)
{
    static sem_t under_way;
    sem_init(&under_way, 0, 0);
    for (size_t i = 0; i < KINDS_OF_USER; i++) {
        users[i] = (user){.reads = i % 2,
                          .queue = i / 2 ? make_queue(device) : NULL,
                          .buffer = make_blank_buffer(device, TRANSFER_SIZE),
                          .bytes = make_bytes(TRANSFER_SIZE, i),
                          .under_way = &under_way};
        assert_int_equal(pthread_create(&users[i].thread, NULL, move_until_failure, &users[i]), 0);
    }
    for (size_t i = 0; i < KINDS_OF_USER; i++)
        sem_wait(&under_way);
}

static void assert_all_lose_the_device(user *users, devbuf_device *device)
{
    for (size_t i = 0; i < KINDS_OF_USER; i++)
        pthread_join(users[i].thread, NULL);
    for (size_t i = 0; i < KINDS_OF_USER; i++) {
        assert_int_equal(users[i].status, DEVBUF_ERR_DEVICE_LOST);
        assert_fails(devbuf_buffer_write(users[i].buffer, 0, "x", 1), DEVBUF_ERR_DEVICE_LOST, "");
        devbuf_queue_release(users[i].queue);
        devbuf_buffer_release(users[i].buffer);
        free(users[i].bytes);
    }
    devbuf_buffer *another = NULL;
    assert_fails(devbuf_buffer_alloc(device, 1, NULL, &another), DEVBUF_ERR_DEVICE_LOST, "");
}

static void a_server_killed_in_mid_transfer_is_lost_to_everyone(void **state)
{
    user users[KINDS_OF_USER];
    fixture remote = fixture_start(transport_of(state), CPU, "&timeout=1000s");
    start_users(users, remote.device);
    served_end(&remote.server, SIGKILL);
    assert_all_lose_the_device(users, remote.device);
    fixture_stop(&remote);
}

static void sigterm_ends_a_busy_server_cleanly(void **state)
{
    user users[KINDS_OF_USER];
    fixture remote = fixture_start(transport_of(state), CPU, "&timeout=1000s");
    int silent = connect_to_endpoint(remote.server.at);
    start_users(users, remote.device);
    assert_int_equal(served_end(&remote.server, SIGTERM), 0);
    assert_all_lose_the_device(users, remote.device);
    if (transport_of(state) == OVER_UNIX)
        assert_int_equal(access(remote.server.at.where.chars, F_OK), -1);
    close(silent);
    fixture_stop(&remote);
}

static void a_server_frozen_in_mid_transfer_is_lost_to_everyone(void **state)
{
    user users[KINDS_OF_USER];
    fixture remote = fixture_start(transport_of(state), CPU, "&timeout=1s");
    start_users(users, remote.device);
    served_freeze(&remote.server);
    assert_all_lose_the_device(users, remote.device);
    devbuf_device_release(remote.device);
    remote.device = NULL;
    served_end(&remote.server, SIGKILL);
    fixture_stop(&remote);
}

static void small_writes_that_the_kernel_accepts_do_not_hide_a_frozen_server(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_TLS, CPU, "&timeout=1s");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, 8);
    devbuf_queue *queue = make_queue(remote.device);
    devbuf_status status = DEVBUF_ERR_TIMEOUT;
    served_freeze(&remote.server);
    for (int i = 0; i < 3000 && status == DEVBUF_ERR_TIMEOUT; i++) {
        status = devbuf_queue_write(queue, buffer, 0, "x", 1, NULL);
        status = status ? status : devbuf_queue_finish(queue, 10 * DVB_MILLISECOND);
    }
    assert_fails(status, DEVBUF_ERR_DEVICE_LOST, "silent");
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    served_end(&remote.server, SIGKILL);
    fixture_stop(&remote);
}

static void a_write_to_a_dead_server_raises_no_sigpipe(void **state)
{
    fixture remote = fixture_start(transport_of(state), CPU, "");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, TRANSFER_SIZE);
    unsigned char *bytes = make_bytes(TRANSFER_SIZE, 1);
    signal(SIGPIPE, SIG_DFL);
    served_end(&remote.server, SIGKILL);
    assert_fails(devbuf_buffer_write(buffer, 0, bytes, TRANSFER_SIZE), DEVBUF_ERR_DEVICE_LOST, "lost the server");
    free(bytes);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void opening_a_frozen_or_absent_server_is_unavailable(void **state)
{
    fixture remote = fixture_start(transport_of(state), CPU, "");
    devbuf_device *device = NULL;
    text spec = spec_of(remote.server.at, "cpu", "&timeout=200ms");
    served_freeze(&remote.server);
    assert_fails(devbuf_device_open(remote.env, spec.chars, &device), DEVBUF_ERR_UNAVAILABLE, "in time");
    served_end(&remote.server, SIGKILL);
    assert_fails(devbuf_device_open(remote.env, spec.chars, &device), DEVBUF_ERR_UNAVAILABLE, "cannot connect");
    fixture_stop(&remote);
}

static void a_long_operation_on_a_live_server_is_no_failure(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_TLS, ARGUMENTS("--device", "cpu?bandwidth=1MiB/s"), "&timeout=1s");
    /* The server takes over a second to clear it, and as long again to write it. */
    devbuf_buffer *buffer = make_buffer(remote.device, 1200 * KIB, 1);
    unsigned char *expected = make_bytes(64, 1);
    assert_buffer_equals(buffer, 0, expected, 64);
    free(expected);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

/* Which of the server's copies fails depends on whether clearing new memory counts as one, so several follow. */
static void a_failure_on_the_server_reaches_the_caller_and_spares_the_connection(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?strict=on&fail_copy=3"), "");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, 4 * MIB);
    unsigned char *bytes = make_bytes(4 * MIB, 1);
    if (transport_of(state) == OVER_TLS)
        assert_fails(devbuf_buffer_write(buffer, 0, bytes, 4 * MIB), DEVBUF_ERR_DRIVER, "the server says: cpu");
    else
        assert_fails(devbuf_buffer_read(bytes, buffer, 0, 4 * MIB), DEVBUF_ERR_DRIVER, "the server says: cpu");
    assert_ok(devbuf_buffer_write(buffer, 0, bytes, 4 * MIB));
    assert_buffer_equals(buffer, 0, bytes, 4 * MIB);
    free(bytes);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void a_failure_of_queued_work_fails_only_its_queue(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?strict=on&fail_copy=4"), "");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, 8);
    devbuf_queue *failing = make_queue(remote.device), *other = make_queue(remote.device);
    devbuf_request first;
    assert_ok(devbuf_queue_write(failing, buffer, 0, "a", 1, &first));
    assert_ok(devbuf_request_wait(first, PATIENCE_NS));
    for (int i = 0; i < 4; i++)
        devbuf_queue_write(failing, buffer, 0, "b", 1, NULL);
    assert_fails(devbuf_queue_finish(failing, PATIENCE_NS), DEVBUF_ERR_DRIVER, "the server says: cpu");
    assert_ok(devbuf_queue_write(other, buffer, 0, "c", 1, NULL));
    assert_ok(devbuf_queue_finish(other, PATIENCE_NS));
    assert_buffer_equals(buffer, 0, "c", 1);
    devbuf_queue_release(failing);
    devbuf_queue_release(other);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void a_copy_from_a_lost_device_spares_the_other_device(void **state)
{
    (void)state;
    fixture remote =
        fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu", "--device", "cpu:1?strict=on&lose_after=2"), "");
    devbuf_device *doomed = open_at(remote.env, remote.server.at, "cpu:1", "");
    devbuf_buffer *kept = make_buffer(remote.device, 64, 1), *lost = make_blank_buffer(doomed, 64);
    devbuf_queue *queue = make_queue(remote.device);
    assert_ok(devbuf_queue_copy(queue, kept, 0, lost, 0, 64, NULL));
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_DRIVER, "cpu:1");
    assert_fails(devbuf_buffer_copy(kept, 0, lost, 0, 64), DEVBUF_ERR_DRIVER, "lost");
    assert_buffer_has_seed(kept, 1);
    assert_fails(devbuf_buffer_copy(lost, 0, kept, 0, 64), DEVBUF_ERR_DEVICE_LOST, "the server says");
    assert_buffer_has_seed(kept, 1);
    devbuf_queue_release(queue);
    devbuf_buffer_release(kept);
    devbuf_buffer_release(lost);
    devbuf_device_release(doomed);
    fixture_stop(&remote);
}

/* The other process of the next test. */
static int be_a_busy_client(const char *spec)
{
    user users[KINDS_OF_USER];
    start_users(users, open_device(make_env(), spec));
    puts("busy");
    fflush(stdout);
    pthread_join(users[0].thread, NULL);
    return 1;
}

static void the_memory_of_a_client_killed_in_mid_transfer_is_freed(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?capacity=40MiB"), "");
    text spec = spec_of(remote.server.at, "cpu", "");
    devbuf_buffer *buffer = NULL;
    int ends[2];
    char word;
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t client = fork();
    if (client == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execl("/proc/self/exe", "client", spec.chars, NULL);
        _exit(127);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &word, 1), 1);
    assert_fails(devbuf_buffer_alloc(remote.device, 40 * MIB, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "the server says");
    kill(client, SIGKILL);
    assert_int_equal(waitpid(client, NULL, 0), client);
    assert_allocates_soon(remote.device, 40 * MIB);
    close(ends[0]);
    fixture_stop(&remote);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return be_a_busy_client(argv[1]);
    const struct CMUnitTest tests[] = {
        OVER_BOTH(a_server_killed_in_mid_transfer_is_lost_to_everyone),
        OVER_BOTH(sigterm_ends_a_busy_server_cleanly),
        OVER_BOTH(a_server_frozen_in_mid_transfer_is_lost_to_everyone),
        cmocka_unit_test(small_writes_that_the_kernel_accepts_do_not_hide_a_frozen_server),
        OVER_BOTH(a_write_to_a_dead_server_raises_no_sigpipe),
        OVER_BOTH(opening_a_frozen_or_absent_server_is_unavailable),
        cmocka_unit_test(a_long_operation_on_a_live_server_is_no_failure),
        OVER_BOTH(a_failure_on_the_server_reaches_the_caller_and_spares_the_connection),
        OVER_BOTH(a_failure_of_queued_work_fails_only_its_queue),
        cmocka_unit_test(a_copy_from_a_lost_device_spares_the_other_device),
        OVER_BOTH(the_memory_of_a_client_killed_in_mid_transfer_is_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
