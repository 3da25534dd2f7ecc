/* Many direct reads in flight at once, through Linux's native asynchronous I/O (io_submit). Unlike io_uring, default
 * containers allow it. */
#ifndef CORE_BASE_AIO_H
#define CORE_BASE_AIO_H

#include "base/file.h"

enum { DVB_AIO_DEPTH = 128 };

/* For one thread at a time. Zeroed, it has no kernel context yet. */
typedef struct dvb_aio {
    unsigned long context;
} dvb_aio;

/* Submits the direct ones among up to DVB_AIO_DEPTH reads, and waits for them. It reports no failure: a read that the
 * kernel refused or cut short stays incomplete, for dvb_file_read_finish. */
void dvb_aio_read(dvb_aio *aio, dvb_file_read *reads, size_t count);

/* This takes the kernel tens of milliseconds, so keep a context for as long as it may be needed. */
void dvb_aio_deinit(dvb_aio *aio);

#endif
