/* A transfer through staging memory. Each thread takes a chunk in and then out again with blocking calls, so one
 * chunk's first half overlaps another's second on any backend, and a chunk stays in its core's cache between them. */
#include "transfer/transfer.h"

typedef struct staged_job {
    const dvb_transfer *transfer;
    devbuf_device *device;
    uint64_t rows_per_chunk, chunks_per_row, chunks; /* one of the first two is 1 */
    _Atomic uint64_t taken;
    dvb_shared_error error;
} staged_job;

static dvb_transfer chunk_at(const staged_job *job, uint64_t index)
{
    dvb_transfer chunk = *job->transfer;
    const uint64_t row = index / job->chunks_per_row * job->rows_per_chunk;
    const uint64_t column = index % job->chunks_per_row * DVB_STAGING_CHUNK;
    chunk.dst = dvb_endpoint_advance(chunk.dst, row, column);
    chunk.src = dvb_endpoint_advance(chunk.src, row, column);
    chunk.width = dvb_min(chunk.width - column, DVB_STAGING_CHUNK);
    chunk.rows = dvb_min(chunk.rows - row, job->rows_per_chunk);
    return chunk;
}

static devbuf_status move_chunk(const staged_job *job, const dvb_transfer *chunk)
{
    dvb_memory *slot = NULL;
    devbuf_status status = dvb_staging_take(job->device, &slot);
    if (status != DEVBUF_OK)
        return status;
    dvb_transfer inward = *chunk;
    inward.dst = dvb_endpoint_at(slot, 0, chunk->width);
    status = dvb_transfer_run_unstaged(&inward);
    if (status == DEVBUF_OK)
        status = dvb_transfer_run_unstaged(&(dvb_transfer){chunk->dst, inward.dst, chunk->width, chunk->rows});
    dvb_staging_return(slot);
    return status;
}

static void move_chunks(void *argument, bool is_caller)
{
    (void)is_caller;
    staged_job *job = argument;
    for (uint64_t index; !job->error.is_set && (index = job->taken++) < job->chunks;) {
        const dvb_transfer chunk = chunk_at(job, index);
        dvb_shared_error_keep(&job->error, move_chunk(job, &chunk));
    }
}

devbuf_status dvb_transfer_stage(const dvb_transfer *transfer, devbuf_device *device)
{
    staged_job job = {transfer, device, dvb_max(DVB_STAGING_CHUNK / transfer->width, 1),
                      (transfer->width - 1) / DVB_STAGING_CHUNK + 1};
    job.chunks = ((transfer->rows - 1) / job.rows_per_chunk + 1) * job.chunks_per_row;
    dvb_thread_pool_run(&device->workers->helpers, move_chunks, &job, job.chunks);
    return dvb_error_raise(&job.error.first);
}
