/* The pool against oneAPI UMF's disjoint pool, where that is installed, and against itself with many live blocks.
 * The arguments are traces. */
#include "cores.h"
#include "trace.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_UMF
#include <umf/pools/pool_disjoint.h>
#include <umf/providers/provider_os_memory.h>
#endif

enum { CHURN_STEPS = 200000, REPLAYED_EVENTS = 2000000 };

typedef struct allocator {
    void *pool;
    void *(*take)(void *pool, uint64_t size);
    void (*give)(void *pool, void *block);
} allocator;

/* How devbuf's pool is used. UMF always frees by pointer, and knows no queues. */
typedef enum pool_usage { BY_HANDLE, BY_POINTER, BY_POINTER_WITH_QUEUE } pool_usage;

static devbuf_queue *hook_queue;

static void *take_by_handle(void *pool, uint64_t size)
{
    devbuf_buffer *block;
    devbuf_pool_alloc(pool, size, NULL, &block);
    return block;
}

static void give_by_handle(void *pool, void *block)
{
    (void)pool;
    devbuf_buffer_release(block);
}

static inline void *take_address(void *pool, uint64_t size, devbuf_queue *queue)
{
    devbuf_buffer *block;
    devbuf_native native = {.struct_size = sizeof native};
    if (devbuf_pool_alloc(pool, size, queue, &block) == DEVBUF_OK)
        devbuf_buffer_native(block, &native);
    return (void *)(uintptr_t)native.handle;
}

static void *take_by_pointer(void *pool, uint64_t size)
{
    return take_address(pool, size, NULL);
}

static void *take_with_queue(void *pool, uint64_t size)
{
    return take_address(pool, size, hook_queue);
}

static void give_by_pointer(void *pool, void *address)
{
    devbuf_buffer *block;
    if (devbuf_pool_find(pool, (uintptr_t)address, &block) != DEVBUF_OK)
        require(!"a live block is found");
    devbuf_buffer_release(block);
}

static allocator open_devbuf(devbuf_device *device, pool_usage usage)
{
    devbuf_pool *pool = NULL;
    must(devbuf_pool_create(device, NULL, &pool));
    if (usage == BY_HANDLE)
        return (allocator){.pool = pool, .take = take_by_handle, .give = give_by_handle};
    return (allocator){
        .pool = pool, .take = usage == BY_POINTER ? take_by_pointer : take_with_queue, .give = give_by_pointer};
}

static inline void *take(const allocator *from, uint64_t size)
{
    void *block = from->take(from->pool, size);
    if (!block)
        require(!"an allocation succeeds");
    return block;
}

/* Replaces one of its live blocks at each step, with sizes spread evenly over the powers of two. */
typedef struct churn {
    const allocator *from;
    size_t live;
    unsigned max_doublings; /* of 256 bytes */
    uint64_t seed;
} churn;

static uint64_t random_size(uint64_t bits, unsigned max_doublings)
{
    const uint64_t min_size = UINT64_C(256) << ((bits >> 48) * max_doublings >> 16);
    return min_size + (bits & (min_size - 1));
}

static void *run_churn(void *argument)
{
    churn c = *(const churn *)argument;
    void **blocks = calloc(c.live, sizeof *blocks);
    require(blocks);
    for (size_t i = 0; i < c.live; i++)
        blocks[i] = take(c.from, random_size(random_next(&c.seed), c.max_doublings));
    for (size_t i = 0; i < CHURN_STEPS; i++) {
        const uint64_t bits = random_next(&c.seed);
        void **block = &blocks[(bits >> 32 & 0xffff) * c.live >> 16];
        c.from->give(c.from->pool, *block);
        *block = take(c.from, random_size(bits, c.max_doublings));
    }
    for (size_t i = 0; i < c.live; i++)
        c.from->give(c.from->pool, blocks[i]);
    free(blocks);
    return NULL;
}

typedef struct contest {
    allocator ours, baseline;
    trace events;
    void **slots;
    size_t passes;
    int cores;
    pool_usage usage;
} contest;

static void churn_in_crowd(void *context)
{
    run_churn(&(churn){.from = &((contest *)context)->ours, .live = 1000, .max_doublings = 8, .seed = 1});
}

static void churn_alone(void *context)
{
    run_churn(&(churn){.from = &((contest *)context)->baseline, .live = 1000, .max_doublings = 8, .seed = 1});
}

static void compare_crowded(devbuf_device *device)
{
    enum { CROWD = 99000 };
    contest c = {.ours = open_devbuf(device, BY_HANDLE), .baseline = open_devbuf(device, BY_HANDLE)};
    void **crowd = calloc(CROWD, sizeof *crowd);
    require(crowd);
    uint64_t seed = 2;
    for (size_t i = 0; i < CROWD; i++)
        crowd[i] = take(&c.ours, random_size(random_next(&seed), 8));
    bench_compare(&(bench_case){.name = "pool: churn beside 99,000 live blocks, against none",
                                .ours = churn_in_crowd,
                                .baseline = churn_alone,
                                .context = &c,
                                .operations = 2 * CHURN_STEPS,
                                .goal = TIMES_AS_LONG,
                                .target = 1.5});
    for (size_t i = 0; i < CROWD; i++)
        devbuf_buffer_release(crowd[i]);
    free(crowd);
    devbuf_pool_release(c.ours.pool);
    devbuf_pool_release(c.baseline.pool);
}

#ifdef HAVE_UMF
static void *take_from_umf(void *pool, uint64_t size)
{
    return umfPoolMalloc(pool, size);
}

static void give_to_umf(void *pool, void *block)
{
    umfPoolFree(pool, block);
}

/* Tuned for speed: it keeps all that it is given back. */
static allocator open_umf(void)
{
    umf_os_memory_provider_params_handle_t os = NULL;
    umf_disjoint_pool_params_handle_t tuning = NULL;
    umf_memory_provider_handle_t provider = NULL;
    umf_memory_pool_handle_t pool = NULL;
    require(!umfOsMemoryProviderParamsCreate(&os) && !umfMemoryProviderCreate(umfOsMemoryProviderOps(), os, &provider));
    require(!umfDisjointPoolParamsCreate(&tuning) && !umfDisjointPoolParamsSetSlabMinSize(tuning, 64 * KIB) &&
            !umfDisjointPoolParamsSetMinBucketSize(tuning, 256) &&
            !umfDisjointPoolParamsSetMaxPoolableSize(tuning, 1024 * GIB) &&
            !umfDisjointPoolParamsSetCapacity(tuning, SIZE_MAX));
    require(!umfPoolCreate(umfDisjointPoolOps(), provider, tuning, UMF_POOL_CREATE_FLAG_OWN_PROVIDER, &pool));
    umfDisjointPoolParamsDestroy(tuning);
    umfOsMemoryProviderParamsDestroy(os);
    return (allocator){.pool = pool, .take = take_from_umf, .give = give_to_umf};
}

static void replay(const contest *c, const allocator *from)
{
    for (size_t pass = 0; pass < c->passes; pass++) {
        for (const trace_event *event = c->events.events; event < c->events.events + c->events.event_count; event++) {
            void **slot = &c->slots[event->slot];
            if (event->is_release)
                from->give(from->pool, *slot);
            *slot = event->is_release ? NULL : take(from, event->size);
        }
        for (size_t i = 0; i < c->events.slot_count; i++) {
            if (c->slots[i])
                from->give(from->pool, c->slots[i]);
            c->slots[i] = NULL;
        }
    }
}

static void replay_ours(void *context)
{
    replay(context, &((contest *)context)->ours);
}

static void replay_baseline(void *context)
{
    replay(context, &((contest *)context)->baseline);
}

static void churn_in_pair(const contest *c, const allocator *from)
{
    bench_run_pair(run_churn,
                   (void *[]){&(churn){.from = from, .live = 64, .max_doublings = 18, .seed = 1},
                              &(churn){.from = from, .live = 64, .max_doublings = 18, .seed = 2}},
                   c->cores);
}

static void pair_ours(void *context)
{
    churn_in_pair(context, &((contest *)context)->ours);
}

static void pair_baseline(void *context)
{
    churn_in_pair(context, &((contest *)context)->baseline);
}

static double run_contest(devbuf_device *device, contest *c, bench_case test)
{
    c->ours = open_devbuf(device, c->usage);
    c->baseline = open_umf();
    test.context = c;
    const double figure = bench_compare(&test);
    devbuf_pool_release(c->ours.pool);
    umfPoolDestroy(c->baseline.pool);
    return figure;
}

static const struct {
    const char *name;
    double trace_target, mean_target;
} usages[] = {
    [BY_HANDLE] = {.name = "by handle", .trace_target = 1.2, .mean_target = 1.5},
    [BY_POINTER] = {.name = "by pointer", .trace_target = 1, .mean_target = 1},
    [BY_POINTER_WITH_QUEUE] = {.name = "by pointer with a queue", .trace_target = 1, .mean_target = 1},
};

static double compare_replay(devbuf_device *device, const char *path, pool_usage usage)
{
    contest c = {.usage = usage};
    must(trace_read(path, &c.events));
    c.slots = calloc(c.events.slot_count, sizeof *c.slots);
    require(c.slots);
    c.passes = REPLAYED_EVENTS / c.events.event_count + 1;
    char name[128];
    snprintf(name, sizeof name, "pool: %s %s, against UMF", basename(path), usages[usage].name);
    const double figure = run_contest(device, &c,
                                      (bench_case){.name = name,
                                                   .ours = replay_ours,
                                                   .baseline = replay_baseline,
                                                   .operations = c.passes * c.events.event_count,
                                                   .target = usages[usage].trace_target});
    free(c.slots);
    trace_free(&c.events);
    return figure;
}

static void compare_with_umf(devbuf_device *device, char **traces, int count)
{
    for (pool_usage usage = BY_HANDLE; usage <= BY_POINTER_WITH_QUEUE; usage++) {
        double product = 1;
        for (int i = 0; i < count; i++)
            product *= compare_replay(device, traces[i], usage);
        const double mean = pow(product, 1.0 / count), target = usages[usage].mean_target;
        printf("pool: geometric mean of the replays %s  %.2fx as fast (target %g) %s\n", usages[usage].name, mean,
               target, mean >= target ? "reached" : "MISSED");
    }
    if (bench_core_count() >= 2)
        run_contest(device, &(contest){.cores = 2},
                    (bench_case){.name = "pool: two threads on two cores, against UMF",
                                 .ours = pair_ours,
                                 .baseline = pair_baseline,
                                 .operations = 4 * CHURN_STEPS,
                                 .target = 2});
    run_contest(device, &(contest){.cores = 1},
                (bench_case){.name = "pool: two threads on one core, against UMF",
                             .ours = pair_ours,
                             .baseline = pair_baseline,
                             .operations = 4 * CHURN_STEPS,
                             .target = 1});
}
#else
static void compare_with_umf(devbuf_device *device, char **traces, int count)
{
    (void)device, (void)traces, (void)count;
    puts("pool: UMF is not installed, so nothing is compared with it");
}
#endif

int main(int argc, char **argv)
{
    require(argc > 1);
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, "cpu");
    must(devbuf_queue_create(device, NULL, &hook_queue));
    compare_with_umf(device, argv + 1, argc - 1);
    devbuf_queue_release(hook_queue);
    compare_crowded(device);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
