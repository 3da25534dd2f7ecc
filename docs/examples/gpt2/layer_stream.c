#include "layer_stream.h"

#include "util.h"

#include <stdlib.h>

enum { SLOTS = 2 };

struct layer_stream {
    devbuf_queue *loader;
    gpt2_layer slots[SLOTS];
    uint64_t count;              /* of the layers that have been given out */
    devbuf_request slot_is_free; /* met when the kernels are done with the slot that is filled next */
};

layer_stream *layer_stream_create(devbuf_device *device, const gpt2_layer *example)
{
    layer_stream *stream = allocate(1, sizeof *stream);
    devbuf_queue_options named = DEVBUF_INIT(devbuf_queue_options);
    named.name = "load layers";
    must(devbuf_queue_create(device, &named, &stream->loader));
    for (int slot = 0; slot < SLOTS; slot++) {
        devbuf_buffer **tensors = stream->slots[slot].tensors;
        for (int i = 0; i < LAYER_TENSORS; i++) {
            must(devbuf_buffer_alloc(device, devbuf_buffer_size(example->tensors[i]), NULL, &tensors[i]));
            devbuf_buffer_set_label(tensors[i], slot ? "slot B" : "slot A");
        }
    }
    return stream;
}

void layer_stream_release(layer_stream *stream)
{
    if (!stream)
        return;
    devbuf_queue_release(stream->loader);
    for (int slot = 0; slot < SLOTS; slot++)
        layer_release(&stream->slots[slot]);
    free(stream);
}

const gpt2_layer *layer_stream_next(layer_stream *stream, const gpt2_layer *in_file, devbuf_queue *compute)
{
    const gpt2_layer *slot = &stream->slots[stream->count++ % SLOTS];
    devbuf_copy copies[LAYER_TENSORS];
    for (int i = 0; i < LAYER_TENSORS; i++)
        copies[i] = (devbuf_copy){
            .dst = slot->tensors[i], .src = in_file->tensors[i], .size = devbuf_buffer_size(slot->tensors[i])};

    /* The copy waits only for the layer before the last, so it overlaps with the last one's kernels. */
    devbuf_request loaded;
    must(devbuf_queue_after(stream->loader, stream->slot_is_free));
    must(devbuf_queue_copy_batch(stream->loader, copies, LAYER_TENSORS, &loaded));

    /* The kernels that are enqueued so far are the last to use the other slot. */
    must(devbuf_queue_mark(compute, &stream->slot_is_free));
    must(devbuf_queue_after(compute, loaded));
    return slot;
}
