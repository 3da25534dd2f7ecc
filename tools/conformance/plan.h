/* The conformance suite as a list of steps, and the memory through which a worker process reports on them. */
#ifndef TOOLS_CONFORMANCE_PLAN_H
#define TOOLS_CONFORMANCE_PLAN_H

#include "cli/cli.h"

#include <stdatomic.h>

/* The ways in which a case's transfers can reach a backend. */
typedef enum check_way {
    WAY_CALLBACKS = 1 << 0,    /* the table's six callbacks, with no core between */
    WAY_BLOCKING = 1 << 1,     /* the core's blocking calls, on the device as its spec gives it */
    WAY_THRESHOLDS_0 = 1 << 2, /* the same, with no small transfer left to the CPU */
    WAY_QUEUED = 1 << 3,       /* a queue, also with the thresholds at 0 */
    WAYS_OF_CORE = WAY_BLOCKING | WAY_THRESHOLDS_0 | WAY_QUEUED,
    WAYS_ALL = WAY_CALLBACKS | WAYS_OF_CORE
} check_way;

typedef struct fixture fixture;

typedef struct check_case {
    const char *name;
    void (*run)(fixture *f);
    unsigned ways;
    bool is_slow;              /* --quick skips it */
    const char *skip_on_crash; /* set where the contract allows a crash: the case is then skipped, with this text */
} check_case;

/* A plan starts with these two steps, has a step for each case and way, and ends with a step that closes all. */
enum { STEP_LOAD, STEP_OPEN, FIRST_CASE, MAX_STEPS = 256 };

typedef struct check_step {
    char name[80];
    const check_case *test; /* NULL in the first two steps and the last */
    check_way way;
    const char *left_out_by; /* the option that keeps the case from running, or NULL */
} check_step;

typedef struct check_plan {
    const char *spec;
    const cli_common *common;
    uint64_t timeout_seconds;
    bool quick;
    size_t step_count;
    check_step steps[MAX_STEPS];
} check_plan;

typedef enum check_result { CHECK_PASSED, CHECK_FAILED, CHECK_SKIPPED, CHECK_RESULT_COUNT } check_result;

typedef struct check_outcome {
    check_result result;
    char detail[768];
} check_outcome;

/* Shared by a worker and its supervisor. */
typedef struct check_progress {
    atomic_size_t steps_done; /* their outcomes are final */
    atomic_uint heartbeat;
    atomic_bool in_long_call; /* gives the call ten times the timeout */
    char doing[256];
    check_outcome outcomes[MAX_STEPS];
} check_progress;

#endif
