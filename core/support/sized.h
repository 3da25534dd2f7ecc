/* Copies size-first structs: those that start with `struct_size`, so that a later release can append fields. The
 * caller's struct may be smaller or larger than the one that this code was compiled with ("known"). Failures set the
 * last error and name `type`, so these are for code that links libdevbuf. */
#ifndef CORE_SUPPORT_SIZED_H
#define CORE_SUPPORT_SIZED_H

#include "support/math.h"

#include <devbuf/status.h>
#include <string.h>

/* Refuses a `struct_size` that the caller forgot to set. */
static inline devbuf_status dvb_struct_check_size(size_t given_size, const char *type)
{
    if (given_size >= sizeof(size_t))
        return DEVBUF_OK;
    devbuf_fail(DEVBUF_ERR_INVALID, "struct_size is %zu: set it to sizeof(%s)", given_size, type);
    return DEVBUF_ERR_INVALID;
}

/* Copies the fields that both sides have. Neither `struct_size` changes. */
static inline devbuf_status dvb_struct_copy(void *dst, const void *src, size_t given_size, size_t known_size,
                                            const char *type)
{
    if (dvb_struct_check_size(given_size, type) != DEVBUF_OK)
        return DEVBUF_ERR_INVALID;
    /* The sizes are nearly always equal, and the compiler can unroll a copy of a constant size. */
    if (given_size >= known_size)
        memcpy((char *)dst + sizeof(size_t), (const char *)src + sizeof(size_t), known_size - sizeof(size_t));
    else
        memcpy((char *)dst + sizeof(size_t), (const char *)src + sizeof(size_t), given_size - sizeof(size_t));
    return DEVBUF_OK;
}

/* Reads a caller's struct. Fields that it lacks become zero, which is their default; NULL lacks them all. */
static inline devbuf_status dvb_struct_import(void *known, size_t known_size, const void *given, const char *type)
{
    memset(known, 0, known_size);
    *(size_t *)known = known_size;
    return given ? dvb_struct_copy(known, given, *(const size_t *)given, known_size, type) : DEVBUF_OK;
}

/* Fills a caller's struct, and writes no further than its `struct_size`. */
static inline devbuf_status dvb_struct_export(void *given, const void *known, size_t known_size, const char *type)
{
    if (!given) {
        devbuf_fail(DEVBUF_ERR_INVALID, "the %s to fill is NULL", type);
        return DEVBUF_ERR_INVALID;
    }
    return dvb_struct_copy(given, known, *(const size_t *)given, known_size, type);
}

#endif
