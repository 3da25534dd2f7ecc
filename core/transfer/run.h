/* Carries transfers out, and is finished when it returns. This is also the staging engine.
 *
 * batch.h cuts transfers into chunks, which the caller and the helper threads take one after another. A thread moves a
 * staged chunk into a staging slot and out again with blocking calls. So one chunk's first half overlaps another's
 * second on any backend, with or without streams, and a chunk stays in its core's cache between the two. In the slot
 * the chunk's transfers lie end to end, so those that are neighbours on one side become one operation on that side. */
#ifndef CORE_TRANSFER_RUN_H
#define CORE_TRANSFER_RUN_H

#include "transfer/plan.h"

/* Plans it as a blocking call, runs it, and shows it in the profile with the label of either buffer. Those may be NULL.
 */
devbuf_status dvb_transfer_run_between(const dvb_transfer *transfer, const devbuf_buffer *dst,
                                       const devbuf_buffer *src);

static inline devbuf_status dvb_transfer_run(const dvb_transfer *transfer)
{
    return dvb_transfer_run_between(transfer, NULL, NULL);
}

/* Runs a plan that was made for this one transfer with blocking allowed. A stream route in it is passed over. */
devbuf_status dvb_transfer_run_plan(const dvb_transfer *transfer, const dvb_plan *plan);

/* Told on the calling thread how many bytes are done, after each of its chunks. A failure stops the run. */
typedef devbuf_status dvb_progress_fn(void *user, uint64_t done_bytes);

/* Runs one or more transfers, none of them empty, in any order. `on_progress` may be NULL. */
devbuf_status dvb_transfer_run_batch(const dvb_transfer *transfers, size_t count, dvb_progress_fn *on_progress,
                                     void *user);

#endif
