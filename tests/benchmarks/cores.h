/* Placing a benchmark's threads on cores. */
#ifndef TESTS_BENCHMARKS_CORES_H
#define TESTS_BENCHMARKS_CORES_H

#include "measure.h"

#include <pthread.h>
#include <sched.h>

static inline int bench_core_count(void)
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    return CPU_COUNT(&allowed);
}

/* Runs `body` on two new threads, one for each argument, on the first two allowed cores or both on the first. */
static inline void bench_run_pair(void *(*body)(void *), void *const arguments[2], int core_count)
{
    cpu_set_t allowed;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    pthread_t threads[2];
    for (int i = 0, core = -1; i < 2; i++) {
        if (i < core_count)
            do
                core++;
            while (!CPU_ISSET(core, &allowed));
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        pthread_attr_t attributes;
        require(pthread_attr_init(&attributes) == 0 && pthread_attr_setaffinity_np(&attributes, sizeof one, &one) == 0);
        require(pthread_create(&threads[i], &attributes, body, arguments[i]) == 0);
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

#endif
