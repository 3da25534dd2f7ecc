/* Queued writes of 64 bytes on cpu. Both sides of the comparison with release 0.1 run this code. */
#ifndef TESTS_BENCHMARKS_SMALL_WRITES_H
#define TESTS_BENCHMARKS_SMALL_WRITES_H

#include "measure.h"

/* In one round. Each has its own place in the buffer, so that a lost one is noticed. */
enum { SMALL_WRITES = 65536 };

typedef struct small_writes {
    devbuf_queue *queue;
    devbuf_buffer *buffer;
    unsigned char *source;
} small_writes;

small_writes small_writes_create(devbuf_device *device);
void small_writes_deinit(small_writes *self);

/* Queues a round of writes. With `waits_for_each` it waits after every write, and otherwise only after the last. */
void small_writes_run(const small_writes *self, bool waits_for_each);
void small_writes_verify_and_clear(const small_writes *self);

#endif
