#include "gguf_cursor.h"

#include "support/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_ENTRY_BYTES = 13 };

size_t dvb_gguf_value_bytes(uint32_t type)
{
    static const uint8_t sizes[DVB_GGUF_COUNT] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};
    return sizes[type];
}

bool dvb_gguf_has_room(dvb_gguf_cursor *from, uint64_t count, uint64_t size)
{
    if (count > (DEVBUF_WEIGHTS_MAX_HEADER_BYTES - from->position) / size)
        DVB_GGUF_REFUSE(from, "a count of %" PRIu64 " at byte %" PRIu64 " takes the header past the limit of %d bytes",
                        count, from->position, DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
    if (!from->status && from->position + count * size > from->file->size)
        from->status = dvb_model_file_truncated(from->file, "its header", from->position + count * size);
    return !from->status;
}

static void skip(dvb_gguf_cursor *from, uint64_t count, uint64_t size)
{
    if (dvb_gguf_has_room(from, count, size))
        from->position += count * size;
}

/* Gives the next `size` bytes, which must fit in the window. NULL after a failure. */
static const unsigned char *take(dvb_gguf_cursor *from, size_t size)
{
    uint64_t start = from->position;
    skip(from, size, 1);
    if (!from->status && from->position > from->window_end) {
        size_t amount = (size_t)dvb_min(from->file->size - start, sizeof from->window);
        from->status = dvb_model_file_read(from->window, from->file, start, amount);
        from->window_start = start;
        from->window_end = start + amount;
    }
    return from->status ? NULL : from->window + (start - from->window_start);
}

uint64_t dvb_gguf_number(dvb_gguf_cursor *from, size_t size)
{
    const unsigned char *bytes = take(from, size);
    return bytes ? dvb_load_le(bytes, size) : 0;
}

void dvb_gguf_name(dvb_gguf_cursor *from)
{
    uint64_t length = dvb_gguf_number(from, 8);
    if (length > DEVBUF_WEIGHTS_MAX_NAME_BYTES)
        DVB_GGUF_REFUSE(from, "a name of %" PRIu64 " bytes is past the limit of %d", length,
                        DEVBUF_WEIGHTS_MAX_NAME_BYTES);
    const unsigned char *bytes = take(from, (size_t)length);
    if (!bytes)
        return;
    memcpy(from->name, bytes, (size_t)length);
    from->name[length] = '\0';
    if (strlen(from->name) != length)
        DVB_GGUF_REFUSE(from, "the name \"%.200s\" goes on after a NUL", from->name);
}

uint32_t dvb_gguf_type(dvb_gguf_cursor *from)
{
    uint64_t type = dvb_gguf_number(from, 4);
    if (type < DVB_GGUF_COUNT)
        return (uint32_t)type;
    DVB_GGUF_REFUSE(from, "the key \"%.200s\" has the unknown value type %" PRIu64, from->name, type);
    return 0;
}

void dvb_gguf_check_depth(dvb_gguf_cursor *from, int depth)
{
    if (depth == DEVBUF_WEIGHTS_MAX_NESTING)
        DVB_GGUF_REFUSE(from, "the nesting of \"%.200s\" is past the limit of %d levels", from->name, depth);
}

void dvb_gguf_skip_values(dvb_gguf_cursor *from, uint32_t type, uint64_t count, int depth)
{
    if (type != DVB_GGUF_STRING && type != DVB_GGUF_ARRAY) {
        skip(from, count, dvb_gguf_value_bytes(type));
        return;
    }
    if (type == DVB_GGUF_ARRAY && count > 0)
        dvb_gguf_check_depth(from, depth);
    dvb_gguf_has_room(from, count, dvb_gguf_value_bytes(type));
    for (uint64_t i = 0; i < count && !from->status; i++) {
        /* A string is stored as an array of bytes is, but without the item type. */
        uint32_t item_type = type == DVB_GGUF_ARRAY ? dvb_gguf_type(from) : DVB_GGUF_U8;
        dvb_gguf_skip_values(from, item_type, dvb_gguf_number(from, 8), depth + 1);
    }
}

void dvb_gguf_copy(void *dst, dvb_gguf_cursor *from, uint64_t size)
{
    for (uint64_t done = 0; done < size && !from->status; done += sizeof from->window) {
        const size_t amount = (size_t)dvb_min(size - done, sizeof from->window);
        const unsigned char *bytes = take(from, amount);
        if (bytes)
            memcpy((char *)dst + done, bytes, amount);
    }
}

static devbuf_status read_version(dvb_gguf_cursor *from)
{
    skip(from, 4, 1);
    uint64_t version = dvb_gguf_number(from, 4);
    if (from->status || version == 2 || version == 3)
        return from->status;
    /* GGUF has no flag for its byte order, so a version with its bytes swapped is the only sign. */
    if (version != 0 && (version & 0xffff) == 0)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "this GGUF file is big-endian; convert it with gguf-convert-endian");
    return devbuf_fail(DEVBUF_ERR_VERSION, "this is GGUF version %" PRIu64 "; versions 2 and 3 can be read", version);
}

dvb_gguf_cursor *dvb_gguf_begin(const dvb_model_file *file)
{
    dvb_gguf_cursor *from = calloc(1, sizeof *from);
    if (!from)
        return NULL;
    from->file = file;
    from->status = read_version(from);
    from->tensor_count = dvb_gguf_number(from, 8);
    from->entry_count = dvb_gguf_number(from, 8);
    dvb_gguf_has_room(from, from->entry_count, MIN_ENTRY_BYTES);
    return from;
}

devbuf_status dvb_gguf_end(dvb_gguf_cursor *from)
{
    const devbuf_status status = from->status;
    free(from);
    return status;
}
