#include "model.h"

#include "support/sized.h"

#include <inttypes.h>
#include <stdlib.h>

/* A model of a few files keeps them all open, however few descriptors the process has left. */
enum { MIN_OPEN_FILES = 16 };

devbuf_status dvb_model_create(devbuf_weights **out)
{
    devbuf_weights *model = *out = calloc(1, sizeof *model);
    if (!model)
        return dvb_fail_host_memory();
    atomic_init(&model->references, 1);
    model->metadata = dvb_metadata_create();
    model->file_buffers = dvb_file_buffers_create();
    if (model->metadata && model->file_buffers)
        return DEVBUF_OK;
    devbuf_weights_release(model);
    *out = NULL;
    return dvb_fail_host_memory();
}

devbuf_status dvb_model_add_file(devbuf_weights *model, const char *path, const dvb_model_file **out)
{
    if (model->file_count > MIN_OPEN_FILES)
        dvb_model_file_park_if_short(DVB_ITEM(model->files.last, dvb_model_file, link));
    dvb_model_file *file = NULL;
    devbuf_status status = dvb_model_file_open(path, &file);
    if (status != DEVBUF_OK)
        return status;
    dvb_list_append(&model->files, &file->link);
    model->file_count++;
    *out = file;
    return dvb_model_file_identify(file);
}

devbuf_status dvb_model_check_room(const devbuf_weights *model, uint64_t more)
{
    if (more <= DEVBUF_WEIGHTS_MAX_TENSORS - model->count)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "the tensor count is past the limit of %d", DEVBUF_WEIGHTS_MAX_TENSORS);
}

devbuf_status dvb_check_rank(uint64_t rank)
{
    if (rank <= DEVBUF_MAX_RANK)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "it has %" PRIu64 " dimensions, past the limit of %d", rank, DEVBUF_MAX_RANK);
}

static devbuf_status size_of(const dvb_record *record, uint64_t *out)
{
    const dvb_dtype *dtype = record->dtype;
    int64_t elements = 1, bytes = 0;
    bool overflows = false;
    for (uint32_t i = 0; i < record->rank; i++)
        overflows |= __builtin_mul_overflow(elements, record->shape[i], &elements);
    if (overflows || __builtin_mul_overflow(elements / dtype->block_length, dtype->block_bytes, &bytes))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its shape overflows 64 bits");
    if (elements % dtype->block_length)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "%" PRId64 " elements of %s are not a whole number of bytes", elements,
                           dtype->name);
    *out = (uint64_t)bytes;
    return DEVBUF_OK;
}

static devbuf_status make_room(devbuf_weights *model)
{
    if (model->count == model->capacity) {
        size_t capacity = model->capacity ? 2 * model->capacity : 256;
        dvb_tensor **tensors = realloc(model->tensors, capacity * sizeof *tensors);
        if (!tensors)
            return dvb_fail_host_memory();
        model->tensors = tensors;
        model->capacity = capacity;
    }
    return dvb_model_check_room(model, 1);
}

devbuf_status dvb_model_add_tensor(devbuf_weights *model, const dvb_model_file *file, const dvb_record *record)
{
    size_t name_size = strlen(record->name) + 1, shape_size = record->rank * sizeof(int64_t);
    if (name_size - 1 > DEVBUF_WEIGHTS_MAX_NAME_BYTES)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its name is past the limit of %d bytes", DEVBUF_WEIGHTS_MAX_NAME_BYTES);
    uint64_t bytes = 0;
    devbuf_status status = size_of(record, &bytes);
    if (status == DEVBUF_OK)
        status = make_room(model);
    if (status != DEVBUF_OK)
        return status;

    dvb_tensor *tensor = malloc(sizeof *tensor + shape_size + name_size);
    if (!tensor)
        return dvb_fail_host_memory();
    *tensor = (dvb_tensor){
        .dtype = record->dtype, .file = file, .offset = record->offset, .bytes = bytes, .rank = record->rank};
    memcpy(tensor->shape, record->shape, shape_size);
    tensor->name = memcpy(tensor->shape + record->rank, record->name, name_size);
    model->tensors[model->count++] = tensor;
    return DEVBUF_OK;
}

static int compare_places(const void *left, const void *right)
{
    const dvb_tensor *a = *(dvb_tensor *const *)left, *b = *(dvb_tensor *const *)right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

devbuf_status dvb_model_place(devbuf_weights *model, size_t first, uint64_t table_start, uint64_t data_start)
{
    dvb_model_file_take_fingerprint(DVB_ITEM(model->files.last, dvb_model_file, link), table_start, data_start);
    if (model->count > first)
        qsort(model->tensors + first, model->count - first, sizeof *model->tensors, compare_places);
    for (size_t i = first; i < model->count; i++) {
        dvb_tensor *tensor = model->tensors[i];
        if (__builtin_add_overflow(tensor->offset, data_start, &tensor->offset) ||
            tensor->bytes > UINT64_MAX - tensor->offset)
            return dvb_in_tensor(devbuf_fail(DEVBUF_ERR_FORMAT, "its offset overflows 64 bits"), tensor->name);
    }
    return DEVBUF_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const dvb_named *)a)->name, ((const dvb_named *)b)->name);
}

devbuf_status dvb_model_finish(devbuf_weights *model)
{
    dvb_named *by_name = model->by_name = calloc(model->count + 1, sizeof *by_name);
    if (!by_name)
        return dvb_fail_host_memory();
    for (size_t i = 0; i < model->count; i++)
        by_name[i] = (dvb_named){.name = model->tensors[i]->name, .index = i};
    qsort(by_name, model->count, sizeof *by_name, compare_names);
    for (size_t i = 1; i < model->count; i++)
        if (compare_names(&by_name[i - 1], &by_name[i]) == 0)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate tensor name \"%.200s\"", by_name[i].name);
    return DEVBUF_OK;
}

void dvb_model_clear(devbuf_weights *model)
{
    while (model->count > 0)
        free(model->tensors[--model->count]);
    while (model->files.first)
        dvb_model_file_close(DVB_ITEM(dvb_list_pop(&model->files), dvb_model_file, link));
    model->file_count = 0;
}

devbuf_weights *devbuf_weights_retain(devbuf_weights *weights)
{
    if (weights)
        atomic_fetch_add_explicit(&weights->references, 1, memory_order_relaxed);
    return weights;
}

void devbuf_weights_release(devbuf_weights *weights)
{
    if (!weights || atomic_fetch_sub_explicit(&weights->references, 1, memory_order_acq_rel) != 1)
        return;
    dvb_held_destroy(weights->held);
    dvb_file_buffers_destroy(weights->file_buffers);
    dvb_metadata_destroy(weights->metadata);
    dvb_model_clear(weights);
    free(weights->tensors);
    free(weights->by_name);
    free(weights);
}

size_t devbuf_weights_tensor_count(const devbuf_weights *weights)
{
    return weights ? weights->count : 0;
}

const dvb_tensor *dvb_model_tensor(const devbuf_weights *model, size_t index)
{
    if (index < model->count)
        return model->tensors[index];
    devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no tensor %zu: the model has %zu", index, model->count);
    return NULL;
}

devbuf_status dvb_check_buffer(const dvb_tensor *tensor, const devbuf_buffer *buffer)
{
    if (!buffer)
        return devbuf_fail(DEVBUF_ERR_INVALID, "its buffer is NULL");
    if (devbuf_buffer_size(buffer) < tensor->bytes)
        return devbuf_fail(DEVBUF_ERR_RANGE, "it has %" PRIu64 " bytes, and its buffer only %" PRIu64, tensor->bytes,
                           devbuf_buffer_size(buffer));
    return DEVBUF_OK;
}

devbuf_status devbuf_weights_get_tensor(const devbuf_weights *weights, size_t index, devbuf_tensor_info *out)
{
    if (!weights || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "describing a tensor: the model or the output is NULL");
    const dvb_tensor *tensor = dvb_model_tensor(weights, index);
    if (!tensor)
        return DEVBUF_ERR_NOT_FOUND;
    devbuf_tensor_info info = {
        .struct_size = sizeof info,
        .name = tensor->name,
        .dtype = tensor->dtype->name,
        .shape = tensor->shape,
        .rank = tensor->rank,
        .ggml_type = tensor->dtype->ggml_type,
        .dlpack_type = tensor->dtype->dlpack_type,
        .bytes = tensor->bytes,
        .file = tensor->file->path,
        .file_offset = tensor->offset,
    };
    return dvb_struct_export(out, &info, sizeof info, "devbuf_tensor_info");
}

devbuf_status devbuf_weights_find(const devbuf_weights *weights, const char *name, size_t *out)
{
    if (!weights || !name || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "finding a tensor: the model, the name or the output is NULL");
    dvb_named wanted = {.name = name};
    const dvb_named *found = bsearch(&wanted, weights->by_name, weights->count, sizeof wanted, compare_names);
    *out = found ? found->index : SIZE_MAX;
    return found ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no tensor \"%.200s\" in the model", name);
}

devbuf_status devbuf_weights_get_key(const devbuf_weights *weights, size_t index, const char **out)
{
    if (out)
        *out = NULL;
    if (!weights || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "getting a metadata key: the model or the output is NULL");
    return dvb_metadata_key(weights->metadata, &weights->files, index, out);
}

devbuf_status devbuf_weights_get_value(const devbuf_weights *weights, const char *key, devbuf_value *out)
{
    if (!weights || !key || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "getting a metadata value: the model, the key or the output is NULL");
    return dvb_metadata_value(weights->metadata, &weights->files, key, out);
}
