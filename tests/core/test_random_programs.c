/* Seeded random programs of queues, calls, waits and pools at their limits. No allocation may hang, every block keeps
 * its bytes, and the queues' invariants hold throughout. DEVBUF_TEST_PROGRAMS sets how many programs run. */
#include "harness/jobs.h"
#include "queue/queue.h"

#include <stdatomic.h>

enum { THREADS = 3, QUEUES = 3, POOLS = 2, SLOTS = 3, ACTIONS = 120, UNIT = 32 * 1024, POOL_UNITS = 7 };

/* Less than an allocation's last resort of giving up on a stalled queue, which must never be what ends a wait here. */
static const uint64_t WATCHDOG = 8000 * MILLISECOND;

typedef struct program {
    devbuf_device *device;
    devbuf_pool *pools[POOLS];
    devbuf_queue *queues[QUEUES];
    devbuf_condition *threads_done;
    _Atomic unsigned allocations, refusals;
} program;

typedef struct slot {
    devbuf_buffer *block;
    devbuf_request filled;
    uint64_t tag;
} slot;

typedef struct scratch_call {
    program *program;
    devbuf_queue *queue;
    uint64_t seed;
} scratch_call;

typedef struct actor {
    program *program;
    uint64_t seed;
    slot slots[SLOTS];
    devbuf_condition *signal; /* queues wait for it, and only this thread gives it, between its allocations */
    uint64_t awaited;
    uint64_t expected[ACTIONS + SLOTS], got[ACTIONS + SLOTS];
    size_t reads;
    scratch_call calls[ACTIONS];
} actor;

static devbuf_status allocate(program *p, uint64_t *seed, devbuf_queue *queue, devbuf_buffer **out)
{
    devbuf_pool *pool = p->pools[random_below(seed, POOLS)];
    const uint64_t size = UNIT * (1 + random_below(seed, 3)), start = dvb_now();
    const devbuf_status status = devbuf_pool_alloc(pool, size, random_below(seed, 4) ? queue : NULL, out);
    ++*(status == DEVBUF_OK ? &p->allocations : &p->refusals);
    REQUIRE(dvb_now() - start < WATCHDOG);
    return status == DEVBUF_ERR_NO_MEMORY ? DEVBUF_OK : status;
}

static devbuf_status use_scratch(void *user, devbuf_status so_far)
{
    scratch_call *call = user;
    devbuf_buffer *block = NULL;
    TRY(so_far);
    TRY(allocate(call->program, &call->seed, call->queue, &block));
    const devbuf_status status = block ? devbuf_buffer_fill(block, 0, UNIT, "s", 1) : DEVBUF_OK;
    devbuf_buffer_release(block);
    return status;
}

static devbuf_status use_scratch_with_stream(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    return use_scratch(user, so_far);
}

static devbuf_queue *any_queue(actor *a)
{
    return a->program->queues[random_below(&a->seed, QUEUES)];
}

/* Queues a read of the block's tag, and releases it at once. */
static devbuf_status empty_slot(actor *a, slot *s)
{
    if (!s->block)
        return DEVBUF_OK;
    devbuf_queue *reader = any_queue(a);
    a->expected[a->reads] = s->tag;
    TRY(devbuf_queue_after(reader, s->filled));
    TRY(devbuf_queue_read(reader, &a->got[a->reads++], s->block, UNIT - 8, 8, NULL));
    devbuf_buffer_release(s->block);
    s->block = NULL;
    return DEVBUF_OK;
}

static devbuf_status act(actor *a, scratch_call *call)
{
    slot *s = &a->slots[random_below(&a->seed, SLOTS)];
    devbuf_queue *queue = any_queue(a);
    devbuf_request request;
    *call = (scratch_call){.program = a->program, .queue = queue, .seed = random_next(&a->seed)};
    switch (random_below(&a->seed, 12)) {
    case 0:
        return devbuf_queue_call_host(queue, use_scratch, call, NULL);
    case 1:
        return devbuf_queue_call(queue, use_scratch_with_stream, call, NULL);
    case 2:
        TRY(devbuf_queue_mark(any_queue(a), &request));
        return devbuf_queue_after(queue, request);
    case 3:
        return random_below(&a->seed, 3)
                   ? DEVBUF_OK
                   : devbuf_queue_after(queue, (devbuf_request){.condition = a->signal, .value = ++a->awaited});
    case 4:
    case 5:
        return devbuf_condition_set(a->signal, a->awaited);
    case 6:
        return empty_slot(a, s);
    case 7:
        return s->block ? devbuf_queue_uses(queue, s->block) : devbuf_pool_trim(a->program->pools[0], 0);
    default:
        TRY(empty_slot(a, s));
        TRY(allocate(a->program, &a->seed, queue, &s->block));
        s->tag = random_next(&a->seed);
        return s->block ? devbuf_queue_fill(any_queue(a), s->block, 0, UNIT, &s->tag, 8, &s->filled) : DEVBUF_OK;
    }
}

static devbuf_status act_all(actor *a)
{
    for (size_t i = 0; i < ACTIONS; i++) {
        TRY(act(a, &a->calls[i]));
        const char *violation = dvb_queue_violation(any_queue(a));
        if (violation)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "a queue breaks %s", violation);
    }
    for (size_t i = 0; i < SLOTS; i++)
        TRY(empty_slot(a, &a->slots[i]));
    return DEVBUF_OK;
}

static devbuf_status run_actor(void *argument)
{
    actor *a = argument;
    const devbuf_status status = act_all(a);
    devbuf_condition_set(a->signal, a->awaited);
    devbuf_condition_signal(a->program->threads_done, 1);
    return status;
}

static void run_program(program *p, uint64_t seed)
{
    static const uint32_t flags[] = {0, DEVBUF_POOL_SLABS, DEVBUF_POOL_QUEUE_ORDERED};
    for (size_t i = 0; i < POOLS; i++) {
        const devbuf_pool_options options = {.struct_size = sizeof options,
                                             .limit = POOL_UNITS * UNIT + 4 * KIB,
                                             .flags = flags[(seed + i) % COUNT_OF(flags)]};
        assert_ok(devbuf_pool_create(p->device, &options, &p->pools[i]));
    }
    for (size_t i = 0; i < QUEUES; i++)
        p->queues[i] = make_queue(p->device);
    p->threads_done = make_condition(the.env);
    static actor actors[THREADS];
    job *jobs[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        actors[i] = (actor){.program = p, .seed = seed * THREADS + i, .signal = make_condition(the.env)};
        jobs[i] = start_job(run_actor, &actors[i]);
    }
    if (devbuf_condition_wait(p->threads_done, THREADS, PATIENCE_NS) != DEVBUF_OK) {
        fprintf(stderr, "program %u hangs\n", (unsigned)seed);
        abort();
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_ok(join_job(jobs[i]));
    for (size_t i = 0; i < QUEUES; i++)
        assert_finishes(p->queues[i]);
    for (size_t i = 0; i < THREADS; i++) {
        assert_memory_equal(actors[i].expected, actors[i].got, sizeof actors[i].got);
        devbuf_condition_release(actors[i].signal);
    }
    for (size_t i = 0; i < POOLS; i++)
        devbuf_pool_release(p->pools[i]);
    for (size_t i = 0; i < QUEUES; i++)
        devbuf_queue_release(p->queues[i]);
    devbuf_condition_release(p->threads_done);
    assert_eventually(counters_of(p->device).live_bytes == 0);
}

TEST(no_allocation_hangs_and_no_block_loses_its_bytes)
{
    const char *wanted = getenv("DEVBUF_TEST_PROGRAMS");
    const uint64_t count = wanted ? strtoull(wanted, NULL, 10) : 15;
    program p = {.device = the.device};
    for (uint64_t seed = 0; seed < count; seed++)
        run_program(&p, seed);
    print_message("%u allocations succeeded, and %u were refused\n", p.allocations, p.refusals);
    assert_true(p.allocations > 10 * count && p.refusals > count);
}
