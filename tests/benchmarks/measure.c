#include "measure.h"

#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_ROUNDS = 11, MAX_ROUNDS = 255 };

void bench_require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s\nlast error: %s\n", what, devbuf_last_error());
    exit(1);
}

double bench_seconds(void)
{
    return (double)dvb_now() * 1e-9;
}

static double ns_per_operation(const bench_case *test, bench_fn *side)
{
    if (test->before)
        test->before(test->context);
    double start = bench_seconds();
    side(test->context);
    double seconds = bench_seconds() - start;
    if (test->after)
        test->after(test->context);
    return seconds * 1e9 / (double)(test->operations ? test->operations : 1);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, unsigned count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

static void print_time(const char *label, double ns)
{
    if (ns < 1e3)
        printf("  %s %7.1f ns", label, ns);
    else if (ns < 1e6)
        printf("  %s %7.1f us", label, ns / 1e3);
    else
        printf("  %s %7.1f ms", label, ns / 1e6);
}

double bench_compare(const bench_case *test)
{
    static const char *const units[] = {"x as fast", "x as long", " ns more"};
    unsigned rounds = test->rounds ? test->rounds : DEFAULT_ROUNDS;
    require(rounds >= 9 && rounds <= MAX_ROUNDS);
    double ours[MAX_ROUNDS], baseline[MAX_ROUNDS], figures[MAX_ROUNDS];

    ns_per_operation(test, test->ours);
    ns_per_operation(test, test->baseline);
    for (unsigned i = 0; i < rounds; i++) {
        /* Taking turns to go first cancels what one side leaves in the caches. */
        if (i % 2)
            ours[i] = ns_per_operation(test, test->ours);
        baseline[i] = ns_per_operation(test, test->baseline);
        if (i % 2 == 0)
            ours[i] = ns_per_operation(test, test->ours);
        figures[i] = test->goal == TIMES_AS_FAST   ? baseline[i] / ours[i]
                     : test->goal == TIMES_AS_LONG ? ours[i] / baseline[i]
                                                   : ours[i] - baseline[i];
    }

    double figure = median(figures, rounds);
    bool reached = test->goal == TIMES_AS_FAST ? figure >= test->target : figure <= test->target;
    printf("%-58s", test->name);
    print_time("ours", median(ours, rounds));
    print_time("baseline", median(baseline, rounds));
    printf("  %.2f%s (target %g) %s\n", figure, units[test->goal], test->target, reached ? "reached" : "MISSED");
    fflush(stdout);
    return figure;
}

devbuf_env *bench_env_with(const devbuf_env_options *options)
{
    devbuf_env *env = NULL;
    must(devbuf_env_create(options, &env));
    must(devbuf_env_load_plugins(env, NULL));
    return env;
}

devbuf_env *bench_env(void)
{
    return bench_env_with(NULL);
}

devbuf_device *bench_open(devbuf_env *env, const char *spec)
{
    devbuf_device *device = NULL;
    must(devbuf_device_open(env, spec, &device));
    return device;
}

unsigned char *bench_bytes(uint64_t size, uint64_t seed)
{
    void *bytes = NULL;
    require(posix_memalign(&bytes, 4096, size) == 0);
    random_fill(bytes, size, seed);
    return bytes;
}
