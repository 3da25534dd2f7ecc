/* The OpenCL plugin beside the driver's own calls, on the same device and the same cl_mem.
 * Usage: bench_opencl transfers|small|staged|device|queued [SPEC] */
#include "measure.h"

#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define must_cl(call) require((call) == CL_SUCCESS)

enum { QUEUED_WRITES = 10000, QUEUED_SIZE = 4096, SMALL_SIZE = 64, SMALL_SLOTS = 64 };

static const uint32_t pattern = 0x01020304;

typedef struct rig {
    devbuf_device *device;
    devbuf_queue *queue;
    cl_command_queue raw_queue;
    devbuf_buffer *buffer, *other; /* `buffer` is on the device; `other` is the destination of copies */
    cl_mem mem, other_mem;
    unsigned char *source, *sink, *scratch;
    uint64_t size, repeats;
    uint64_t stride; /* from one queued write to the next, in writes */
} rig;

static cl_mem mem_of(devbuf_buffer *buffer)
{
    devbuf_native native = {sizeof native};
    must(devbuf_buffer_native(buffer, &native));
    require(native.kind == DEVBUF_NATIVE_OPENCL && native.offset == 0);
    return (cl_mem)(uintptr_t)native.handle;
}

static rig make_rig(devbuf_env *env, const char *spec, uint64_t size, uint64_t repeats)
{
    rig r = {.device = bench_open(env, spec), .size = size, .repeats = repeats};
    void *context, *id;
    cl_int code;
    must(devbuf_device_native(r.device, &context, &id));
    r.raw_queue = clCreateCommandQueue(context, id, 0, &code);
    must_cl(code);
    r.source = bench_bytes(size, 1);
    r.sink = bench_bytes(size, 2);
    must(devbuf_buffer_alloc(r.device, size, NULL, &r.buffer));
    must(devbuf_buffer_write(r.buffer, 0, r.source, size));
    r.mem = mem_of(r.buffer);
    return r;
}

static void release_rig(rig *r)
{
    clReleaseCommandQueue(r->raw_queue);
    devbuf_queue_release(r->queue);
    devbuf_buffer_release(r->buffer);
    devbuf_buffer_release(r->other);
    devbuf_device_release(r->device);
    free(r->source);
    free(r->sink);
    free(r->scratch);
}

static void spoil_sink(void *context)
{
    rig *r = context;
    memset(r->sink, 0, r->size);
}

static void verify_sink(void *context)
{
    rig *r = context;
    require(memcmp(r->sink, r->source, r->size) == 0);
}

static devbuf_buffer *destination(const rig *r)
{
    return r->other ? r->other : r->buffer;
}

static void spoil_destination(void *context)
{
    rig *r = context;
    must(devbuf_buffer_fill(destination(r), 0, r->size, "", 1));
}

static void verify_destination(void *context)
{
    rig *r = context;
    spoil_sink(r);
    must(devbuf_buffer_read(r->sink, destination(r), 0, r->size));
    verify_sink(r);
}

/* One side of a comparison: a round of `repeats` calls, numbered by i. */
#define ROUND(name, call)                                                                                              \
    static void name(void *context)                                                                                    \
    {                                                                                                                  \
        rig *r = context;                                                                                              \
        int failed = 0;                                                                                                \
        for (uint64_t i = 0; i < r->repeats; i++)                                                                      \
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

ROUND(our_write, devbuf_buffer_write(r->buffer, 0, r->source, r->size))
ROUND(raw_write, clEnqueueWriteBuffer(r->raw_queue, r->mem, CL_TRUE, 0, r->size, r->source, 0, NULL, NULL))
ROUND(our_read, devbuf_buffer_read(r->sink, r->buffer, 0, r->size))
ROUND(raw_read, clEnqueueReadBuffer(r->raw_queue, r->mem, CL_TRUE, 0, r->size, r->sink, 0, NULL, NULL))
ROUND(our_small_write, devbuf_buffer_write(r->buffer, SLOT, r->source + SLOT, SMALL_SIZE))
ROUND(plain_small_write, !real_memcpy(r->scratch + SLOT, r->source + SLOT, SMALL_SIZE))
ROUND(our_small_read, devbuf_buffer_read(r->sink + SLOT, r->buffer, SLOT, SMALL_SIZE))
ROUND(plain_small_read, !real_memcpy(r->sink + SLOT, r->scratch + SLOT, SMALL_SIZE))
ROUND(our_fill, devbuf_buffer_fill(r->other, 0, r->size, &pattern, 4))
ROUND(raw_fill,
      finished(clEnqueueFillBuffer(r->raw_queue, r->other_mem, &pattern, 4, 0, r->size, 0, NULL, NULL), r->raw_queue))
ROUND(our_copy, devbuf_buffer_copy(r->other, 0, r->buffer, 0, r->size))
ROUND(raw_copy,
      finished(clEnqueueCopyBuffer(r->raw_queue, r->mem, r->other_mem, 0, 0, r->size, 0, NULL, NULL), r->raw_queue))

static void read_all_then_write_all(void *context)
{
    rig *r = context;
    must(devbuf_buffer_read(r->scratch, r->buffer, 0, r->size));
    must(devbuf_buffer_write(r->other, 0, r->scratch, r->size));
}

static uint64_t offset_of_write(const rig *r, uint64_t i)
{
    return i * r->stride % QUEUED_WRITES * QUEUED_SIZE;
}

static void our_queued_writes(void *context)
{
    rig *r = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(r, i);
        must(devbuf_queue_write(r->queue, r->buffer, at, r->source + at, QUEUED_SIZE, NULL));
    }
    must(devbuf_queue_finish(r->queue, DEVBUF_FOREVER));
}

static void raw_queued_writes(void *context)
{
    rig *r = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(r, i);
        must_cl(clEnqueueWriteBuffer(r->raw_queue, r->mem, CL_FALSE, at, QUEUED_SIZE, r->source + at, 0, NULL, NULL));
    }
    must_cl(clFinish(r->raw_queue));
}

/* The least that a caller does who wants to know whether each write succeeded, as the plugin does. */
static void raw_writes_with_events(void *context)
{
    static cl_event events[QUEUED_WRITES];
    rig *r = context;
    for (uint64_t i = 0; i < QUEUED_WRITES; i++) {
        uint64_t at = offset_of_write(r, i);
        must_cl(
            clEnqueueWriteBuffer(r->raw_queue, r->mem, CL_FALSE, at, QUEUED_SIZE, r->source + at, 0, NULL, &events[i]));
    }
    must_cl(clFinish(r->raw_queue));
    must_cl(clWaitForEvents(QUEUED_WRITES, events));
    for (uint64_t i = 0; i < QUEUED_WRITES; i++)
        clReleaseEvent(events[i]);
}

static void compare(rig *r, const char *spec, const char *what, bench_case test)
{
    char name[256];
    snprintf(name, sizeof name, "%s: %s", spec, what);
    test.name = name;
    test.context = r;
    test.operations = r->repeats;
    bench_compare(&test);
}

/* Two sides that do the same work differ by noise alone, so they need many rounds to show it. */
static void compare_with_raw(rig *r, const char *spec, const char *verb, bench_case test)
{
    char what[64];
    snprintf(what, sizeof what, "%s %s / raw call", devbuf_size_format(r->size).text, verb);
    test.goal = TIMES_AS_FAST;
    test.target = 0.97;
    test.rounds = r->repeats > 1 ? 101 : 21;
    compare(r, spec, what, test);
}

static void bench_transfers(devbuf_env *env, const char *spec, uint64_t size)
{
    rig r = make_rig(env, spec, size, size == MIB ? 50 : 1);
    compare_with_raw(&r, spec, "write",
                     (bench_case){NULL, our_write, raw_write, spoil_destination, verify_destination});
    compare_with_raw(&r, spec, "read", (bench_case){NULL, our_read, raw_read, spoil_sink, verify_sink});
    release_rig(&r);
}

static void bench_on_device(devbuf_env *env, const char *spec, uint64_t size)
{
    rig r = make_rig(env, spec, size, size == MIB ? 50 : 1);
    must(devbuf_buffer_alloc(r.device, size, NULL, &r.other));
    r.other_mem = mem_of(r.other);
    compare_with_raw(&r, spec, "copy", (bench_case){NULL, our_copy, raw_copy, spoil_destination, verify_destination});
    for (uint64_t at = 0; at < size; at += sizeof pattern)
        memcpy(r.source + at, &pattern, sizeof pattern);
    compare_with_raw(&r, spec, "fill", (bench_case){NULL, our_fill, raw_fill, spoil_destination, verify_destination});
    release_rig(&r);
}

static int bench_small(devbuf_env *env, const char *spec)
{
    rig r = make_rig(env, spec, SMALL_SLOTS * SMALL_SIZE, 200000);
    r.scratch = devbuf_buffer_host_pointer(r.buffer);
    bool is_shared = r.scratch != NULL;
    if (is_shared) {
        compare(&r, spec, "64-byte write / memcpy",
                (bench_case){NULL, our_small_write, plain_small_write, spoil_destination, verify_destination,
                             .goal = NS_MORE, .target = 50});
        compare(&r, spec, "64-byte read / memcpy",
                (bench_case){NULL, our_small_read, plain_small_read, spoil_sink, verify_sink, .goal = NS_MORE,
                             .target = 50});
    }
    r.scratch = NULL;
    release_rig(&r);
    return is_shared ? EXIT_SUCCESS : BENCH_SKIPPED;
}

static void bench_staged(devbuf_env *env, const char *spec)
{
    rig r = make_rig(env, spec, 256 * MIB, 1);
    devbuf_device *cpu = bench_open(env, "cpu?strict=on");
    must(devbuf_buffer_alloc(cpu, r.size, NULL, &r.other));
    r.scratch = bench_bytes(r.size, 3);
    compare(&r, spec, "256 MiB to strict cpu / read, then write",
            (bench_case){NULL, our_copy, read_all_then_write_all, spoil_destination, verify_destination,
                         .goal = TIMES_AS_FAST, .target = 1.1});
    release_rig(&r);
    devbuf_device_release(cpu);
}

static void bench_queued(devbuf_env *env, const char *spec)
{
    rig r = make_rig(env, spec, (uint64_t)QUEUED_WRITES * QUEUED_SIZE, QUEUED_WRITES);
    must(devbuf_queue_create(r.device, NULL, &r.queue));
    const bench_case test = {NULL,
                             our_queued_writes,
                             raw_queued_writes,
                             spoil_destination,
                             verify_destination,
                             .goal = TIMES_AS_FAST,
                             .target = 0.9,
                             .rounds = 31};
    /* The plugin joins adjacent writes, so only the second case shows the cost of each. */
    r.stride = 1;
    compare(&r, spec, "10,000 queued 4 KiB writes, adjacent / raw", test);
    r.stride = 7;
    compare(&r, spec, "10,000 queued 4 KiB writes, scattered / raw", test);
    compare(&r, spec, "the driver's own limit: raw with events / raw",
            (bench_case){NULL, raw_writes_with_events, raw_queued_writes, spoil_destination, verify_destination,
                         .target = 0.9, 31});
    release_rig(&r);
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
