/* Structs that start with struct_size, which may be smaller or larger in the caller than here. */
#ifndef CORE_SUPPORT_SIZED_H
#define CORE_SUPPORT_SIZED_H

#include <devbuf/status.h>
#include <string.h>

static inline devbuf_status dvb_check_sized(const void *given, const char *type)
{
    size_t size = *(const size_t *)given;
    if (size < sizeof size)
        return devbuf_fail(DEVBUF_ERR_INVALID, "struct_size is %zu: set it to sizeof(%s)", size, type);
    return DEVBUF_OK;
}

/* Copies the fields that both have, in either direction. Each keeps its struct_size. */
static inline devbuf_status dvb_copy_sized(void *dst, const void *src, const char *type)
{
    size_t dst_size = *(const size_t *)dst, src_size = *(const size_t *)src;
    size_t size = dst_size < src_size ? dst_size : src_size;
    devbuf_status status = dvb_check_sized(&size, type);
    if (status == DEVBUF_OK)
        memcpy((size_t *)dst + 1, (const size_t *)src + 1, size - sizeof size);
    return status;
}

#endif
