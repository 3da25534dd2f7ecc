/* One suite for both transports: each case is a function that three ranks run at once, as threads or as processes. */
#ifndef TESTS_MESSAGE_RANKS_H
#define TESTS_MESSAGE_RANKS_H

#include "helpers.h"

enum { RANKS = 3 };

#define POOL_SIZE (2 * MIB)

typedef struct party {
    devbuf_env *env;
    devbuf_device *device;
    devbuf_comm *comm; /* a case that releases it sets it to NULL */
    int32_t rank;
} party;

static inline void barrier(party *me)
{
    assert_ok(devbuf_comm_barrier(me->comm));
}

typedef void scenario_fn(party *me);

typedef struct scenario {
    const char *name;
    scenario_fn *run;
} scenario;

// clang-format off
#define SCENARIO(function) {#function, function}
// clang-format on

/* Lists that end with an empty entry. The first two run on every pair of devices, and the others on one. */
extern const scenario transfer_scenarios[], ordering_scenarios[], matching_scenarios[], failure_scenarios[];

/* The transport's own: cases for it alone, and how it has every rank call `play` with a new communicator. */
extern const scenario transport_scenarios[];
void run_on_ranks(devbuf_env *env, const devbuf_comm_options *options, void (*play)(devbuf_comm *comm));

/* The arguments are pairs of device specs: one for rank 0, and one for the others. */
int run_scenarios(int argc, char **argv);

#endif
