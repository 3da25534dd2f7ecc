/* A small quantised network of two dense layers, split so that rank 0 runs the first and rank 1 the second. */
#ifndef NETWORK_H
#define NETWORK_H

#include <devbuf/devbuf.h>
#include <devbuf/message.h>

enum { WIDTH = 64, BATCH = 16, BATCHES = 8 };

/* The size of one batch's activations. */
#define BATCH_BYTES (sizeof(int32_t) * WIDTH * BATCH)

/* Ends the program, and with it an MPI job, unless the call succeeded. */
void check(devbuf_status status);

typedef struct layer layer;

/* On an OpenCL device the layer is a kernel. On any other, the CPU computes it. */
layer *layer_create(devbuf_device *device, int depth);
devbuf_request layer_enqueue(layer *self, devbuf_queue *queue, devbuf_buffer *output, devbuf_buffer *input);
void layer_destroy(layer *self);

/* Runs this rank's half of the network. On rank 1, returns whether the result is the same as on a single device. */
bool run_rank(devbuf_env *env, devbuf_comm *comm);

#endif
