/* Opening and loading ten times the tensors. They are tiny, so that the cost of each tensor is all that shows. */
#include "bench_model.h"

enum { FEW = 10000, MANY = 100000, BYTES = 64 };

typedef struct scaling {
    const char *few, *many;
    devbuf_device *device;
    size_t loaded;
} scaling;

static devbuf_buffer *buffers[MANY];

static void load_few(void *context)
{
    scaling *run = context;
    load_model(run->few, run->device, buffers, run->loaded = FEW, 0);
}

static void load_many(void *context)
{
    scaling *run = context;
    load_model(run->many, run->device, buffers, run->loaded = MANY, 0);
}

static void verify(void *context)
{
    scaling *run = context;
    verify_model(buffers, run->loaded);
    release_model(buffers, run->loaded);
}

static void compare(const char *name, scaling run)
{
    write_model(run.few, FEW, BYTES);
    write_model(run.many, MANY, BYTES);
    bench_compare(&(bench_case){.name = name,
                                .ours = load_many,
                                .baseline = load_few,
                                .before = NULL,
                                .after = verify,
                                .context = &run,
                                .goal = TIMES_AS_LONG,
                                .target = 15});
}

int main(void)
{
    devbuf_env *env = bench_env();
    devbuf_device *cpu = bench_open(env, "cpu");
    compare("100,000 tensors against 10,000, safetensors",
            (scaling){.few = "few.safetensors", .many = "many.safetensors", .device = cpu});
    compare("100,000 tensors against 10,000, GGUF", (scaling){.few = "few.gguf", .many = "many.gguf", .device = cpu});
    devbuf_device_release(cpu);
    devbuf_env_release(env);
    return 0;
}
