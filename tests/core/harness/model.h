/* Buffers beside plain arrays, and operations that are done to both. Nothing here uses cmocka, so jobs may use it. */
#ifndef TESTS_CORE_MODEL_H
#define TESTS_CORE_MODEL_H

#include "jobs.h"

typedef struct modelled {
    devbuf_buffer *buffer;
    unsigned char *bytes; /* what the buffer should hold */
} modelled;

/* These use cmocka. The buffer must hold the bytes of `seed`. */
modelled model_of(devbuf_buffer *buffer, uint64_t seed);
void assert_matches(modelled subject);

/* Blocking if `queue` is NULL. The array changes only if the call succeeds. */
devbuf_status model_fill(devbuf_queue *queue, modelled dst, uint64_t offset, uint64_t size, const void *pattern,
                         size_t pattern_size);
devbuf_status model_copy(devbuf_queue *queue, modelled dst, uint64_t dst_offset, modelled src, uint64_t src_offset,
                         uint64_t size);
devbuf_status model_copy_rows(devbuf_queue *queue, modelled dst, uint64_t dst_offset, modelled src, uint64_t src_offset,
                              devbuf_rows rows);

/* Does `steps` random operations, some of which must be refused, and compares every read. Each step is blocking or
 * goes to one of the queues, which follow each other. */
typedef struct random_walk {
    const modelled *subjects;
    size_t subject_count;
    devbuf_queue *const *queues;
    size_t queue_count;
    uint64_t seed, steps;
} random_walk;

devbuf_status take_random_walk(void *walk);

#endif
