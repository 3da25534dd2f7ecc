/* A safetensors header is an object with a record for each tensor, and optionally metadata:
 *
 *     {"__metadata__": {"format": "pt"}, "NAME": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}
 */
#include "safetensors.h"

#include "json.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_RECORD_BYTES = 64 * 1024 };

/* The depths of the JSON values. The items of a field lie deeper. */
enum { RECORD_DEPTH = 1, FIELD_DEPTH = 2 };

typedef enum field { FIELD_DTYPE, FIELD_SHAPE, FIELD_OFFSETS, FIELD_OTHER } field;

static const char *const field_names[] = {
    [FIELD_DTYPE] = "dtype", [FIELD_SHAPE] = "shape", [FIELD_OFFSETS] = "data_offsets"};

/* What has been read of one tensor's record. */
typedef struct partial_record {
    dvb_record record; /* its rank counts every item of "shape", even those past the limit */
    size_t start;      /* the position of its opening brace */
    field current;
    bool has[FIELD_OTHER];
    int64_t offsets[2];
    size_t offset_count;
} partial_record;

typedef struct reader {
    devbuf_weights *model;
    const dvb_model_file *file;
    bool has_metadata, in_metadata;
    partial_record tensor;
} reader;

static devbuf_status fail_field(field which)
{
    static const char *const causes[] = {[FIELD_DTYPE] = "it has no \"dtype\" string",
                                         [FIELD_SHAPE] = "\"shape\" must be a list of whole numbers, none negative",
                                         [FIELD_OFFSETS] =
                                             "\"data_offsets\" must be two whole numbers: a begin, then an end"};
    return devbuf_fail(DEVBUF_ERR_FORMAT, "%s", causes[which]);
}

static devbuf_status read_field(partial_record *tensor, const dvb_json_value *value)
{
    field which = FIELD_DTYPE;
    while (which < FIELD_OTHER && strcmp(value->key, field_names[which]) != 0)
        which++;
    tensor->current = which;
    if (which == FIELD_OTHER)
        return DEVBUF_OK;
    if (tensor->has[which])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate \"%s\"", value->key);
    tensor->has[which] = true;
    if (which != FIELD_DTYPE)
        return value->token.kind == DVB_JSON_ARRAY ? DEVBUF_OK : fail_field(which);

    const char *dtype = dvb_json_string(value);
    if (!dtype)
        return fail_field(which);
    tensor->record.dtype = dvb_dtype_of_safetensors(dtype);
    return tensor->record.dtype ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "unknown type \"%.64s\"", dtype);
}

/* Reads one number of "shape" or "data_offsets". */
static devbuf_status read_item(partial_record *tensor, const dvb_json_value *value)
{
    int64_t number = 0;
    devbuf_status status = dvb_json_whole_number(value, &number);
    if (status != DEVBUF_OK)
        return devbuf_fail(status, "in \"%s\", %s", field_names[tensor->current], devbuf_last_error());
    if (tensor->current == FIELD_SHAPE) {
        if (tensor->record.rank < DEVBUF_MAX_RANK)
            tensor->record.shape[tensor->record.rank] = number;
        tensor->record.rank++;
        return DEVBUF_OK;
    }
    if (tensor->offset_count == 2)
        return fail_field(FIELD_OFFSETS);
    tensor->offsets[tensor->offset_count++] = number;
    return DEVBUF_OK;
}

static devbuf_status add_tensor(reader *from)
{
    partial_record *tensor = &from->tensor;
    for (field which = FIELD_DTYPE; which < FIELD_OTHER; which++)
        if (!tensor->has[which])
            return fail_field(which);
    const int64_t begin = tensor->offsets[0], end = tensor->offsets[1];
    if (tensor->offset_count != 2 || begin > end)
        return fail_field(FIELD_OFFSETS);

    tensor->record.offset = (uint64_t)begin;
    devbuf_status status = dvb_check_rank(tensor->record.rank);
    if (status == DEVBUF_OK)
        status = dvb_model_add_tensor(from->model, from->file, &tensor->record);
    if (status != DEVBUF_OK)
        return status;
    const uint64_t bytes = from->model->tensors[from->model->count - 1]->bytes;
    if (bytes != (uint64_t)(end - begin))
        return devbuf_fail(DEVBUF_ERR_FORMAT,
                           "its type and shape make %" PRIu64 " bytes, and its data_offsets %" PRId64, bytes,
                           end - begin);
    return DEVBUF_OK;
}

static devbuf_status visit_tensor(reader *from, const dvb_json_value *value)
{
    partial_record *tensor = &from->tensor;
    const dvb_json_token *token = &value->token;
    if (value->depth == RECORD_DEPTH && token->kind != DVB_JSON_END) {
        *tensor = (partial_record){.record.name = value->key, .start = token->position};
        return token->kind == DVB_JSON_OBJECT ? DEVBUF_OK : fail_field(FIELD_DTYPE);
    }
    if (token->position - tensor->start >= MAX_RECORD_BYTES)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its record is past the limit of %d bytes", MAX_RECORD_BYTES);
    if (token->kind == DVB_JSON_END)
        return value->depth == RECORD_DEPTH ? add_tensor(from) : DEVBUF_OK;
    if (value->depth == FIELD_DEPTH)
        return read_field(tensor, value);
    return tensor->current == FIELD_OTHER ? DEVBUF_OK : read_item(tensor, value);
}

/* Metadata is only checked here. It is read again if a caller asks for it. */
static devbuf_status visit_metadata(reader *from, const dvb_json_value *value)
{
    const dvb_json_kind kind = value->token.kind;
    if (kind == DVB_JSON_END)
        return DEVBUF_OK;
    if (value->depth == FIELD_DEPTH) {
        if (kind != DVB_JSON_STRING)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "\"%.200s\" in __metadata__ is not a string", value->key);
        return DEVBUF_OK;
    }
    if (from->has_metadata)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate __metadata__");
    from->has_metadata = true;
    if (kind != DVB_JSON_OBJECT && kind != DVB_JSON_NULL)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "__metadata__ is not an object");
    return DEVBUF_OK;
}

static devbuf_status visit(void *user, const dvb_json_value *value)
{
    reader *from = user;
    if (value->depth == RECORD_DEPTH && value->token.kind != DVB_JSON_END)
        from->in_metadata = strcmp(value->key, "__metadata__") == 0;
    if (from->in_metadata)
        return visit_metadata(from, value);
    const devbuf_status status = visit_tensor(from, value);
    return dvb_in_tensor(status, from->tensor.record.name);
}

/* The tensors, which are those from `first` on, must cover every byte from `data_start` to the file's end. */
static devbuf_status check_layout(const devbuf_weights *model, const dvb_model_file *file, size_t first,
                                  uint64_t data_start)
{
    uint64_t end = data_start;
    for (size_t i = first; i < model->count; i++) {
        const dvb_tensor *tensor = model->tensors[i];
        if (tensor->offset != end) {
            const char *fault =
                tensor->offset < end ? "its bytes overlap another tensor's" : "there is a gap before its bytes";
            return dvb_in_tensor(devbuf_fail(DEVBUF_ERR_FORMAT, "%s", fault), tensor->name);
        }
        end += tensor->bytes;
    }
    if (end > file->size)
        return dvb_model_file_truncated(file, "its tensors", end);
    if (end < file->size)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "%" PRIu64 " trailing bytes follow the last tensor", file->size - end);
    return DEVBUF_OK;
}

devbuf_status dvb_read_safetensors(devbuf_weights *model, const dvb_model_file *file)
{
    const size_t first = model->count;
    uint64_t data_start = 0;
    devbuf_status status = dvb_json_read_header(file, visit, &(reader){.model = model, .file = file}, &data_start);
    if (status == DEVBUF_OK)
        status = dvb_model_place(model, first, 0, data_start);
    return status == DEVBUF_OK ? check_layout(model, file, first, data_start) : status;
}
