#include "gguf.h"

#include "support/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TYPE_U8 = 0,
    TYPE_U32 = 4,
    TYPE_F32 = 6,
    TYPE_BOOL = 7,
    TYPE_STRING = 8,
    TYPE_ARRAY = 9,
    TYPE_F64 = 12,
    TYPE_COUNT
};
enum { DEFAULT_ALIGNMENT = 32, MIN_ENTRY_BYTES = 13, MIN_RECORD_BYTES = 24 };

/* The size of a metadata value of each type. For a string or an array, it is the size of an empty one. */
static const uint8_t value_bytes[TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

/* The metadata that says where tensors are. The rest is skipped. */
enum { KEY_ALIGNMENT, KEY_SPLIT_NUMBER, KEY_SPLIT_PARTS, KEY_SPLIT_TENSORS, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"general.alignment", "split.no", "split.count", "split.tensors.count"};

/* Reads the header through a small window. After the first failure every read gives zeros, so a caller checks
 * `status` only before it acts on what it read. */
typedef struct reader {
    const dvb_file *file;
    devbuf_status status;
    uint64_t position, window_start, window_end;
    uint64_t values[KEY_COUNT];
    bool seen[KEY_COUNT];
    unsigned char window[DEVBUF_WEIGHTS_MAX_NAME_BYTES + 1];
    char name[DEVBUF_WEIGHTS_MAX_NAME_BYTES + 1];
} reader;

/* Fails the reader with this message, unless it has already failed. */
#define REFUSE(from, ...)                                                                                              \
    ((from)->status =                                                                                                  \
         (from)->status ? (from)->status : (devbuf_fail(DEVBUF_ERR_FORMAT, __VA_ARGS__), DEVBUF_ERR_FORMAT))

/* True if `count` items of `size` bytes can follow. Every count passes here before it bounds a loop. */
static bool has_room(reader *from, uint64_t count, uint64_t size)
{
    if (count > (DEVBUF_WEIGHTS_MAX_HEADER_BYTES - from->position) / size)
        REFUSE(from, "a count of %" PRIu64 " at byte %" PRIu64 " takes the header past the limit of %d bytes", count,
               from->position, DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
    if (!from->status && from->position + count * size > from->file->size)
        from->status = dvb_file_truncated(from->file, "its header", from->position + count * size);
    return !from->status;
}

static void skip(reader *from, uint64_t count, uint64_t size)
{
    if (has_room(from, count, size))
        from->position += count * size;
}

/* Gives the next `size` bytes, which must fit in the window. NULL after a failure. */
static const unsigned char *take(reader *from, size_t size)
{
    uint64_t start = from->position;
    skip(from, size, 1);
    if (!from->status && from->position > from->window_end) {
        size_t amount = (size_t)dvb_min(from->file->size - start, sizeof from->window);
        from->status = dvb_file_read(from->window, from->file, start, amount);
        from->window_start = start;
        from->window_end = start + amount;
    }
    return from->status ? NULL : from->window + (start - from->window_start);
}

static uint64_t read_number(reader *from, size_t size)
{
    const unsigned char *bytes = take(from, size);
    return bytes ? dvb_little_endian(bytes, size) : 0;
}

/* Reads a key or a tensor's name into from->name. */
static void read_name(reader *from)
{
    uint64_t length = read_number(from, 8);
    if (length > DEVBUF_WEIGHTS_MAX_NAME_BYTES)
        REFUSE(from, "a name of %" PRIu64 " bytes is past the limit of %d", length, DEVBUF_WEIGHTS_MAX_NAME_BYTES);
    const unsigned char *bytes = take(from, (size_t)length);
    if (!bytes)
        return;
    memcpy(from->name, bytes, (size_t)length);
    from->name[length] = '\0';
    if (strlen(from->name) != length)
        REFUSE(from, "the name \"%.200s\" goes on after a NUL", from->name);
}

static uint32_t read_value_type(reader *from)
{
    uint64_t type = read_number(from, 4);
    if (type < TYPE_COUNT)
        return (uint32_t)type;
    REFUSE(from, "the key \"%.200s\" has the unknown value type %" PRIu64, from->name, type);
    return 0;
}

static void skip_values(reader *from, uint32_t type, uint64_t count, int depth)
{
    if (type != TYPE_STRING && type != TYPE_ARRAY) {
        skip(from, count, value_bytes[type]);
        return;
    }
    if (type == TYPE_ARRAY && count > 0 && depth == DEVBUF_WEIGHTS_MAX_NESTING)
        REFUSE(from, "the nesting of \"%.200s\" is past the limit of %d levels", from->name, depth);
    has_room(from, count, value_bytes[type]);
    for (uint64_t i = 0; i < count && !from->status; i++) {
        /* A string is stored as an array of bytes is, but without the item type. */
        uint32_t item_type = type == TYPE_ARRAY ? read_value_type(from) : TYPE_U8;
        skip_values(from, item_type, read_number(from, 8), depth + 1);
    }
}

static void read_entry(reader *from)
{
    read_name(from);
    uint32_t type = read_value_type(from);
    int key = 0;
    while (key < KEY_COUNT && strcmp(from->name, keys[key]) != 0)
        key++;
    if (key == KEY_COUNT) {
        skip_values(from, type, 1, 0);
        return;
    }
    if (from->seen[key])
        REFUSE(from, "duplicate key %s", keys[key]);
    if (key == KEY_ALIGNMENT && type != TYPE_U32)
        REFUSE(from, "%s is not a uint32", keys[key]);
    if ((type >= TYPE_F32 && type <= TYPE_ARRAY) || type == TYPE_F64)
        REFUSE(from, "%s is not an integer", keys[key]);
    from->seen[key] = true;
    from->values[key] = read_number(from, value_bytes[type]);
}

/* Reads what follows a tensor's name. */
static devbuf_status read_record(reader *from, devbuf_weights *model)
{
    dvb_record record = {.name = from->name, .rank = (uint32_t)read_number(from, 4)};
    devbuf_status status = dvb_check_rank(record.rank);
    if (status != DEVBUF_OK)
        return status;
    for (uint32_t i = record.rank; i-- > 0;) {
        record.shape[i] = (int64_t)read_number(from, 8);
        if (record.shape[i] < 0)
            REFUSE(from, "a dimension is negative");
    }
    uint32_t type = (uint32_t)read_number(from, 4);
    record.offset = read_number(from, 8);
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
    if (record.offset % from->values[KEY_ALIGNMENT])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its offset %" PRIu64 " is not a multiple of the alignment %" PRIu64,
                           record.offset, from->values[KEY_ALIGNMENT]);
    return dvb_model_add_tensor(model, from->file, &record);
}

static devbuf_status read_version(reader *from)
{
    skip(from, 4, 1);
    uint64_t version = read_number(from, 4);
    if (from->status || version == 2 || version == 3)
        return from->status;
    /* GGUF has no flag for its byte order, so a version with its bytes swapped is the only sign. */
    if (version != 0 && (version & 0xffff) == 0)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "this GGUF file is big-endian; convert it with gguf-convert-endian");
    return devbuf_fail(DEVBUF_ERR_VERSION, "this is GGUF version %" PRIu64 "; versions 2 and 3 can be read", version);
}

static devbuf_status read_header(reader *from, devbuf_weights *model)
{
    from->status = read_version(from);
    uint64_t tensors = read_number(from, 8), entries = read_number(from, 8);
    if (!from->status)
        from->status = dvb_model_check_room(model, tensors);

    from->values[KEY_ALIGNMENT] = DEFAULT_ALIGNMENT;
    has_room(from, entries, MIN_ENTRY_BYTES);
    for (uint64_t i = 0; i < entries && !from->status; i++)
        read_entry(from);
    /* The specification allows multiples of 8, and ggml powers of two. */
    uint64_t alignment = from->values[KEY_ALIGNMENT];
    if (alignment == 0 || (alignment % 8 && !dvb_is_power_of_two(alignment)))
        REFUSE(from, "the alignment %" PRIu64 " is neither a power of two nor a multiple of 8", alignment);

    size_t first = model->count;
    has_room(from, tensors, MIN_RECORD_BYTES);
    for (uint64_t i = 0; i < tensors && !from->status; i++) {
        read_name(from);
        if (!from->status)
            from->status = dvb_in_tensor(read_record(from, model), from->name);
    }
    if (from->status)
        return from->status;
    return dvb_model_place(model, from->file, first, (from->position + alignment - 1) / alignment * alignment, false);
}

devbuf_status dvb_read_gguf(devbuf_weights *model, const dvb_file *file, dvb_split *split)
{
    reader *from = calloc(1, sizeof *from);
    if (!from)
        return dvb_fail_host_memory();
    from->file = file;
    devbuf_status status = read_header(from, model);
    *split = (dvb_split){.number = from->values[KEY_SPLIT_NUMBER],
                         .parts = from->values[KEY_SPLIT_PARTS],
                         .tensors = from->values[KEY_SPLIT_TENSORS]};
    free(from);
    return status;
}
