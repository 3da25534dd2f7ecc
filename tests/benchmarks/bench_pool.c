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

static void *take_from_devbuf(void *pool, uint64_t size)
{
    devbuf_buffer *block;
    devbuf_pool_alloc(pool, size, NULL, &block);
    return block;
}

static void give_to_devbuf(void *pool, void *block)
{
    (void)pool;
    devbuf_buffer_release(block);
}

static allocator open_devbuf(devbuf_device *device)
{
    devbuf_pool *pool = NULL;
    must(devbuf_pool_create(device, NULL, &pool));
    return (allocator){pool, take_from_devbuf, give_to_devbuf};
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
    unsigned most_doublings; /* of 256 bytes */
    uint64_t seed;
} churn;

static uint64_t random_size(uint64_t bits, unsigned most_doublings)
{
    const uint64_t least = UINT64_C(256) << ((bits >> 48) * most_doublings >> 16);
    return least + (bits & (least - 1));
}

static void *run_churn(void *argument)
{
    churn c = *(const churn *)argument;
    void **blocks = calloc(c.live, sizeof *blocks);
    require(blocks);
    for (size_t i = 0; i < c.live; i++)
        blocks[i] = take(c.from, random_size(random_next(&c.seed), c.most_doublings));
    for (size_t i = 0; i < CHURN_STEPS; i++) {
        const uint64_t bits = random_next(&c.seed);
        void **block = &blocks[(bits >> 32 & 0xffff) * c.live >> 16];
        c.from->give(c.from->pool, *block);
        *block = take(c.from, random_size(bits, c.most_doublings));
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
} contest;

static void churn_in_crowd(void *context)
{
    run_churn(&(churn){&((contest *)context)->ours, 1000, 8, 1});
}

static void churn_alone(void *context)
{
    run_churn(&(churn){&((contest *)context)->baseline, 1000, 8, 1});
}

static void compare_crowded(devbuf_device *device)
{
    enum { CROWD = 99000 };
    contest c = {open_devbuf(device), open_devbuf(device)};
    void **crowd = calloc(CROWD, sizeof *crowd);
    require(crowd);
    uint64_t seed = 2;
    for (size_t i = 0; i < CROWD; i++)
        crowd[i] = take(&c.ours, random_size(random_next(&seed), 8));
    bench_compare(&(bench_case){"pool: churn beside 99,000 live blocks, against none", churn_in_crowd, churn_alone,
                                .context = &c, 2 * CHURN_STEPS, TIMES_AS_LONG, 1.5});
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
    return (allocator){pool, take_from_umf, give_to_umf};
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
    bench_run_pair(run_churn, (void *[]){&(churn){from, 64, 18, 1}, &(churn){from, 64, 18, 2}}, c->cores);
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
    c->ours = open_devbuf(device);
    c->baseline = open_umf();
    test.context = c;
    const double figure = bench_compare(&test);
    devbuf_pool_release(c->ours.pool);
    umfPoolDestroy(c->baseline.pool);
    return figure;
}

static double compare_replay(devbuf_device *device, const char *path)
{
    contest c = {0};
    must(trace_read(path, &c.events));
    c.slots = calloc(c.events.slot_count, sizeof *c.slots);
    require(c.slots);
    c.passes = REPLAYED_EVENTS / c.events.event_count + 1;
    char name[128];
    snprintf(name, sizeof name, "pool: warm replay of %s, against UMF", basename(path));
    const double figure = run_contest(
        device, &c,
        (bench_case){name, replay_ours, replay_baseline, .operations = c.passes * c.events.event_count, .target = 1.2});
    free(c.slots);
    trace_free(&c.events);
    return figure;
}

static void compare_with_umf(devbuf_device *device, char **traces, int count)
{
    double product = 1;
    for (int i = 0; i < count; i++)
        product *= compare_replay(device, traces[i]);
    const double mean = pow(product, 1.0 / count);
    printf("pool: geometric mean of the replays  %.2fx as fast (target 1.5) %s\n", mean,
           mean >= 1.5 ? "reached" : "MISSED");
    if (bench_core_count() >= 2)
        run_contest(device, &(contest){.cores = 2},
                    (bench_case){"pool: two threads on two cores, against UMF", pair_ours, pair_baseline,
                                 .operations = 4 * CHURN_STEPS, .target = 2});
    run_contest(device, &(contest){.cores = 1},
                (bench_case){"pool: two threads on one core, against UMF", pair_ours, pair_baseline,
                             .operations = 4 * CHURN_STEPS, .target = 1});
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
    compare_with_umf(device, argv + 1, argc - 1);
    compare_crowded(device);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
