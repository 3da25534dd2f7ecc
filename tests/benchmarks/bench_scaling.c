/* Each public call of the core beside 100,000 pending things, against the same call beside 1,000. A scene has that many
 * of everything at once: held steps, buffers in use, deferred frees, notifications, live and pending pool blocks, and
 * queues that use one buffer. Calls pick their targets in shuffled order.
 *
 * With --test it is a quick test instead, which fails if a call's CPU time grows as a list walk would make it. */
#include "measure.h"
#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>

enum { CALLS = 200, ROUNDS = 11, SIZE = 256, FEW = 1000 };

typedef struct scene {
    size_t count;
    devbuf_device *device;
    devbuf_condition *go, *counter;
    devbuf_queue *queue, *busy_queue, **idle_queues;
    devbuf_pool *pool, *full_pool;
    devbuf_buffer *weights, **buffers, **blocks;
    devbuf_request *requests;
    size_t *order, next; /* a shuffled order, and how much of it has been used */
} scene;

static void ignore(void *user, devbuf_status outcome)
{
    (void)user, (void)outcome;
}

static devbuf_status do_nothing(void *user, devbuf_status so_far)
{
    (void)user;
    return so_far;
}

static devbuf_status launch_nothing(void *user, void *native_stream, devbuf_status so_far)
{
    (void)native_stream;
    return do_nothing(user, so_far);
}

static devbuf_status await_go(void *go, devbuf_status so_far)
{
    return so_far == DEVBUF_OK ? devbuf_condition_wait(go, 1, DEVBUF_FOREVER) : so_far;
}

static void *array_of(size_t count, size_t size)
{
    void *array = calloc(count, size);
    require(array);
    return array;
}

static devbuf_buffer *filled_block(devbuf_pool *pool, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    must(devbuf_pool_alloc(pool, SIZE, NULL, &block));
    must(devbuf_queue_fill(queue, block, 0, SIZE, "b", 1, NULL));
    return block;
}

static void add_pending_things(scene *s, size_t i)
{
    devbuf_buffer *released = NULL;
    must(devbuf_buffer_alloc(s->device, SIZE, NULL, &s->buffers[i]));
    must(devbuf_buffer_alloc(s->device, SIZE, NULL, &released));
    must(devbuf_queue_copy(s->queue, s->buffers[i], 0, released, 0, SIZE, &s->requests[i]));
    devbuf_buffer_release(released);
    must(devbuf_queue_after(s->queue, (devbuf_request){.condition = s->counter, .value = 0}));
    s->blocks[i] = filled_block(s->pool, s->queue);
    devbuf_buffer_release(filled_block(s->pool, s->queue));
    devbuf_buffer_release(filled_block(s->full_pool, s->queue));
    must(devbuf_queue_create(s->device, NULL, &s->idle_queues[i]));
    must(devbuf_queue_uses(s->idle_queues[i], s->weights));
    must(devbuf_request_notify(devbuf_device_env(s->device),
                               (devbuf_request){.condition = s->counter, .value = s->order[i] + 1}, ignore,
                               &s->order[i]));
}

static void open_scene(scene *s, devbuf_device *device, size_t count)
{
    *s = (scene){.count = count,
                 .device = device,
                 .idle_queues = array_of(count, sizeof(devbuf_queue *)),
                 .buffers = array_of(count, sizeof(devbuf_buffer *)),
                 .blocks = array_of(count, sizeof(devbuf_buffer *)),
                 .requests = array_of(count, sizeof *s->requests),
                 .order = array_of(count, sizeof *s->order)};
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++) {
        const size_t j = random_below(&seed, i + 1);
        s->order[i] = s->order[j];
        s->order[j] = i;
    }
    const devbuf_pool_options ordered = {.struct_size = sizeof ordered, .flags = DEVBUF_POOL_QUEUE_ORDERED};
    const devbuf_pool_options limited = {
        .struct_size = sizeof limited, .limit = count * SIZE, .flags = DEVBUF_POOL_SLABS};
    must(devbuf_pool_create(device, &ordered, &s->pool));
    must(devbuf_pool_create(device, &limited, &s->full_pool));
    must(devbuf_condition_create(devbuf_device_env(device), 0, &s->go));
    must(devbuf_condition_create(devbuf_device_env(device), 0, &s->counter));
    must(devbuf_queue_create(device, NULL, &s->queue));
    must(devbuf_queue_create(device, NULL, &s->busy_queue));
    must(devbuf_queue_after(s->queue, (devbuf_request){.condition = s->go, .value = 1}));
    must(devbuf_queue_call_host(s->busy_queue, await_go, s->go, NULL));
    must(devbuf_buffer_alloc(device, SIZE, NULL, &s->weights));
    require(devbuf_pool_find(s->pool, 1, &(devbuf_buffer *){NULL}) ==
            DEVBUF_ERR_NOT_FOUND); /* This starts the index. */
    for (size_t i = 0; i < count; i++)
        add_pending_things(s, i);
}

static void close_scene(scene *s)
{
    must(devbuf_condition_signal(s->go, 1));
    must(devbuf_queue_finish(s->queue, DEVBUF_FOREVER));
    devbuf_condition_fail(s->counter, DEVBUF_ERR_CANCELLED);
    for (size_t i = 0; i < s->count; i++) {
        devbuf_buffer_release(s->buffers[i]);
        devbuf_buffer_release(s->blocks[i]);
        devbuf_queue_release(s->idle_queues[i]);
        devbuf_notify_cancel(devbuf_device_env(s->device), ignore, &s->order[i]);
    }
    devbuf_buffer_release(s->weights);
    devbuf_queue_release(s->queue);
    devbuf_queue_release(s->busy_queue);
    devbuf_pool_release(s->pool);
    devbuf_pool_release(s->full_pool);
    devbuf_condition_release(s->go);
    devbuf_condition_release(s->counter);
    free(s->idle_queues), free(s->buffers), free(s->blocks), free(s->requests), free(s->order);
}

/* ---- The calls. Each gets the index of a target that no earlier call has had. ---- */

static void release_buffer(scene *s, size_t i)
{
    devbuf_buffer_release(s->buffers[i]);
    s->buffers[i] = NULL;
}

static void alloc_and_release_buffer(scene *s, size_t i)
{
    devbuf_buffer *buffer = NULL, *view = NULL;
    must(devbuf_buffer_alloc(s->device, SIZE, NULL, &buffer));
    must(devbuf_buffer_view(buffer, i % SIZE, 1, &view));
    devbuf_buffer_release(view);
    devbuf_buffer_release(buffer);
}

static void transfer_blocking(scene *s, size_t i)
{
    size_t read = 0;
    must(devbuf_buffer_fill(s->weights, 0, SIZE, "w", 1));
    must(devbuf_buffer_write(s->weights, 0, &i, sizeof i));
    must(devbuf_buffer_copy(s->weights, sizeof i, s->weights, 0, sizeof i));
    must(devbuf_buffer_read(&read, s->weights, sizeof i, sizeof read));
    require(read == i);
}

static void enqueue_transfers(scene *s, size_t i)
{
    static char bytes[8];
    must(devbuf_queue_write(s->queue, s->buffers[i], 0, bytes, sizeof bytes, NULL));
    must(devbuf_queue_fill(s->queue, s->buffers[i], 0, SIZE, "f", 1, NULL));
    must(devbuf_queue_copy(s->queue, s->buffers[i], 0, s->weights, 0, SIZE, NULL));
    must(devbuf_queue_read(s->queue, bytes, s->buffers[i], 0, sizeof bytes, NULL));
}

static void enqueue_others(scene *s, size_t i)
{
    must(devbuf_queue_after(s->busy_queue, s->requests[i]));
    must(devbuf_queue_signal(s->queue, s->counter, 0));
    must(devbuf_queue_call(s->queue, launch_nothing, NULL, NULL));
    must(devbuf_queue_call_host(s->queue, do_nothing, NULL, NULL));
    must(devbuf_queue_mark(s->queue, NULL));
}

static void declare_use(scene *s, size_t i)
{
    must(devbuf_queue_uses(s->idle_queues[i], s->weights));
}

static void create_and_release_queue(scene *s, size_t i)
{
    devbuf_queue_release(s->idle_queues[i]);
    must(devbuf_queue_create(s->device, NULL, &s->idle_queues[i]));
}

static void test_and_wait(scene *s, size_t i)
{
    bool is_done = true;
    must(devbuf_request_test(s->requests[i], &is_done));
    require(!is_done && devbuf_request_wait(s->requests[i], 1) == DEVBUF_ERR_TIMEOUT);
    require(devbuf_queue_finish(s->queue, 0) == DEVBUF_ERR_TIMEOUT);
}

static void signal_one(scene *s, size_t i)
{
    (void)i;
    must(devbuf_condition_signal(s->counter, 1));
}

static void notify(scene *s, size_t i)
{
    must(devbuf_request_notify(devbuf_device_env(s->device), s->requests[i], ignore, &s->order[i]));
}

static void cancel_notification(scene *s, size_t i)
{
    devbuf_notify_cancel(devbuf_device_env(s->device), ignore, &s->order[i]);
}

static void release_block(scene *s, size_t i)
{
    devbuf_buffer_release(s->blocks[i]);
    s->blocks[i] = NULL;
}

static void find_block(scene *s, size_t i)
{
    devbuf_buffer *found = NULL;
    must(devbuf_pool_find(s->pool, (uintptr_t)devbuf_buffer_host_pointer(s->blocks[i]), &found));
    require(found == s->blocks[i]);
}

static void reuse_block(scene *s, size_t i)
{
    devbuf_buffer *block = NULL;
    must(devbuf_pool_alloc(s->pool, SIZE * (1 + i % 8), s->busy_queue, &block));
    devbuf_buffer_release(block);
}

static void grow_pool(scene *s, size_t i)
{
    devbuf_buffer *block = NULL;
    must(devbuf_pool_alloc(s->pool, 4 * MIB + i % 2 * SIZE, s->queue, &block));
    devbuf_buffer_release(block);
}

static void run_out(scene *s, size_t i)
{
    devbuf_buffer *block = NULL;
    require(devbuf_pool_alloc(s->full_pool, SIZE, i % 2 ? s->queue : NULL, &block) == DEVBUF_ERR_NO_MEMORY);
}

static void trim_and_get_stats(scene *s, size_t i)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    must(devbuf_pool_trim(s->pool, i));
    must(devbuf_pool_get_stats(s->pool, &stats));
    require(stats.pending_bytes >= s->count * SIZE);
}

static const struct {
    const char *name;
    void (*call)(scene *s, size_t i);
} rows[] = {
    {.name = "scaling: release a buffer in use", .call = release_buffer},
    {.name = "scaling: allocate, view and release a buffer", .call = alloc_and_release_buffer},
    {.name = "scaling: blocking transfers", .call = transfer_blocking},
    {.name = "scaling: enqueue transfers", .call = enqueue_transfers},
    {.name = "scaling: enqueue waits, signals, calls and marks", .call = enqueue_others},
    {.name = "scaling: declare a use", .call = declare_use},
    {.name = "scaling: release and create a queue", .call = create_and_release_queue},
    {.name = "scaling: test, wait and finish", .call = test_and_wait},
    {.name = "scaling: signal", .call = signal_one},
    {.name = "scaling: ask for a notification", .call = notify},
    {.name = "scaling: cancel a notification", .call = cancel_notification},
    {.name = "scaling: release a pool's block in use", .call = release_block},
    {.name = "scaling: find a block", .call = find_block},
    {.name = "scaling: allocate and release in queue order", .call = reuse_block},
    {.name = "scaling: grow a pool", .call = grow_pool},
    {.name = "scaling: run out of memory", .call = run_out},
    {.name = "scaling: trim, and get statistics", .call = trim_and_get_stats},
};

typedef struct contest {
    scene many, few;
    size_t row;
} contest;

static void make_calls(scene *s, size_t row)
{
    require(s->next + CALLS <= s->count);
    for (int i = 0; i < CALLS; i++)
        rows[row].call(s, s->order[s->next++]);
}

static void call_among_many(void *context)
{
    make_calls(&((contest *)context)->many, ((contest *)context)->row);
}

static void call_among_few(void *context)
{
    make_calls(&((contest *)context)->few, ((contest *)context)->row);
}

/* One round uses up a fifth of the small scene, so every round gets a new one. */
static void renew_few(void *context)
{
    contest *c = context;
    if (c->few.next == 0)
        return;
    close_scene(&c->few);
    open_scene(&c->few, c->few.device, FEW);
}

static double cpu_seconds_of(bench_fn *side, contest *c)
{
    const uint64_t start = dvb_read_clock(CLOCK_THREAD_CPUTIME_ID);
    side(c);
    return (double)(dvb_read_clock(CLOCK_THREAD_CPUTIME_ID) - start) * 1e-9;
}

/* A walk over 30,000 things takes at least 30 us, which is far more than cache misses can explain. */
static bool is_flat(contest *c)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        renew_few(c);
        if (cpu_seconds_of(call_among_many, c) < 4 * cpu_seconds_of(call_among_few, c) + CALLS * 5e-6)
            return true;
    }
    printf("%s: its cost grows with what is pending\n", rows[c->row].name);
    return false;
}

int main(int argc, char **argv)
{
    const bool is_test = argc > 1 && strcmp(argv[1], "--test") == 0;
    devbuf_env *env = bench_env();
    devbuf_device *device = bench_open(env, "cpu?capacity=1TiB");
    contest c;
    bool has_failed = false;
    open_scene(&c.many, device, is_test ? 30000 : 100000);
    open_scene(&c.few, device, FEW);
    for (c.row = 0; c.row < sizeof rows / sizeof *rows; c.row++) {
        if (is_test)
            has_failed |= !is_flat(&c);
        else
            bench_compare(&(bench_case){.name = rows[c.row].name,
                                        .ours = call_among_many,
                                        .baseline = call_among_few,
                                        .before = renew_few,
                                        .context = &c,
                                        .operations = CALLS,
                                        .goal = TIMES_AS_LONG,
                                        .target = 3,
                                        .rounds = ROUNDS});
    }
    close_scene(&c.few);
    close_scene(&c.many);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return has_failed;
}
