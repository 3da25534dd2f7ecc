#include "small_writes.h"

#include <stdlib.h>

enum { WRITE_BYTES = 64, ALL_BYTES = SMALL_WRITES * WRITE_BYTES };

small_writes small_writes_create(devbuf_device *device)
{
    small_writes self = {.source = bench_bytes(ALL_BYTES, 1)};
    must(devbuf_queue_create(device, NULL, &self.queue));
    must(devbuf_buffer_alloc(device, ALL_BYTES, NULL, &self.buffer));
    return self;
}

void small_writes_deinit(small_writes *self)
{
    devbuf_queue_release(self->queue);
    devbuf_buffer_release(self->buffer);
    free(self->source);
}

void small_writes_run(const small_writes *self, bool waits_for_each)
{
    for (uint64_t offset = 0; offset < ALL_BYTES; offset += WRITE_BYTES) {
        devbuf_request request;
        must(devbuf_queue_write(self->queue, self->buffer, offset, self->source + offset, WRITE_BYTES, &request));
        if (waits_for_each)
            must(devbuf_request_wait(request, DEVBUF_FOREVER));
    }
    must(devbuf_queue_finish(self->queue, DEVBUF_FOREVER));
}

void small_writes_verify_and_clear(const small_writes *self)
{
    void *bytes = devbuf_buffer_host_pointer(self->buffer);
    require(memcmp(bytes, self->source, ALL_BYTES) == 0);
    memset(bytes, 0, ALL_BYTES);
}
