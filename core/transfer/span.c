#include "transfer/span.h"

static _Thread_local dvb_span *current;

dvb_span *dvb_span_swap(dvb_span *span)
{
    dvb_span *previous = current;
    current = span;
    return previous;
}

dvb_span *dvb_span_current(void)
{
    return current;
}

void dvb_span_count(dvb_route_kind route, uint64_t bytes)
{
    static const dvb_span_route shown_as[] = {
        [DVB_ROUTE_STREAM] = DVB_SPAN_NATIVE, [DVB_ROUTE_NATIVE] = DVB_SPAN_NATIVE,
        [DVB_ROUTE_COPIES] = DVB_SPAN_NATIVE, [DVB_ROUTE_CPU] = DVB_SPAN_CPU,
        [DVB_ROUTE_FILE] = DVB_SPAN_FILE,     [DVB_ROUTE_STAGED] = DVB_SPAN_STAGED};
    dvb_span *span = current;
    if (!span)
        return;
    atomic_fetch_add_explicit(&span->route_bytes[shown_as[route]], bytes, memory_order_relaxed);
    if (route == DVB_ROUTE_STREAM)
        span->stream_bytes += bytes;
}

static const char *place_of(const dvb_endpoint *side)
{
    if (side->file)
        return "file";
    if (!side->memory)
        return side->host ? "host" : NULL;
    if (!dvb_memory_is_host(side->memory))
        return side->memory->device->info.spec;
    if (side->memory->kind == DVB_MEMORY_STAGING)
        return "staging";
    return side->memory->host_flags & DEVBUF_HOST_PINNED ? "pinned host" : "host";
}

static const char *name_of(const dvb_transfer *transfer)
{
    if (transfer->pattern_size)
        return "fill";
    if (!transfer->src.memory)
        return transfer->src.file ? "load" : "write";
    return transfer->dst.memory ? "copy" : "read";
}

/* Planned alone, a single row with one end in memory is staged for no other reason. */
static bool is_staged_as_pageable(const dvb_transfer *transfer)
{
    return transfer->rows == 1 && (transfer->dst.host || transfer->src.host) &&
           dvb_plan_transfer(transfer, (dvb_plan_limits){0}).routes[0].kind == DVB_ROUTE_STAGED;
}

void dvb_span_describe(dvb_span *span, const dvb_transfer *transfers, size_t count)
{
    const bool has_staged = span->route_bytes[DVB_SPAN_STAGED];
    span->name = count ? name_of(transfers) : "empty transfer";
    span->transfer_count = count;
    for (size_t i = 0; i < count; i++) {
        const dvb_transfer *transfer = &transfers[i];
        const char *from = place_of(&transfer->src), *to = place_of(&transfer->dst);
        span->from = i == 0 || from == span->from ? from : "several";
        span->to = i == 0 || to == span->to ? to : "several";
        span->bytes += dvb_transfer_bytes(transfer);
        if (has_staged && is_staged_as_pageable(transfer))
            span->pageable_bytes += transfer->width;
    }
}

void dvb_span_add_args(const dvb_span *span, dvb_event *event)
{
    static const char *const names[] = {"cpu", "native", "staged", "file"};
    static const char *const keys[] = {"cpu_bytes", "native_bytes", "staged_bytes", "file_bytes"};
    const char *route = NULL;
    size_t routes_taken = 0;
    for (size_t i = 0; i < DVB_SPAN_ROUTES; i++)
        if (span->route_bytes[i])
            route = routes_taken++ ? "mixed" : names[i];
    dvb_event_add_number(event, "bytes", span->bytes);
    dvb_event_add_word(event, "route", route);
    for (size_t i = 0; i < DVB_SPAN_ROUTES && routes_taken > 1; i++)
        dvb_event_add_number(event, keys[i], span->route_bytes[i]);
    dvb_event_add_text(event, "from", span->from);
    dvb_event_add_text(event, "to", span->to);
    if (span->transfer_count > 1)
        dvb_event_add_number(event, "transfers", span->transfer_count);
    if (span->pageable_bytes)
        dvb_event_add_number(event, "pageable_bytes", span->pageable_bytes);
}

bool dvb_span_find_label(dvb_profile *profile, const devbuf_buffer *dst, const devbuf_buffer *src, dvb_label *out)
{
    dvb_labels *labels = dvb_profile_labels(profile);
    return (dst && dvb_labels_get(labels, dst->owner, out)) || (src && dvb_labels_get(labels, src->owner, out));
}

void dvb_thread_span_begin(dvb_thread_span *self, dvb_profile *profile)
{
    *self = (dvb_thread_span){.profile = profile, .start = dvb_profile_now(profile)};
    self->outer = dvb_span_swap(&self->span);
}

void dvb_thread_span_end(dvb_thread_span *self, const char *category, const dvb_transfer *transfers, size_t count,
                         const char *label, devbuf_status status)
{
    const uint64_t end = dvb_now();
    dvb_span_swap(self->outer);
    /* Describing may call a backend, which would disturb the text of a failure. */
    if (status != DEVBUF_OK)
        self->span.route_bytes[DVB_SPAN_STAGED] = 0;
    dvb_span_describe(&self->span, transfers, count);
    dvb_event event;
    dvb_profile_slice(self->profile, &event, category, self->span.name, self->start, end);
    dvb_span_add_args(&self->span, &event);
    dvb_event_add_text(&event, "label", label);
    dvb_event_add_word(&event, "clock", "host");
    if (status != DEVBUF_OK)
        dvb_event_add_number(&event, "failed", 1);
    dvb_profile_add(self->profile, &event);
}
