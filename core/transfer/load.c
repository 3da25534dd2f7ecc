/* File ranges into buffers. Threads take the ranges piece by piece, so one piece's read overlaps another's upload. */
#include "transfer/transfer.h"

#include <devbuf/load.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct piece {
    dvb_endpoint dst;
    int fd;
    uint64_t file_offset, size;
} piece;

typedef struct load_job {
    const devbuf_file_range *ranges;
    size_t count;
    devbuf_load_options options;
    uint64_t total;
    _Atomic uint64_t done;
    dvb_shared_error error;

    pthread_mutex_t lock; /* for the next byte to take */
    size_t next_range;
    uint64_t next_offset;
} load_job;

static devbuf_status fail_to_read(int fd)
{
    const int error = errno;
    return dvb_fail(error == EBADF ? DEVBUF_ERR_INVALID : DEVBUF_ERR_IO, "cannot read file descriptor %d: %s", fd,
                    strerror(error));
}

static devbuf_status fail_truncated(uint64_t offset, uint64_t size, uint64_t file_size)
{
    return dvb_fail(DEVBUF_ERR_TRUNCATED,
                    "the file ends after %" PRIu64 " bytes, but %" PRIu64 " are wanted at offset %" PRIu64, file_size,
                    size, offset);
}

static devbuf_status check_ranges(load_job *job)
{
    struct stat file;
    const devbuf_file_range *examined = NULL; /* the range whose file is in `file` */
    for (size_t i = 0; i < job->count; i++) {
        const devbuf_file_range *range = &job->ranges[i];
        devbuf_status status = dvb_check_destination(range->dst, range->dst_offset, range->size);
        if (status == DEVBUF_OK && range->size) {
            if ((!examined || examined->fd != range->fd) && fstat(range->fd, &file) != 0)
                return dvb_fail_context(fail_to_read(range->fd), "range %zu", i);
            examined = range;
            const uint64_t file_size = S_ISREG(file.st_mode) ? (uint64_t)file.st_size : INT64_MAX;
            if (!devbuf_range_fits(range->file_offset, range->size, file_size))
                status = fail_truncated(range->file_offset, range->size, file_size);
        }
        if (status != DEVBUF_OK)
            return dvb_fail_context(status, "range %zu", i);
        job->total += range->size;
    }
    return DEVBUF_OK;
}

/* Ranges that follow each other both in the file and in memory share a piece. Gives an empty one at the end. */
static piece take_piece(load_job *job)
{
    piece taken = {0};
    pthread_mutex_lock(&job->lock);
    while (job->next_range < job->count && taken.size < DVB_STAGING_CHUNK) {
        const devbuf_file_range *range = &job->ranges[job->next_range];
        const piece next = {
            dvb_endpoint_at(range->dst->memory, range->dst->offset + range->dst_offset + job->next_offset, 0),
            range->fd, range->file_offset + job->next_offset};
        if (taken.size == 0)
            taken = next;
        else if (next.fd != taken.fd || next.file_offset != taken.file_offset + taken.size ||
                 next.dst.memory != taken.dst.memory || next.dst.offset != taken.dst.offset + taken.size)
            break;
        const uint64_t size = dvb_min(range->size - job->next_offset, DVB_STAGING_CHUNK - taken.size);
        taken.size += size;
        job->next_offset += size;
        if (job->next_offset == range->size) {
            job->next_range++;
            job->next_offset = 0;
        }
    }
    pthread_mutex_unlock(&job->lock);
    return taken;
}

static devbuf_status read_piece(const piece *from, uint8_t *bytes)
{
    for (uint64_t done = 0; done < from->size;) {
        const ssize_t got =
            TEMP_FAILURE_RETRY(pread(from->fd, bytes + done, from->size - done, (off_t)(from->file_offset + done)));
        if (got < 0)
            return fail_to_read(from->fd);
        if (got == 0)
            return fail_truncated(from->file_offset, from->size, from->file_offset + done);
        done += (uint64_t)got;
    }
    return DEVBUF_OK;
}

static devbuf_status load_piece(const piece *next)
{
    devbuf_device *device = dvb_endpoint_device(&next->dst);
    if (next->dst.host) {
        if (device)
            dvb_count(&device->bytes_written, next->size);
        return read_piece(next, next->dst.host);
    }
    dvb_memory *slot = NULL;
    devbuf_status status = dvb_staging_take(device, &slot);
    if (status != DEVBUF_OK)
        return status;
    status = read_piece(next, slot->host);
    if (status == DEVBUF_OK)
        status = dvb_transfer_run_unstaged(&(dvb_transfer){next->dst, dvb_endpoint_at(slot, 0, 0), next->size, 1});
    dvb_staging_return(slot);
    return status;
}

static devbuf_status report(const load_job *job, uint64_t done)
{
    if (!job->options.on_progress || job->options.on_progress(job->options.user, done, job->total))
        return DEVBUF_OK;
    return dvb_fail(DEVBUF_ERR_CANCELLED, "the load was cancelled after %s of %s", devbuf_size_format(done).text,
                    devbuf_size_format(job->total).text);
}

static void load_pieces(void *argument, bool is_caller)
{
    load_job *job = argument;
    for (piece next; !job->error.is_set && (next = take_piece(job)).size;) {
        devbuf_status status = load_piece(&next);
        const uint64_t done = atomic_fetch_add(&job->done, next.size) + next.size;
        if (status == DEVBUF_OK && is_caller && done < job->total)
            status = report(job, done);
        dvb_shared_error_keep(&job->error, status);
    }
}

devbuf_status devbuf_load(const devbuf_file_range *ranges, size_t count, const devbuf_load_options *options)
{
    if (!ranges && count)
        return dvb_fail_null("ranges");
    load_job job = {ranges, count, .lock = PTHREAD_MUTEX_INITIALIZER};
    devbuf_status status = dvb_struct_import(&job.options, sizeof job.options, options, "devbuf_load_options");
    if (status == DEVBUF_OK)
        status = check_ranges(&job);
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++)
        status = dvb_buffer_await_inherited(ranges[i].dst);
    if (status == DEVBUF_OK && count) {
        dvb_thread_pool_run(&ranges[0].dst->memory->device->workers->helpers, load_pieces, &job,
                            job.total / DVB_STAGING_CHUNK);
        status = dvb_error_raise(&job.error.first);
    }
    pthread_mutex_destroy(&job.lock);
    return status == DEVBUF_OK ? report(&job, job.total) : status;
}
