#include "gguf.h"

#include "gguf_cursor.h"
#include "gguf_layout.h"
#include "support/math.h"

#include <inttypes.h>
#include <string.h>

enum { DEFAULT_ALIGNMENT = 32, MIN_RECORD_BYTES = 24 };

/* The metadata that says where tensors are. The rest is skipped. */
enum { KEY_ALIGNMENT, KEY_SPLIT_NUMBER, KEY_SPLIT_PARTS, KEY_SPLIT_TENSORS, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"general.alignment", "split.no", "split.count", "split.tensors.count"};

typedef struct layout_keys {
    uint64_t values[KEY_COUNT];
    bool seen[KEY_COUNT];
} layout_keys;

static void read_entry(dvb_gguf_cursor *from, layout_keys *found)
{
    dvb_gguf_name(from);
    uint32_t type = dvb_gguf_type(from);
    int key = 0;
    while (key < KEY_COUNT && strcmp(from->name, keys[key]) != 0)
        key++;
    if (key == KEY_COUNT) {
        dvb_gguf_skip_values(from, type, 1, 0);
        return;
    }
    if (found->seen[key])
        DVB_GGUF_REFUSE(from, "duplicate key %s", keys[key]);
    if (key == KEY_ALIGNMENT && type != DVB_GGUF_U32)
        DVB_GGUF_REFUSE(from, "%s is not a uint32", keys[key]);
    if ((type >= DVB_GGUF_F32 && type <= DVB_GGUF_ARRAY) || type == DVB_GGUF_F64)
        DVB_GGUF_REFUSE(from, "%s is not an integer", keys[key]);
    found->seen[key] = true;
    found->values[key] = dvb_gguf_number(from, dvb_gguf_value_bytes(type));
}

/* Reads what follows a tensor's name. */
static devbuf_status read_record(dvb_gguf_cursor *from, devbuf_weights *model, uint64_t alignment)
{
    dvb_record record = {.name = from->name, .rank = (uint32_t)dvb_gguf_number(from, 4)};
    devbuf_status status = dvb_check_rank(record.rank);
    if (status != DEVBUF_OK)
        return status;
    for (uint32_t i = record.rank; i-- > 0;) {
        record.shape[i] = (int64_t)dvb_gguf_number(from, 8);
        if (record.shape[i] < 0)
            DVB_GGUF_REFUSE(from, "a dimension is negative");
    }
    uint32_t type = (uint32_t)dvb_gguf_number(from, 4);
    record.offset = dvb_gguf_number(from, 8);
    if (from->status)
        return from->status;

    record.dtype = dvb_dtype_of_gguf(type);
    if (!record.dtype)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "unknown type %" PRIu32 ", either retired from ggml or new in it",
                           type);
    int64_t row = record.rank ? record.shape[record.rank - 1] : 1;
    if (row % record.dtype->block_length)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its rows of %" PRId64 " are not a multiple of %s's block of %d", row,
                           record.dtype->name, record.dtype->block_length);
    if (record.offset % alignment)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its offset %" PRIu64 " is not a multiple of the alignment %" PRIu64,
                           record.offset, alignment);
    return dvb_model_add_tensor(model, from->file, &record);
}

static void read_header(dvb_gguf_cursor *from, devbuf_weights *model, layout_keys *found)
{
    if (!from->status)
        from->status = dvb_model_check_room(model, from->tensor_count);
    for (uint64_t i = 0; i < from->entry_count && !from->status; i++)
        read_entry(from, found);
    /* The specification allows multiples of 8, and ggml powers of two. */
    const uint64_t alignment = found->values[KEY_ALIGNMENT];
    if (alignment == 0 || (alignment % 8 && !dvb_is_power_of_two(alignment))) {
        DVB_GGUF_REFUSE(from, "the alignment %" PRIu64 " is neither a power of two nor a multiple of 8", alignment);
        return;
    }

    const size_t first = model->count;
    const uint64_t table_start = from->position;
    dvb_gguf_has_room(from, from->tensor_count, MIN_RECORD_BYTES);
    for (uint64_t i = 0; i < from->tensor_count && !from->status; i++) {
        dvb_gguf_name(from);
        if (!from->status)
            from->status = dvb_in_tensor(read_record(from, model, alignment), from->name);
    }
    const uint64_t data_start = (from->position + alignment - 1) / alignment * alignment;
    if (!from->status)
        from->status = dvb_model_place(model, first, table_start, data_start);
    if (!from->status)
        from->status = dvb_gguf_check_layout(model, from->file, first, alignment);
}

devbuf_status dvb_read_gguf(devbuf_weights *model, const dvb_model_file *file, dvb_split *split)
{
    dvb_gguf_cursor *from = dvb_gguf_begin(file);
    if (!from)
        return dvb_fail_host_memory();
    layout_keys found = {.values[KEY_ALIGNMENT] = DEFAULT_ALIGNMENT};
    read_header(from, model, &found);
    *split = (dvb_split){.number = found.values[KEY_SPLIT_NUMBER],
                         .parts = found.values[KEY_SPLIT_PARTS],
                         .tensors = found.values[KEY_SPLIT_TENSORS]};
    return dvb_gguf_end(from);
}

devbuf_status dvb_gguf_find_word(const dvb_model_file *file, const char *key, dvb_gguf_word *out)
{
    *out = (dvb_gguf_word){0};
    dvb_gguf_cursor *from = dvb_gguf_begin(file);
    if (!from)
        return dvb_fail_host_memory();
    for (uint64_t i = 0; i < from->entry_count && !from->status; i++) {
        dvb_gguf_name(from);
        const uint32_t type = dvb_gguf_type(from);
        if (type == DVB_GGUF_STRING && strcmp(from->name, key) == 0) {
            const uint64_t length = dvb_gguf_number(from, 8);
            dvb_gguf_copy(out->text, from, dvb_min(length, sizeof out->text - 1));
            break;
        }
        if (type == DVB_GGUF_BOOL && strcmp(from->name, key) == 0) {
            *out = dvb_gguf_number(from, 1) ? (dvb_gguf_word){.text = "true"} : (dvb_gguf_word){.text = "false"};
            break;
        }
        dvb_gguf_skip_values(from, type, 1, 0);
    }
    return dvb_gguf_end(from);
}
