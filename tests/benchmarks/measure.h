/* How every speed is measured: beside its baseline, interleaved, as the median over pairs of rounds. */
#ifndef TESTS_BENCHMARKS_MEASURE_H
#define TESTS_BENCHMARKS_MEASURE_H

#include "support/random.h"

#include <devbuf/devbuf.h>

/* Meson's exit status for "skipped". */
#define BENCH_SKIPPED 77

/* Ends the benchmark with the last error unless the call succeeds, or the condition holds. */
#define must(call) bench_require((call) == DEVBUF_OK, #call)
#define require(condition) bench_require(condition, #condition)

typedef enum bench_goal {
    TIMES_AS_FAST, /* the baseline's time over ours is at least the target */
    TIMES_AS_LONG, /* our time over the baseline's is at most the target */
    NS_MORE        /* our time minus the baseline's, for one operation, is at most the target */
} bench_goal;

typedef void bench_fn(void *context);

typedef struct bench_case {
    const char *name;
    bench_fn *ours, *baseline; /* one round each */
    bench_fn *before, *after;  /* optional and untimed, around every round of either side: spoil, then verify */
    void *context;
    uint64_t operations; /* in one round; 0 means 1 */
    bench_goal goal;
    double target;
    unsigned rounds; /* 0 means 11 */
} bench_case;

/* Prints one line with both times, the figure and whether it reaches the target, and returns the figure.
 * A miss is reported and is no failure: machines are noisy. */
double bench_compare(const bench_case *test);

void bench_require(bool holds, const char *what);
double bench_seconds(void);

/* An environment with the built plugins, and an open device of it. */
devbuf_env *bench_env(void);
devbuf_env *bench_env_with(const devbuf_env_options *options);
devbuf_device *bench_open(devbuf_env *env, const char *spec);

/* Touched, page-aligned memory with random_fill's bytes, to be freed. */
unsigned char *bench_bytes(uint64_t size, uint64_t seed);

#endif
