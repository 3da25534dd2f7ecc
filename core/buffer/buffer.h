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

/* What work on the buffer must wait for, unless it runs on that request's own queue. */
static inline devbuf_request dvb_buffer_inherited(const devbuf_buffer *buffer)
{
    const devbuf_buffer *owner = buffer->owner;
    return (devbuf_request){owner->inherited ? owner->uses.until.condition : NULL, owner->inherited};
}

/* For work outside any queue. The earlier uses' failure is not this buffer's. `buffer` may be NULL. */
static inline void dvb_buffer_await_inherited(const devbuf_buffer *buffer)
{
    if (buffer && buffer->owner->inherited)
        devbuf_request_wait(dvb_buffer_inherited(buffer), DEVBUF_FOREVER);
}

/* RANGE, with `what` in the message, unless the bytes lie inside the buffer. */
devbuf_status dvb_buffer_check_range(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *what);

#endif
