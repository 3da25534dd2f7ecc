/* Plays a scenario again and again, and fails one more of its allocations or calls each time. A run must give that
 * failure or the right bytes, and give everything back. The program links the core and one plugin, so that the
 * allocations of both are covered. */
#ifndef TESTS_CORE_FAIL_ONCE_H
#define TESTS_CORE_FAIL_ONCE_H

#include "jobs.h"

#define SMALL (4 * KIB)
#define LARGE (4 * MIB) /* enough to be shared with a helper thread */

/* All that a run makes, so that it can stop anywhere. */
typedef struct run {
    const char *spec;
    const char *profile_file;   /* NULL for none */
    void *user;                 /* for the scenario */
    unsigned char *bytes, *got; /* LARGE each */
    int fd, swap_fd;            /* a file of `bytes`, and an empty one */
    devbuf_env *env;
    devbuf_device *device, *peer;
    devbuf_queue *queues[6];
    devbuf_buffer *buffers[8];
    devbuf_condition *go, *done;
    devbuf_pool *pool;
    int calls_queued, calls_run;
} run;

typedef devbuf_status scenario(run *r);

/* The controls of a simulated or intercepted driver. */
typedef struct driver_faults {
    void (*arm)(uint64_t nth); /* makes the nth call from now fail */
    bool (*disarm)(void);      /* tells whether that call came */
    int64_t (*objects)(void);  /* counts what the driver has handed out */
    const char *text;          /* the error must contain it */
} driver_faults;

run a_run(const char *spec);

/* Each gives the number of runs that failed. The second needs a run on "mock". */
uint64_t fail_each_host_request(scenario *play, run r);
uint64_t fail_each_mock_call(scenario *play, run r, devbuf_status status);
uint64_t fail_each_driver_call(scenario *play, run r, const driver_faults *driver);

#endif
