/* Conditions against pthread's, and how well an upload hides behind compute. */
#include "cores.h"

#include <stdlib.h>

enum { ROUND_TRIPS = 5000 };
static const uint64_t UPLOAD = 64 * MIB;

typedef struct court {
    devbuf_env *env;
    int cores;
    bool shares_counter; /* the two threads take turns on one counter, as the links of a chained scan do */
    devbuf_condition *conditions[2];
    pthread_mutex_t lock;
    pthread_cond_t changed[2];
    uint64_t counts[2];
} court;

typedef struct player {
    court *court;
    int side; /* 0 serves */
} player;

static int own_counter(const player *p)
{
    return p->court->shares_counter ? 0 : p->side;
}

static int awaited_counter(const player *p)
{
    return p->court->shares_counter ? 0 : !p->side;
}

static uint64_t awaited_value(const player *p, uint64_t trip)
{
    return (p->court->shares_counter ? 2 * trip : trip) + (uint64_t)p->side;
}

static void *play_with_devbuf(void *argument)
{
    const player *p = argument;
    devbuf_condition *own = p->court->conditions[own_counter(p)], *other = p->court->conditions[awaited_counter(p)];
    for (uint64_t i = 0; i < ROUND_TRIPS; i++) {
        must(devbuf_condition_wait(other, awaited_value(p, i), DEVBUF_FOREVER));
        must(devbuf_condition_signal(own, 1));
    }
    return NULL;
}

static void *play_with_pthread(void *argument)
{
    const player *p = argument;
    court *c = p->court;
    for (uint64_t i = 0; i < ROUND_TRIPS; i++) {
        pthread_mutex_lock(&c->lock);
        while (c->counts[awaited_counter(p)] < awaited_value(p, i))
            pthread_cond_wait(&c->changed[awaited_counter(p)], &c->lock);
        c->counts[own_counter(p)]++;
        pthread_mutex_unlock(&c->lock);
        pthread_cond_signal(&c->changed[own_counter(p)]);
    }
    return NULL;
}

static void play(court *c, void *(*body)(void *))
{
    bench_run_pair(body, (void *[]){&(player){.court = c, .side = 0}, &(player){.court = c, .side = 1}}, c->cores);
}

static void match_with_devbuf(void *context)
{
    court *c = context;
    for (int i = 0; i < 2; i++)
        must(devbuf_condition_create(c->env, 0, &c->conditions[i]));
    play(c, play_with_devbuf);
    require(devbuf_condition_value(c->conditions[0]) + devbuf_condition_value(c->conditions[1]) == 2 * ROUND_TRIPS);
    for (int i = 0; i < 2; i++)
        devbuf_condition_release(c->conditions[i]);
}

static void match_with_pthread(void *context)
{
    court *c = context;
    c->counts[0] = c->counts[1] = 0;
    play(c, play_with_pthread);
    require(c->counts[0] + c->counts[1] == 2 * ROUND_TRIPS);
}

static void compare_round_trips(devbuf_env *env, bool shares_counter)
{
    court c = {.env = env,
               .cores = 2,
               .shares_counter = shares_counter,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .changed = {PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER}};
    bench_case test = {.name = shares_counter ? "condition: one counter on two cores, against pthread"
                                              : "condition: round trip on two cores, against pthread",
                       .ours = match_with_devbuf,
                       .baseline = match_with_pthread,
                       .context = &c,
                       .operations = ROUND_TRIPS,
                       .target = 20};
    if (bench_core_count() >= 2)
        bench_compare(&test);
    c.cores = 1;
    test.name = shares_counter ? "condition: one counter on one core, against pthread"
                               : "condition: round trip on one core, against pthread";
    test.goal = TIMES_AS_LONG;
    test.target = 2;
    bench_compare(&test);
}

typedef struct pipeline {
    devbuf_queue *queue;
    devbuf_buffer *buffer;
    unsigned char *source, *check;
    uint64_t steps, expected, result;
} pipeline;

static __attribute__((noinline)) uint64_t compute(uint64_t steps)
{
    uint64_t state = 1;
    for (uint64_t i = 0; i < steps; i++)
        state ^= random_next(&state);
    return state;
}

static void overlapped(void *context)
{
    pipeline *p = context;
    devbuf_request upload;
    must(devbuf_queue_write(p->queue, p->buffer, 0, p->source, UPLOAD, &upload));
    p->result = compute(p->steps);
    must(devbuf_request_wait(upload, DEVBUF_FOREVER));
}

static void in_turn(void *context)
{
    pipeline *p = context;
    must(devbuf_buffer_write(p->buffer, 0, p->source, UPLOAD));
    p->result = compute(p->steps);
}

static void spoil(void *context)
{
    pipeline *p = context;
    must(devbuf_buffer_fill(p->buffer, 0, UPLOAD, "", 1));
    p->result = 0;
}

static void verify(void *context)
{
    pipeline *p = context;
    must(devbuf_buffer_read(p->check, p->buffer, 0, UPLOAD));
    require(p->result == p->expected && memcmp(p->check, p->source, UPLOAD) == 0);
}

/* As many steps as take the time of one upload. */
static void calibrate(pipeline *p)
{
    spoil(p);
    const double start = bench_seconds();
    must(devbuf_buffer_write(p->buffer, 0, p->source, UPLOAD));
    const double upload_seconds = bench_seconds() - start;
    p->steps = 1000000;
    for (int i = 0; i < 3; i++) {
        const double compute_start = bench_seconds();
        p->result = compute(p->steps);
        p->steps = (uint64_t)((double)p->steps * upload_seconds / (bench_seconds() - compute_start));
    }
    p->expected = compute(p->steps);
}

static void compare_overlap(devbuf_env *env)
{
    devbuf_device *device = bench_open(env, "cpu?bandwidth=1GB/s");
    pipeline p = {.source = bench_bytes(UPLOAD, 1), .check = bench_bytes(UPLOAD, 2)};
    must(devbuf_queue_create(device, NULL, &p.queue));
    must(devbuf_buffer_alloc(device, UPLOAD, NULL, &p.buffer));
    calibrate(&p);
    bench_compare(&(bench_case){"queue: upload beside compute, against the two in turn", overlapped, in_turn, spoil,
                                verify, &p, .target = 1.8});
    devbuf_buffer_release(p.buffer);
    devbuf_queue_release(p.queue);
    devbuf_device_release(device);
    free(p.source);
    free(p.check);
}

int main(void)
{
    devbuf_env *env = bench_env();
    compare_round_trips(env, false);
    compare_round_trips(env, true);
    compare_overlap(env);
    devbuf_env_release(env);
    return 0;
}
