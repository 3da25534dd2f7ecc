/* The inside of a buffer: a stretch of some memory. */
#ifndef CORE_BUFFER_BUFFER_H
#define CORE_BUFFER_BUFFER_H

#include "buffer/uses.h"
#include "device/device.h"

struct devbuf_buffer {
    dvb_refs refs;
    dvb_spinlock uses_lock;
    dvb_memory *memory;
    uint64_t offset, size;
    devbuf_buffer *owner;                   /* itself, or for a view the buffer that it holds and that is no view */
    void (*dispose)(devbuf_buffer *buffer); /* after the last release */

    /* Only an owner has these. A pool's block may come with earlier uses still running on the queue of its first
     * use; `inherited` is where they end there, or 0. */
    dvb_uses uses;
    uint64_t inherited;
};

devbuf_status dvb_buffer_add_use(devbuf_buffer *buffer, devbuf_request until);

/* What work on the buffer, which may be NULL, must wait for, unless it runs on that request's own queue. */
static inline devbuf_request dvb_buffer_inherited(const devbuf_buffer *buffer)
{
    if (!buffer || !buffer->owner->inherited)
        return (devbuf_request){0};
    return (devbuf_request){buffer->owner->uses.until.condition, buffer->owner->inherited};
}

/* For work outside any queue. The earlier uses' failure is not this buffer's. */
static inline devbuf_status dvb_buffer_await_inherited(const devbuf_buffer *buffer)
{
    const devbuf_request earlier = dvb_buffer_inherited(buffer);
    return dvb_request_is_over(earlier) ? DEVBUF_OK
                                        : earlier.condition->timeline->outlast(earlier.condition, earlier.value);
}

/* RANGE, with `what` in the message, unless the bytes lie inside the buffer. */
devbuf_status dvb_buffer_check_range(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *what);

#endif
