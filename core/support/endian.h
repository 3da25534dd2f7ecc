/* Little-endian numbers of 1 to 8 bytes, at any alignment. */
#ifndef CORE_SUPPORT_ENDIAN_H
#define CORE_SUPPORT_ENDIAN_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t dvb_load_le(const void *bytes, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | ((const uint8_t *)bytes)[size];
    return value;
}

static inline void dvb_store_le(void *bytes, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++, value >>= 8)
        ((uint8_t *)bytes)[i] = (uint8_t)value;
}

#endif
