/* Recording a pool's allocations for `devbuf replay`. Each line is written at once, so a trace survives a crash, and a
 * forked child has no buffered lines to write again. */
#include "pool/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

static void note_outcome(devbuf_pool *pool, int written)
{
    if (written < 0)
        pool->trace_error = errno;
}

devbuf_status dvb_trace_open(devbuf_pool *pool, const char *file)
{
    pool->trace_fd = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    if (pool->trace_fd < 0)
        return dvb_fail(DEVBUF_ERR_IO, "cannot write the trace %s: %s", file, strerror(errno));
    pool->is_traced = true;
    note_outcome(pool, dprintf(pool->trace_fd, "# devbuf trace 1\n"));
    return DEVBUF_OK;
}

void dvb_trace_alloc(devbuf_pool *pool, dvb_block *block)
{
    block->trace_id = pool->trace_ids++;
    note_outcome(pool, dprintf(pool->trace_fd, "a %" PRIu64 " %" PRIu64 "\n", block->trace_id, block->buffer.size));
}

void dvb_trace_release(devbuf_pool *pool, const dvb_block *block)
{
    note_outcome(pool, dprintf(pool->trace_fd, "f %" PRIu64 "\n", block->trace_id));
}

devbuf_status dvb_trace_check(const devbuf_pool *pool)
{
    const int error = pool->trace_error;
    return error ? dvb_fail(DEVBUF_ERR_IO, "the pool's trace is incomplete: %s", strerror(error)) : DEVBUF_OK;
}
