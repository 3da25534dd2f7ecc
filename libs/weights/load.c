/* Allocates buffers for tensors, and fills them with devbuf_load. */
#include "model.h"
#include "options.h"
#include "support/units.h"

#include <devbuf/size.h>
#include <stdlib.h>

/* Tensors share allocations of up to this size: few enough calls to the driver, each small enough to find room. */
#define BLOCK_BYTES (256 * DVB_MIB)
#define MIN_ALIGNMENT 256

/* A model may have more files than the process may open, so a load reads this many at a time. */
enum { MAX_BATCH_FILES = 16 };

typedef struct job {
    const devbuf_weights *model;
    const size_t *indices;
    size_t count;
    devbuf_weights_options options;
    uint64_t total_bytes, done_bytes;
} job;

static size_t index_at(const job *load, size_t i)
{
    return load->indices ? load->indices[i] : i;
}

static const dvb_tensor *tensor_at(const job *load, size_t i)
{
    return load->model->tensors[index_at(load, i)];
}

/* Finds a changed file before any memory is taken or any byte is written. */
static devbuf_status check_file(const dvb_model_file *file)
{
    dvb_model_file borrowed;
    const devbuf_status status = dvb_model_file_borrow(file, &borrowed);
    return dvb_in_file(status == DEVBUF_OK ? dvb_model_file_return(&borrowed, status) : status, file->path);
}

static devbuf_status check_job(job *load, const devbuf_weights_options *options)
{
    devbuf_weights_options imported;
    devbuf_status status = dvb_options_import(&imported, options);
    load->options = imported;
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = dvb_model_tensor(load->model, index_at(load, i));
        if (!tensor)
            return DEVBUF_ERR_NOT_FOUND;
        load->total_bytes += tensor->bytes;
        if (!load->model->held && (i == 0 || tensor->file != tensor_at(load, i - 1)->file))
            status = check_file(tensor->file);
    }
    return status;
}

/* Turns the progress of one batch into that of the whole job. */
static bool forward_progress(void *user, uint64_t done_bytes, uint64_t batch_bytes)
{
    const job *load = user;
    /* A batch of empty tensors would repeat the last figure. */
    if (batch_bytes == 0 && load->total_bytes > 0)
        return true;
    return load->options.on_progress(load->options.user, load->done_bytes + done_bytes, load->total_bytes);
}

/* The files that one call of devbuf_load reads. */
typedef struct batch {
    size_t count;
    const dvb_model_file *files[MAX_BATCH_FILES];
    dvb_model_file borrowed[MAX_BATCH_FILES];
} batch;

/* Gives the file's descriptor, or -1 if the batch is full without it. */
static devbuf_status add_file(batch *open, const dvb_model_file *file, int *fd)
{
    size_t i = 0;
    while (i < open->count && open->files[i] != file)
        i++;
    *fd = -1;
    if (i == MAX_BATCH_FILES)
        return DEVBUF_OK;
    if (i == open->count) {
        const devbuf_status status = dvb_model_file_borrow(file, &open->borrowed[i]);
        if (status != DEVBUF_OK)
            return dvb_in_file(status, file->path);
        open->files[open->count++] = file;
    }
    *fd = open->borrowed[i].fd;
    return DEVBUF_OK;
}

/* Reads the tensors from *next on, as far as their files fit in one batch. `ranges` has room for them all. */
static devbuf_status read_batch(job *load, devbuf_buffer *const *buffers, devbuf_file_range *ranges, size_t *next)
{
    batch open = {0};
    size_t count = 0;
    uint64_t bytes = 0;
    devbuf_status status = DEVBUF_OK;
    for (int fd = 0; *next < load->count; ++*next) {
        const dvb_tensor *tensor = tensor_at(load, *next);
        status = add_file(&open, tensor->file, &fd);
        if (fd < 0)
            break;
        ranges[count++] =
            (devbuf_file_range){.dst = buffers[*next], .fd = fd, .file_offset = tensor->offset, .size = tensor->bytes};
        bytes += tensor->bytes;
    }
    const devbuf_load_options options = {
        .struct_size = sizeof options,
        .on_progress = load->options.on_progress ? forward_progress : NULL,
        .user = load,
        .file_flags = load->model->exceeds_page_cache ? DEVBUF_FILE_DIRECT : load->options.file_flags,
    };
    if (status == DEVBUF_OK)
        status = devbuf_load(ranges, count, &options);
    load->done_bytes += bytes;
    for (size_t i = 0; i < open.count; i++) {
        const devbuf_status change =
            dvb_in_file(dvb_model_file_return(&open.borrowed[i], DEVBUF_OK), open.files[i]->path);
        status = change == DEVBUF_OK ? status : change;
    }
    return status;
}

static devbuf_status copy_from_holder(job *load, devbuf_buffer *const *buffers)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = tensor_at(load, i);
        devbuf_buffer *source = NULL;
        status = dvb_held_view(load->model->held, devbuf_buffer_device(buffers[i]), index_at(load, i), tensor->bytes,
                               &source);
        if (status == DEVBUF_OK)
            status = devbuf_buffer_copy(buffers[i], 0, source, 0, tensor->bytes);
        devbuf_buffer_release(source);
        status = dvb_in_tensor(status, tensor->name);
        if (status == DEVBUF_OK && load->options.on_progress && !forward_progress(load, tensor->bytes, tensor->bytes))
            status = devbuf_fail(DEVBUF_ERR_CANCELLED, "the load was cancelled by its progress callback");
        load->done_bytes += tensor->bytes;
    }
    return status;
}

static devbuf_status read_tensors(job *load, devbuf_buffer *const *buffers)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++)
        status = dvb_in_tensor(dvb_check_buffer(tensor_at(load, i), buffers[i]), tensor_at(load, i)->name);
    if (status != DEVBUF_OK)
        return status;
    if (load->model->held)
        return copy_from_holder(load, buffers);
    devbuf_file_range *ranges = calloc(load->count + 1, sizeof *ranges);
    if (!ranges)
        return dvb_fail_host_memory();
    size_t next = 0;
    do
        status = read_batch(load, buffers, ranges, &next);
    while (status == DEVBUF_OK && next < load->count);
    free(ranges);
    return status;
}

/* Adds the model's total size to the device's message, which knows only of the block that failed. */
static devbuf_status fail_to_allocate(devbuf_status status, const job *load, size_t first)
{
    uint64_t placed = 0;
    for (size_t i = 0; i < first; i++)
        placed += tensor_at(load, i)->bytes;
    return devbuf_fail(status, "the tensors need %s; after %s, allocating from \"%.200s\" on: %s",
                       devbuf_size_format(load->total_bytes).text, devbuf_size_format(placed).text,
                       tensor_at(load, first)->name, devbuf_last_error());
}

/* Allocates one block for as many tensors from *next on as fit in `limit` bytes, or for one that is larger. */
static devbuf_status allocate_block(const job *load, devbuf_device *device, uint64_t alignment, uint64_t limit,
                                    size_t *next, devbuf_buffer **out)
{
    size_t end = *next + 1;
    uint64_t size = tensor_at(load, *next)->bytes;
    for (; end < load->count && dvb_round_up(size, alignment) + tensor_at(load, end)->bytes <= limit; end++)
        size = dvb_round_up(size, alignment) + tensor_at(load, end)->bytes;

    devbuf_buffer *block = NULL;
    devbuf_buffer_options options = {.struct_size = sizeof options, .alignment = alignment};
    devbuf_status status = devbuf_buffer_alloc(device, size, &options, &block);
    if (status != DEVBUF_OK)
        return fail_to_allocate(status, load, *next);
    for (uint64_t offset = 0; *next < end && status == DEVBUF_OK; ++*next) {
        uint64_t bytes = tensor_at(load, *next)->bytes;
        status = devbuf_buffer_view(block, offset, bytes, &out[*next]);
        offset = dvb_round_up(offset + bytes, alignment);
    }
    devbuf_buffer_release(block);
    return status;
}

static devbuf_status allocate(const job *load, devbuf_device *device, devbuf_buffer **out)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_status status = devbuf_device_get_info(device, &info);
    uint64_t alignment = dvb_max(MIN_ALIGNMENT, dvb_max(info.alignment, load->options.alignment));
    /* Half the device's limit leaves the core room to align a block. */
    uint64_t limit = info.max_alloc_bytes / 2;
    if (limit == 0 || limit > BLOCK_BYTES)
        limit = BLOCK_BYTES;
    for (size_t next = 0; next < load->count && status == DEVBUF_OK;)
        status = allocate_block(load, device, alignment, limit, &next, out);
    return status;
}

devbuf_status devbuf_weights_load(const devbuf_weights *weights, devbuf_device *device, const size_t *indices,
                                  size_t count, const devbuf_weights_options *options, devbuf_buffer **out)
{
    for (size_t i = 0; out && i < count; i++)
        out[i] = NULL;
    if (!weights || !device || (!out && count > 0))
        return devbuf_fail(DEVBUF_ERR_INVALID, "loading weights: the model, the device or the output is NULL");

    job load = {.model = weights, .indices = indices, .count = count};
    devbuf_status status = check_job(&load, options);
    if (status == DEVBUF_OK)
        status = allocate(&load, device, out);
    if (status == DEVBUF_OK)
        status = read_tensors(&load, out);
    for (size_t i = 0; status != DEVBUF_OK && i < count; i++) {
        devbuf_buffer_release(out[i]);
        out[i] = NULL;
    }
    return status;
}

devbuf_status devbuf_weights_load_into(const devbuf_weights *weights, devbuf_buffer *const *buffers,
                                       const size_t *indices, size_t count, const devbuf_weights_options *options)
{
    if (!weights || (!buffers && count > 0))
        return devbuf_fail(DEVBUF_ERR_INVALID, "loading weights: the model or the list of buffers is NULL");
    job load = {.model = weights, .indices = indices, .count = count};
    devbuf_status status = check_job(&load, options);
    return status == DEVBUF_OK ? read_tensors(&load, buffers) : status;
}
