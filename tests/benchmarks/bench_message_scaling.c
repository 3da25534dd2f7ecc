/* Each message call with 100,000 operations pending, against the same call with 1,000. It is built once for each
 * transport. A row's name says what is pending, and then which calls are timed. */
#include "libs/message/backlog.h"
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>

enum { MANY = 100000, FEW = 1000 };

typedef struct pair {
    backlog *many, *few;
} pair;

static void run_among_many(void *context)
{
    backlog_run_round(((pair *)context)->many);
}

static void run_among_few(void *context)
{
    backlog_run_round(((pair *)context)->few);
}

int main(void)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* so that a failed check in a workload prints its cause */
    devbuf_env *env = bench_env();
    for (const workload *kind = workloads; kind->name; kind++) {
        pair loads = {.few = backlog_create(env, kind, FEW)};
        if (!loads.few)
            continue;
        loads.many = backlog_create(env, kind, MANY);
        char name[128];
        snprintf(name, sizeof name, "100,000 against 1,000 %s", kind->name);
        bench_compare(&(bench_case){.name = name,
                                    .ours = run_among_many,
                                    .baseline = run_among_few,
                                    .context = &loads,
                                    .operations = (uint64_t)kind->steps,
                                    .goal = TIMES_AS_LONG,
                                    .target = 3,
                                    .rounds = MAX_ROUNDS - 1 /* and one to warm up */});
        backlog_destroy(loads.many);
        backlog_destroy(loads.few);
    }
    devbuf_env_release(env);
    return 0;
}
