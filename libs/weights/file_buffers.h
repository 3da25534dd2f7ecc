/* A model's cache of buffers for whole files. A tensor's file buffer is a view of one, so the tensors of a file share
 * its descriptors. The cache is small, so that a model of many shards holds few descriptors that no caller uses. */
#ifndef WEIGHTS_FILE_BUFFERS_H
#define WEIGHTS_FILE_BUFFERS_H

#include "file.h"

#include <devbuf/file.h>

typedef struct dvb_file_buffers dvb_file_buffers;

/* NULL if there is no memory. */
dvb_file_buffers *dvb_file_buffers_create(void);
void dvb_file_buffers_destroy(dvb_file_buffers *cache);

/* Gives a reference to a buffer of the whole file, after checking that the file is unchanged. Release `*out` whatever
 * the result. Any thread may call. */
devbuf_status dvb_file_buffers_get(dvb_file_buffers *cache, const dvb_model_file *file, devbuf_device *device,
                                   uint32_t flags, devbuf_buffer **out);

#endif
