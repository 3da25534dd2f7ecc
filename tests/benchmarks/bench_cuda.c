/* devbuf beside the raw driver, on a real GPU.
 *
 * Usage: bench_cuda [--rehearse] [transfers | overheads]
 * With --rehearse it runs each side once on any driver, small and untimed, to check the bytes. No time of the simulator
 * is ever printed. */
#include "measure.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Found at run time, so that this program starts with no driver. cuda.h's macros choose the versioned names. */
/* clang-format off */
#define RAW_FUNCTIONS(X) \
    X(cuCtxSetCurrent) X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuMemcpyHtoD) X(cuMemcpyDtoH) \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoDAsync) X(cuMemsetD32Async) X(cuMemAlloc) X(cuMemFree) X(cuMemAddressReserve) \
    X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess)
/* clang-format on */
#define QUOTE(name) #name
#define RAW_MEMBER(name) __typeof__(name) *(name);
#define RAW_FIND(name) require((raw.name = (__typeof__(name) *)dlsym(library, QUOTE(name))) != NULL);
#define raw_must(call) require((raw.call) == CUDA_SUCCESS)

static struct {
    RAW_FUNCTIONS(RAW_MEMBER)
} raw;

static bool rehearsal;
static const uint32_t pattern = 0x01020304;

typedef struct transfer {
    devbuf_buffer *buffer, *source;
    CUdeviceptr address, source_address;
    unsigned char *host;           /* what is timed: pinned or pageable */
    unsigned char *sent, *checked; /* pageable */
    uint64_t size, repeats;
} transfer;

static void write_ours(const transfer *t)
{
    must(devbuf_buffer_write(t->buffer, 0, t->host, t->size));
}

/* cuMemcpyHtoD can return before pageable bytes have arrived, so the baseline gets credit for less than we do. */
static void write_raw(const transfer *t)
{
    raw_must(cuMemcpyHtoD(t->address, t->host, t->size));
}

static void read_ours(const transfer *t)
{
    must(devbuf_buffer_read(t->host, t->buffer, 0, t->size));
}

static void read_raw(const transfer *t)
{
    raw_must(cuMemcpyDtoH(t->host, t->address, t->size));
}

static void fill_ours(const transfer *t)
{
    must(devbuf_buffer_fill(t->buffer, 0, t->size, &pattern, sizeof pattern));
}

static void fill_raw(const transfer *t)
{
    raw_must(cuMemsetD32Async(t->address, pattern, t->size / 4, NULL));
    raw_must(cuStreamSynchronize(NULL));
}

static void copy_ours(const transfer *t)
{
    must(devbuf_buffer_copy(t->buffer, 0, t->source, 0, t->size));
}

static void copy_raw(const transfer *t)
{
    raw_must(cuMemcpyDtoDAsync(t->address, t->source_address, t->size, NULL));
    raw_must(cuStreamSynchronize(NULL));
}

typedef struct row {
    const char *name;
    void (*ours)(const transfer *), (*baseline)(const transfer *);
    uint64_t size;
    bool pinned;
    double target;
} row;

static const row rows[] = {
    {.name = "cuda: 1 MiB pinned write",
     .ours = write_ours,
     .baseline = write_raw,
     .size = MIB,
     .pinned = true,
     .target = 0.97},
    {.name = "cuda: 1 MiB pinned read",
     .ours = read_ours,
     .baseline = read_raw,
     .size = MIB,
     .pinned = true,
     .target = 0.97},
    {.name = "cuda: 256 MiB pinned write",
     .ours = write_ours,
     .baseline = write_raw,
     .size = 256 * MIB,
     .pinned = true,
     .target = 0.97},
    {.name = "cuda: 256 MiB pinned read",
     .ours = read_ours,
     .baseline = read_raw,
     .size = 256 * MIB,
     .pinned = true,
     .target = 0.97},
    {.name = "cuda: 1 MiB pageable write", .ours = write_ours, .baseline = write_raw, .size = MIB, .target = 0.97},
    {.name = "cuda: 1 MiB pageable read", .ours = read_ours, .baseline = read_raw, .size = MIB, .target = 0.97},
    {.name = "cuda: 256 MiB pageable write",
     .ours = write_ours,
     .baseline = write_raw,
     .size = 256 * MIB,
     .target = 1.5},
    {.name = "cuda: 256 MiB pageable read", .ours = read_ours, .baseline = read_raw, .size = 256 * MIB, .target = 0.97},
    {.name = "cuda: 256 MiB fill", .ours = fill_ours, .baseline = fill_raw, .size = 256 * MIB, .target = 0.97},
    {.name = "cuda: 256 MiB copy", .ours = copy_ours, .baseline = copy_raw, .size = 256 * MIB, .target = 0.97},
};

typedef struct trial {
    const row *row;
    transfer transfer;
} trial;

static void repeat_ours(void *context)
{
    const trial *t = context;
    for (uint64_t i = 0; i < t->transfer.repeats; i++)
        t->row->ours(&t->transfer);
}

static void repeat_baseline(void *context)
{
    const trial *t = context;
    for (uint64_t i = 0; i < t->transfer.repeats; i++)
        t->row->baseline(&t->transfer);
}

static void spoil(void *context)
{
    const trial *t = context;
    if (t->row->ours == read_ours)
        memset(t->transfer.host, 0, t->transfer.size);
    else
        must(devbuf_buffer_fill(t->transfer.buffer, 0, t->transfer.size, "", 1));
}

static void verify(void *context)
{
    const trial *t = context;
    const unsigned char *got = t->transfer.host;
    if (t->row->ours != read_ours) {
        raw_must(cuMemcpyDtoH(t->transfer.checked, t->transfer.address, t->transfer.size));
        got = t->transfer.checked;
    }
    require(memcmp(got, t->transfer.sent, t->transfer.size) == 0);
}

static devbuf_buffer *filled_buffer(devbuf_device *device, const transfer *t, CUdeviceptr *address)
{
    devbuf_buffer *buffer = NULL;
    devbuf_native native = {.struct_size = sizeof native};
    must(devbuf_buffer_alloc(device, t->size, NULL, &buffer));
    must(devbuf_buffer_write(buffer, 0, t->sent, t->size));
    must(devbuf_buffer_native(buffer, &native));
    *address = native.handle;
    return buffer;
}

static void compare(const bench_case *test)
{
    if (!rehearsal) {
        bench_compare(test);
        return;
    }
    bench_fn *const sides[] = {test->baseline, test->ours};
    for (int i = 0; i < 2; i++) {
        if (test->before)
            test->before(test->context);
        sides[i](test->context);
        if (test->after)
            test->after(test->context);
    }
    printf("%s: rehearsed, not timed\n", test->name);
}

static void run_row(devbuf_device *device, const row *r)
{
    uint64_t size = rehearsal ? r->size / 64 : r->size;
    trial t = {.row = r, .transfer = {.sent = bench_bytes(size, 1), .checked = bench_bytes(size, 2), .size = size}};
    transfer *x = &t.transfer;
    bool on_device = r->ours == fill_ours || r->ours == copy_ours;
    x->repeats = rehearsal ? 1 : size <= MIB ? 200 : on_device ? 20 : 1;
    for (uint64_t at = 0; r->ours == fill_ours && at < size; at += sizeof pattern)
        memcpy(x->sent + at, &pattern, sizeof pattern);
    x->buffer = filled_buffer(device, x, &x->address);
    x->source = filled_buffer(device, x, &x->source_address);

    devbuf_buffer *pinned = NULL;
    unsigned char *pageable = bench_bytes(size, 1);
    if (r->pinned)
        must(devbuf_buffer_alloc_host(device, size, 0, &pinned));
    x->host = pinned ? memcpy(devbuf_buffer_host_pointer(pinned), pageable, size) : pageable;

    compare(&(bench_case){.name = r->name,
                          .ours = repeat_ours,
                          .baseline = repeat_baseline,
                          .before = spoil,
                          .after = verify,
                          .context = &t,
                          .operations = x->repeats,
                          .goal = TIMES_AS_FAST,
                          .target = r->target});
    devbuf_buffer_release(pinned);
    devbuf_buffer_release(x->buffer);
    devbuf_buffer_release(x->source);
    free(pageable);
    free(x->sent);
    free(x->checked);
}

/* What the cases that time devbuf's own overhead work on. */
typedef struct workbench {
    devbuf_device *device;
    devbuf_device_info info;
    devbuf_queue *queue;
    CUstream stream; /* the queue's */
    devbuf_pool *pool;
    transfer transfer; /* `source` is pinned host memory here */
    devbuf_copy *copies;
    uint64_t count, size; /* of the current case's operations */
} workbench;

static void grow_ours(void *context)
{
    const workbench *w = context;
    devbuf_buffer *block = NULL;
    must(devbuf_pool_alloc(w->pool, w->size, NULL, &block));
    devbuf_buffer_release(block);
    must(devbuf_pool_trim(w->pool, 0));
}

/* As PyTorch's expandable segments grow and shrink, in allocations of 20 MiB. */
static void grow_raw(void *context)
{
    const workbench *w = context;
    const uint64_t step = 20 * MIB;
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    CUmemAccessDesc access = {.location = kind.location, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr range = 0;
    raw_must(cuMemAddressReserve(&range, w->size, 0, 0, 0));
    for (uint64_t at = 0; at < w->size; at += step) {
        CUmemGenericAllocationHandle memory = 0;
        raw_must(cuMemCreate(&memory, step, &kind, 0));
        raw_must(cuMemMap(range + at, step, 0, memory, 0));
        raw_must(cuMemRelease(memory));
    }
    raw_must(cuMemSetAccess(range, w->size, &access, 1));
    for (uint64_t at = 0; at < w->size; at += step)
        raw_must(cuMemUnmap(range + at, step));
    raw_must(cuMemAddressFree(range, w->size));
}

static void run_out_ours(void *context)
{
    const workbench *w = context;
    devbuf_buffer *block = NULL;
    require(devbuf_pool_alloc(w->pool, w->size, NULL, &block) == DEVBUF_ERR_NO_MEMORY);
}

static void run_out_raw(void *context)
{
    const workbench *w = context;
    CUdeviceptr address = 0;
    require(raw.cuMemAlloc(&address, w->size) == CUDA_ERROR_OUT_OF_MEMORY);
}

static void time_growth(workbench *w)
{
    w->size = rehearsal ? 40 * MIB : 1000 * MIB;
    if (w->info.abilities & DEVBUF_CAN_GROW)
        compare(&(bench_case){.name = "cuda: grow and trim 1000 MiB / 20 MiB mappings",
                              .ours = grow_ours,
                              .baseline = grow_raw,
                              .context = w,
                              .goal = TIMES_AS_FAST,
                              .target = 0.97});

    /* The request is smaller than the GPU, but larger than what is free. */
    CUdeviceptr other = 0;
    raw_must(cuMemAlloc(&other, w->info.total_bytes / 4));
    w->size = w->info.total_bytes / 8 * 7;
    compare(&(bench_case){.name = "cuda: a pool runs out / cuMemAlloc does",
                          .ours = run_out_ours,
                          .baseline = run_out_raw,
                          .context = w,
                          .goal = NS_MORE,
                          .target = 1e6});
    raw_must(cuMemFree(other));
}

static void batch_ours(void *context)
{
    const workbench *w = context;
    must(devbuf_queue_copy_batch(w->queue, w->copies, w->count, NULL));
    must(devbuf_queue_finish(w->queue, DEVBUF_FOREVER));
}

static void batch_raw(void *context)
{
    const workbench *w = context;
    for (const devbuf_copy *copy = w->copies; copy < w->copies + w->count; copy++)
        raw_must(cuMemcpyHtoDAsync(w->transfer.address + copy->dst_offset, w->transfer.host + copy->src_offset,
                                   copy->size, w->stream));
    raw_must(cuStreamSynchronize(w->stream));
}

static void clear_buffer(void *context)
{
    const workbench *w = context;
    must(devbuf_buffer_fill(w->transfer.buffer, 0, w->transfer.size, "", 1));
}

static void verify_copies(void *context)
{
    const workbench *w = context;
    raw_must(cuMemcpyDtoH(w->transfer.checked, w->transfer.address, w->transfer.size));
    for (const devbuf_copy *copy = w->copies; copy < w->copies + w->count; copy++)
        require(memcmp(w->transfer.checked + copy->dst_offset, w->transfer.sent + copy->src_offset, copy->size) == 0);
}

/* The pieces arrive in reverse order, so that none can be merged with its neighbour. */
static void time_uploads(workbench *w, const char *name, uint64_t count, uint64_t size, bench_goal goal, double target)
{
    w->count = count;
    w->copies = calloc(count, sizeof *w->copies);
    require(w->copies && count * size <= w->transfer.size);
    for (uint64_t i = 0; i < count; i++)
        w->copies[i] = (devbuf_copy){.dst = w->transfer.buffer,
                                     .dst_offset = (count - 1 - i) * size,
                                     .src = w->transfer.source,
                                     .src_offset = i * size,
                                     .size = size};
    compare(&(bench_case){.name = name,
                          .ours = batch_ours,
                          .baseline = batch_raw,
                          .before = clear_buffer,
                          .after = verify_copies,
                          .context = w,
                          .goal = goal,
                          .target = target});
    free(w->copies);
}

/* The calls that an allocator hook makes for a block that the pool has at hand. */
static void allocate_ours(void *context)
{
    const workbench *w = context;
    for (uint64_t i = 0; i < w->count; i++) {
        devbuf_buffer *block = NULL;
        must(devbuf_queue_check(w->queue));
        must(devbuf_pool_alloc(w->pool, 4096, w->queue, &block));
        devbuf_buffer_release(block);
    }
}

static void ask_about_capture(void *context)
{
    const workbench *w = context;
    CUstreamCaptureStatus capture;
    for (uint64_t i = 0; i < w->count; i++)
        raw_must(cuStreamIsCapturing(w->stream, &capture));
}

static void time_overheads(devbuf_device *device)
{
    const uint64_t shrink = rehearsal ? 50 : 1, size = 64 * MIB / shrink;
    workbench w = {.device = device,
                   .info = {.struct_size = sizeof w.info},
                   .transfer = {.sent = bench_bytes(size, 1), .checked = bench_bytes(size, 2), .size = size}};
    void *stream = NULL;
    must(devbuf_device_get_info(device, &w.info));
    must(devbuf_queue_create(device, NULL, &w.queue));
    must(devbuf_queue_native(w.queue, DEVBUF_FOREVER, &stream));
    w.stream = stream;
    must(devbuf_pool_create(device, NULL, &w.pool));
    w.transfer.buffer = filled_buffer(device, &w.transfer, &w.transfer.address);
    must(devbuf_buffer_alloc_host(device, size, 0, &w.transfer.source));
    w.transfer.host = memcpy(devbuf_buffer_host_pointer(w.transfer.source), w.transfer.sent, size);

    time_growth(&w);
    time_uploads(&w, "cuda: batch of 10,000 4 KiB uploads / single copies", 10000 / shrink, 4096, TIMES_AS_FAST, 0.97);
    time_uploads(&w, "cuda: wait for a queued 4 KiB upload / the driver's wait", 1, 4096, NS_MORE, 10000);
    time_uploads(&w, "cuda: wait for a queued 8 MiB upload / the driver's wait", 1, 8 * MIB / shrink, TIMES_AS_FAST,
                 0.97);
    time_uploads(&w, "cuda: wait for a queued 64 MiB upload / the driver's wait", 1, size, TIMES_AS_FAST, 0.97);
    w.count = 100000 / shrink;
    compare(&(bench_case){.name = "cuda: cached allocation and free / cuStreamIsCapturing",
                          .ours = allocate_ours,
                          .baseline = ask_about_capture,
                          .context = &w,
                          .operations = w.count,
                          .goal = NS_MORE,
                          .target = 200});

    devbuf_queue_release(w.queue);
    devbuf_pool_release(w.pool);
    devbuf_buffer_release(w.transfer.buffer);
    devbuf_buffer_release(w.transfer.source);
    free(w.transfer.sent);
    free(w.transfer.checked);
}

int main(int argc, char **argv)
{
    rehearsal = argc > 1 && strcmp(argv[1], "--rehearse") == 0;
    const char *part = argv[1 + rehearsal];
    const bool wants_transfers = !part || strcmp(part, "transfers") == 0;
    const bool wants_overheads = !part || strcmp(part, "overheads") == 0;
    if (argc > 2 + rehearsal || !(wants_transfers || wants_overheads)) {
        fputs("Usage: bench_cuda [--rehearse] [transfers | overheads]\n", stderr);
        return 2;
    }

    devbuf_env *env = bench_env();
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_status status = devbuf_device_describe(env, "cuda", 0, &info);
    if (status != DEVBUF_OK || (!rehearsal && strstr(info.name, "Simulated GPU"))) {
        printf("skipped: %s\n", status != DEVBUF_OK ? devbuf_last_error() : "there is no real GPU");
        devbuf_env_release(env);
        return BENCH_SKIPPED;
    }
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    RAW_FUNCTIONS(RAW_FIND)

    devbuf_device *device = bench_open(env, "cuda:0");
    void *context = NULL;
    must(devbuf_device_native(device, &context, NULL));
    raw_must(cuCtxSetCurrent(context));
    for (size_t i = 0; wants_transfers && i < sizeof rows / sizeof *rows; i++)
        run_row(device, &rows[i]);
    if (wants_overheads)
        time_overheads(device);
    raw_must(cuCtxSetCurrent(NULL));
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
