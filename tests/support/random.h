/* Seeded numbers and bytes, for tests and benchmarks. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdint.h>
#include <string.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    return random_next(state) % bound;
}

static inline void random_fill(void *memory, uint64_t size, uint64_t seed)
{
    unsigned char *bytes = memory;
    for (; size >= 8; bytes += 8, size -= 8) {
        uint64_t word = random_next(&seed);
        memcpy(bytes, &word, 8);
    }
    for (; size > 0; size--)
        *bytes++ = (unsigned char)random_next(&seed);
}

#endif
