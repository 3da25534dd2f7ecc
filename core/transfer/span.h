/* A span is what the profile says about the transfers of one call: their bytes, their two ends, and the routes that
 * they really took. While a span is a thread's current one, that thread's operations count towards it. */
#ifndef CORE_TRANSFER_SPAN_H
#define CORE_TRANSFER_SPAN_H

#include "buffer/buffer.h"
#include "profile/profile.h"
#include "transfer/plan.h"

/* The routes as users know them. All that a backend does is "native". */
typedef enum dvb_span_route {
    DVB_SPAN_CPU,
    DVB_SPAN_NATIVE,
    DVB_SPAN_STAGED,
    DVB_SPAN_FILE,
    DVB_SPAN_ROUTES
} dvb_span_route;

/* Zeroed, it is empty. */
typedef struct dvb_span {
    _Atomic uint64_t route_bytes[DVB_SPAN_ROUTES];
    uint64_t stream_bytes; /* those of the native bytes that were put on a stream */

    /* dvb_span_describe sets these. The texts last as long as the transfers' devices. */
    const char *name, *from, *to;
    uint64_t bytes, transfer_count;
    uint64_t pageable_bytes; /* staged only because their host memory is not pinned */
} dvb_span;

/* Makes `span`, which may be NULL, this thread's current one, and returns the one that was. */
dvb_span *dvb_span_swap(dvb_span *span);
dvb_span *dvb_span_current(void);

/* Counts bytes towards the current span, if there is one. */
void dvb_span_count(dvb_route_kind route, uint64_t bytes);

/* Call it after the transfers have started, and while their memory is still valid. */
void dvb_span_describe(dvb_span *span, const dvb_transfer *transfers, size_t count);
void dvb_span_add_args(const dvb_span *span, dvb_event *event);

/* The label of the destination or else of the source, either of which may be NULL. False if neither has one. */
bool dvb_span_find_label(dvb_profile *profile, const devbuf_buffer *dst, const devbuf_buffer *src, dvb_label *out);

/* ---- Work that begins and ends on one thread ---- */

typedef struct dvb_thread_span {
    dvb_span span, *outer;
    dvb_profile *profile;
    dvb_moment start;
} dvb_thread_span;

/* Makes a new span current until its end, which adds a slice to the thread's track. `label` may be NULL. */
void dvb_thread_span_begin(dvb_thread_span *self, dvb_profile *profile);
void dvb_thread_span_end(dvb_thread_span *self, const char *category, const dvb_transfer *transfers, size_t count,
                         const char *label, devbuf_status status);

static inline dvb_profile *dvb_transfer_profile(const dvb_transfer *transfer)
{
    return dvb_transfer_workers(transfer)->profile;
}

#endif
