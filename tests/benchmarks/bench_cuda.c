/* devbuf beside the raw driver, on a real GPU. With --rehearse it runs each side once on any driver, small and
 * untimed, to check the bytes; no time of the simulator is ever printed. */
#include "measure.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* Found at run time, so that this program starts with no driver. cuda.h's macros choose the versioned names. */
#define RAW_FUNCTIONS(X)                                                                                               \
    X(cuCtxSetCurrent) X(cuStreamSynchronize) X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyDtoDAsync) X(cuMemsetD32Async)
#define QUOTE(name) #name
#define RAW_MEMBER(name) __typeof__(name) *(name);
#define RAW_FIND(name) require((raw.name = (__typeof__(name) *)dlsym(library, QUOTE(name))) != NULL);
#define raw_must(call) require((raw.call) == CUDA_SUCCESS)

static struct {
    RAW_FUNCTIONS(RAW_MEMBER)
} raw;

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
    {"cuda: 1 MiB pinned write", write_ours, write_raw, MIB, true, 0.97},
    {"cuda: 1 MiB pinned read", read_ours, read_raw, MIB, true, 0.97},
    {"cuda: 256 MiB pinned write", write_ours, write_raw, 256 * MIB, true, 0.97},
    {"cuda: 256 MiB pinned read", read_ours, read_raw, 256 * MIB, true, 0.97},
    {"cuda: 1 MiB pageable write", write_ours, write_raw, MIB, false, 0.97},
    {"cuda: 1 MiB pageable read", read_ours, read_raw, MIB, false, 0.97},
    {"cuda: 256 MiB pageable write", write_ours, write_raw, 256 * MIB, false, 1.5},
    {"cuda: 256 MiB pageable read", read_ours, read_raw, 256 * MIB, false, 0.97},
    {"cuda: 256 MiB fill", fill_ours, fill_raw, 256 * MIB, false, 0.97},
    {"cuda: 256 MiB copy", copy_ours, copy_raw, 256 * MIB, false, 0.97},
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
    devbuf_native native = {sizeof native};
    must(devbuf_buffer_alloc(device, t->size, NULL, &buffer));
    must(devbuf_buffer_write(buffer, 0, t->sent, t->size));
    must(devbuf_buffer_native(buffer, &native));
    *address = native.handle;
    return buffer;
}

static void run_row(devbuf_device *device, const row *r, bool rehearsal)
{
    uint64_t size = rehearsal ? r->size / 64 : r->size;
    trial t = {r, {.sent = bench_bytes(size, 1), .checked = bench_bytes(size, 2), .size = size}};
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

    bench_case test = {r->name, repeat_ours, repeat_baseline, spoil, verify, &t, x->repeats, TIMES_AS_FAST, r->target};
    for (int side = 0; rehearsal && side < 2; side++) {
        spoil(&t);
        (side ? test.ours : test.baseline)(&t);
        verify(&t);
    }
    if (!rehearsal)
        bench_compare(&test);
    devbuf_buffer_release(pinned);
    devbuf_buffer_release(x->buffer);
    devbuf_buffer_release(x->source);
    free(pageable);
    free(x->sent);
    free(x->checked);
}

int main(int argc, char **argv)
{
    bool rehearsal = argc > 1 && strcmp(argv[1], "--rehearse") == 0;
    devbuf_env *env = bench_env();
    uint32_t count = 0;
    devbuf_status status = devbuf_device_count(env, "cuda", &count);
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (status != DEVBUF_OK || count == 0 || (!rehearsal && dlsym(library, "fake_cuda_count"))) {
        printf("skipped: %s\n", status != DEVBUF_OK ? devbuf_last_error() : "there is no real GPU");
        devbuf_env_release(env);
        return BENCH_SKIPPED;
    }
    RAW_FUNCTIONS(RAW_FIND)

    devbuf_device *device = bench_open(env, "cuda:0");
    void *context = NULL;
    must(devbuf_device_native(device, &context, NULL));
    raw_must(cuCtxSetCurrent(context));
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        run_row(device, &rows[i], rehearsal);
    raw_must(cuCtxSetCurrent(NULL));
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
