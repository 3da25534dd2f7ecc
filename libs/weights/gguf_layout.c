#include "gguf_layout.h"

#include "support/units.h"

#include <inttypes.h>

/* Above the number of every type that dtype.c knows. */
enum { MAX_TYPES = 256 };

typedef struct layout {
    const dvb_model_file *file;
    uint64_t alignment;
    bool fits[MAX_TYPES]; /* a tensor of this type ends exactly where the next one starts, which confirms its size */
} layout;

static uint64_t end_of(const dvb_tensor *tensor)
{
    return tensor->offset + tensor->bytes;
}

static bool size_is_in_doubt(const layout *data, const dvb_tensor *tensor)
{
    return dvb_dtype_is_quantised(tensor->dtype) && !data->fits[(uint8_t)tensor->dtype->ggml_type];
}

/* Adds to the last error that the file's writer may give the tensor's type another size. */
static devbuf_status blame_type(devbuf_status status, const dvb_tensor *tensor)
{
    const dvb_dtype *dtype = tensor->dtype;
    if (!dvb_dtype_is_quantised(dtype))
        return status;
    return devbuf_fail(status,
                       "%s (In ggml, type %d is %s, with %d bytes for %d elements. This file may come from a fork or "
                       "a writer that gives it another size.)",
                       devbuf_last_error(), dtype->ggml_type, dtype->name, dtype->block_bytes, dtype->block_length);
}

/* Fails unless the bytes from the tensor's end up to `end` are zero. What is left of a tensor shows at the start of a
 * gap, so a huge gap is not read to its end. */
static devbuf_status check_zeros(const layout *data, const dvb_tensor *tensor, uint64_t end)
{
    const uint64_t start = end_of(tensor), size = dvb_min(end - start, dvb_max(tensor->bytes, DVB_MIB));
    unsigned char bytes[16 * DVB_KIB];
    for (uint64_t done = 0; done < size; done += sizeof bytes) {
        const size_t amount = (size_t)dvb_min(size - done, sizeof bytes);
        const devbuf_status status = dvb_model_file_read(bytes, data->file, start + done, amount);
        if (status != DEVBUF_OK)
            return status;
        if (bytes[0] == 0 && memcmp(bytes, bytes + 1, amount - 1) == 0)
            continue;
        devbuf_fail(DEVBUF_ERR_FORMAT,
                    "its type and shape make %" PRIu64 " bytes, but the %" PRIu64
                    " after them are not zero padding, so it would be cut short",
                    tensor->bytes, end - start);
        return dvb_in_tensor(blame_type(DEVBUF_ERR_FORMAT, tensor), tensor->name);
    }
    return DEVBUF_OK;
}

/* `next` is the next tensor that has any bytes, or NULL. ggml ignores the bytes that only align the next tensor, and
 * those after the last one, so those may be anything unless they could be the rest of this tensor. */
static devbuf_status check_gap(const layout *data, const dvb_tensor *tensor, const dvb_tensor *next)
{
    const bool is_ignored = !next || next->offset - end_of(tensor) < data->alignment;
    if (is_ignored && !size_is_in_doubt(data, tensor))
        return DEVBUF_OK;
    return check_zeros(data, tensor, next ? next->offset : data->file->size);
}

devbuf_status dvb_gguf_check_layout(const devbuf_weights *model, const dvb_model_file *file, size_t first,
                                    uint64_t alignment)
{
    layout data = {.file = file, .alignment = alignment};
    /* An empty tensor may lie past the file's end, in padding that was left out, so it never counts as the last. */
    const dvb_tensor *last = NULL;
    for (size_t i = first; i < model->count; i++) {
        const dvb_tensor *tensor = model->tensors[i];
        if (last && tensor->offset < end_of(last)) {
            devbuf_fail(DEVBUF_ERR_FORMAT, "its %" PRIu64 " bytes overlap those of \"%.200s\"", last->bytes,
                        tensor->name);
            return dvb_in_tensor(blame_type(DEVBUF_ERR_FORMAT, last), last->name);
        }
        if (last && tensor->offset == end_of(last))
            data.fits[(uint8_t)last->dtype->ggml_type] = true;
        last = tensor->bytes > 0 ? tensor : last;
    }
    if (last && end_of(last) > file->size) {
        const devbuf_status status = dvb_model_file_truncated(file, "its tensors", end_of(last));
        return last->offset < file->size && size_is_in_doubt(&data, last) ? blame_type(status, last) : status;
    }

    devbuf_status status = DEVBUF_OK;
    const dvb_tensor *previous = NULL;
    for (size_t i = first; i < model->count && status == DEVBUF_OK; i++) {
        if (model->tensors[i]->bytes == 0)
            continue;
        if (previous)
            status = check_gap(&data, previous, model->tensors[i]);
        previous = model->tensors[i];
    }
    return status == DEVBUF_OK && last ? check_gap(&data, last, NULL) : status;
}
