/* The fields of a buffer: a range of some memory. */
#ifndef CORE_BUFFER_BUFFER_H
#define CORE_BUFFER_BUFFER_H

#include "buffer/uses.h"
#include "condition/wait_graph.h"
#include "device/device.h"
#include "device/memory.h"

struct devbuf_buffer {
    dvb_refs refs;
    _Atomic bool is_backup; /* a sleeping pool keeps its bytes here */
    dvb_memory *memory;
    uint64_t offset, size;
    devbuf_buffer *owner; /* for a view, the buffer that owns the memory, which it holds; otherwise the buffer itself */
    void (*dispose)(devbuf_buffer *buffer); /* runs after the last release */

    /* Only an owner has these. A pool may hand a block out while work on its previous contents is still queued;
     * `prior_use` is the end of that work, and holds its timeline. It does not change while the buffer lives. */
    dvb_timepoint prior_use;
    dvb_uses uses;
};

/* What work on the buffer must wait for, unless it runs on that timepoint's own queue. The buffer may be NULL. */
static inline dvb_timepoint dvb_buffer_prior_use(const devbuf_buffer *buffer)
{
    return buffer ? buffer->owner->prior_use : (dvb_timepoint){0};
}

/* For work outside any queue. */
static inline devbuf_status dvb_buffer_await_prior_use(const devbuf_buffer *buffer)
{
    const dvb_timepoint prior_use = dvb_buffer_prior_use(buffer);
    return dvb_timepoint_has_passed(prior_use) ? DEVBUF_OK : dvb_timepoint_await(prior_use);
}

/* RANGE, with `what` in the message, unless the bytes lie inside the buffer. */
devbuf_status dvb_buffer_check_range(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *what);

#endif
