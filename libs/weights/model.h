/* An open model: its files and their tensors. The readers fill it, and after that only its two caches change. */
#ifndef WEIGHTS_MODEL_H
#define WEIGHTS_MODEL_H

#include "dtype.h"
#include "file.h"
#include "file_buffers.h"
#include "held.h"
#include "metadata.h"

#include <devbuf/weights.h>
#include <stdatomic.h>

/* The name lies after the shape, in the same allocation. */
typedef struct dvb_tensor {
    const char *name;
    const dvb_dtype *dtype;
    const dvb_model_file *file;
    uint64_t offset, bytes;
    uint32_t rank;
    int64_t shape[];
} dvb_tensor;

typedef struct dvb_named {
    const char *name;
    size_t index;
} dvb_named;

struct devbuf_weights {
    atomic_size_t references;
    dvb_list files;
    size_t file_count;
    dvb_tensor **tensors;
    size_t count, capacity;
    dvb_named *by_name;      /* sorted, so that no choice of names can make look-ups slow */
    bool exceeds_page_cache; /* it is over half of the memory that was available when it was opened */
    dvb_metadata *metadata;
    dvb_file_buffers *file_buffers;
    dvb_held *held; /* if the model came from a holder; its tensors' files are then only names */
};

/* A tensor as its file describes it. */
typedef struct dvb_record {
    const char *name;
    const dvb_dtype *dtype;
    uint32_t rank;
    int64_t shape[DEVBUF_MAX_RANK]; /* slowest first, none negative */
    uint64_t offset;                /* from the start of the file's data */
} dvb_record;

/* An empty model, for devbuf_weights_release. */
devbuf_status dvb_model_create(devbuf_weights **out);

/* Opens and identifies a file, which the model then owns. The file that was added before it may be parked. */
devbuf_status dvb_model_add_file(devbuf_weights *model, const char *path, const dvb_model_file **out);

/* Works out the tensor's size, and appends it. */
devbuf_status dvb_model_add_tensor(devbuf_weights *model, const dvb_model_file *file, const dvb_record *record);

/* These fail if `more` further tensors, or a tensor of this rank, would be past the limit. */
devbuf_status dvb_model_check_room(const devbuf_weights *model, uint64_t more);
devbuf_status dvb_check_rank(uint64_t rank);

/* Call after adding the last file's tensors, which are those from `first` on. Sorts them by offset, adds `data_start`
 * to each offset, and takes the file's fingerprint. `table_start` is where the header begins to describe tensors. The
 * reader then checks the layout by its format's rules. */
devbuf_status dvb_model_place(devbuf_weights *model, size_t first, uint64_t table_start, uint64_t data_start);

/* Call after the last file. Builds by_name, and checks that no two tensors share a name. */
devbuf_status dvb_model_finish(devbuf_weights *model);

/* Closes the files and forgets the tensors. */
void dvb_model_clear(devbuf_weights *model);

/* NULL, with the last error set for NOT_FOUND, if there is no such tensor. */
const dvb_tensor *dvb_model_tensor(const devbuf_weights *model, size_t index);

/* Fails unless the buffer can hold the tensor. */
devbuf_status dvb_check_buffer(const dvb_tensor *tensor, const devbuf_buffer *buffer);

#endif
