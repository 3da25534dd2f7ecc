/* The "slicing" method: the table look-ups for several bytes do not depend on each other, so the CPU overlaps them. */
#include "crc32.h"

#include <pthread.h>

#define REFLECTED_POLYNOMIAL UINT32_C(0xedb88320)

enum { SLICE_BYTES = 16 };

/* tables[n][b] is the remainder of the byte b followed by n zero bytes. */
static uint32_t tables[SLICE_BYTES][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int zeros = 0; zeros < SLICE_BYTES; zeros++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? REFLECTED_POLYNOMIAL : 0);
            tables[zeros][byte] = remainder;
        }
    }
}

uint32_t cli_crc32(uint32_t crc, const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);

    const unsigned char *next = bytes;
    crc = ~crc;
    for (; size >= SLICE_BYTES; size -= SLICE_BYTES, next += SLICE_BYTES) {
        uint32_t sum = 0;
        /* The first four bytes come last, because only they have to wait for the previous slice's result. */
#pragma GCC unroll 16
        for (int i = SLICE_BYTES - 1; i >= 0; i--)
            sum ^= tables[SLICE_BYTES - 1 - i][next[i] ^ (i < 4 ? crc >> 8 * i & 0xff : 0)];
        crc = sum;
    }
    for (; size > 0; size--, next++)
        crc = crc >> 8 ^ tables[0][(crc ^ *next) & 0xff];
    return ~crc;
}
