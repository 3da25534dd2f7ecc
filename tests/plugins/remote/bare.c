#include "bare.h"

#include <stdlib.h>
#include <string.h>

bare *bare_open(endpoint at, const char *device)
{
    bare *self = calloc(1, sizeof *self);
    dial_target target = {address_of_endpoint(at), shared_key_file(), device, 300 * NS_PER_SECOND};
    remote_error error = {0};
    if (!self || dial(&target, &self->line, &self->opened, &error) != DEVBUF_OK)
        give_up(error.text);
    return self;
}

void bare_drop(bare *self)
{
    self->line.stream->ops->destroy(self->line.stream);
    free(self);
}

void bare_send(bare *self, wire_frame request, const void *data)
{
    if (data)
        channel_put(&self->line, &request, data);
    else
        self->line.out.end = wire_encode(self->line.out.bytes, &request);
    insist(channel_send(&self->line, true));
}

static void receive_frame(bare *self)
{
    size_t received = 0;
    while (!channel_take_head(&self->line, &self->reply))
        insist(channel_fill(&self->line, true, &received));
    self->data = (text){0};
    size_t size = self->reply.data_size, kept = least(size, sizeof self->data.chars - 1);
    for (size_t done = 0; done < size; done += received)
        insist(channel_receive(&self->line, done < kept ? self->data.chars + done : NULL,
                               (done < kept ? kept : size) - done, true, &received));
}

devbuf_status bare_call(bare *self, wire_frame request, const void *data)
{
    bare_send(self, request, data);
    do
        receive_frame(self);
    while (self->reply.kind != WIRE_DONE);
    return (devbuf_status)self->reply.status;
}

uint64_t bare_allocate(bare *self, uint64_t size)
{
    if (bare_call(self, FRAME(WIRE_ALLOC, 0, size), NULL) != DEVBUF_OK)
        give_up(self->data.chars);
    return self->reply.fields[ALLOCATED_HANDLE];
}
