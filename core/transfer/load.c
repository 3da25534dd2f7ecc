/* devbuf_load: turns ranges of files into transfers for the staging engine. */
#include "transfer/check.h"
#include "transfer/run.h"
#include "transfer/span.h"

#include <devbuf/load.h>
#include <stdlib.h>

enum { RECENT_FILES = 64 };

typedef struct source {
    int fd;       /* the caller's */
    bool is_open; /* `file` has descriptors of its own, for direct I/O */
    dvb_file file;
} source;

typedef struct load {
    devbuf_load_options options;
    dvb_transfer *transfers;
    size_t count;
    uint64_t total_bytes;
    source *files; /* with room for one for each range */
    size_t file_count;
    source *recent_files[RECENT_FILES]; /* by descriptor, so that a file is seldom described twice */
} load;

static devbuf_status add_file(load *job, int fd, source **out)
{
    /* Describing a file twice costs little, but opening it twice would use up descriptors. */
    const bool is_direct = job->options.file_flags & DEVBUF_FILE_DIRECT;
    for (*out = job->files; is_direct && *out < job->files + job->file_count; ++*out)
        if ((*out)->fd == fd)
            return DEVBUF_OK;
    source *added = *out = &job->files[job->file_count++];
    *added = (source){.fd = fd};
    const devbuf_status status = dvb_file_borrow(fd, &added->file);
    if (status != DEVBUF_OK || !is_direct)
        return status;
    /* The flag is a hint, so the caller's descriptor will do if there are no more to be had. */
    added->is_open = dvb_file_open(fd, DEVBUF_FILE_DIRECT, added->file.size, &added->file) == DEVBUF_OK;
    return added->is_open ? DEVBUF_OK : dvb_file_borrow(fd, &added->file);
}

static devbuf_status find_file(load *job, int fd, dvb_file **out)
{
    source **recent = &job->recent_files[(unsigned)fd % RECENT_FILES];
    const devbuf_status status = *recent && (*recent)->fd == fd ? DEVBUF_OK : add_file(job, fd, recent);
    *out = &(*recent)->file;
    return status;
}

/* Merging usually leaves most of both lists untouched, and malloc then gives those parts no memory. */
static devbuf_status make_room(load *job, size_t range_count)
{
    if (range_count <= SIZE_MAX / (sizeof *job->transfers + sizeof *job->files)) {
        job->transfers = malloc(range_count * sizeof *job->transfers);
        job->files = malloc(range_count * sizeof *job->files);
    }
    return job->transfers && job->files ? DEVBUF_OK : dvb_fail_memory("a list of ranges");
}

static devbuf_status add_range(load *job, const devbuf_file_range *range)
{
    devbuf_status status = dvb_check_destination(range->dst, range->dst_offset, range->size);
    if (status != DEVBUF_OK || range->size == 0)
        return status;
    dvb_file *file = NULL;
    status = find_file(job, range->fd, &file);
    if (status == DEVBUF_OK)
        status = dvb_file_check_range(range->file_offset, range->size, file->size);
    if (status != DEVBUF_OK)
        return status;
    const dvb_transfer transfer = {
        .dst = dvb_endpoint_at(range->dst->memory, range->dst->offset + range->dst_offset, range->size),
        .src = {.file = file, .offset = range->file_offset, .pitch = range->size},
        .width = range->size,
        .rows = 1};
    if (transfer.dst.file && dvb_transfer_overlaps(&transfer))
        return dvb_fail(DEVBUF_ERR_INVALID, "the range and its destination overlap in their file");
    job->count = dvb_transfer_append(job->transfers, job->count, &transfer);
    job->total_bytes += range->size;
    return dvb_check_access(&transfer);
}

static devbuf_status report(const load *job, uint64_t done_bytes)
{
    if (!job->options.on_progress || job->options.on_progress(job->options.user, done_bytes, job->total_bytes))
        return DEVBUF_OK;
    return dvb_fail(DEVBUF_ERR_CANCELLED, "the load was cancelled after %s of %s", devbuf_size_format(done_bytes).text,
                    devbuf_size_format(job->total_bytes).text);
}

/* The last report comes once, after all threads have ended. */
static devbuf_status report_unless_last(void *job, uint64_t done_bytes)
{
    return done_bytes < ((load *)job)->total_bytes ? report(job, done_bytes) : DEVBUF_OK;
}

static devbuf_status run_load(load *job)
{
    dvb_profile *profile = dvb_transfer_profile(job->transfers);
    dvb_thread_span span;
    if (profile)
        dvb_thread_span_begin(&span, profile);
    const devbuf_status status = dvb_transfer_run_batch(job->transfers, job->count, report_unless_last, job);
    if (profile)
        dvb_thread_span_end(&span, "transfer", job->transfers, job->count, NULL, status);
    return status;
}

devbuf_status devbuf_load(const devbuf_file_range *ranges, size_t count, const devbuf_load_options *options)
{
    if (!ranges && count)
        return dvb_fail_null("ranges");
    load job = {0};
    devbuf_status status = dvb_struct_import(&job.options, sizeof job.options, options, "devbuf_load_options");
    if (status == DEVBUF_OK && job.options.file_flags & ~(uint64_t)DEVBUF_FILE_DIRECT)
        status = dvb_fail(DEVBUF_ERR_INVALID, "of the file flags, a load takes only DEVBUF_FILE_DIRECT");
    if (status == DEVBUF_OK && count)
        status = make_room(&job, count);
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        if ((status = add_range(&job, &ranges[i])) != DEVBUF_OK)
            dvb_fail_context(status, "range %zu", i);
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = dvb_buffer_await_prior_use(ranges[i].dst);
    if (status == DEVBUF_OK && job.count)
        status = run_load(&job);
    for (size_t i = 0; i < job.file_count; i++)
        if (job.files[i].is_open)
            dvb_file_close(&job.files[i].file);
    free(job.transfers);
    free(job.files);
    return status == DEVBUF_OK ? report(&job, job.total_bytes) : status;
}
