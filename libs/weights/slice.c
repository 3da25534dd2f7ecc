/* Reading a tensor, or a part of it, with the core's own copies: its file buffer, and the rows of a slice. */
#include "model.h"
#include "options.h"

#include <inttypes.h>

devbuf_status devbuf_weights_file_buffer(const devbuf_weights *weights, devbuf_device *device, size_t index,
                                         uint32_t file_flags, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!weights || !device || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "making a file buffer: the model, the device or the output is NULL");
    const dvb_tensor *tensor = dvb_model_tensor(weights, index);
    if (!tensor)
        return DEVBUF_ERR_NOT_FOUND;
    if (weights->held)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "a holder's model has no files: use devbuf_weights_attach");
    devbuf_buffer *whole = NULL;
    devbuf_status status = dvb_check_file_flags(file_flags);
    if (status == DEVBUF_OK)
        status = dvb_in_file(dvb_file_buffers_get(weights->file_buffers, tensor->file, device, file_flags, &whole),
                             tensor->file->path);
    /* An empty tensor's offset may lie past the file's end. */
    if (status == DEVBUF_OK)
        status = devbuf_buffer_view(whole, dvb_min(tensor->offset, tensor->file->size), tensor->bytes, out);
    devbuf_buffer_release(whole);
    return status;
}

static uint64_t product(const int64_t *shape, uint32_t begin, uint32_t end)
{
    uint64_t result = 1;
    for (uint32_t i = begin; i < end; i++)
        result *= (uint64_t)shape[i];
    return result;
}

static devbuf_status slice_tensor(const dvb_tensor *tensor, uint32_t dimension, uint64_t start, uint64_t count,
                                  uint64_t *offset, devbuf_rows *rows)
{
    if (dimension >= tensor->rank)
        return devbuf_fail(DEVBUF_ERR_INVALID, "no dimension %" PRIu32 ": it has %" PRIu32, dimension, tensor->rank);
    const uint64_t length = (uint64_t)tensor->shape[dimension];
    if (start > length || count > length - start)
        return devbuf_fail(DEVBUF_ERR_RANGE,
                           "%" PRIu64 " entries from %" PRIu64 " are outside dimension %" PRIu32 ", which has %" PRIu64,
                           count, start, dimension, length);
    if (tensor->bytes == 0 || count == 0)
        return DEVBUF_OK;

    /* The tensor is `outer` rows of `length` entries, and an entry is `inner` elements. */
    const uint64_t inner = product(tensor->shape, dimension + 1, tensor->rank);
    const uint64_t outer = product(tensor->shape, 0, dimension);
    const uint64_t block = tensor->dtype->block_length, block_bytes = tensor->dtype->block_bytes;
    if (count == length && length * inner % block) {
        /* Rows of a type smaller than a byte need not start on one, but the whole tensor does. */
        *rows =
            (devbuf_rows){.width = tensor->bytes, .count = 1, .dst_pitch = tensor->bytes, .src_pitch = tensor->bytes};
        return DEVBUF_OK;
    }
    if (start * inner % block || count * inner % block || length * inner % block)
        return devbuf_fail(DEVBUF_ERR_INVALID,
                           "%" PRIu64 " entries from %" PRIu64 " of dimension %" PRIu32
                           " would cut a %s: %s stores %" PRIu64 " elements together",
                           count, start, dimension, dvb_dtype_is_quantised(tensor->dtype) ? "block" : "byte",
                           tensor->dtype->name, block);
    const uint64_t width = count * inner / block * block_bytes;
    *offset = start * inner / block * block_bytes;
    *rows = (devbuf_rows){.width = width, .count = outer, .dst_pitch = width, .src_pitch = tensor->bytes / outer};
    return DEVBUF_OK;
}

devbuf_status devbuf_weights_slice(const devbuf_weights *weights, size_t index, uint32_t dimension, uint64_t start,
                                   uint64_t count, uint64_t *offset, devbuf_rows *rows)
{
    if (!weights || !offset || !rows)
        return devbuf_fail(DEVBUF_ERR_INVALID, "slicing a tensor: the model or an output is NULL");
    *offset = 0;
    *rows = (devbuf_rows){0};
    const dvb_tensor *tensor = dvb_model_tensor(weights, index);
    if (!tensor)
        return DEVBUF_ERR_NOT_FOUND;
    return dvb_in_tensor(slice_tensor(tensor, dimension, start, count, offset, rows), tensor->name);
}
