#include "transfer/batch.h"

#include "base/host_copy.h"
#include "device/staging.h"

enum {
    MAX_CHUNK_TRANSFERS = 4096,
    /* A thread has one direct write in flight at a time, so scattered ones are spread over many chunks. */
    MAX_CHUNK_DIRECT_WRITES = 8
};

/* A chunk holds too few direct reads of this size to keep a disk busy. */
static const uint64_t LARGE_DIRECT_READ = 128 * DVB_KIB;

/* True for a direct write that does not go on where the transfer before it ends. */
static bool starts_direct_write(const dvb_transfer *transfer, const dvb_transfer *first)
{
    return dvb_file_is_direct(transfer->dst.file) &&
           (transfer == first || !dvb_endpoint_continues(&transfer[-1].dst, transfer[-1].width, &transfer->dst));
}

dvb_batch_plan dvb_plan_batch(const dvb_transfer *transfers, size_t count)
{
    dvb_batch_plan plan = {0};
    bool is_all_in_memory = true;
    uint64_t direct_writes = 0, large_direct_bytes = 0;
    for (const dvb_transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        const uint64_t bytes = dvb_min(dvb_transfer_bytes(transfer), DVB_MAX_SIZE - plan.bytes);
        plan.bytes += bytes;
        is_all_in_memory &= transfer->dst.host && transfer->src.host;
        direct_writes += starts_direct_write(transfer, transfers);
        /* Many short rows count too: close together, they are read as large spans. */
        if (dvb_file_is_direct(transfer->src.file) &&
            (transfer->width >= LARGE_DIRECT_READ || bytes >= DVB_STAGING_CHUNK))
            large_direct_bytes += bytes;
    }
    const uint64_t more_chunks = dvb_max((plan.bytes - 1) / DVB_STAGING_CHUNK, (count - 1) / MAX_CHUNK_TRANSFERS);
    plan.threads = 1 + dvb_max(more_chunks, direct_writes / MAX_CHUNK_DIRECT_WRITES);
    if (is_all_in_memory && plan.bytes < DVB_SHARE_COPY_FROM)
        plan.threads = 1;
    plan.waits_for_disk = direct_writes || large_direct_bytes > plan.bytes / 2;
    plan.uses_streaming_stores = plan.bytes >= DVB_STREAM_STORES_FROM;
    return plan;
}

/* The first route of the cursor's next transfers, and how many of them it is for. */
static dvb_route plan_next(const dvb_chunk_cursor *cursor, size_t *count)
{
    *count = 1;
    if (cursor->forced_route)
        return *cursor->forced_route;
    const size_t left = dvb_min((size_t)(cursor->end - cursor->next), MAX_CHUNK_TRANSFERS);
    const dvb_plan plan =
        dvb_plan_transfers(cursor->next, left, (dvb_plan_limits){.must_not_stage = cursor->must_not_stage});
    *count = plan.transfer_count;
    return plan.routes[0];
}

/* How much of a long row to take, from where `part` starts. For a direct file it ends at the end of a page, so that
 * the row's other chunks are aligned and need no bounce buffer. */
static uint64_t max_part_width(const dvb_transfer *part)
{
    const dvb_endpoint *side = dvb_file_is_direct(part->dst.file) ? &part->dst : &part->src;
    return DVB_STAGING_CHUNK - (dvb_file_is_direct(side->file) ? side->offset & (side->file->page_size - 1) : 0);
}

/* Takes some whole rows of the next transfer, or a part of one long row. */
static void take_part(dvb_chunk_cursor *cursor, dvb_chunk *out)
{
    const dvb_transfer *whole = cursor->next;
    dvb_transfer *part = &out->part;
    *part = *whole;
    part->dst = dvb_endpoint_advance(whole->dst, cursor->row, cursor->column);
    part->src = dvb_endpoint_advance(whole->src, cursor->row, cursor->column);
    const bool is_long = whole->width > DVB_STAGING_CHUNK;
    part->width = is_long ? dvb_min(whole->width - cursor->column, max_part_width(part)) : whole->width;
    part->rows = is_long ? 1 : dvb_min(whole->rows - cursor->row, DVB_STAGING_CHUNK / whole->width);
    for (uint32_t i = 0; i < whole->pattern_size; i++)
        part->pattern[i] = whole->pattern[(cursor->column + i) % whole->pattern_size];

    out->route = cursor->route;
    out->transfers = part;
    out->count = 1;
    out->bytes = dvb_transfer_bytes(part);

    cursor->column = (cursor->column + part->width) % whole->width;
    if (cursor->column == 0)
        cursor->row = (cursor->row + part->rows) % whole->rows;
    if (cursor->column == 0 && cursor->row == 0)
        cursor->next++;
}

static bool routes_are_equal(const dvb_route *a, const dvb_route *b)
{
    return a->kind == b->kind && a->op_kind == b->op_kind && a->device == b->device;
}

/* Takes whole transfers for as long as they have the cursor's route and fit. The first `planned` are known to have it,
 * and the first is taken even if it is large. */
static void take_whole(dvb_chunk_cursor *cursor, size_t planned, dvb_chunk *out)
{
    const dvb_transfer *first = cursor->next;
    uint64_t bytes = 0, direct_writes = 0;
    for (; cursor->next < cursor->end && cursor->next - first < MAX_CHUNK_TRANSFERS; cursor->next++, planned--) {
        const uint64_t more = dvb_transfer_bytes(cursor->next);
        direct_writes += starts_direct_write(cursor->next, first);
        if (bytes && (bytes + more > DVB_STAGING_CHUNK || direct_writes > MAX_CHUNK_DIRECT_WRITES))
            break;
        if (planned == 0) {
            const dvb_route route = plan_next(cursor, &planned);
            if (!routes_are_equal(&route, &cursor->route))
                break;
        }
        bytes += more;
    }
    out->route = cursor->route;
    out->transfers = first;
    out->count = (size_t)(cursor->next - first);
    out->bytes = bytes;
}

bool dvb_plan_next_chunk(dvb_chunk_cursor *cursor, dvb_chunk *out)
{
    if (cursor->next == cursor->end)
        return false;
    size_t planned = 1;
    if (cursor->row == 0 && cursor->column == 0)
        cursor->route = plan_next(cursor, &planned);
    if (dvb_transfer_bytes(cursor->next) > DVB_STAGING_CHUNK && !dvb_route_calls_backend(&cursor->route))
        take_part(cursor, out);
    else
        take_whole(cursor, planned, out);
    return true;
}
