/* Runs a model that is larger than the device. The layers stay in their files, and the device holds two at a time:
 * while the kernels use one, a second queue copies the next into the other. */
#ifndef GPT2_LAYER_STREAM_H
#define GPT2_LAYER_STREAM_H

#include "model.h"

#include <devbuf/queue.h>

typedef struct layer_stream layer_stream;

/* Takes device memory for two layers of the same sizes as `example`. */
layer_stream *layer_stream_create(devbuf_device *device, const gpt2_layer *example);

/* Call once the compute queue has finished. NULL is ignored. */
void layer_stream_release(layer_stream *stream);

/* Enqueues the copy of a layer from its file, and makes later work on `compute` wait for it. Gives the layer in device
 * memory, for the kernels that are enqueued on `compute` before the next call. Does not block. */
const gpt2_layer *layer_stream_next(layer_stream *stream, const gpt2_layer *in_file, devbuf_queue *compute);

#endif
