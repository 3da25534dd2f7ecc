/* What a profile costs while it is off and while it is on, and how long `devbuf profile` takes to read one. The times
 * with it on include waiting for the writer, which has a real file. Usage: bench_profile PATH-OF-DEVBUF */
#include "measure.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPERATIONS = 20000, EVENTS = 1000000, SIZE = 64 };

typedef struct side {
    devbuf_device *device;
    devbuf_buffer *buffer;
    devbuf_queue *queue;
    devbuf_pool *pool;
} side;

typedef struct comparison {
    side on, off;
    void (*work)(const side *);
} comparison;

static unsigned char *bytes;

static side open_side(const char *profile_file)
{
    const devbuf_env_options options = {.struct_size = sizeof options, .profile_file = profile_file};
    devbuf_env *env = NULL;
    must(devbuf_env_create(&options, &env));
    must(devbuf_env_load_plugins(env, NULL));
    side made = {.device = bench_open(env, "cpu")};
    devbuf_env_release(env);
    must(devbuf_buffer_alloc(made.device, SIZE, NULL, &made.buffer));
    devbuf_buffer_set_label(made.buffer, "activations");
    must(devbuf_queue_create(made.device, NULL, &made.queue));
    must(devbuf_pool_create(made.device, NULL, &made.pool));
    return made;
}

static void close_side(const side *self)
{
    require(memcmp(devbuf_buffer_host_pointer(self->buffer), bytes, SIZE) == 0);
    devbuf_pool_release(self->pool);
    devbuf_queue_release(self->queue);
    devbuf_buffer_release(self->buffer);
    devbuf_device_release(self->device);
}

static void write_blocking(const side *self)
{
    for (int i = 0; i < OPERATIONS; i++)
        if (devbuf_buffer_write(self->buffer, 0, bytes, SIZE) != DEVBUF_OK)
            require(!"a write failed");
}

static void write_queued(const side *self)
{
    for (int i = 0; i < OPERATIONS; i++)
        must(devbuf_queue_write(self->queue, self->buffer, 0, bytes, SIZE, NULL));
    must(devbuf_queue_finish(self->queue, DEVBUF_FOREVER));
}

static void allocate_and_release(const side *self)
{
    for (int i = 0; i < OPERATIONS / 2; i++) {
        devbuf_buffer *block = NULL;
        must(devbuf_pool_alloc(self->pool, 4096, NULL, &block));
        devbuf_buffer_release(block);
    }
}

static void run_on(void *context)
{
    const comparison *both = context;
    both->work(&both->on);
}

static void run_off(void *context)
{
    const comparison *both = context;
    both->work(&both->off);
}

static void run_memcpy(void *context)
{
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    void *destination = devbuf_buffer_host_pointer(((const comparison *)context)->off.buffer);
    for (int i = 0; i < OPERATIONS; i++)
        copy(destination, bytes, SIZE);
}

static void compare(const char *name, comparison *both, void (*work)(const side *))
{
    both->work = work;
    bench_compare(&(bench_case){.name = name,
                                .ours = run_on,
                                .baseline = run_off,
                                .context = both,
                                .operations = OPERATIONS,
                                .goal = NS_MORE,
                                .target = 1000});
}

static void time_reading(char *devbuf, char *path)
{
    const side recorded = open_side(path);
    for (int events = 0; events < EVENTS; events += 5 * OPERATIONS) {
        write_blocking(&recorded);
        write_queued(&recorded);
        write_queued(&recorded);
        allocate_and_release(&recorded); /* two events for each operation */
    }
    close_side(&recorded);

    char *arguments[] = {devbuf, "profile", path, "--svg", "/dev/null", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    const double start = bench_seconds();
    pid_t child = 0;
    int status = 0;
    require(posix_spawn(&child, devbuf, &actions, NULL, arguments, environ) == 0);
    require(waitpid(child, &status, 0) == child && status == 0);
    printf("devbuf profile --svg on a million events: %.2f s\n", bench_seconds() - start);
    posix_spawn_file_actions_destroy(&actions);
}

int main(int argc, char **argv)
{
    char path[] = "/tmp/devbuf-bench-profile-XXXXXX";
    const int fd = argc == 2 ? mkstemp(path) : -1;
    require(fd >= 0);
    bytes = bench_bytes(SIZE, 1);
    comparison both = {.on = open_side(path), .off = open_side(""), .work = write_blocking};
    bench_compare(&(bench_case){.name = "profile off: 64 B write / memcpy",
                                .ours = run_off,
                                .baseline = run_memcpy,
                                .context = &both,
                                .operations = OPERATIONS,
                                .goal = NS_MORE,
                                .target = 15});
    compare("profile on / off: 64 B write", &both, write_blocking);
    compare("profile on / off: 64 B queued write", &both, write_queued);
    compare("profile on / off: pool allocation or release", &both, allocate_and_release);
    close_side(&both.on);
    close_side(&both.off);
    require(ftruncate(fd, 0) == 0);
    time_reading(argv[1], path);
    unlink(path);
    close(fd);
    free(bytes);
    return 0;
}
