/* Arithmetic on sizes, and the step from a struct's member to the struct. */
#ifndef CORE_SUPPORT_MATH_H
#define CORE_SUPPORT_MATH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No memory is this large, and sums of a few such sizes cannot wrap. */
#define DVB_MAX_SIZE (UINT64_C(1) << 60)

#define DVB_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline uint64_t dvb_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t dvb_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline bool dvb_is_power_of_two(uint64_t value)
{
    return value && !(value & (value - 1));
}

/* `step` is a power of two. */
static inline uint64_t dvb_round_down(uint64_t value, uint64_t step)
{
    return value & ~(step - 1);
}

static inline uint64_t dvb_round_up(uint64_t value, uint64_t step)
{
    return dvb_round_down(value + step - 1, step);
}

/* Raises `*peak` to `value`, and tells whether it was lower. */
static inline bool dvb_atomic_raise(_Atomic uint64_t *peak, uint64_t value)
{
    uint64_t seen = atomic_load(peak);
    while (seen < value)
        if (atomic_compare_exchange_weak(peak, &seen, value))
            return true;
    return false;
}

#endif
