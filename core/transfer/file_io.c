#include "transfer/file_io.h"

#include "base/host_copy.h"

#include <string.h>

/* Copying this many bytes takes about as long as a system call. A direct request costs more: it goes to the disk. */
static const uint64_t MAX_JOINED_BUFFERED = 8 * DVB_KIB, MAX_JOINED_DIRECT = 64 * DVB_KIB;

/* A joined request is still in the core's cache when its rows are copied out. */
static const uint64_t MAX_JOINED_SPAN = 256 * DVB_KIB;

/* From this size on, the kernel's own readahead keeps the disk busy. */
static const uint64_t MIN_READAHEAD_SIZE = 128 * DVB_KIB;

/* Fewer direct reads than this are not worth a kernel context. Large ones get their depth from several threads. */
enum { MIN_ASYNC_READS = 4 };

/* A place in the list of transfers. */
typedef struct position {
    const dvb_transfer *transfer;
    uint64_t row, column;
} position;

/* Bytes that are contiguous on both sides: a row, or as much of one as a bounce buffer holds. */
typedef struct segment {
    dvb_file *file;
    uint8_t *host;
    uint64_t offset, size;
    bool is_write;
} segment;

/* Consecutive segments that one system call moves. `span` covers them all in the file, and has the first's pointer. */
typedef struct request {
    position first;
    size_t segment_count;
    segment span;
} request;

typedef struct file_job {
    dvb_file_scratch_pool *pool;
    dvb_file_scratch *scratch; /* NULL until it is needed */
    position next;
    const dvb_transfer *end;

    /* The reads that are not complete yet, each with its request. */
    dvb_file_read reads[DVB_AIO_DEPTH];
    request requests[DVB_AIO_DEPTH];
    size_t pending_count, direct_count;
    uint64_t bounce_used;
} file_job;

static inline segment segment_at(position at)
{
    const dvb_transfer *transfer = at.transfer;
    const bool is_write = transfer->dst.file;
    const dvb_endpoint *file = is_write ? &transfer->dst : &transfer->src;
    const dvb_endpoint *memory = is_write ? &transfer->src : &transfer->dst;
    const uint64_t offset = file->offset + at.row * file->pitch + at.column;
    return (segment){.file = file->file,
                     .host = memory->host + at.row * memory->pitch + at.column,
                     .offset = offset,
                     .size =
                         dvb_min(transfer->width - at.column, DVB_BOUNCE_SIZE - (offset & (file->file->page_size - 1))),
                     .is_write = is_write};
}

static inline position advance(position at, uint64_t segment_size)
{
    if (at.column + segment_size < at.transfer->width)
        return (position){.transfer = at.transfer, .row = at.row, .column = at.column + segment_size};
    if (at.row + 1 < at.transfer->rows)
        return (position){.transfer = at.transfer, .row = at.row + 1};
    return (position){.transfer = at.transfer + 1};
}

/* A read may cover the gap between two segments. A write may not. */
static bool can_join(const segment *span, const segment *next, uint64_t max_size)
{
    const uint64_t end = span->offset + span->size, next_end = next->offset + next->size;
    return next->file == span->file && next->is_write == span->is_write &&
           (span->is_write ? next->offset == end : next->offset >= end) && next_end - end <= max_size &&
           next->offset - end <= MAX_JOINED_BUFFERED && next_end - span->offset <= MAX_JOINED_SPAN;
}

static request take_request(file_job *job)
{
    request taken = {.first = job->next, .segment_count = 1, .span = segment_at(job->next)};
    const uint64_t max_size = dvb_file_is_direct(taken.span.file) ? MAX_JOINED_DIRECT : MAX_JOINED_BUFFERED;
    const bool is_short = taken.span.size <= max_size;
    position at = advance(job->next, taken.span.size);
    while (is_short && at.transfer < job->end) {
        const segment next = segment_at(at);
        if (!can_join(&taken.span, &next, max_size))
            break;
        taken.span.size = next.offset + next.size - taken.span.offset;
        taken.segment_count++;
        at = advance(at, next.size);
    }
    job->next = at;
    return taken;
}

/* Copies between the request's segments and `bounce`, which stands for the first byte of its span. */
static void copy_segments(const request *joined, uint8_t *bounce)
{
    dvb_thread_pool *helpers = &dvb_transfer_workers(joined->first.transfer)->helpers;
    position at = joined->first;
    for (size_t i = 0; i < joined->segment_count; i++) {
        const segment piece = segment_at(at);
        uint8_t *bounced = bounce + (piece.offset - joined->span.offset);
        if (piece.is_write)
            memcpy(bounced, piece.host, piece.size);
        else /* This streams the bytes past the cache if they are part of a large batch. */
            dvb_host_copy(helpers, piece.host, bounced, piece.size);
        at = advance(at, piece.size);
    }
}

static devbuf_status need_scratch(file_job *job)
{
    if (!job->scratch)
        job->scratch = dvb_file_scratch_take(job->pool);
    return job->scratch ? DEVBUF_OK : dvb_fail_memory("a file's bounce buffer");
}

static devbuf_status finish_read(dvb_file_read *read, const request *wanted)
{
    const devbuf_status status = dvb_file_read_finish(read);
    if (status == DEVBUF_OK && read->bytes != wanted->span.host)
        copy_segments(wanted, read->bytes + (wanted->span.offset - read->offset));
    return status;
}

static devbuf_status finish_pending(file_job *job)
{
    devbuf_status status = DEVBUF_OK;
    if (job->direct_count >= MIN_ASYNC_READS && (status = need_scratch(job)) == DEVBUF_OK)
        dvb_aio_read(&job->scratch->aio, job->reads, job->pending_count);
    for (size_t i = 0; i < job->pending_count && status == DEVBUF_OK; i++)
        status = finish_read(&job->reads[i], &job->requests[i]);
    job->pending_count = job->direct_count = job->bounce_used = 0;
    return status;
}

/* Finds `size` free bytes of the bounce buffer, at the start of a page. They stay free unless the caller counts them.
 */
static devbuf_status find_bounce(file_job *job, uint64_t size, uint8_t **out)
{
    devbuf_status status = need_scratch(job);
    if (status == DEVBUF_OK && job->bounce_used + size > DVB_BOUNCE_SIZE)
        status = finish_pending(job);
    *out = status == DEVBUF_OK ? job->scratch->bounce + job->bounce_used : NULL;
    return status;
}

static devbuf_status start_read(file_job *job, const request *wanted)
{
    const segment *span = &wanted->span;
    const uint64_t page = span->file->page_size;
    const bool is_direct = dvb_file_is_direct(span->file) && !dvb_file_is_cached(span->file, span->offset, span->size);
    const bool is_aligned = ((span->offset | span->size | (uintptr_t)span->host) & (page - 1)) == 0;
    const uint64_t lead = is_direct ? span->offset & (page - 1) : 0;
    dvb_file_read read = {.file = span->file,
                          .bytes = span->host,
                          .offset = span->offset - lead,
                          .size = lead + span->size,
                          .is_direct = is_direct};
    const bool is_bounced = wanted->segment_count > 1 || (is_direct && !is_aligned);
    const uint64_t bounce_size = is_bounced ? dvb_round_up(read.size, page) : 0;
    const devbuf_status status = is_bounced ? find_bounce(job, bounce_size, &read.bytes) : DEVBUF_OK;
    if (status != DEVBUF_OK)
        return status;

    if (!is_direct) {
        const bool is_worth_deferring = read.size < MIN_READAHEAD_SIZE && job->next.transfer < job->end;
        if (is_worth_deferring)
            dvb_file_read_start(&read);
        if (!is_worth_deferring || read.done == read.size)
            return finish_read(&read, wanted);
    }
    job->reads[job->pending_count] = read;
    job->requests[job->pending_count++] = *wanted;
    job->direct_count += is_direct;
    job->bounce_used += bounce_size;
    return job->pending_count == DVB_AIO_DEPTH ? finish_pending(job) : DEVBUF_OK;
}

static devbuf_status write_request(file_job *job, const request *wanted)
{
    const segment *span = &wanted->span;
    const uint64_t page = span->file->page_size, lead = span->offset & (page - 1);
    const bool needs_aligning =
        dvb_file_is_direct(span->file) && span->size >= page && ((uintptr_t)span->host & (page - 1)) != lead;
    if (wanted->segment_count == 1 && !needs_aligning)
        return dvb_file_write(span->file, span->offset, span->host, span->size);
    uint8_t *bounce = NULL;
    const devbuf_status status = find_bounce(job, lead + span->size, &bounce);
    if (status != DEVBUF_OK)
        return status;
    copy_segments(wanted, bounce + lead);
    return dvb_file_write(span->file, span->offset, bounce + lead, span->size);
}

devbuf_status dvb_file_io_run(const dvb_transfer *transfers, size_t count)
{
    file_job job; /* Its two arrays are large, and are left uninitialised. */
    job.pool = &dvb_transfer_workers(transfers)->file_scratch;
    job.scratch = NULL;
    job.next = (position){.transfer = transfers};
    job.end = transfers + count;
    job.pending_count = job.direct_count = job.bounce_used = 0;

    devbuf_status status = DEVBUF_OK;
    while (status == DEVBUF_OK && job.next.transfer < job.end) {
        const request next = take_request(&job);
        status = next.span.is_write ? write_request(&job, &next) : start_read(&job, &next);
    }
    if (status == DEVBUF_OK)
        status = finish_pending(&job);
    if (job.scratch)
        dvb_file_scratch_return(job.pool, job.scratch);
    return status;
}
