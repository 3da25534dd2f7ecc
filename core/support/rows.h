/* Geometry of strided copies. */
#ifndef CORE_SUPPORT_ROWS_H
#define CORE_SUPPORT_ROWS_H

#include <devbuf/buffer.h>

/* True if the rows that start at `dst` share a byte with those that start at `src`, in one address space. Rows that
 * only interleave do not. The rows are not empty, and each pitch is at least the width. */
static inline bool dvb_rows_overlap(const devbuf_rows *rows, uint64_t dst, uint64_t src)
{
    const uint64_t width = rows->width;
    const uint64_t dst_last = dst + (rows->count - 1) * rows->dst_pitch;
    const uint64_t src_last = src + (rows->count - 1) * rows->src_pitch;
    if (dst_last + width <= src || src_last + width <= dst)
        return false;
    while (dst <= dst_last && src <= src_last) {
        if (dst + width <= src)
            dst += rows->dst_pitch;
        else if (src + width <= dst)
            src += rows->src_pitch;
        else
            return true;
    }
    return false;
}

#endif
