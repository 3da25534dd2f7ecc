/* Compares the OpenCL plugin with the driver's own calls, on the same device and the same cl_mem.
 * Usage: bench_opencl transfers|small|staged|device|queued [SPEC] */
#include "measure.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define must_cl(call) require((call) == CL_SUCCESS)

enum { QUEUED_WRITES = 10000, QUEUED_SIZE = 4096, SMALL_SIZE = 64, SMALL_SLOTS = 64 };

static const uint32_t pattern = 0x01020304;

typedef struct fixture {
    devbuf_device *device;
    devbuf_queue *queue;
    cl_command_queue raw_queue;
    devbuf_buffer *buffer, *other; /* `buffer` is on the device; `other` is the destination of copies */
    cl_mem mem, other_mem;
    unsigned char *source, *sink, *scratch;
    uint64_t size, repeats;
} fixture;

static cl_mem mem_of(devbuf_buffer *buffer)
{
    devbuf_native native = {.struct_size = sizeof native};
    must(devbuf_buffer_native(buffer, &native));
    require(native.kind == DEVBUF_NATIVE_OPENCL && native.offset == 0);
    return (cl_mem)(uintptr_t)native.handle;
}

static fixture make_fixture(devbuf_env *env, const char *spec, uint64_t size, uint64_t repeats)
{
    fixture f = {.device = bench_open(env, spec), .size = size, .repeats = repeats};
    void *context, *id;
    cl_int code;
    must(devbuf_device_native(f.device, &context, &id));
    f.raw_queue = clCreateCommandQueue(context, id, 0, &code);
    must_cl(code);
    f.source = bench_bytes(size, 1);
    f.sink = bench_bytes(size, 2);
    must(devbuf_buffer_alloc(f.device, size, NULL, &f.buffer));
    must(devbuf_buffer_write(f.buffer, 0, f.source, size));
    f.mem = mem_of(f.buffer);
    return f;
}

static void release_fixture(fixture *f)
{
    clReleaseCommandQueue(f->raw_queue);
    devbuf_queue_release(f->queue);
    devbuf_buffer_release(f->buffer);
    devbuf_buffer_release(f->other);
    devbuf_device_release(f->device);
    free(f->source);
    free(f->sink);
    free(f->scratch);
}

static void clear_sink(void *context)
{
    fixture *f = context;
    memset(f->sink, 0, f->size);
}

static void verify_sink(void *context)
{
    fixture *f = context;
    require(memcmp(f->sink, f->source, f->size) == 0);
}

static devbuf_buffer *destination(const fixture *f)
{
    return f->other ? f->other : f->buffer;
}

static void clear_destination(void *context)
{
    fixture *f = context;
    must(devbuf_buffer_fill(destination(f), 0, f->size, "", 1));
}

static void verify_destination(void *context)
{
    fixture *f = context;
    clear_sink(f);
    must(devbuf_buffer_read(f->sink, destination(f), 0, f->size));
    verify_sink(f);
}

/* Defines a function for one timed round, which makes `call` `repeats` times. The call may use f and its number i. */
#define ROUND(name, call)                                                                                              \
    static void name(void *context)                                                                                    \
    {                                                                                                                  \
        fixture *f = context;                                                                                          \
        int failed = 0;                                                                                                \
        for (uint64_t i = 0; i < f->repeats; i++)                                                                      \
            failed |= (call);                                                                                          \
        bench_require(!failed, #call);                                                                                 \
    }

static cl_int finished(cl_int code, cl_command_queue queue)
{
    return code != CL_SUCCESS ? code : clFinish(queue);
}

/* Through a pointer, so that the compiler really calls it. */
static void *(*volatile real_memcpy)(void *, const void *, size_t) = memcpy;
#define SLOT (i % SMALL_SLOTS * SMALL_SIZE)

ROUND(our_write, devbuf_buffer_write(f->buffer, 0, f->source, f->size))
ROUND(raw_write, clEnqueueWriteBuffer(f->raw_queue, f->mem, CL_TRUE, 0, f->size, f->source, 0, NULL, NULL))
ROUND(our_read, devbuf_buffer_read(f->sink, f->buffer, 0, f->size))
ROUND(raw_read, clEnqueueReadBuffer(f->raw_queue, f->mem, CL_TRUE, 0, f->size, f->sink, 0, NULL, NULL))
ROUND(our_small_write, devbuf_buffer_write(f->buffer, SLOT, f->source + SLOT, SMALL_SIZE))
ROUND(plain_small_write, !real_memcpy(f->scratch + SLOT, f->source + SLOT, SMALL_SIZE))
ROUND(our_small_read, devbuf_buffer_read(f->sink + SLOT, f->buffer, SLOT, SMALL_SIZE))
ROUND(plain_small_read, !real_memcpy(f->sink + SLOT, f->scratch + SLOT, SMALL_SIZE))
ROUND(our_fill, devbuf_buffer_fill(f->other, 0, f->size, &pattern, 4))
ROUND(raw_fill,
      finished(clEnqueueFillBuffer(f->raw_queue, f->other_mem, &pattern, 4, 0, f->size, 0, NULL, NULL), f->raw_queue))
ROUND(our_copy, devbuf_buffer_copy(f->other, 0, f->buffer, 0, f->size))
ROUND(raw_copy,
      finished(clEnqueueCopyBuffer(f->raw_queue, f->mem, f->other_mem, 0, 0, f->size, 0, NULL, NULL), f->raw_queue))

static void read_all_then_write_all(void *context)
{
    fixture *f = context;
    must(devbuf_buffer_read(f->scratch, f->buffer, 0, f->size));
    must(devbuf_buffer_write(f->other, 0, f->scratch, f->size));
}

/* Visits every 4 KiB slot once, in a scattered order. */
static uint64_t offset_of_write(uint64_t i)
{
    return i * 7 % QUEUED_WRITES * QUEUED_SIZE;
}

static void our_queued_writes(void *context)
{
    fixture *f = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(i);
        must(devbuf_queue_write(f->queue, f->buffer, at, f->source + at, QUEUED_SIZE, NULL));
    }
    must(devbuf_queue_finish(f->queue, DEVBUF_FOREVER));
}

static void raw_queued_writes(void *context)
{
    fixture *f = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(i);
        must_cl(clEnqueueWriteBuffer(f->raw_queue, f->mem, CL_FALSE, at, QUEUED_SIZE, f->source + at, 0, NULL, NULL));
    }
    must_cl(clFinish(f->raw_queue));
}

/* Raw writes with an event each. The plugin needs those events too, to know whether each write succeeded. */
static void raw_writes_with_events(void *context)
{
    static cl_event events[QUEUED_WRITES];
    fixture *f = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(i);
        must_cl(
            clEnqueueWriteBuffer(f->raw_queue, f->mem, CL_FALSE, at, QUEUED_SIZE, f->source + at, 0, NULL, &events[i]));
    }
    must_cl(clFinish(f->raw_queue));
    must_cl(clWaitForEvents(QUEUED_WRITES, events));
    for (uint64_t i = 0; i < QUEUED_WRITES; i++)
        clReleaseEvent(events[i]);
}

static void compare(fixture *f, const char *spec, const char *what, bench_case test)
{
    char name[256];
    snprintf(name, sizeof name, "%s: %s", spec, what);
    test.name = name;
    test.context = f;
    test.operations = f->repeats;
    bench_compare(&test);
}

/* Two sides that do the same work differ by noise alone, so they need many rounds to show it. */
static void compare_with_raw(fixture *f, const char *spec, const char *verb, bench_case test)
{
    char what[64];
    snprintf(what, sizeof what, "%s %s / raw call", devbuf_size_format(f->size).text, verb);
    test.goal = TIMES_AS_FAST;
    test.target = 0.97;
    test.rounds = f->repeats > 1 ? 101 : 21;
    compare(f, spec, what, test);
}

static void bench_transfers(devbuf_env *env, const char *spec, uint64_t size)
{
    fixture f = make_fixture(env, spec, size, size == MIB ? 50 : 1);
    compare_with_raw(
        &f, spec, "write",
        (bench_case){
            .ours = our_write, .baseline = raw_write, .before = clear_destination, .after = verify_destination});
    compare_with_raw(&f, spec, "read",
                     (bench_case){.ours = our_read, .baseline = raw_read, .before = clear_sink, .after = verify_sink});
    release_fixture(&f);
}

static void bench_on_device(devbuf_env *env, const char *spec, uint64_t size)
{
    fixture f = make_fixture(env, spec, size, size == MIB ? 50 : 1);
    must(devbuf_buffer_alloc(f.device, size, NULL, &f.other));
    f.other_mem = mem_of(f.other);
    compare_with_raw(
        &f, spec, "copy",
        (bench_case){.ours = our_copy, .baseline = raw_copy, .before = clear_destination, .after = verify_destination});
    for (uint64_t at = 0; at < size; at += sizeof pattern)
        memcpy(f.source + at, &pattern, sizeof pattern);
    compare_with_raw(
        &f, spec, "fill",
        (bench_case){.ours = our_fill, .baseline = raw_fill, .before = clear_destination, .after = verify_destination});
    release_fixture(&f);
}

static int bench_small(devbuf_env *env, const char *spec)
{
    fixture f = make_fixture(env, spec, SMALL_SLOTS * SMALL_SIZE, 200000);
    f.scratch = devbuf_buffer_host_pointer(f.buffer);
    bool is_shared = f.scratch != NULL;
    if (is_shared) {
        compare(&f, spec, "64-byte write / memcpy",
                (bench_case){.ours = our_small_write,
                             .baseline = plain_small_write,
                             .before = clear_destination,
                             .after = verify_destination,
                             .goal = NS_MORE,
                             .target = 50});
        compare(&f, spec, "64-byte read / memcpy",
                (bench_case){.ours = our_small_read,
                             .baseline = plain_small_read,
                             .before = clear_sink,
                             .after = verify_sink,
                             .goal = NS_MORE,
                             .target = 50});
    }
    f.scratch = NULL;
    release_fixture(&f);
    return is_shared ? EXIT_SUCCESS : BENCH_SKIPPED;
}

static void bench_staged(devbuf_env *env, const char *spec)
{
    fixture f = make_fixture(env, spec, 256 * MIB, 1);
    devbuf_device *cpu = bench_open(env, "cpu?strict=on");
    must(devbuf_buffer_alloc(cpu, f.size, NULL, &f.other));
    f.scratch = bench_bytes(f.size, 3);
    compare(&f, spec, "256 MiB to strict cpu / read, then write",
            (bench_case){.ours = our_copy,
                         .baseline = read_all_then_write_all,
                         .before = clear_destination,
                         .after = verify_destination,
                         .goal = TIMES_AS_FAST,
                         .target = 1.1});
    release_fixture(&f);
    devbuf_device_release(cpu);
}

static void bench_queued(devbuf_env *env, const char *spec)
{
    fixture f = make_fixture(env, spec, (uint64_t)QUEUED_WRITES * QUEUED_SIZE, QUEUED_WRITES);
    must(devbuf_queue_create(f.device, NULL, &f.queue));
    const bench_case test = {.ours = our_queued_writes,
                             .baseline = raw_queued_writes,
                             .before = clear_destination,
                             .after = verify_destination,
                             .goal = TIMES_AS_FAST,
                             .target = 0.9,
                             .rounds = 31};
    compare(&f, spec, "10,000 queued 4 KiB writes, scattered / raw", test);
    compare(&f, spec, "the driver's own limit: raw with events / raw",
            (bench_case){.ours = raw_writes_with_events,
                         .baseline = raw_queued_writes,
                         .before = clear_destination,
                         .after = verify_destination,
                         .target = 0.9,
                         .rounds = 31});
    release_fixture(&f);
}

static int run(devbuf_env *env, const char *group, const char *spec)
{
    if (strcmp(group, "small") == 0)
        return bench_small(env, spec);
    if (strcmp(group, "transfers") == 0) {
        bench_transfers(env, spec, MIB);
        bench_transfers(env, spec, 256 * MIB);
    } else if (strcmp(group, "device") == 0) {
        bench_on_device(env, spec, MIB);
        bench_on_device(env, spec, 256 * MIB);
    } else if (strcmp(group, "staged") == 0) {
        bench_staged(env, spec);
    } else if (strcmp(group, "queued") == 0) {
        bench_queued(env, spec);
    } else {
        fputs("usage: bench_opencl transfers|small|staged|device|queued [SPEC]\n", stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    devbuf_env *env = bench_env();
    uint32_t count = 0;
    int status = BENCH_SKIPPED;
    if (devbuf_device_count(env, "opencl", &count) == DEVBUF_OK)
        status = run(env, argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "opencl");
    else
        puts(devbuf_last_error());
    devbuf_env_release(env);
    return status;
}
