#include "transfer/run.h"

#include "base/host_copy.h"
#include "device/staging.h"
#include "transfer/batch.h"
#include "transfer/operation.h"
#include "transfer/span.h"

#include <stdlib.h>

typedef struct batch_job {
    dvb_batch_plan plan;
    dvb_progress_fn *on_progress;
    void *user;
    _Atomic uint64_t done_bytes;
    dvb_shared_error error;
    dvb_span *span; /* the caller's, if there is a profile */

    pthread_mutex_t lock; /* guards the cursor */
    dvb_chunk_cursor cursor;
} batch_job;

static devbuf_status run_job(batch_job *job);

static const dvb_route *last_route(const dvb_plan *plan)
{
    return &plan->routes[plan->count - 1];
}

static devbuf_status run_staged(const dvb_transfer *transfers, size_t count, const dvb_route *route)
{
    return run_job(&(batch_job){.cursor = {.next = transfers, .end = transfers + count, .forced_route = route}});
}

/* For a chunk whose first route is not STAGED. If a backend declines one transfer and leaves only staging, it would
 * decline the others too, so the rest is staged together. That cannot happen where the CPU reaches one side. */
static devbuf_status run_unstaged(const dvb_chunk *chunk)
{
    devbuf_status status = DEVBUF_OK;
    if (dvb_operation_run_batch(chunk->transfers, chunk->count, &chunk->route, &status))
        return status;
    for (size_t i = 0; i < chunk->count && status == DEVBUF_OK; i++) {
        const dvb_transfer *transfer = &chunk->transfers[i];
        const dvb_plan plan = dvb_plan_transfer(transfer, (dvb_plan_limits){.must_not_stage = true});
        if (!dvb_operation_run(transfer, &plan, &status))
            return run_staged(transfer, chunk->count - i, last_route(&plan));
    }
    return status;
}

/* Moves all of the chunk into the slot, or out of it. `halves` has room for as many transfers as the chunk has. */
static devbuf_status run_half(const dvb_chunk *chunk, dvb_memory *slot, bool is_inward, dvb_transfer *halves)
{
    size_t count = 0;
    uint64_t offset = 0;
    for (size_t i = 0; i < chunk->count; i++) {
        dvb_transfer half = chunk->transfers[i];
        *(is_inward ? &half.dst : &half.src) = dvb_endpoint_at(slot, offset, half.width);
        if (!is_inward)
            half.pattern_size = 0;
        offset += dvb_transfer_bytes(&half);
        dvb_transfer_flatten(&half);
        count = dvb_transfer_append(halves, count, &half);
    }
    dvb_chunk_cursor cursor = {.next = halves, .end = halves + count, .must_not_stage = true};
    devbuf_status status = DEVBUF_OK;
    dvb_profile *profile = dvb_transfer_profile(halves);
    dvb_thread_span half_span;
    if (profile)
        dvb_thread_span_begin(&half_span, profile);
    for (dvb_chunk group; status == DEVBUF_OK && dvb_plan_next_chunk(&cursor, &group);)
        status = run_unstaged(&group);
    if (profile)
        dvb_thread_span_end(&half_span, "staging", halves, count, NULL, status);
    return status;
}

static devbuf_status stage_chunk(const dvb_chunk *chunk)
{
    dvb_transfer only;
    dvb_transfer *halves = chunk->count == 1 ? &only : malloc(chunk->count * sizeof *halves);
    dvb_memory *slot = NULL;
    devbuf_status status = halves ? dvb_staging_take(chunk->route.device, &slot) : dvb_fail_memory("a staged batch");
    if (status == DEVBUF_OK) {
        status = run_half(chunk, slot, true, halves);
        if (status == DEVBUF_OK)
            status = run_half(chunk, slot, false, halves);
        dvb_staging_return(slot);
    }
    if (halves != &only)
        free(halves);
    return status;
}

static devbuf_status run_chunk(const batch_job *job, const dvb_chunk *chunk)
{
    /* A staging slot is read again at once, so it should stay in the cache however large the batch is. */
    const bool is_staged = chunk->route.kind == DVB_ROUTE_STAGED;
    const bool was_streaming =
        dvb_host_copy_set_streaming(job->plan.uses_streaming_stores && !is_staged && chunk->transfers->dst.host);
    if (is_staged && job->span)
        dvb_span_count(DVB_ROUTE_STAGED, chunk->bytes);
    const devbuf_status status = is_staged ? stage_chunk(chunk) : run_unstaged(chunk);
    dvb_host_copy_set_streaming(was_streaming);
    return status;
}

static bool take_chunk(batch_job *job, dvb_chunk *out)
{
    pthread_mutex_lock(&job->lock);
    const bool has_more = dvb_plan_next_chunk(&job->cursor, out);
    pthread_mutex_unlock(&job->lock);
    return has_more;
}

static void run_chunks(void *argument, bool is_caller)
{
    batch_job *job = argument;
    dvb_span *outer = dvb_span_swap(job->span);
    for (dvb_chunk chunk; !job->error.is_set && take_chunk(job, &chunk);) {
        devbuf_status status = run_chunk(job, &chunk);
        const uint64_t done_bytes = atomic_fetch_add(&job->done_bytes, chunk.bytes) + chunk.bytes;
        if (status == DEVBUF_OK && is_caller && job->on_progress)
            status = job->on_progress(job->user, done_bytes);
        dvb_shared_error_keep(&job->error, status);
    }
    dvb_span_swap(outer);
}

static devbuf_status run_job(batch_job *job)
{
    const dvb_transfer *transfers = job->cursor.next;
    dvb_thread_pool *helpers = &dvb_transfer_workers(transfers)->helpers;
    job->plan = dvb_plan_batch(transfers, (size_t)(job->cursor.end - transfers));
    job->span = dvb_span_current();
    pthread_mutex_init(&job->lock, NULL);
    if (job->plan.waits_for_disk)
        dvb_thread_pool_run_waiting(helpers, run_chunks, job, job->plan.threads);
    else
        dvb_thread_pool_run(helpers, run_chunks, job, job->plan.threads);
    pthread_mutex_destroy(&job->lock);
    return dvb_error_raise(&job->error.first);
}

devbuf_status dvb_transfer_run_batch(const dvb_transfer *transfers, size_t count, dvb_progress_fn *on_progress,
                                     void *user)
{
    return run_job(&(batch_job){
        .cursor = {.next = transfers, .end = transfers + count}, .on_progress = on_progress, .user = user});
}

/* Threads can share a large file transfer, or many rows in memory. One long row in memory is shared by host_copy.h. */
static bool gains_from_chunks(const dvb_transfer *transfer, const dvb_route *route)
{
    return dvb_transfer_bytes(transfer) > DVB_STAGING_CHUNK &&
           (route->kind == DVB_ROUTE_FILE || (route->kind == DVB_ROUTE_CPU && transfer->rows > 1));
}

devbuf_status dvb_transfer_run_plan(const dvb_transfer *transfer, const dvb_plan *plan)
{
    if (gains_from_chunks(transfer, last_route(plan)))
        return dvb_transfer_run_batch(transfer, 1, NULL, NULL);
    devbuf_status status = DEVBUF_OK;
    return dvb_operation_run(transfer, plan, &status) ? status : run_staged(transfer, 1, last_route(plan));
}

devbuf_status dvb_transfer_run_between(const dvb_transfer *transfer, const devbuf_buffer *dst, const devbuf_buffer *src)
{
    const dvb_plan plan = dvb_plan_transfer(transfer, (dvb_plan_limits){0});
    dvb_profile *profile = dvb_transfer_profile(transfer);
    if (!profile)
        return dvb_transfer_run_plan(transfer, &plan);
    dvb_label label;
    const bool has_label = dvb_span_find_label(profile, dst, src, &label);
    dvb_thread_span span;
    dvb_thread_span_begin(&span, profile);
    const devbuf_status status = dvb_transfer_run_plan(transfer, &plan);
    dvb_thread_span_end(&span, "transfer", transfer, 1, has_label ? label.text : NULL, status);
    return status;
}
