/* devbuf_weights_save: checks the tensors by the reader's own rules, then writes a header and their bytes. */
#include "atomic_file.h"
#include "json_parser.h"
#include "model.h"
#include "options.h"
#include "support/sized.h"
#include "support/units.h"

#include <devbuf/size.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* The data starts on a page, so that it can be written, read and mapped in whole pages. */
#define DATA_ALIGNMENT 4096

/* Progress is reported, and a cancellation noticed, after at most this much. */
#define STEP_BYTES (64 * DVB_MIB)

typedef struct job {
    devbuf_weights *model; /* the tensors in the caller's order, with no file */
    devbuf_buffer *const *buffers;
    devbuf_weights_options options;
    char *header; /* with its length and padding */
    size_t header_bytes;
    uint64_t data_bytes, done_bytes;
} job;

static devbuf_status add_tensor(job *save, const devbuf_tensor_info *info, const devbuf_buffer *buffer)
{
    if (!info->dtype || (info->rank > 0 && !info->shape))
        return devbuf_fail(DEVBUF_ERR_INVALID, "its type or its shape is NULL");
    if (strcmp(info->name, "__metadata__") == 0)
        return devbuf_fail(DEVBUF_ERR_INVALID, "safetensors reserves this name");
    dvb_record record = {.name = info->name, .dtype = dvb_dtype_of_safetensors(info->dtype), .rank = info->rank};
    if (!record.dtype)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "safetensors has no type \"%.64s\"", info->dtype);
    devbuf_status status = dvb_check_rank(info->rank);
    for (uint32_t i = 0; i < info->rank && status == DEVBUF_OK; i++)
        if ((record.shape[i] = info->shape[i]) < 0)
            status = devbuf_fail(DEVBUF_ERR_INVALID, "a dimension is negative");
    if (status == DEVBUF_OK)
        status = dvb_model_add_tensor(save->model, NULL, &record);
    return status == DEVBUF_OK ? dvb_check_buffer(save->model->tensors[save->model->count - 1], buffer) : status;
}

static devbuf_status add_tensors(job *save, const devbuf_tensor_info *infos, size_t count)
{
    /* The caller's struct may be larger than this release's, so its size gives the array's stride. */
    const size_t min_size = offsetof(devbuf_tensor_info, file_offset) + sizeof(uint64_t);
    const size_t stride = count > 0 ? infos->struct_size : min_size;
    if (stride < min_size || stride % _Alignof(devbuf_tensor_info))
        return devbuf_fail(DEVBUF_ERR_INVALID, "struct_size is %zu: set it to sizeof(devbuf_tensor_info)", stride);
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < count && status == DEVBUF_OK; i++) {
        const devbuf_tensor_info *info = (const void *)((const char *)infos + i * stride);
        if (!info->name)
            return devbuf_fail(DEVBUF_ERR_INVALID, "the name of tensor %zu is NULL", i);
        status = dvb_in_tensor(add_tensor(save, info, save->buffers[i]), info->name);
    }
    if (status == DEVBUF_OK)
        status = dvb_model_finish(save->model);
    /* What would be a broken file to the reader is a bad argument here. */
    return status == DEVBUF_ERR_FORMAT ? devbuf_fail(DEVBUF_ERR_INVALID, "%s", devbuf_last_error()) : status;
}

/* Wider types come first, as the reference writer has them, so that every element is aligned in the file. */
static devbuf_status place_tensors(job *save)
{
    for (unsigned width = 8; width > 0; width /= 2) {
        for (size_t i = 0; i < save->model->count; i++) {
            dvb_tensor *tensor = save->model->tensors[i];
            if (dvb_max(tensor->dtype->dlpack_type.bits / 8U, 1) != width)
                continue;
            if (tensor->bytes > DVB_MAX_SIZE - save->data_bytes)
                return devbuf_fail(DEVBUF_ERR_INVALID, "the tensors are too large for one file");
            tensor->offset = save->data_bytes;
            save->data_bytes += tensor->bytes;
        }
    }
    return DEVBUF_OK;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static devbuf_status check_metadata(const char *const *metadata)
{
    size_t count = 0;
    for (; metadata && metadata[2 * count]; count++)
        if (!metadata[2 * count + 1])
            return devbuf_fail(DEVBUF_ERR_INVALID, "the metadata key \"%.200s\" has no value", metadata[2 * count]);
    const char **keys = calloc(count + 1, sizeof *keys);
    if (!keys)
        return dvb_fail_host_memory();
    for (size_t i = 0; i < count; i++)
        keys[i] = metadata[2 * i];
    qsort(keys, count, sizeof *keys, compare_texts);
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 1; i < count && status == DEVBUF_OK; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            status = devbuf_fail(DEVBUF_ERR_INVALID, "duplicate metadata key \"%.200s\"", keys[i]);
    free(keys);
    return status;
}

static devbuf_status check_header_size(uint64_t size)
{
    if (size <= DEVBUF_WEIGHTS_MAX_HEADER_BYTES)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_INVALID, "the header would be past the limit of %d bytes",
                       DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
}

static devbuf_status print_string(FILE *header, const char *before, const char *text)
{
    const devbuf_status status = check_header_size((uint64_t)ftello(header) + strlen(text));
    fputs(before, header);
    if (status != DEVBUF_OK || dvb_json_write_string(header, text))
        return status;
    return devbuf_fail(DEVBUF_ERR_INVALID, "the text \"%.200s\" is not UTF-8", text);
}

static devbuf_status print_object(FILE *header, const devbuf_weights *model, const char *const *metadata)
{
    const bool has_metadata = metadata && *metadata;
    devbuf_status status = DEVBUF_OK;
    fputs(has_metadata ? "{\"__metadata__\":{" : "{", header);
    for (size_t i = 0; has_metadata && metadata[i] && status == DEVBUF_OK; i++)
        status = print_string(header, i % 2 ? ":" : i ? "," : "", metadata[i]);
    fputs(has_metadata ? "}" : "", header);
    for (size_t i = 0; i < model->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = model->tensors[i];
        status = print_string(header, i || has_metadata ? "," : "", tensor->name);
        fprintf(header, ":{\"dtype\":\"%s\",\"shape\":[", tensor->dtype->name);
        for (uint32_t axis = 0; axis < tensor->rank; axis++)
            fprintf(header, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
        fprintf(header, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", tensor->offset,
                tensor->offset + tensor->bytes);
    }
    fputs("}", header);
    return status;
}

static devbuf_status make_header(job *save, const char *const *metadata)
{
    FILE *header = open_memstream(&save->header, &save->header_bytes);
    if (!header)
        return dvb_fail_host_memory();
    uint64_t length = 0;
    fwrite(&length, sizeof length, 1, header);
    const devbuf_status status = print_object(header, save->model, metadata);
    const uint64_t used = (uint64_t)ftello(header);
    fprintf(header, "%*s", (int)(dvb_round_up(used, DATA_ALIGNMENT) - used), "");
    const bool has_failed = ferror(header);
    if (fclose(header) != 0 || has_failed || !save->header)
        return dvb_fail_host_memory();
    length = htole64(save->header_bytes - sizeof length);
    memcpy(save->header, &length, sizeof length);
    return status == DEVBUF_OK ? check_header_size(save->header_bytes - sizeof length) : status;
}

static devbuf_status report(const job *save)
{
    if (!save->options.on_progress || save->options.on_progress(save->options.user, save->done_bytes, save->data_bytes))
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_CANCELLED, "the save was cancelled after %s of %s",
                       devbuf_size_format(save->done_bytes).text, devbuf_size_format(save->data_bytes).text);
}

static devbuf_status write_header(const job *save, int fd)
{
    for (size_t done = 0; done < save->header_bytes;) {
        const ssize_t written = write(fd, save->header + done, save->header_bytes - done);
        if (written < 0 && errno != EINTR)
            return dvb_fail_errno("write it");
        done += written > 0 ? (size_t)written : 0;
    }
    return DEVBUF_OK;
}

static devbuf_status write_tensor(job *save, devbuf_buffer *data, const dvb_tensor *tensor, devbuf_buffer *source)
{
    devbuf_status status = DEVBUF_OK;
    for (uint64_t done = 0; done < tensor->bytes && status == DEVBUF_OK; done += STEP_BYTES) {
        const uint64_t size = dvb_min(tensor->bytes - done, STEP_BYTES);
        status = dvb_in_tensor(devbuf_buffer_copy(data, tensor->offset + done, source, done, size), tensor->name);
        save->done_bytes += size;
        if (status == DEVBUF_OK)
            status = report(save);
    }
    return status;
}

static devbuf_status write_data(job *save, int fd)
{
    const uint32_t flags = DEVBUF_FILE_WRITABLE | (uint32_t)save->options.file_flags;
    devbuf_buffer *data = NULL;
    devbuf_status status = save->data_bytes == 0 ? report(save) : DEVBUF_OK;
    for (size_t i = 0; i < save->model->count && status == DEVBUF_OK; i++) {
        /* The file buffer belongs to the source's device, so the sources may even be of different environments. */
        devbuf_device *device = devbuf_buffer_device(save->buffers[i]);
        if (!data || devbuf_buffer_device(data) != device) {
            devbuf_buffer_release(data);
            data = NULL;
            status = devbuf_buffer_from_file(device, fd, save->header_bytes, save->data_bytes, flags, &data);
        }
        if (status == DEVBUF_OK)
            status = write_tensor(save, data, save->model->tensors[i], save->buffers[i]);
    }
    devbuf_buffer_release(data);
    return status;
}

static devbuf_status write_file(job *save, const char *path)
{
    dvb_atomic_file file;
    devbuf_status status = dvb_atomic_file_begin(&file, path, save->header_bytes + save->data_bytes);
    if (status == DEVBUF_OK)
        status = write_header(save, file.fd);
    if (status == DEVBUF_OK)
        status = write_data(save, file.fd);
    return dvb_atomic_file_end(&file, status);
}

devbuf_status devbuf_weights_save(const char *path, const devbuf_tensor_info *infos, devbuf_buffer *const *buffers,
                                  size_t count, const char *const *metadata, const devbuf_weights_options *options)
{
    if (!path || !path[0] || (count > 0 && (!infos || !buffers)))
        return devbuf_fail(DEVBUF_ERR_INVALID, "saving weights: the path is empty or NULL, or a list is NULL");
    job save = {.buffers = buffers};
    devbuf_status status = dvb_options_import(&save.options, options);
    if (status == DEVBUF_OK)
        status = dvb_model_create(&save.model);
    if (status == DEVBUF_OK)
        status = add_tensors(&save, infos, count);
    if (status == DEVBUF_OK)
        status = place_tensors(&save);
    if (status == DEVBUF_OK)
        status = check_metadata(metadata);
    if (status == DEVBUF_OK)
        status = make_header(&save, metadata);
    if (status == DEVBUF_OK)
        status = write_file(&save, path);
    free(save.header);
    devbuf_weights_release(save.model);
    return dvb_in_file(status, path);
}
