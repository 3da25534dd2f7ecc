/* Times a stream's work for a profile, with timing events of its own. Timing never fails the work: where the driver
 * refuses an event, the time is just unknown. All but create and recycle need the stream's scope. */
#ifndef PLUGINS_CUDA_TIMER_H
#define PLUGINS_CUDA_TIMER_H

#include "driver.h"

#pragma GCC visibility push(hidden)

typedef struct cuda_timer cuda_timer;

/* The timing events around some work. Either may be NULL. */
typedef struct cuda_interval {
    struct cuda_stamp *start, *end;
} cuda_interval;

/* NULL if there is no memory. */
cuda_timer *cuda_timer_create(const cuda_driver *cu, CUstream stream);

/* Accepts NULL. Without a scope, as on a lost device, the driver's events are left alone. */
void cuda_timer_destroy(cuda_timer *timer, bool has_scope);

/* Call the first before each operation, and the second before the event that covers them. */
void cuda_timer_start(cuda_timer *timer);
cuda_interval cuda_timer_stop(cuda_timer *timer);

/* For finished intervals, in order. A time that is unknown is left alone. */
void cuda_timer_read(cuda_timer *timer, cuda_interval *interval, uint64_t *start_ns, uint64_t *end_ns);

/* Keeps the interval's events for reuse, and empties it. */
void cuda_timer_recycle(cuda_timer *timer, cuda_interval *interval);

#pragma GCC visibility pop
#endif
