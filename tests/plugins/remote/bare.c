#include "bare.h"

#include <stdlib.h>
#include <string.h>

bare *bare_open(endpoint at, const char *device)
{
    bare *self = calloc(1, sizeof *self);
    remote_dial_target target = {.address = address_of_endpoint(at),
                                 .key_file = shared_key_file(),
                                 .device = device,
                                 .timeout_ns = 300 * DVB_SECOND};
    remote_error error = {0};
    if (!self || remote_dial(&target, &self->framer, &self->opened, &error) != DEVBUF_OK)
        give_up(error.text);
    return self;
}

void bare_drop(bare *self)
{
    self->framer.stream->ops->destroy(self->framer.stream);
    free(self);
}

void bare_send(bare *self, remote_frame request, const void *data)
{
    if (data)
        remote_framer_put(&self->framer, &request, data);
    else
        self->framer.out.end = remote_frame_encode(self->framer.out.bytes, &request);
    insist(remote_framer_send(&self->framer, true));
}

static void receive_frame(bare *self)
{
    size_t received = 0;
    while (!remote_framer_take_head(&self->framer, &self->reply))
        insist(remote_framer_fill(&self->framer, true, &received));
    self->data = (text){0};
    size_t size = self->reply.data_size, kept = dvb_min(size, sizeof self->data.chars - 1);
    for (size_t done = 0; done < size; done += received)
        insist(remote_framer_receive(&self->framer, done < kept ? self->data.chars + done : NULL,
                                     (done < kept ? kept : size) - done, true, &received));
}

devbuf_status bare_call(bare *self, remote_frame request, const void *data)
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
