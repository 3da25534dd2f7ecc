/* Allocates buffers for tensors, and fills them with one call of devbuf_load. */
#include "model.h"
#include "support/sized.h"
#include "support/units.h"

#include <devbuf/size.h>
#include <inttypes.h>
#include <stdlib.h>

/* Tensors share allocations of up to this size: few enough calls to the driver, each small enough to find room. */
#define BLOCK_BYTES (256 * DVB_MIB)
#define MIN_ALIGNMENT 256
#define MAX_ALIGNMENT DVB_GIB

typedef struct job {
    const devbuf_weights *model;
    const size_t *indices;
    size_t count;
    devbuf_weights_options options;
} job;

static size_t index_at(const job *load, size_t i)
{
    return load->indices ? load->indices[i] : i;
}

static const dvb_tensor *tensor_at(const job *load, size_t i)
{
    return load->model->tensors[index_at(load, i)];
}

static devbuf_status check_job(job *load, const devbuf_weights_options *options)
{
    devbuf_status status = dvb_struct_import(&load->options, sizeof load->options, options, "devbuf_weights_options");
    if (status != DEVBUF_OK)
        return status;
    uint64_t alignment = load->options.alignment;
    if ((alignment && !dvb_is_power_of_two(alignment)) || alignment > MAX_ALIGNMENT)
        return devbuf_fail(DEVBUF_ERR_INVALID, "the alignment %" PRIu64 " is not a power of two up to 1 GiB",
                           alignment);
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = dvb_model_tensor(load->model, index_at(load, i));
        if (!tensor)
            return DEVBUF_ERR_NOT_FOUND;
        if (i == 0 || tensor->file != tensor_at(load, i - 1)->file)
            status = dvb_in_file(dvb_file_check_size(tensor->file), tensor->file->path);
    }
    return status;
}

static devbuf_status check_destination(const devbuf_buffer *buffer, const dvb_tensor *tensor)
{
    if (!buffer)
        return devbuf_fail(DEVBUF_ERR_INVALID, "its buffer is NULL");
    if (devbuf_buffer_size(buffer) < tensor->bytes)
        return devbuf_fail(DEVBUF_ERR_RANGE, "it has %" PRIu64 " bytes, and its buffer only %" PRIu64, tensor->bytes,
                           devbuf_buffer_size(buffer));
    return DEVBUF_OK;
}

static devbuf_status read_tensors(const job *load, devbuf_buffer *const *buffers)
{
    devbuf_file_range *ranges = calloc(load->count + 1, sizeof *ranges);
    if (!ranges)
        return dvb_fail_host_memory();
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < load->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = tensor_at(load, i);
        status = dvb_in_tensor(check_destination(buffers[i], tensor), tensor->name);
        ranges[i] = (devbuf_file_range){
            .dst = buffers[i], .fd = tensor->file->fd, .file_offset = tensor->offset, .size = tensor->bytes};
    }
    devbuf_load_options options = {
        .struct_size = sizeof options, .on_progress = load->options.on_progress, .user = load->options.user};
    if (status == DEVBUF_OK)
        status = devbuf_load(ranges, load->count, &options);
    free(ranges);
    return status;
}

/* Adds the model's total size to the device's message, which knows only of the block that failed. */
static devbuf_status fail_to_allocate(devbuf_status status, const job *load, size_t first)
{
    uint64_t placed = 0, total = 0;
    for (size_t i = 0; i < load->count; i++) {
        total += tensor_at(load, i)->bytes;
        placed = i < first ? total : placed;
    }
    return devbuf_fail(status, "the tensors need %s; after %s, allocating from \"%.200s\" on: %s",
                       devbuf_size_format(total).text, devbuf_size_format(placed).text, tensor_at(load, first)->name,
                       devbuf_last_error());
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
