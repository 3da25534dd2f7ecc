/* Other threads and processes, for tests. */
#ifndef TESTS_CORE_JOBS_H
#define TESTS_CORE_JOBS_H

#include "fixture.h"
#include "support/clock.h"

#include <pthread.h>

typedef struct job job;
typedef devbuf_status job_fn(void *argument);

/* For a job, which may not use cmocka: leaves with the call's failure, or with the claim that did not hold. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        devbuf_status tried = (call);                                                                                  \
        if (tried != DEVBUF_OK)                                                                                        \
            return tried;                                                                                              \
    } while (0)
#define REQUIRE(claim) TRY((claim) ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_FORMAT, "line %d: %s", __LINE__, #claim))

job *start_job(job_fn *function, void *argument);

/* Gives the job's status, and its last error as this thread's. */
devbuf_status join_job(job *started);
void join_forgotten_jobs(void);

/* Runs `count` jobs at once, on the elements of an array, and asserts that all succeed. A size of 0 shares one. */
void run_jobs(job_fn *function, void *arguments, size_t argument_size, size_t count);

/* Returns once the job sleeps in the kernel, so that what follows has to wake it. Fails if the job has ended. */
void await_sleep(job *started);
void await_end(job *started);

/* A job that waits for the devbuf_request that it is given. */
devbuf_status wait_for_request(void *request);

/* Runs the function in a forked child, and asserts that it succeeds there. Skips the test under an emulator that
 * hides forks from the core. */
void run_in_child(job_fn *function, void *argument);

/* A figure of /proc/self/status, such as "Threads" or "VmRSS" (in KiB). */
uint64_t process_figure(const char *name);

/* For what happens soon, but tells nobody. */
#define assert_eventually(claim)                                                                                       \
    for (uint64_t since = dvb_now(); !(claim); pause_ns(MILLISECOND / 5))                                              \
    assert_true(dvb_now() - since < PATIENCE_NS)

void pause_ns(uint64_t duration);

#endif
