#include "model.h"

modelled model_of(devbuf_buffer *buffer, uint64_t seed)
{
    return (modelled){buffer, some_bytes(devbuf_buffer_size(buffer), seed)};
}

void assert_matches(modelled subject)
{
    assert_buffer_equals(subject.buffer, 0, subject.bytes, devbuf_buffer_size(subject.buffer));
}

devbuf_status model_fill(devbuf_queue *queue, modelled dst, uint64_t offset, uint64_t size, const void *pattern,
                         size_t pattern_size)
{
    TRY(queue ? devbuf_queue_fill(queue, dst.buffer, offset, size, pattern, pattern_size, NULL)
              : devbuf_buffer_fill(dst.buffer, offset, size, pattern, pattern_size));
    unsigned char *bytes = dst.bytes + offset;
    memcpy(bytes, pattern, size ? pattern_size : 0);
    for (uint64_t done = pattern_size; done < size; done *= 2)
        memcpy(bytes + done, bytes, done < size - done ? done : size - done);
    return DEVBUF_OK;
}

devbuf_status model_copy(devbuf_queue *queue, modelled dst, uint64_t dst_offset, modelled src, uint64_t src_offset,
                         uint64_t size)
{
    TRY(queue ? devbuf_queue_copy(queue, dst.buffer, dst_offset, src.buffer, src_offset, size, NULL)
              : devbuf_buffer_copy(dst.buffer, dst_offset, src.buffer, src_offset, size));
    memmove(dst.bytes + dst_offset, src.bytes + src_offset, size);
    return DEVBUF_OK;
}

devbuf_status model_copy_rows(devbuf_queue *queue, modelled dst, uint64_t dst_offset, modelled src, uint64_t src_offset,
                              devbuf_rows rows)
{
    TRY(queue ? devbuf_queue_copy_rows(queue, dst.buffer, dst_offset, src.buffer, src_offset, &rows, NULL)
              : devbuf_buffer_copy_rows(dst.buffer, dst_offset, src.buffer, src_offset, &rows));
    for (uint64_t row = 0; row < rows.count; row++)
        memmove(dst.bytes + dst_offset + row * rows.dst_pitch, src.bytes + src_offset + row * rows.src_pitch,
                rows.width);
    return DEVBUF_OK;
}

enum { MAX_LOANS = 32 };

typedef struct walker {
    const random_walk *walk;
    uint64_t seed;
    devbuf_queue *queue; /* NULL while the steps are blocking */

    /* Host memory that queued work may still use. A read's is followed by the bytes that it should get. */
    struct loan {
        unsigned char *bytes;
        uint64_t read_size;
    } loans[MAX_LOANS];
    size_t loan_count;
} walker;

static uint64_t up_to(walker *w, uint64_t most)
{
    return random_below(&w->seed, most + 1);
}

/* As likely to be a few bytes as a few pages. */
static uint64_t any_size(walker *w, uint64_t most)
{
    uint64_t bound = most >> up_to(w, 63 - __builtin_clzll(most | 1));
    return up_to(w, bound);
}

static uint64_t size_of(modelled subject)
{
    return devbuf_buffer_size(subject.buffer);
}

static modelled any_subject(walker *w)
{
    return w->walk->subjects[up_to(w, w->walk->subject_count - 1)];
}

static uint64_t any_offset(walker *w, modelled subject, uint64_t size)
{
    return up_to(w, size_of(subject) - size);
}

static uint64_t smaller_size(modelled a, modelled b)
{
    return size_of(a) < size_of(b) ? size_of(a) : size_of(b);
}

static devbuf_status settle(walker *w)
{
    devbuf_status status = w->queue ? devbuf_queue_finish(w->queue, PATIENCE_NS) : DEVBUF_OK;
    for (; w->loan_count > 0; w->loan_count--) {
        struct loan *loan = &w->loans[w->loan_count - 1];
        if (status == DEVBUF_OK && memcmp(loan->bytes, loan->bytes + loan->read_size, loan->read_size) != 0)
            status =
                devbuf_fail(DEVBUF_ERR_FORMAT, "a read of %llu bytes was wrong", (unsigned long long)loan->read_size);
        free(loan->bytes);
    }
    return status;
}

static unsigned char *lend(walker *w, uint64_t size, bool is_read)
{
    unsigned char *bytes = calloc(is_read ? 2 : 1, size + 1);
    if (!bytes)
        abort();
    w->loans[w->loan_count++] = (struct loan){bytes, is_read ? size : 0};
    return bytes;
}

static devbuf_status step_write(walker *w)
{
    modelled dst = any_subject(w);
    uint64_t size = any_size(w, size_of(dst)), offset = any_offset(w, dst, size);
    unsigned char *bytes = lend(w, size, false);
    random_fill(bytes, size, random_next(&w->seed));
    memcpy(dst.bytes + offset, bytes, size);
    return w->queue ? devbuf_queue_write(w->queue, dst.buffer, offset, bytes, size, NULL)
                    : devbuf_buffer_write(dst.buffer, offset, bytes, size);
}

static devbuf_status step_read(walker *w)
{
    modelled src = any_subject(w);
    uint64_t size = any_size(w, size_of(src)), offset = any_offset(w, src, size);
    unsigned char *bytes = lend(w, size, true);
    memcpy(bytes + size, src.bytes + offset, size);
    return w->queue ? devbuf_queue_read(w->queue, bytes, src.buffer, offset, size, NULL)
                    : devbuf_buffer_read(bytes, src.buffer, offset, size);
}

static devbuf_status step_fill(walker *w)
{
    modelled dst = any_subject(w);
    uint64_t pattern = random_next(&w->seed), pattern_size = UINT64_C(1) << up_to(w, 3);
    uint64_t size = any_size(w, size_of(dst)) / pattern_size * pattern_size;
    return model_fill(w->queue, dst, any_offset(w, dst, size), size, &pattern, pattern_size);
}

/* Subjects that share memory share an array too, so the arrays' addresses tell. */
static bool overlaps(const unsigned char *dst, const unsigned char *src, devbuf_rows rows)
{
    for (uint64_t i = 0; i < rows.count; i++) {
        for (uint64_t j = 0; j < rows.count; j++) {
            uintptr_t a = (uintptr_t)dst + i * rows.dst_pitch, b = (uintptr_t)src + j * rows.src_pitch;
            if ((a < b ? b - a : a - b) < rows.width)
                return true;
        }
    }
    return false;
}

static devbuf_status check_outcome(devbuf_status status, bool must_be_refused)
{
    if (!must_be_refused)
        return status;
    REQUIRE(status == DEVBUF_ERR_INVALID);
    return DEVBUF_OK;
}

static devbuf_status step_copy(walker *w)
{
    modelled dst = any_subject(w), src = any_subject(w);
    uint64_t size = any_size(w, smaller_size(dst, src));
    uint64_t to = any_offset(w, dst, size), from = any_offset(w, src, size);
    return check_outcome(model_copy(w->queue, dst, to, src, from, size),
                         overlaps(dst.bytes + to, src.bytes + from, (devbuf_rows){size, 1}));
}

static devbuf_status step_rows(walker *w)
{
    modelled dst = any_subject(w), src = any_subject(w);
    devbuf_rows rows = {.count = 1 + up_to(w, 11)};
    uint64_t room = any_size(w, smaller_size(dst, src)) / rows.count;
    rows.width = any_size(w, room);
    rows.dst_pitch = rows.width + up_to(w, room - rows.width);
    rows.src_pitch = up_to(w, 1) ? rows.dst_pitch : rows.width + up_to(w, room - rows.width);
    uint64_t to = any_offset(w, dst, (rows.count - 1) * rows.dst_pitch + rows.width);
    uint64_t from = any_offset(w, src, (rows.count - 1) * rows.src_pitch + rows.width);
    return check_outcome(model_copy_rows(w->queue, dst, to, src, from, rows),
                         overlaps(dst.bytes + to, src.bytes + from, rows));
}

static devbuf_status step_batch(walker *w)
{
    modelled dst = any_subject(w), src = any_subject(w);
    devbuf_copy copies[6];
    uint64_t span = smaller_size(dst, src), count = 1 + up_to(w, COUNT_OF(copies) - 1), room = span / count;
    if (!w->queue || overlaps(dst.bytes, src.bytes, (devbuf_rows){span, 1}))
        return DEVBUF_OK;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = any_size(w, room), to = i * room + up_to(w, room - size), from = up_to(w, span - size);
        copies[i] = (devbuf_copy){dst.buffer, to, src.buffer, from, size};
        memcpy(dst.bytes + to, src.bytes + from, size);
    }
    return devbuf_queue_copy_batch(w->queue, copies, count, NULL);
}

/* The entries divide the destination among them, each from a source of its own. Some continue the one before on both
 * sides, so that they can be merged. */
static devbuf_status step_rows_batch(walker *w)
{
    modelled dst = any_subject(w), src = any_subject(w);
    devbuf_rows_copy copies[24];
    const uint64_t entries = 1 + up_to(w, COUNT_OF(copies) - 1), row_count = 1 + up_to(w, 3);
    const uint64_t dst_pitch = any_size(w, size_of(dst)) / row_count;
    uint64_t to = 0, from = 0, src_pitch = 0;
    size_t count = 0;
    for (uint64_t i = 0; w->queue && i < entries; i++) {
        const uint64_t gap = up_to(w, 3) ? 0 : up_to(w, dst_pitch / entries);
        const uint64_t width = up_to(w, dst_pitch / entries - gap);
        if (i == 0 || up_to(w, 2) == 0) {
            src = any_subject(w);
            src_pitch = up_to(w, size_of(src) / row_count);
            from = up_to(w, src_pitch / 2);
        }
        to += gap;
        const bool shares_memory = dst.bytes < src.bytes + size_of(src) && src.bytes < dst.bytes + size_of(dst);
        if (shares_memory || from + width > src_pitch)
            continue;
        copies[count++] = (devbuf_rows_copy){
            .dst = dst.buffer,
            .dst_offset = to,
            .src = src.buffer,
            .src_offset = from,
            .rows = {.width = width, .count = row_count, .dst_pitch = dst_pitch, .src_pitch = src_pitch}};
        for (uint64_t row = 0; row < row_count; row++)
            memcpy(dst.bytes + to + row * dst_pitch, src.bytes + from + row * src_pitch, width);
        to += width;
        from += width;
    }
    return w->queue ? devbuf_queue_copy_rows_batch(w->queue, copies, count, NULL) : DEVBUF_OK;
}

static devbuf_status step_outside(walker *w)
{
    modelled dst = any_subject(w);
    uint64_t size = 1 + any_size(w, size_of(dst) - 1);
    REQUIRE(model_fill(w->queue, dst, size_of(dst) - size + 1, size, "x", 1) == DEVBUF_ERR_RANGE);
    return DEVBUF_OK;
}

static devbuf_status step_change_queue(walker *w)
{
    uint64_t chosen = up_to(w, w->walk->queue_count);
    devbuf_queue *next = chosen < w->walk->queue_count ? w->walk->queues[chosen] : NULL;
    devbuf_request mark = {0};
    if (w->queue && next) {
        TRY(devbuf_queue_mark(w->queue, &mark));
        TRY(devbuf_queue_after(next, mark));
    } else {
        TRY(settle(w));
    }
    w->queue = next;
    return DEVBUF_OK;
}

devbuf_status take_random_walk(void *walk)
{
    static devbuf_status (*const steps[])(walker *) = {step_write,      step_read,    step_read,        step_fill,
                                                       step_copy,       step_copy,    step_rows,        step_batch,
                                                       step_rows_batch, step_outside, step_change_queue};
    walker w = {walk, ((random_walk *)walk)->seed};
    for (uint64_t done = 0; done < w.walk->steps; done++) {
        devbuf_status status = steps[up_to(&w, COUNT_OF(steps) - 1)](&w);
        if (status == DEVBUF_OK && (w.loan_count == MAX_LOANS || done + 1 == w.walk->steps))
            status = settle(&w);
        if (status != DEVBUF_OK)
            return devbuf_fail(status, "seed %llu, step %llu: %s", (unsigned long long)w.walk->seed,
                               (unsigned long long)done, devbuf_last_error());
    }
    return DEVBUF_OK;
}
