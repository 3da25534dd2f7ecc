#include "transfer/check.h"

#include <inttypes.h>

static devbuf_status check_buffer(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *what)
{
    if (!buffer)
        return dvb_fail(DEVBUF_ERR_INVALID, "%s buffer is NULL", what);
    const devbuf_status status = dvb_buffer_check_range(buffer, offset, size, what);
    return status == DEVBUF_OK ? dvb_device_check(buffer->memory->device) : status;
}

static devbuf_status check_source(const devbuf_buffer *src, uint64_t offset, uint64_t size)
{
    return check_buffer(src, offset, size, "the source");
}

devbuf_status dvb_check_destination(const devbuf_buffer *dst, uint64_t offset, uint64_t size)
{
    const devbuf_status status = check_buffer(dst, offset, size, "the destination");
    if (status == DEVBUF_OK && size && dst->memory->host_flags & DEVBUF_HOST_READ_ONLY)
        return dvb_device_refuse(dst->memory->device, DEVBUF_ERR_DENIED,
                                 "cannot write %" PRIu64 " bytes: the destination is read-only", size);
    return status;
}

static devbuf_status check_pointer(const void *pointer, uint64_t size, const char *what)
{
    return pointer || !size ? DEVBUF_OK : dvb_fail(DEVBUF_ERR_INVALID, "%s pointer is NULL", what);
}

/* The first page of a reserved buffer that the rows touch and that is not committed, or UINT64_MAX. */
static uint64_t find_missing_page(const dvb_endpoint *side, uint64_t width, uint64_t rows)
{
    const dvb_memory *memory = side->memory;
    const dvb_run span = dvb_memory_pages_touched(memory, side->offset, (rows - 1) * side->pitch + width);
    if (dvb_page_set_has_all(memory->usable_pages, span))
        return UINT64_MAX;
    for (uint64_t row = 0; row < rows; row++) {
        const dvb_run pages = dvb_memory_pages_touched(memory, side->offset + row * side->pitch, width);
        const uint64_t missing = dvb_bitmap_find(dvb_page_set_bits(memory->usable_pages), pages, false);
        if (missing < pages.end)
            return missing;
    }
    return UINT64_MAX;
}

devbuf_status dvb_check_pages(const dvb_transfer *transfer, const dvb_endpoint *side)
{
    const dvb_memory *memory = side->memory;
    if (transfer->width == 0)
        return DEVBUF_OK;
    if (!memory->usable_pages)
        return dvb_device_refuse(memory->device, DEVBUF_ERR_UNAVAILABLE, "%s",
                                 "the buffer's pool is asleep; call devbuf_pool_wake first");
    const uint64_t missing = find_missing_page(side, transfer->width, transfer->rows);
    if (missing == UINT64_MAX)
        return DEVBUF_OK;
    const uint64_t page_start = missing << memory->page_bits;
    return dvb_device_refuse(memory->device, DEVBUF_ERR_RANGE,
                             "the %s is not committed from %" PRIu64 " bytes after its start; see devbuf_buffer_commit",
                             side == &transfer->dst ? "destination" : "source",
                             page_start - dvb_min(page_start, side->offset));
}

static dvb_endpoint endpoint_in(const devbuf_buffer *buffer, uint64_t offset, uint64_t pitch)
{
    return dvb_endpoint_at(buffer->memory, buffer->offset + offset, pitch);
}

static devbuf_status finish(dvb_endpoint dst, dvb_endpoint src, uint64_t width, uint64_t rows, dvb_transfer *out)
{
    *out = (dvb_transfer){.dst = dst, .src = src, .width = width, .rows = rows};
    dvb_transfer_flatten(out);
    if (out->width && dvb_transfer_overlaps(out))
        return dvb_device_refuse((dst.memory ? dst.memory : src.memory)->device, DEVBUF_ERR_INVALID,
                                 "cannot copy %" PRIu64 " bytes: the source and the destination overlap", width * rows);
    return dvb_check_access(out);
}

devbuf_status dvb_check_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size, dvb_transfer *out)
{
    devbuf_status status = dvb_check_destination(dst, offset, size);
    if (status == DEVBUF_OK)
        status = check_pointer(src, size, "the source");
    if (status != DEVBUF_OK)
        return status;
    return finish(endpoint_in(dst, offset, size), (dvb_endpoint){.host = (uint8_t *)src}, size, 1, out);
}

devbuf_status dvb_check_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size, dvb_transfer *out)
{
    devbuf_status status = check_source(src, offset, size);
    if (status == DEVBUF_OK)
        status = check_pointer(dst, size, "the destination");
    if (status != DEVBUF_OK)
        return status;
    return finish((dvb_endpoint){.host = dst}, endpoint_in(src, offset, size), size, 1, out);
}

devbuf_status dvb_check_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                             size_t pattern_size, dvb_transfer *out)
{
    if (!dvb_is_power_of_two(pattern_size) || pattern_size > sizeof out->pattern)
        return dvb_fail(DEVBUF_ERR_INVALID, "a pattern has 1, 2, 4 or 8 bytes, not %zu", pattern_size);
    devbuf_status status = check_pointer(pattern, pattern_size, "the pattern");
    if (status == DEVBUF_OK)
        status = dvb_check_destination(dst, offset, size);
    if (status != DEVBUF_OK)
        return status;
    if (size % pattern_size)
        return dvb_fail(DEVBUF_ERR_INVALID, "cannot fill %" PRIu64 " bytes with whole patterns of %zu", size,
                        pattern_size);
    while (pattern_size > 1 && memcmp(pattern, (const uint8_t *)pattern + pattern_size / 2, pattern_size / 2) == 0)
        pattern_size /= 2;
    *out = (dvb_transfer){
        .dst = endpoint_in(dst, offset, size), .width = size, .rows = 1, .pattern_size = (uint32_t)pattern_size};
    memcpy(out->pattern, pattern, pattern_size);
    return dvb_check_access(out);
}

/* The distance from the first row's start to the last row's end. */
static devbuf_status span_of(const devbuf_rows *rows, uint64_t pitch, uint64_t *out)
{
    *out = 0;
    if (rows->count == 0 || rows->width == 0)
        return DEVBUF_OK;
    if (pitch < rows->width)
        return dvb_fail(DEVBUF_ERR_INVALID, "a pitch of %" PRIu64 " is less than the rows' width of %" PRIu64, pitch,
                        rows->width);
    if (__builtin_mul_overflow(rows->count - 1, pitch, out) || __builtin_add_overflow(*out, rows->width, out))
        return dvb_fail(DEVBUF_ERR_RANGE, "%" PRIu64 " rows at a pitch of %" PRIu64 " wrap around, outside any buffer",
                        rows->count, pitch);
    return DEVBUF_OK;
}

devbuf_status dvb_check_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset,
                             const devbuf_rows *rows, dvb_transfer *out)
{
    uint64_t dst_span = 0, src_span = 0;
    devbuf_status status = check_pointer(rows, sizeof *rows, "the rows");
    if (status == DEVBUF_OK)
        status = span_of(rows, rows->dst_pitch, &dst_span);
    if (status == DEVBUF_OK)
        status = span_of(rows, rows->src_pitch, &src_span);
    if (status == DEVBUF_OK)
        status = dvb_check_destination(dst, dst_offset, dst_span);
    if (status == DEVBUF_OK)
        status = check_source(src, src_offset, src_span);
    if (status != DEVBUF_OK)
        return status;
    return finish(endpoint_in(dst, dst_offset, rows->dst_pitch), endpoint_in(src, src_offset, rows->src_pitch),
                  rows->width, rows->count, out);
}

devbuf_status dvb_check_copy(const devbuf_copy *copy, dvb_transfer *out)
{
    const devbuf_rows one = {.width = copy->size, .count = 1, .dst_pitch = copy->size, .src_pitch = copy->size};
    return dvb_check_rows(copy->dst, copy->dst_offset, copy->src, copy->src_offset, &one, out);
}
