/* A backend's stream, like a CUDA stream or an OpenCL command queue, with the events that say how far it has come.
 * Nothing else calls the backend's stream table.
 *
 * One thread at a time puts work on a stream, between acquire and release. For each step of its queue it submits the
 * step's operations, seals the step's entry and adds it. The entry is then in flight, until the stream's own thread,
 * the poller, finds its event finished and hands it back. Entries come back in the order in which they were added. */
#ifndef CORE_QUEUE_STREAM_H
#define CORE_QUEUE_STREAM_H

#include "transfer/plan.h"

typedef struct dvb_stream dvb_stream;

typedef enum dvb_stream_result {
    DVB_STREAM_STARTED,     /* it is on the stream, or done */
    DVB_STREAM_WOULD_BLOCK, /* nothing was done; ask again from a thread that may block */
    DVB_STREAM_DECLINED,    /* nothing was done; take another route */
    DVB_STREAM_FAILED       /* the queue's `failure` condition has the error */
} dvb_stream_result;

/* A step, as the stream sees it. It lies inside the step. */
typedef struct dvb_stream_entry {
    uint64_t sequence;
    bool has_failed;         /* set by the queue before sealing, or by the stream later */
    devbuf_request followed; /* what dvb_stream_follow made it wait for, whose failure becomes this entry's */

    /* After dvb_stream_measure_times, a retiring entry has the times of its event's work, on the driver's clock. Each
     * is 0 if it is not known. */
    uint64_t driver_start, driver_end;

    /* These are the stream's. */
    dvb_link link;
    void *event;
    uint64_t load;        /* all that had been put on the stream up to this entry; see make_room */
    bool covers_unfenced; /* it stands in for the unfenced entry before it */
    bool is_unfenced;     /* it has no event of its own yet */
} dvb_stream_entry;

/* The stream's queue. */
typedef struct dvb_stream_owner {
    devbuf_device *device;
    devbuf_condition *failure; /* the stream fails this with its first error */
    void *user;
    /* The entry's work has stopped, as has that of all entries before it. Runs under the stream's lock. */
    void (*retire)(void *user, dvb_stream_entry *entry);
    /* The stream is done with the entry: it has retired, or a later entry stands in for it. */
    void (*discard)(dvb_stream_entry *entry);
} dvb_stream_owner;

/* `*out` is NULL, with OK, if the device has no streams. */
devbuf_status dvb_stream_create(const dvb_stream_owner *owner, int32_t priority, dvb_stream **out);
devbuf_status dvb_stream_adopt(const dvb_stream_owner *owner, void *native, dvb_stream **out);

/* For a profile. Call it before anything else is done with the stream. */
void dvb_stream_measure_times(dvb_stream *stream);

/* Waits for all work, and gives the stream back to the backend. Only demand, recorded and being a leader still work
 * after this, until dvb_stream_free. */
void dvb_stream_close(dvb_stream *stream);
void dvb_stream_free(dvb_stream *stream);

/* ---- For any thread ---- */

/* Starts the poller unless it runs. That must succeed before the first entry is added. */
devbuf_status dvb_stream_start_poller(dvb_stream *stream);

/* Whether the runtime can be given the native stream. Call dvb_stream_share before it gets it: from then on every
 * entry gets an event at once, and the poller records none. */
bool dvb_stream_has_native(const dvb_stream *stream);
void dvb_stream_share(dvb_stream *stream);
void *dvb_stream_native(dvb_stream *stream);

/* Fails if a shared stream takes no work now, as during a graph capture. If finding out would mean waiting for the
 * device, it answers OK; the thread that starts the work asks again, with dvb_stream_await_accepting. */
devbuf_status dvb_stream_check(dvb_stream *stream);

/* Somebody needs to know soon when this entry retires. Takes no lock. */
void dvb_stream_demand(dvb_stream *stream, uint64_t sequence);

/* A condition whose value is the last entry that has finished or has an event behind it. It stops when the queue fails.
 */
devbuf_condition *dvb_stream_recorded(dvb_stream *stream);

/* The first invariant that does not hold, or NULL. Takes time in proportion to the entries in flight. */
const char *dvb_stream_violation(dvb_stream *stream);

/* ---- For the thread that has acquired the stream ---- */

/* False only if the poller is using the stream and the caller may not block. */
bool dvb_stream_acquire(dvb_stream *stream, bool may_block);
void dvb_stream_release(dvb_stream *stream);

/* True if no event covers some of the work on the stream, or the runtime may have put work there. */
bool dvb_stream_needs_event(const dvb_stream *stream);

/* Waits for a capture to end. */
void dvb_stream_await_accepting(dvb_stream *stream);

/* Waits until the driver can take this many more operations and their events without blocking. */
dvb_stream_result dvb_stream_make_room(dvb_stream *stream, size_t operations, bool may_block);

/* Each transfer comes with its DVB_ROUTE_STREAM route. A batch has up to dvb_stream_max_batch copies, which is 0 if the
 * backend takes none. */
dvb_stream_result dvb_stream_submit(dvb_stream *stream, const dvb_transfer *transfer, const dvb_route *route,
                                    bool may_block);
dvb_stream_result dvb_stream_submit_batch(dvb_stream *stream, const dvb_transfer *transfers, const dvb_route *routes,
                                          size_t count, bool may_block);
size_t dvb_stream_max_batch(const dvb_stream *stream);

/* Makes later work wait, on the device, for a step of another stream that has been recorded. Never blocks. */
bool dvb_stream_can_follow(const dvb_stream *stream, const dvb_stream *leader);
dvb_stream_result dvb_stream_follow(dvb_stream *stream, dvb_stream *leader, uint64_t sequence);

/* Records an event for the unfenced entry, if there is one. Do this before anything slow, or waiters will not hear of
 * earlier work until then. */
void dvb_stream_fence(dvb_stream *stream);

/* Waits until all that is on the stream has stopped, the runtime's work too. FAILED if the queue has failed. */
dvb_stream_result dvb_stream_drain(dvb_stream *stream);

/* Ends a step's work with an event. An event costs about as much as a small transfer, so an entry that
 * `may_share_event` can stay unfenced, for a later event to cover. False if it would block. */
bool dvb_stream_seal(dvb_stream *stream, dvb_stream_entry *entry, bool may_share_event, bool may_block);

/* Puts a sealed entry in flight. False if it has nothing to wait for: the caller then retires it. */
bool dvb_stream_add(dvb_stream *stream, dvb_stream_entry *entry);

#endif
