#include "mirror.h"

/* Guard bytes on each side of the host memory of a transfer. A transfer that is too long changes them. */
#define MARGIN (4 * DVB_KIB)

DEVBUF_PRINTF(2, 3) static void changing(fixture *f, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(f->last_change, sizeof f->last_change, format, arguments);
    va_end(arguments);
    check_doing("%s", f->last_change);
}

void expect_same_bytes(const char *context, const void *got, const void *expected, uint64_t offset, uint64_t size)
{
    const uint8_t *actual = got, *wanted = expected;
    if (memcmp(actual, wanted, size) == 0)
        return;
    uint64_t first = 0, last = size - 1;
    while (first < last && actual[first] == wanted[first])
        first++;
    while (last > first && actual[last] == wanted[last])
        last--;
    check_fail("%s: wrong bytes from offset %" PRIu64 " to %" PRIu64 "; the first is 0x%02x, not 0x%02x", context,
               offset + first, offset + last, actual[first], wanted[first]);
}

mirror mirror_at(fixture *f, mirror whole, uint64_t base, uint64_t size)
{
    mirror m = {
        .buffer = whole.buffer, .object = whole.object, .model = fixture_bytes(f, size), .size = size, .base = base};
    mirror_write(f, m, 0, size);
    return m;
}

mirror mirror_of(fixture *f, devbuf_buffer *buffer)
{
    return mirror_at(f, (mirror){.buffer = buffer}, 0, devbuf_buffer_size(buffer));
}

mirror mirror_alloc(fixture *f, uint64_t size)
{
    if (f->way == WAY_CALLBACKS)
        return mirror_at(f, (mirror){.object = fixture_object(f, size)}, 0, size);
    return mirror_of(f, fixture_buffer(f, f->device, size));
}

mirror mirror_alloc_host(fixture *f, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    check_doing("allocating %" PRIu64 " bytes of host memory with flags 0x%x", size, flags);
    fixture_check_allocation(f, devbuf_buffer_alloc_host(f->device, size, flags, &buffer), size);
    return mirror_of(f, fixture_hold(f, HELD_BUFFER, buffer));
}

mirror mirror_view(fixture *f, mirror parent, uint64_t offset, uint64_t size)
{
    devbuf_buffer *view = NULL;
    MUST(devbuf_buffer_view(parent.buffer, parent.base + offset, size, &view));
    return (mirror){.buffer = fixture_hold(f, HELD_BUFFER, view), .model = parent.model + offset, .size = size};
}

void mirror_release(fixture *f, mirror m)
{
    fixture_release(f, m.object ? m.object : m.buffer);
    fixture_release(f, m.model);
}

static devbuf_status upload(fixture *f, mirror m, uint64_t offset, const void *source, uint64_t size)
{
    if (f->way == WAY_CALLBACKS)
        return f->table->memcpy_cpu_to_device(m.object, source, offset, size);
    if (f->way != WAY_QUEUED)
        return devbuf_buffer_write(m.buffer, offset, source, size);
    devbuf_request request;
    devbuf_status status = devbuf_queue_write(f->queue, m.buffer, offset, source, size, &request);
    return status == DEVBUF_OK ? devbuf_request_wait(request, DEVBUF_FOREVER) : status;
}

static devbuf_status download(fixture *f, void *destination, mirror m, uint64_t offset, uint64_t size)
{
    if (f->way == WAY_CALLBACKS)
        return f->table->memcpy_device_to_cpu(m.object, destination, offset, size);
    if (f->way != WAY_QUEUED)
        return devbuf_buffer_read(destination, m.buffer, offset, size);
    devbuf_request request;
    devbuf_status status = devbuf_queue_read(f->queue, destination, m.buffer, offset, size, &request);
    return status == DEVBUF_OK ? devbuf_request_wait(request, DEVBUF_FOREVER) : status;
}

/* A copy that is one byte short must never pass by luck. */
static void make_ends_differ(uint8_t *bytes, const uint8_t *from, uint64_t size)
{
    if (size > 0) {
        bytes[0] ^= bytes[0] == from[0];
        bytes[size - 1] ^= bytes[size - 1] == from[size - 1];
    }
}

void mirror_write(fixture *f, mirror m, uint64_t offset, uint64_t size)
{
    uint64_t before = MARGIN + fixture_random(f, 2) * fixture_random(f, 64);
    uint8_t *scratch = fixture_bytes(f, before + size + MARGIN), *source = scratch + before;
    make_ends_differ(source, m.model + offset, size);
    memcpy(m.model + offset, source, size);

    changing(f, "writing %" PRIu64 " bytes at offset %" PRIu64, size, m.base + offset);
    check_status(upload(f, m, m.base + offset, source, size), DEVBUF_OK);
    EXPECT(memcmp(source, m.model + offset, size) == 0, "%s changed its source", f->last_change);
    explicit_bzero(source, size);
    fixture_release(f, scratch);
}

void mirror_read(fixture *f, mirror m, uint64_t offset, uint64_t size)
{
    uint64_t before = MARGIN + fixture_random(f, 2) * fixture_random(f, 64);
    uint8_t *scratch = fixture_bytes(f, before + size + MARGIN), *destination = scratch + before, margins[2][MARGIN];
    make_ends_differ(destination, m.model + offset, size);
    memcpy(margins[0], destination - MARGIN, MARGIN);
    memcpy(margins[1], destination + size, MARGIN);

    char context[sizeof f->last_change + 80];
    snprintf(context, sizeof context, "reading %" PRIu64 " bytes at offset %" PRIu64 ", after %s", size,
             m.base + offset, f->last_change);
    check_doing("%s", context);
    check_status(download(f, destination, m, m.base + offset, size), DEVBUF_OK);
    EXPECT(memcmp(margins[0], destination - MARGIN, MARGIN) == 0, "%s: wrote before the destination", context);
    EXPECT(memcmp(margins[1], destination + size, MARGIN) == 0, "%s: wrote past the destination's end", context);
    expect_same_bytes(context, destination, m.model + offset, m.base + offset, size);
    fixture_release(f, scratch);
}

void mirror_verify(fixture *f, mirror m)
{
    mirror_read(f, m, 0, m.size);
}

void mirror_fill(fixture *f, mirror m, uint64_t offset, uint64_t size, size_t pattern_size)
{
    uint8_t pattern[8];
    fixture_randomize(f, pattern, sizeof pattern);
    uint8_t *filled = m.model + offset;
    memcpy(filled, pattern, size ? pattern_size : 0);
    for (uint64_t done = pattern_size; done < size; done *= 2)
        memcpy(filled + done, filled, dvb_min(done, size - done));

    offset += m.base;
    changing(f, "filling %" PRIu64 " bytes at offset %" PRIu64 " with a pattern of %zu", size, offset, pattern_size);
    check_status(f->way == WAY_QUEUED ? devbuf_queue_fill(f->queue, m.buffer, offset, size, pattern, pattern_size, NULL)
                                      : devbuf_buffer_fill(m.buffer, offset, size, pattern, pattern_size),
                 DEVBUF_OK);
}

void mirror_copy(fixture *f, mirror dst, uint64_t dst_offset, mirror src, uint64_t src_offset, uint64_t size)
{
    memcpy(dst.model + dst_offset, src.model + src_offset, size);
    dst_offset += dst.base;
    src_offset += src.base;
    changing(f, "copying %" PRIu64 " bytes from offset %" PRIu64 " to offset %" PRIu64, size, src_offset, dst_offset);
    check_status(f->way == WAY_QUEUED
                     ? devbuf_queue_copy(f->queue, dst.buffer, dst_offset, src.buffer, src_offset, size, NULL)
                     : devbuf_buffer_copy(dst.buffer, dst_offset, src.buffer, src_offset, size),
                 DEVBUF_OK);
}

void mirror_copy_rows(fixture *f, mirror dst, uint64_t dst_offset, mirror src, uint64_t src_offset, devbuf_rows rows)
{
    for (uint64_t row = 0; row < rows.count; row++)
        memcpy(dst.model + dst_offset + row * rows.dst_pitch, src.model + src_offset + row * rows.src_pitch,
               rows.width);
    dst_offset += dst.base;
    src_offset += src.base;
    changing(f,
             "copying %" PRIu64 " rows of %" PRIu64 " bytes from offset %" PRIu64 " with pitch %" PRIu64
             " to offset %" PRIu64 " with pitch %" PRIu64,
             rows.count, rows.width, src_offset, rows.src_pitch, dst_offset, rows.dst_pitch);
    check_status(f->way == WAY_QUEUED
                     ? devbuf_queue_copy_rows(f->queue, dst.buffer, dst_offset, src.buffer, src_offset, &rows, NULL)
                     : devbuf_buffer_copy_rows(dst.buffer, dst_offset, src.buffer, src_offset, &rows),
                 DEVBUF_OK);
}
