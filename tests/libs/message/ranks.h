/* One suite for both transports: each case is a function that three ranks run at once, as threads or as processes. */
#ifndef TESTS_MESSAGE_RANKS_H
#define TESTS_MESSAGE_RANKS_H

#include "helpers.h"

enum { RANKS = 3 };

#define POOL_SIZE (2 * MIB)

typedef struct test_rank {
    devbuf_env *env;
    devbuf_device *device;
    devbuf_comm *comm; /* a case that releases it sets it to NULL */
    int32_t rank;
} test_rank;

static inline void barrier(test_rank *me)
{
    assert_ok(devbuf_comm_barrier(me->comm));
}

typedef void scenario_fn(test_rank *me);

typedef struct scenario {
    const char *name;
    scenario_fn *run;
} scenario;

// clang-format off
#define SCENARIO(function) {.name = #function, .run = (function)}
// clang-format on

/* Lists that end with an empty entry. The first two run on every pair of devices, and the others on one. */
extern const scenario transfer_scenarios[], ordering_scenarios[], matching_scenarios[], failure_scenarios[];

/* Each transport's test program defines these: the cases for that transport alone, and a function that makes a new
 * communicator and calls `run_rank` on each of its ranks. */
extern const scenario transport_scenarios[];
void run_on_ranks(devbuf_env *env, const devbuf_comm_options *options, void (*run_rank)(devbuf_comm *comm));

/* The arguments are pairs of device specs: one for rank 0, and one for the others. */
int run_scenarios(int argc, char **argv);

#endif
