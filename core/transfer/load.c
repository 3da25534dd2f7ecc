/* devbuf_load: turns ranges of files into transfers for the staging engine. */
#include "transfer/check.h"
#include "transfer/run.h"

#include <devbuf/load.h>
#include <stdlib.h>

typedef struct load {
    devbuf_load_options options;
    dvb_transfer *transfers;
    size_t count;
    uint64_t total_bytes;
    dvb_file *files; /* one for each run of ranges with the same descriptor */
    size_t file_count;
} load;

static devbuf_status add_range(load *job, const devbuf_file_range *range)
{
    devbuf_status status = dvb_check_destination(range->dst, range->dst_offset, range->size);
    if (status != DEVBUF_OK || range->size == 0)
        return status;
    if (!job->file_count || job->files[job->file_count - 1].fd != range->fd)
        status = dvb_file_borrow(range->fd, &job->files[job->file_count++]);
    dvb_file *file = &job->files[job->file_count - 1];
    if (status == DEVBUF_OK)
        status = dvb_file_check_range(range->file_offset, range->size, file->size);
    if (status != DEVBUF_OK)
        return status;
    const dvb_transfer transfer = {
        .dst = dvb_endpoint_at(range->dst->memory, range->dst->offset + range->dst_offset, range->size),
        .src = {.file = file, .offset = range->file_offset},
        .width = range->size,
        .rows = 1};
    job->count = dvb_transfer_append(job->transfers, job->count, &transfer);
    job->total_bytes += range->size;
    return DEVBUF_OK;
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

devbuf_status devbuf_load(const devbuf_file_range *ranges, size_t count, const devbuf_load_options *options)
{
    if (!ranges && count)
        return dvb_fail_null("ranges");
    load job = {0};
    devbuf_status status = dvb_struct_import(&job.options, sizeof job.options, options, "devbuf_load_options");
    if (status == DEVBUF_OK && count &&
        (!(job.transfers = calloc(count, sizeof *job.transfers)) || !(job.files = calloc(count, sizeof *job.files))))
        status = dvb_fail_memory("a list of ranges");
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        if ((status = add_range(&job, &ranges[i])) != DEVBUF_OK)
            dvb_fail_context(status, "range %zu", i);
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = dvb_buffer_await_prior_use(ranges[i].dst);
    if (status == DEVBUF_OK && job.count)
        status = dvb_transfer_run_reads(job.transfers, job.count, report_unless_last, &job);
    free(job.transfers);
    free(job.files);
    return status == DEVBUF_OK ? report(&job, job.total_bytes) : status;
}
