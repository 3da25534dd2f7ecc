/* A small server whose requests use every feature at once, as far as the device's abilities go.
 *
 * A request loads its bytes from a file in a batch of strided copies, into a block of a queue-ordered pool that is at
 * its limit. It moves them on through new pages of a reserved buffer, a swap file and shared memory, and checks what
 * arrives. Some requests then put the pool to sleep. Only a_workload uses cmocka. */
#ifndef TESTS_CORE_TOGETHER_WORKLOAD_H
#define TESTS_CORE_TOGETHER_WORKLOAD_H

#include "harness/jobs.h"

enum { WORKLOAD_REQUEST_SIZE = 8192 };

typedef struct workload {
    /* From a_workload. */
    const unsigned char *bytes; /* of the weights file */
    int weights_fd, swap_fd, sockets[2];
    bool can_share_conditions;

    /* From workload_start. */
    devbuf_device *device;
    uint64_t page; /* the device's page size, or a stand-in */
    devbuf_pool *pool;
    devbuf_buffer *weights, *swap, *cache;
    devbuf_buffer *resident, *evictable; /* blocks of the pool */
    devbuf_queue *reader;
    uint64_t evictions, sleeps;
    unsigned char got[WORKLOAD_REQUEST_SIZE];
} workload;

workload a_workload(void);

/* Call workload_stop after a failure too. The workload can then be started again. */
devbuf_status workload_start(workload *w, devbuf_device *device);
void workload_stop(workload *w);

/* Requests are numbered from 1, and the first one sleeps. */
devbuf_status workload_serve(workload *w, uint64_t number);

/* Whether the pool has been under pressure and, if the device allows it, asleep since the start. */
bool workload_has_used_everything(const workload *w);

#endif
