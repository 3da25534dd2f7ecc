/* Lends out the numbers below a small limit, each to one thread at a time. The lowest free number goes first, so the
 * things that they stand for can be made on first need, and few are. */
#ifndef CORE_BASE_SLOTS_H
#define CORE_BASE_SLOTS_H

#include <pthread.h>
#include <stdint.h>

typedef struct dvb_slots {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    uint32_t free; /* a bit for each slot */
} dvb_slots;

/* `count` is below 32. */
static inline void dvb_slots_init(dvb_slots *slots, unsigned count)
{
    *slots =
        (dvb_slots){.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER, .free = (1U << count) - 1};
}

static inline void dvb_slots_deinit(dvb_slots *slots)
{
    pthread_cond_destroy(&slots->returned);
    pthread_mutex_destroy(&slots->lock);
}

/* Waits while all are lent. */
static inline unsigned dvb_slots_take(dvb_slots *slots)
{
    pthread_mutex_lock(&slots->lock);
    while (!slots->free)
        pthread_cond_wait(&slots->returned, &slots->lock);
    const unsigned index = (unsigned)__builtin_ctz(slots->free);
    slots->free &= ~(1U << index);
    pthread_mutex_unlock(&slots->lock);
    return index;
}

static inline void dvb_slots_return(dvb_slots *slots, unsigned index)
{
    pthread_mutex_lock(&slots->lock);
    slots->free |= 1U << index;
    pthread_cond_signal(&slots->returned);
    pthread_mutex_unlock(&slots->lock);
}

#endif
