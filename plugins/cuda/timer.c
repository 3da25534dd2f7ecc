#include "timer.h"

#include "support/list.h"
#include "support/units.h"

#include <pthread.h>
#include <stdlib.h>

/* Any value will do that is longer than the first interval. */
static const uint64_t FIRST_TIME = UINT64_C(1) << 50;

typedef struct cuda_stamp {
    dvb_link link;
    CUevent event;
} cuda_stamp;

struct cuda_timer {
    const cuda_driver *cu;
    CUstream stream;
    cuda_stamp *started; /* of the open interval; the submitting thread's */

    /* The driver gives only the time between two events, as a float. So each end is measured from the one before, which
     * keeps the differences small and exact. These are the reading thread's. */
    cuda_stamp *last_end;
    uint64_t last_end_ns;

    pthread_mutex_t lock; /* guards `spares` */
    dvb_list spares;
};

static cuda_stamp *take_spare(cuda_timer *timer)
{
    pthread_mutex_lock(&timer->lock);
    cuda_stamp *stamp = DVB_ITEM(dvb_list_pop(&timer->spares), cuda_stamp, link);
    pthread_mutex_unlock(&timer->lock);
    return stamp;
}

static void keep_spare(cuda_timer *timer, cuda_stamp *stamp)
{
    if (!stamp)
        return;
    pthread_mutex_lock(&timer->lock);
    dvb_list_append(&timer->spares, &stamp->link);
    pthread_mutex_unlock(&timer->lock);
}

cuda_timer *cuda_timer_create(const cuda_driver *cu, CUstream stream)
{
    cuda_timer *timer = malloc(sizeof *timer);
    if (timer)
        *timer = (cuda_timer){.cu = cu, .stream = stream, .last_end_ns = FIRST_TIME, .lock = PTHREAD_MUTEX_INITIALIZER};
    return timer;
}

void cuda_timer_destroy(cuda_timer *timer, bool has_scope)
{
    if (!timer)
        return;
    keep_spare(timer, timer->started);
    keep_spare(timer, timer->last_end);
    for (cuda_stamp *stamp; (stamp = take_spare(timer)); free(stamp))
        if (has_scope)
            timer->cu->EventDestroy(stamp->event);
    pthread_mutex_destroy(&timer->lock);
    free(timer);
}

static cuda_stamp *record_stamp(cuda_timer *timer)
{
    cuda_stamp *stamp = take_spare(timer);
    if (!stamp) {
        stamp = malloc(sizeof *stamp);
        if (!stamp || timer->cu->EventCreate(&stamp->event, CU_EVENT_DEFAULT) != CUDA_SUCCESS) {
            free(stamp);
            return NULL;
        }
    }
    if (timer->cu->EventRecord(stamp->event, timer->stream) == CUDA_SUCCESS)
        return stamp;
    keep_spare(timer, stamp);
    return NULL;
}

void cuda_timer_start(cuda_timer *timer)
{
    if (!timer->started)
        timer->started = record_stamp(timer);
}

cuda_interval cuda_timer_stop(cuda_timer *timer)
{
    const cuda_interval interval = {.start = timer->started, .end = record_stamp(timer)};
    timer->started = NULL;
    return interval;
}

static bool measure(const cuda_timer *timer, const cuda_stamp *from, const cuda_stamp *to, uint64_t *ns)
{
    float ms = 0;
    if (!from || timer->cu->EventElapsedTime(&ms, from->event, to->event) != CUDA_SUCCESS || ms < 0)
        return false;
    *ns = (uint64_t)((double)ms * (double)DVB_MILLISECOND + 0.5);
    return true;
}

void cuda_timer_read(cuda_timer *timer, cuda_interval *interval, uint64_t *start_ns, uint64_t *end_ns)
{
    if (!interval->end)
        return;
    uint64_t since_last = 0, length = 0;
    if (!timer->last_end || measure(timer, timer->last_end, interval->end, &since_last)) {
        *end_ns = timer->last_end_ns += since_last;
        if (measure(timer, interval->start, interval->end, &length))
            *start_ns = *end_ns - length;
    }
    keep_spare(timer, timer->last_end);
    timer->last_end = interval->end;
    interval->end = NULL;
}

void cuda_timer_recycle(cuda_timer *timer, cuda_interval *interval)
{
    keep_spare(timer, interval->start);
    keep_spare(timer, interval->end);
    *interval = (cuda_interval){0};
}
