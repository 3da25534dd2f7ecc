/* Reserved buffers and sleeping pools on the cpu backend. */
#include "measure.h"
#include "support/limits.h"

#include <devbuf/file.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { COMMITS = 1000000, BLOCKS = 128 };
static const uint64_t SIZE = GIB, STEP = 2 * MIB;

/* ---- Growing ---- */

typedef struct growth {
    devbuf_device *device;
    devbuf_buffer *buffer;
    unsigned char *mapping, *bytes; /* the baseline's mapping, and either side's first byte */
} growth;

/* Both sides write with the same memset, on one thread. */
static void write_step(unsigned char *bytes, uint64_t offset)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): it cannot see that a failed require ends the program
    memset(bytes + offset, (int)(offset / STEP % 255 + 1), STEP);
}

static void grow_buffer(void *context)
{
    growth *g = context;
    must(devbuf_buffer_reserve(g->device, 64 * SIZE, NULL, &g->buffer));
    g->bytes = devbuf_buffer_host_pointer(g->buffer);
    for (uint64_t offset = 0; offset < SIZE; offset += STEP) {
        must(devbuf_buffer_commit(g->buffer, offset, STEP));
        write_step(g->bytes, offset);
    }
}

static void touch_mapping(void *context)
{
    growth *g = context;
    g->mapping = mmap(NULL, SIZE + STEP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(g->mapping != MAP_FAILED);
    g->bytes = g->mapping + -(uintptr_t)g->mapping % STEP;
    madvise(g->bytes, SIZE, MADV_HUGEPAGE);
    for (uint64_t offset = 0; offset < SIZE; offset += STEP)
        write_step(g->bytes, offset);
}

static void verify_and_free(void *context)
{
    growth *g = context;
    for (uint64_t offset = 0; offset < SIZE; offset += 4 * KIB - 1)
        require(g->bytes[offset] == offset / STEP % 255 + 1);
    require(!g->buffer || devbuf_buffer_host_pointer(g->buffer) == g->bytes);
    devbuf_buffer_release(g->buffer);
    if (g->mapping)
        munmap(g->mapping, SIZE + STEP);
    *g = (growth){.device = g->device};
}

/* On a virtual machine, memory that has been free for a while is slow to touch again. */
static void warm_free_memory(void *context)
{
    touch_mapping(context);
    verify_and_free(context);
}

static void compare_growth(devbuf_device *device)
{
    bench_compare(&(bench_case){.name = "cpu: grow to 1 GiB by 2 MiB, against fresh huge pages",
                                .ours = grow_buffer,
                                .baseline = touch_mapping,
                                .before = warm_free_memory,
                                .after = verify_and_free,
                                .context = &(growth){.device = device},
                                .target = 0.8,
                                .rounds = 9});
    devbuf_device_counters counters = {.struct_size = sizeof counters};
    must(devbuf_device_get_counters(device, &counters));
    require(counters.bytes_read == 0 && counters.bytes_written == 0);
}

/* ---- Committing again ---- */

typedef struct recommit {
    devbuf_buffer *buffer;
    uint64_t max_size;
} recommit;

/* The offsets and sizes vary, so that the processor cannot learn the branches. */
static void commit_again(void *context)
{
    const recommit *r = context;
    uint64_t seed = 1;
    for (int i = 0; i < COMMITS; i++) {
        const uint64_t random = random_next(&seed), size = 1 + (random >> 32 & (r->max_size - 1));
        if (devbuf_buffer_commit(r->buffer, random & (SIZE - 1), size) != DEVBUF_OK)
            require(!"the commit succeeds");
    }
}

static void do_nothing(void *context)
{
    (void)context;
}

static void compare_commits(devbuf_device *device)
{
    devbuf_buffer *buffer = NULL;
    must(devbuf_buffer_reserve(device, 64 * SIZE, NULL, &buffer));
    must(devbuf_buffer_commit(buffer, 0, 2 * SIZE));
    const uint64_t sizes[] = {STEP, SIZE};
    for (size_t i = 0; i < 2; i++) {
        char name[80];
        snprintf(name, sizeof name, "cpu: commit up to %s again, against nothing", devbuf_size_format(sizes[i]).text);
        bench_compare(&(bench_case){.name = name,
                                    .ours = commit_again,
                                    .baseline = do_nothing,
                                    .context = &(recommit){.buffer = buffer, .max_size = sizes[i]},
                                    .operations = COMMITS,
                                    .goal = NS_MORE,
                                    .target = 100});
    }
    devbuf_buffer_release(buffer);
}

/* ---- Sleeping ---- */

typedef struct model {
    devbuf_device *device;
    devbuf_pool *pool;
    devbuf_buffer *blocks[BLOCKS], *whole, *backup; /* the pool's blocks, and the baseline's one buffer */
    const unsigned char *expected;
} model;

static void verify_blocks(const model *m)
{
    for (size_t i = 0; i < BLOCKS; i++)
        require(memcmp(devbuf_buffer_host_pointer(m->blocks[i]), m->expected + i * (SIZE / BLOCKS), SIZE / BLOCKS) ==
                0);
}

static void sleep_and_wake(void *context)
{
    const model *m = context;
    must(devbuf_pool_sleep(m->pool, m->backup, DEVBUF_FOREVER));
    must(devbuf_pool_wake(m->pool));
}

static void copy_out_and_back(void *context)
{
    model *m = context;
    must(devbuf_buffer_copy(m->backup, 0, m->whole, 0, SIZE));
    devbuf_buffer_release(m->whole);
    must(devbuf_buffer_alloc(m->device, SIZE, NULL, &m->whole));
    must(devbuf_buffer_copy(m->whole, 0, m->backup, 0, SIZE));
}

static void spoil_backup(void *context)
{
    must(devbuf_buffer_fill(((model *)context)->backup, 0, SIZE, "", 1));
}

static void verify_both(void *context)
{
    const model *m = context;
    verify_blocks(m);
    require(memcmp(devbuf_buffer_host_pointer(m->whole), m->expected, SIZE) == 0);
}

static double resident_mib(void)
{
    const uint64_t kib = dvb_cgroup_figure("/proc/self", "status", "VmRSS:", 0);
    require(kib > 0);
    return (double)kib / 1024;
}

/* The figures are for the whole process, less the `others` that it had before the pool. */
static void report_resident_memory(const model *m, double others)
{
    FILE *file = tmpfile();
    devbuf_buffer *backup = NULL;
    require(file != NULL);
    must(devbuf_buffer_from_file(m->device, fileno(file), 0, SIZE, DEVBUF_FILE_WRITABLE, &backup));
    fclose(file);
    const double awake = resident_mib() - others;
    must(devbuf_pool_sleep(m->pool, backup, DEVBUF_FOREVER));
    const double asleep = resident_mib() - others, percent = 100 * asleep / awake;
    must(devbuf_pool_wake(m->pool));
    verify_blocks(m);
    devbuf_buffer_release(backup);
    printf("cpu: resident memory of a pool asleep in a file: %.1f of %.0f MiB, %.2f%%, target 2%% %s\n", asleep, awake,
           percent, percent <= 2 ? "reached" : "MISSED");
}

static void compare_sleep(devbuf_device *device)
{
    unsigned char *bytes = bench_bytes(SIZE, 1);
    const double others = resident_mib();
    model m = {.device = device, .expected = bytes};
    must(devbuf_pool_create(device, NULL, &m.pool));
    for (size_t i = 0; i < BLOCKS; i++) {
        must(devbuf_pool_alloc(m.pool, SIZE / BLOCKS, NULL, &m.blocks[i]));
        must(devbuf_buffer_write(m.blocks[i], 0, bytes + i * (SIZE / BLOCKS), SIZE / BLOCKS));
    }
    report_resident_memory(&m, others);

    must(devbuf_buffer_alloc_host(device, SIZE, 0, &m.backup));
    must(devbuf_buffer_alloc(device, SIZE, NULL, &m.whole));
    must(devbuf_buffer_write(m.whole, 0, bytes, SIZE));
    bench_compare(&(bench_case){.name = "cpu: sleep and wake 1 GiB, against copy, free, allocate, copy",
                                .ours = sleep_and_wake,
                                .baseline = copy_out_and_back,
                                .before = spoil_backup,
                                .after = verify_both,
                                .context = &m,
                                .target = 0.9,
                                .rounds = 9});
    for (size_t i = 0; i < BLOCKS; i++)
        devbuf_buffer_release(m.blocks[i]);
    devbuf_buffer_release(m.whole);
    devbuf_buffer_release(m.backup);
    devbuf_pool_release(m.pool);
    free(bytes);
}

int main(void)
{
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, "cpu");
    compare_growth(device);
    compare_commits(device);
    compare_sleep(device);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
