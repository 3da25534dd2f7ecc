/* Blocking transfers on the cpu backend. */
#include "measure.h"

#include <stdlib.h>

enum { SMALL = 64, SMALL_COPIES = 2000000 };
static const uint64_t LARGE = 256 * MIB;

typedef struct scene {
    uint64_t size;
    unsigned char *source, *host; /* `host` is the baseline's destination, and ours for a read */
    devbuf_buffer *buffer, *other;
    bool ends_in_buffer;
} scene;

/* Through a pointer that the compiler cannot see through, so that the baseline's copies are all made. */
static void *(*volatile plain_copy)(void *, const void *, size_t) = memcpy;

static uint64_t repeats(const scene *r)
{
    return r->size == SMALL ? SMALL_COPIES : 1;
}

static void copy_on_host(void *context)
{
    scene *r = context;
    for (uint64_t i = repeats(r); i > 0; i--)
        plain_copy(r->host, r->source, r->size);
}

static void write_buffer(void *context)
{
    scene *r = context;
    for (uint64_t i = repeats(r); i > 0; i--)
        if (devbuf_buffer_write(r->buffer, 0, r->source, r->size) != DEVBUF_OK)
            require(!"the write succeeds");
    r->ends_in_buffer = true;
}

static void read_buffer(void *context)
{
    scene *r = context;
    must(devbuf_buffer_read(r->host, r->other, 0, r->size));
}

static void copy_between(void *context)
{
    scene *r = context;
    must(devbuf_buffer_copy(r->buffer, 0, r->other, 0, r->size));
    r->ends_in_buffer = true;
}

static void read_then_write(void *context)
{
    scene *r = context;
    read_buffer(r);
    must(devbuf_buffer_write(r->buffer, 0, r->host, r->size));
    r->ends_in_buffer = true;
}

static void spoil(void *context)
{
    scene *r = context;
    memset(r->host, 0, r->size);
    must(devbuf_buffer_fill(r->buffer, 0, r->size, "", 1));
    r->ends_in_buffer = false;
}

static void verify(void *context)
{
    scene *r = context;
    if (r->ends_in_buffer)
        must(devbuf_buffer_read(r->host, r->buffer, 0, r->size));
    require(memcmp(r->host, r->source, r->size) == 0);
}

static void compare(devbuf_env *env, const char *spec, uint64_t size, bench_case test)
{
    devbuf_device *first = bench_open(env, spec), *second = bench_open(env, spec);
    scene r = {size, bench_bytes(size, 1), bench_bytes(size, 2)};
    must(devbuf_buffer_alloc(first, size, NULL, &r.buffer));
    must(devbuf_buffer_alloc(second, size, NULL, &r.other));
    must(devbuf_buffer_write(r.other, 0, r.source, size));
    test.before = spoil;
    test.after = verify;
    test.context = &r;
    test.operations = repeats(&r);
    bench_compare(&test);
    devbuf_buffer_release(r.buffer);
    devbuf_buffer_release(r.other);
    devbuf_device_release(first);
    devbuf_device_release(second);
    free(r.source);
    free(r.host);
}

int main(void)
{
    devbuf_env *env = bench_env();
    compare(env, "cpu", SMALL,
            (bench_case){"cpu: 64-byte write, against memcpy", write_buffer, copy_on_host, .goal = NS_MORE, 15});
    compare(env, "cpu", LARGE,
            (bench_case){"cpu: 256 MiB write, with helper threads, against memcpy", write_buffer, copy_on_host,
                         .target = 1.4});
    compare(env, "cpu", LARGE,
            (bench_case){"cpu: 256 MiB read, with helper threads, against memcpy", read_buffer, copy_on_host,
                         .target = 1.4});
    compare(env, "cpu?strict=on&bandwidth=1GB/s", LARGE,
            (bench_case){"cpu: 256 MiB between two at 1 GB/s, against read and write", copy_between, read_then_write,
                         .target = 1.7, 9});
    devbuf_env_release(env);

    env = bench_env_with(&(devbuf_env_options){.struct_size = sizeof(devbuf_env_options),
                                               .max_helper_threads = DEVBUF_NO_HELPER_THREADS});
    compare(env, "cpu", LARGE,
            (bench_case){.name = "cpu: 256 MiB write, on one thread, against memcpy",
                         .ours = write_buffer,
                         .baseline = copy_on_host,
                         .target = 1});
    devbuf_env_release(env);
    return 0;
}
