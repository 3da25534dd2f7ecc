#include "transfer/run.h"

#include "device/staging.h"
#include "transfer/operation.h"

typedef struct chunked_job {
    const dvb_transfer *transfers;
    size_t count;
    const dvb_route *route; /* for all of them, or NULL to plan each */
    dvb_progress_fn *on_progress;
    void *user;
    _Atomic uint64_t done_bytes;
    dvb_shared_error error;

    pthread_mutex_t lock; /* guards the place of the next chunk */
    size_t next_transfer;
    uint64_t next_row, next_column;
} chunked_job;

/* A chunk is some whole rows, or a part of one long row. False when none is left. */
static bool take_chunk(chunked_job *job, dvb_transfer *chunk)
{
    pthread_mutex_lock(&job->lock);
    const bool has_more = job->next_transfer < job->count;
    if (has_more) {
        const dvb_transfer *whole = &job->transfers[job->next_transfer];
        *chunk = *whole;
        chunk->dst = dvb_endpoint_advance(whole->dst, job->next_row, job->next_column);
        chunk->src = dvb_endpoint_advance(whole->src, job->next_row, job->next_column);
        chunk->width = dvb_min(whole->width - job->next_column, DVB_STAGING_CHUNK);
        chunk->rows = dvb_min(whole->rows - job->next_row, dvb_max(DVB_STAGING_CHUNK / whole->width, 1));
        job->next_column = (job->next_column + chunk->width) % whole->width;
        if (job->next_column == 0)
            job->next_row = (job->next_row + chunk->rows) % whole->rows;
        if (job->next_column == 0 && job->next_row == 0)
            job->next_transfer++;
    }
    pthread_mutex_unlock(&job->lock);
    return has_more;
}

static devbuf_status stage_chunk(const dvb_transfer *chunk, devbuf_device *device)
{
    dvb_memory *slot = NULL;
    devbuf_status status = dvb_staging_take(device, &slot);
    if (status != DEVBUF_OK)
        return status;
    dvb_transfer inward = *chunk;
    inward.dst = dvb_endpoint_at(slot, 0, chunk->width);
    status = dvb_operation_run_unstaged(&inward);
    if (status == DEVBUF_OK)
        status = dvb_operation_run_unstaged(
            &(dvb_transfer){.dst = chunk->dst, .src = inward.dst, .width = chunk->width, .rows = chunk->rows});
    dvb_staging_return(slot);
    return status;
}

static const dvb_route *last_route(const dvb_plan *plan)
{
    return &plan->routes[plan->count - 1];
}

static devbuf_status run_chunk(const chunked_job *job, const dvb_transfer *chunk)
{
    if (job->route)
        return stage_chunk(chunk, job->route->device);
    const dvb_plan plan = dvb_plan_transfer(chunk, (dvb_plan_limits){0});
    devbuf_status status = DEVBUF_OK;
    return dvb_operation_run(chunk, &plan, &status) ? status : stage_chunk(chunk, last_route(&plan)->device);
}

static void run_chunks(void *argument, bool is_caller)
{
    chunked_job *job = argument;
    for (dvb_transfer chunk; !job->error.is_set && take_chunk(job, &chunk);) {
        devbuf_status status = run_chunk(job, &chunk);
        const uint64_t done_bytes = job->done_bytes += dvb_transfer_bytes(&chunk);
        if (status == DEVBUF_OK && is_caller && job->on_progress)
            status = job->on_progress(job->user, done_bytes);
        dvb_shared_error_keep(&job->error, status);
    }
}

static devbuf_status run_job(chunked_job *job)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < job->count; i++)
        bytes += dvb_transfer_bytes(&job->transfers[i]);
    pthread_mutex_init(&job->lock, NULL);
    dvb_thread_pool_run(dvb_transfer_helpers(job->transfers), run_chunks, job, (bytes - 1) / DVB_STAGING_CHUNK + 1);
    pthread_mutex_destroy(&job->lock);
    return dvb_error_raise(&job->error.first);
}

devbuf_status dvb_transfer_run_plan(const dvb_transfer *transfer, const dvb_plan *plan)
{
    devbuf_status status = DEVBUF_OK;
    if (dvb_operation_run(transfer, plan, &status))
        return status;
    return run_job(&(chunked_job){.transfers = transfer, .count = 1, .route = last_route(plan)});
}

devbuf_status dvb_transfer_run(const dvb_transfer *transfer)
{
    const dvb_plan plan = dvb_plan_transfer(transfer, (dvb_plan_limits){0});
    return dvb_transfer_run_plan(transfer, &plan);
}

devbuf_status dvb_transfer_run_reads(const dvb_transfer *transfers, size_t count, dvb_progress_fn *on_progress,
                                     void *user)
{
    return run_job(&(chunked_job){.transfers = transfers, .count = count, .on_progress = on_progress, .user = user});
}
