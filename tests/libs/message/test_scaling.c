/* A call must not get slower with the number of pending operations. A walk through them all would make it up to a
 * hundred times slower here. To pass on a loaded machine, this measures CPU time and allows a wide margin. */
#include "backlog.h"
#include "helpers.h"
#include "support/clock.h"

enum { FEW = 300, MANY = 30000, MAX_RATIO = 5, MAX_WORKLOADS = 32 };

/* Added to the limit for each step, because MANY operations do not fit in the cache. A walk takes far longer. */
static const double CACHE_MISS_SECONDS = 10e-6;

static double cpu_seconds_of_round(backlog *load)
{
    const uint64_t start = dvb_read_clock(CLOCK_PROCESS_CPUTIME_ID);
    backlog_run_round(load);
    return (double)(dvb_read_clock(CLOCK_PROCESS_CPUTIME_ID) - start) * 1e-9;
}

static void cost_does_not_grow_with_what_is_pending(void **state)
{
    const workload *kind = *state;
    devbuf_env *env = make_env();
    backlog *load = backlog_create(env, kind, FEW);
    if (!load) {
        devbuf_env_release(env);
        skip();
        return;
    }
    backlog_run_round(load);
    const double among_few = cpu_seconds_of_round(load);
    const double limit = MAX_RATIO * among_few + kind->steps * CACHE_MISS_SECONDS;
    backlog_destroy(load);

    /* Noise only adds time, so one round within the limit is enough. */
    load = backlog_create(env, kind, MANY);
    double seconds = cpu_seconds_of_round(load);
    for (int round = 1; round < MAX_ROUNDS && seconds > limit; round++)
        seconds = cpu_seconds_of_round(load);
    backlog_destroy(load);
    devbuf_env_release(env);
    if (seconds > limit)
        fail_msg("with %d pending it takes %.0f times as long as with %d", MANY, seconds / among_few, FEW);
}

int main(void)
{
    struct CMUnitTest tests[MAX_WORKLOADS];
    size_t count = 0;
    for (; workloads[count].name; count++)
        tests[count] = (struct CMUnitTest){.name = workloads[count].name,
                                           .test_func = cost_does_not_grow_with_what_is_pending,
                                           .initial_state = (void *)&workloads[count]};
    return _cmocka_run_group_tests("scaling", tests, count, NULL, NULL);
}
