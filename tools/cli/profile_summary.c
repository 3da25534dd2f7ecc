#include "profile_summary.h"

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* ---- Queues ---- */

/* The start or the end of a queue's busy slice. */
typedef struct edge {
    uint64_t time;
    uint32_t track;
    bool is_start;
} edge;

static int by_time(const void *left, const void *right)
{
    const edge *a = left, *b = right;
    return a->time != b->time ? compare(a->time, b->time) : compare(b->is_start, a->is_start);
}

/* Sweeps over the edges in order, with a clock that runs only while two or more queues are busy. */
static void measure_busy_time(edge *edges, size_t count, queue_summary *by_track, size_t track_count)
{
    qsort(edges, count, sizeof *edges, by_time);
    size_t *open_slices = profile_allocate(track_count, sizeof *open_slices);
    uint64_t busy_queues = 0, overlap_clock = 0;
    for (const edge *at = edges; at < edges + count; at++) {
        if (busy_queues >= 2)
            overlap_clock += at->time - at[-1].time;
        queue_summary *queue = &by_track[at->track];
        if (at->is_start && open_slices[at->track]++ == 0) {
            busy_queues++;
            queue->busy -= at->time;
            queue->overlap -= overlap_clock;
        } else if (!at->is_start && --open_slices[at->track] == 0) {
            busy_queues--;
            queue->busy += at->time;
            queue->overlap += overlap_clock;
        }
    }
    free(open_slices);
}

static void sum_queues(const profile_data *data, profile_summary *summary)
{
    queue_summary *by_track = summary->queues = profile_allocate(data->tracks.count, sizeof *by_track);
    edge *edges = profile_allocate(2 * data->slices.count, sizeof *edges);
    size_t edge_count = 0;
    for (size_t i = 0; i < data->slices.count; i++) {
        const profile_slice *slice = &data->slices.items[i];
        if (!slice->track->device)
            continue;
        const uint32_t track = (uint32_t)slice->track->number;
        queue_summary *queue = &by_track[track];
        queue->steps++;
        queue->bytes += slice->has_failed ? 0 : slice->bytes;
        queue->max_held = dvb_max(queue->max_held, slice->held);
        queue->has_driver_time |= slice->has_driver_time;
        if (slice->kind == SLICE_WAIT)
            queue->waiting += slice->end - slice->start;
        if (slice->kind < SLICE_WAIT) {
            edges[edge_count++] = (edge){.time = slice->start, .track = track, .is_start = true};
            edges[edge_count++] = (edge){.time = slice->end, .track = track};
        }
    }
    measure_busy_time(edges, edge_count, by_track, data->tracks.count);
    free(edges);
    for (size_t i = 0; i < data->tracks.count; i++) {
        by_track[i].track = data->tracks.items[i];
        if (by_track[i].track->device)
            summary->queues[summary->queue_count++] = by_track[i];
    }
}

/* ---- Routes ---- */

static int by_route_bytes(const void *left, const void *right)
{
    return compare(((const route_summary *)right)->bytes, ((const route_summary *)left)->bytes);
}

static uint64_t number_from_1(const profile_text *text)
{
    return text ? text->number + 1 : 0;
}

static route_summary *find_route(profile_summary *summary, dvb_hash *table, const profile_slice *slice)
{
    const uint64_t key = number_from_1(slice->from) << 34 | number_from_1(slice->to) << 4 | slice->kind;
    dvb_hash_link *link = dvb_hash_find(table, key);
    if (link)
        return DVB_CONTAINER(link, route_summary, link);
    route_summary *route = &summary->routes[summary->route_count++];
    *route = (route_summary){.route = slice->kind, .from = slice->from, .to = slice->to};
    dvb_hash_grow(table);
    dvb_hash_insert(table, &route->link, key);
    return route;
}

static void sum_routes(const profile_data *data, profile_summary *summary)
{
    /* The table's items must not move, so there is room for the worst case. What stays untouched takes no memory. */
    summary->routes = profile_allocate(data->slices.count, sizeof *summary->routes);
    dvb_hash table = {0};
    for (size_t i = 0; i < data->slices.count; i++) {
        const profile_slice *slice = &data->slices.items[i];
        summary->failed_count += slice->has_failed && slice->kind != SLICE_STAGING;
        if (slice->kind > SLICE_MIXED || slice->has_failed)
            continue;
        route_summary *route = find_route(summary, &table, slice);
        route->count++;
        route->bytes += slice->bytes;
        route->time += slice->end - slice->start;
        route->pageable_count += slice->pageable_bytes != 0;
        route->pageable_bytes += slice->pageable_bytes;
    }
    dvb_hash_deinit(&table);
    qsort(summary->routes, summary->route_count, sizeof *summary->routes, by_route_bytes);
}

/* ---- Memory ---- */

static int by_peak(const void *left, const void *right)
{
    const label_summary *a = left, *b = right;
    return a->peak_bytes != b->peak_bytes ? compare(b->peak_bytes, a->peak_bytes)
                                          : compare(number_from_1(a->label), number_from_1(b->label));
}

static void sum_labels(const profile_data *data, profile_summary *summary)
{
    label_summary *by_text = summary->labels = profile_allocate(data->texts.count + 1, sizeof *by_text);
    uint64_t live_bytes = 0;
    for (size_t i = 0; i < data->changes.count; i++) {
        const profile_change *change = &data->changes.items[i];
        label_summary *label = &by_text[number_from_1(change->buffer->label)];
        label->label = change->buffer->label;
        label->live_bytes += change->growth;
        label->peak_bytes = dvb_max(label->peak_bytes, label->live_bytes);
        live_bytes += change->growth;
        summary->peak_bytes = dvb_max(summary->peak_bytes, live_bytes);
    }
    for (size_t i = 0; i < data->buffers.count; i++)
        by_text[number_from_1(data->buffers.items[i]->label)].buffers++;
    for (size_t i = 0; i <= data->texts.count; i++)
        if (by_text[i].peak_bytes)
            summary->labels[summary->label_count++] = by_text[i];
    qsort(summary->labels, summary->label_count, sizeof *summary->labels, by_peak);
}

static int by_buffer_bytes(const void *left, const void *right)
{
    const profile_buffer *a = left, *b = right;
    return a->bytes != b->bytes ? compare(b->bytes, a->bytes) : compare(a->allocated, b->allocated);
}

static void list_unreleased(const profile_data *data, profile_summary *summary)
{
    summary->unreleased = profile_allocate(data->live_buffers.count, sizeof *summary->unreleased);
    for (size_t i = 0; i < data->buffers.count; i++) {
        const profile_buffer *buffer = data->buffers.items[i];
        if (!buffer->is_released) {
            summary->unreleased[summary->unreleased_count++] = *buffer;
            summary->unreleased_bytes += buffer->memory_bytes;
        }
    }
    qsort(summary->unreleased, summary->unreleased_count, sizeof *summary->unreleased, by_buffer_bytes);
}

profile_summary profile_summarize(const profile_data *data)
{
    profile_summary summary = {0};
    sum_queues(data, &summary);
    sum_routes(data, &summary);
    sum_labels(data, &summary);
    list_unreleased(data, &summary);
    return summary;
}

void profile_summary_free(profile_summary *summary)
{
    free(summary->queues);
    free(summary->routes);
    free(summary->labels);
    free(summary->unreleased);
}
