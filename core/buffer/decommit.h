/* Decommits that wait for queued work. A device lists them, so that a commit which is short of memory can wait too. */
#ifndef CORE_BUFFER_DECOMMIT_H
#define CORE_BUFFER_DECOMMIT_H

#include "buffer/buffer.h"

/* Withdraws these pages of a reserved buffer now, and gives their memory back after the buffer's uses so far. */
devbuf_status dvb_decommit_start(devbuf_buffer *owner, dvb_run pages);

/* Calls `take_memory`, which changes nothing if it fails. While that gives NO_MEMORY, this waits for the device's
 * earlier decommits that finish unaided, and calls it again whenever memory has come back. */
devbuf_status dvb_decommits_retry(devbuf_device *device, devbuf_status (*take_memory)(void *user), void *user);

#endif
