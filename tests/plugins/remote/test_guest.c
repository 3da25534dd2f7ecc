/* The plugin runs in other people's programs, and the server runs for weeks: what they do to their processes. */
#include "fixture.h"

#include <glob.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CPU ARGUMENTS("--device", "cpu")

/* Checks the signal mask of each thread with this name, of which there must be one at least. */
static void assert_threads_take_only_faults(pid_t pid, const char *name)
{
    glob_t threads;
    size_t found = 0;
    assert_int_equal(glob(text_of("/proc/%d/task/*", (int)pid).chars, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        if (strcmp(status_line(threads.gl_pathv[i], "Name").chars, name) != 0)
            continue;
        uint64_t blocked = strtoull(status_line(threads.gl_pathv[i], "SigBlk").chars, NULL, 16);
        assert_false(blocked >> (SIGSEGV - 1) & 1);
        assert_false(blocked >> (SIGBUS - 1) & 1);
        assert_true(blocked >> (SIGUSR1 - 1) & 1);
        found++;
    }
    globfree(&threads);
    assert_true(found > 0);
}

static void threads_leave_fault_signals_to_the_crash_handler(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu?capacity=1MiB"), "");
    /* A new thread blocks all signals until it runs. The background thread has run once it has sent this release. */
    devbuf_device *other = open_at(remote.env, remote.server.at, "", "");
    devbuf_buffer_release(make_blank_buffer(remote.device, MIB));
    devbuf_buffer *proof = NULL;
    for (uint64_t deadline = dvb_deadline(PATIENCE_NS); !proof && dvb_time_left(deadline); usleep(1000))
        devbuf_buffer_alloc(other, MIB, NULL, &proof);
    assert_non_null(proof);
    assert_threads_take_only_faults(getpid(), "devbuf-remote");
    assert_threads_take_only_faults(remote.server.pid, "devbuf-session");
    devbuf_buffer_release(proof);
    devbuf_device_release(other);
    fixture_stop(&remote);
}

/* Opens a device, and moves bytes there and back on a queue. Any thread may call it. */
static bool use_new_device(devbuf_env *env, const char *spec)
{
    devbuf_device *device = NULL;
    devbuf_buffer *buffer = NULL;
    devbuf_queue *queue = NULL;
    char got[6] = "";
    bool works = !devbuf_device_open(env, spec, &device) && !devbuf_buffer_alloc(device, sizeof got, NULL, &buffer) &&
                 !devbuf_queue_create(device, NULL, &queue) &&
                 !devbuf_queue_write(queue, buffer, 0, "bytes", sizeof got, NULL) &&
                 !devbuf_queue_read(queue, got, buffer, 0, sizeof got, NULL) &&
                 !devbuf_queue_finish(queue, PATIENCE_NS) && strcmp(got, "bytes") == 0;
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    return works;
}

/* OpenSSL holds its own locks too briefly for a test to hit. So its allocator gets one, which busy threads hold long.
 */
static pthread_mutex_t openssl_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool holds_lock_long;

static void *malloc_under_lock(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    pthread_mutex_lock(&openssl_lock);
    if (holds_lock_long && size >= KIB)
        usleep(200);
    pthread_mutex_unlock(&openssl_lock);
    return malloc(size);
}

typedef struct busy_client {
    devbuf_env *env;
    text spec;
    atomic_bool must_stop, has_failed;
} busy_client;

static void *connect_until_stopped(void *argument)
{
    busy_client *self = argument;
    holds_lock_long = true;
    while (!self->must_stop && !self->has_failed)
        if (!use_new_device(self->env, self->spec.chars))
            self->has_failed = true;
    return NULL;
}

static bool child_can_connect(const char *spec)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        devbuf_env *env = NULL;
        alarm(PATIENCE_NS / DVB_SECOND);
        _exit(devbuf_env_create(NULL, &env) || devbuf_env_load_plugins(env, NULL) || !use_new_device(env, spec));
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void a_child_forked_beside_busy_threads_opens_its_own_device(void **state)
{
    enum { THREADS = 3, FORKS = 20 };
    if (IS_SANITIZED)
        skip(); /* the sanitizers' own locks do not survive such a fork */
    fixture remote = fixture_start(transport_of(state), CPU, "");
    busy_client busy = {.env = remote.env, .spec = spec_of(remote.server.at, "cpu", "")};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, connect_until_stopped, &busy), 0);
    int forks = 0;
    while (forks < FORKS && child_can_connect(busy.spec.chars))
        forks++;
    busy.must_stop = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(forks, FORKS);
    assert_false(busy.has_failed);
    fixture_stop(&remote);
}

static uint64_t count_threads_and_descriptors(pid_t pid)
{
    return process_figure(pid, "Threads") + count_descriptors(pid);
}

/* Threads end a moment after what they served. */
static void assert_falls_back_to(pid_t pid, uint64_t count)
{
    uint64_t deadline = dvb_deadline(PATIENCE_NS);
    while (count_threads_and_descriptors(pid) > count && dvb_time_left(deadline))
        usleep(1000);
    assert_in_range(count_threads_and_descriptors(pid), 1, count);
}

static void closed_connections_leave_nothing_on_either_side(void **state)
{
    enum { CONNECTIONS = 150 };
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?strict=on"), "");
    text spec = spec_of(remote.server.at, "cpu", "");
    for (int i = 0; i < 20; i++)
        assert_true(use_new_device(remote.env, spec.chars));
    pid_t server = remote.server.pid;
    uint64_t in_client = count_threads_and_descriptors(getpid()), in_server = count_threads_and_descriptors(server);
    uint64_t client_bytes = mallinfo2().uordblks, server_kib = process_figure(server, "RssAnon");
    for (int i = 0; i < CONNECTIONS; i++)
        assert_true(use_new_device(remote.env, spec.chars));
    assert_falls_back_to(getpid(), in_client);
    assert_falls_back_to(server, in_server);
    /* A sanitizer holds freed memory back, and finds leaks itself. */
    if (!IS_SANITIZED) {
        assert_in_range(mallinfo2().uordblks, 0, client_bytes + 256 * KIB);
        assert_in_range(process_figure(server, "RssAnon"), 0, server_kib + 8 * KIB);
    }
    fixture_stop(&remote);
}

static void a_released_queue_leaves_no_memory_of_its_backlog(void **state)
{
    (void)state;
    if (IS_SANITIZED)
        skip(); /* mallinfo2 does not see a sanitizer's heap */
    fixture remote = fixture_start(OVER_UNIX, CPU, "&timeout=60s");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, 8);
    uint64_t before = mallinfo2().uordblks;
    devbuf_queue *queue = make_queue(remote.device);
    served_freeze(&remote.server);
    for (int i = 0; i < 20000; i++)
        assert_ok(devbuf_queue_write(queue, buffer, 0, "x", 1, NULL));
    kill(remote.server.pid, SIGCONT);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    devbuf_queue_release(queue);
    for (uint64_t end = dvb_deadline(PATIENCE_NS); mallinfo2().uordblks > before + 256 * KIB && dvb_time_left(end);)
        usleep(1000);
    assert_in_range(mallinfo2().uordblks, 0, before + 256 * KIB);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

int main(void)
{
    insist(CRYPTO_set_mem_functions(malloc_under_lock, NULL, NULL));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_leave_fault_signals_to_the_crash_handler),
        OVER_BOTH(a_child_forked_beside_busy_threads_opens_its_own_device),
        OVER_BOTH(closed_connections_leave_nothing_on_either_side),
        cmocka_unit_test(a_released_queue_leaves_no_memory_of_its_backlog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
