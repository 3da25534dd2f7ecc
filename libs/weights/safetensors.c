#include "json.h"
#include "readers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MAX_RECORD_BYTES = 64 * 1024 };

typedef struct reader {
    devbuf_weights *model;
    const dvb_file *file;
    bool has_metadata;
} reader;

/* False unless `array` holds only integers that are not negative. */
static bool read_counts(int64_t *counts, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        counts[i] = json_integer_value(item);
        if (!json_is_integer(item) || counts[i] < 0)
            return false;
    }
    return json_is_array(array);
}

static devbuf_status add_tensor(const reader *from, const char *name, const json_t *fields)
{
    const char *dtype = dvb_json_text(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape"), *offsets = json_object_get(fields, "data_offsets");
    if (!dtype)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "it has no \"dtype\" string");
    dvb_record record = {name, dvb_dtype_of_safetensors(dtype), (uint32_t)json_array_size(shape)};
    if (!record.dtype)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "unknown type \"%.64s\"", dtype);
    devbuf_status status = dvb_check_rank(record.rank);
    if (status != DEVBUF_OK)
        return status;
    if (!read_counts(record.shape, shape))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "\"shape\" must be a list of whole numbers, none negative");
    int64_t range[2] = {0};
    if (json_array_size(offsets) != 2 || !read_counts(range, offsets) || range[0] > range[1])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "\"data_offsets\" must be two whole numbers: a begin, then an end");

    record.offset = (uint64_t)range[0];
    status = dvb_model_add_tensor(from->model, from->file, &record);
    if (status != DEVBUF_OK)
        return status;
    uint64_t bytes = from->model->tensors[from->model->count - 1]->bytes;
    if (bytes != (uint64_t)(range[1] - range[0]))
        return devbuf_fail(DEVBUF_ERR_FORMAT,
                           "its type and shape make %" PRIu64 " bytes, and its data_offsets %" PRId64, bytes,
                           range[1] - range[0]);
    return DEVBUF_OK;
}

static devbuf_status skip_metadata_value(dvb_json *json, const char *key, void *user)
{
    (void)user;
    if (dvb_json_peek(json) == '"')
        return dvb_json_skip_string(json);
    json_t *value = NULL;
    devbuf_status status = dvb_json_value(json, MAX_RECORD_BYTES, &value);
    if (status == DEVBUF_OK)
        status = devbuf_fail(DEVBUF_ERR_FORMAT, "\"%.200s\" in __metadata__ is not a string", key);
    json_decref(value);
    return status;
}

static devbuf_status read_member(dvb_json *json, const char *key, void *user)
{
    reader *from = user;
    bool is_metadata = strcmp(key, "__metadata__") == 0;
    if (is_metadata && from->has_metadata)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate __metadata__");
    from->has_metadata |= is_metadata;
    if (is_metadata && dvb_json_peek(json) == '{')
        return dvb_json_object(json, skip_metadata_value, NULL);

    json_t *value = NULL;
    devbuf_status status = dvb_json_value(json, MAX_RECORD_BYTES, &value);
    if (!is_metadata)
        status = dvb_in_tensor(status == DEVBUF_OK ? add_tensor(from, key, value) : status, key);
    else if (status == DEVBUF_OK && !json_is_null(value))
        status = devbuf_fail(DEVBUF_ERR_FORMAT, "__metadata__ is not an object");
    json_decref(value);
    return status;
}

/* Counting records is far quicker than parsing them, so too many are refused at once. A string cannot
 * hold this text, since its quotes would be escaped. */
static uint64_t count_records(const char *text)
{
    static const char key[] = "\"data_offsets\"";
    uint64_t count = 0;
    /* Not strstr: under a sanitizer, each call of it measures all the rest. */
    for (; *text; text++) {
        if (text[0] == key[0] && text[1] == key[1] && strncmp(text, key, sizeof key - 1) == 0) {
            const char *after = text + sizeof key - 1;
            count += after[strspn(after, DVB_JSON_SPACE)] == ':';
        }
    }
    return count;
}

devbuf_status dvb_read_safetensors(devbuf_weights *model, const dvb_file *file)
{
    unsigned char length[LENGTH_BYTES];
    devbuf_status status = dvb_file_read(length, file, 0, sizeof length);
    if (status != DEVBUF_OK)
        return status;

    dvb_json json;
    size_t first = model->count;
    status = dvb_json_read(file, sizeof length, dvb_little_endian(length, sizeof length), &json);
    if (status == DEVBUF_OK)
        status = dvb_model_check_room(model, count_records(json.text));
    if (status == DEVBUF_OK)
        status = dvb_json_document(&json, read_member, &(reader){model, file});
    free(json.text);
    return status == DEVBUF_OK ? dvb_model_place(model, file, first, sizeof length + json.size, true) : status;
}
