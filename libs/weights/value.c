#include "value.h"

#include "support/sized.h"

#include <inttypes.h>
#include <stdlib.h>

enum { CHUNK_BYTES = 64 * 1024 };

static void *arena_take(dvb_arena *arena, uint64_t size)
{
    size = dvb_round_up(dvb_max(size, 1), _Alignof(dvb_value));
    if (size > arena->left) {
        /* A large request gets a chunk of its own, so that the rest of the current chunk is not wasted. */
        const bool is_large = size > CHUNK_BYTES / 8;
        dvb_link *chunk = malloc(sizeof *chunk + (is_large ? size : CHUNK_BYTES));
        if (!chunk)
            return NULL;
        dvb_list_append(&arena->chunks, chunk);
        if (is_large)
            return chunk + 1;
        arena->next = (char *)(chunk + 1);
        arena->left = CHUNK_BYTES;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void dvb_arena_deinit(dvb_arena *arena)
{
    while (arena->chunks.first)
        free(dvb_list_pop(&arena->chunks));
    *arena = (dvb_arena){0};
}

const char *dvb_arena_text(dvb_arena *arena, const char *text, size_t length)
{
    char *copy = arena_take(arena, length + 1);
    if (!copy)
        return NULL;
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

static bool is_number(uint32_t type)
{
    return type != DVB_GGUF_STRING && type != DVB_GGUF_ARRAY;
}

/* NULL once the cursor has failed. */
static void *allocate(dvb_gguf_cursor *from, dvb_arena *arena, uint64_t size)
{
    void *memory = from->status ? NULL : arena_take(arena, size);
    if (!memory && !from->status)
        from->status = dvb_fail_host_memory();
    return memory;
}

/* Copies `count` items of `size` bytes, and puts a NUL after them. */
static const void *read_packed(dvb_gguf_cursor *from, dvb_arena *arena, uint64_t count, size_t size)
{
    dvb_gguf_has_room(from, count, size);
    char *bytes = allocate(from, arena, count * size + 1);
    if (!bytes)
        return NULL;
    dvb_gguf_copy(bytes, from, count * size);
    bytes[count * size] = '\0';
    return bytes;
}

static dvb_value read_nested(dvb_gguf_cursor *from, dvb_arena *arena, uint32_t type, int depth)
{
    dvb_value value = {.type = type};
    if (is_number(type)) {
        value.data = read_packed(from, arena, 1, dvb_gguf_value_bytes(type));
        return value;
    }
    /* A string is stored as an array of bytes is, but without the element type. */
    value.element_type = type == DVB_GGUF_ARRAY ? dvb_gguf_type(from) : DVB_GGUF_U8;
    value.length = dvb_gguf_number(from, 8);
    if (type == DVB_GGUF_ARRAY)
        dvb_gguf_check_depth(from, depth);
    if (is_number(value.element_type)) {
        value.data = read_packed(from, arena, value.length, dvb_gguf_value_bytes(value.element_type));
        return value;
    }
    dvb_gguf_has_room(from, value.length, dvb_gguf_value_bytes(value.element_type));
    dvb_value *elements = allocate(from, arena, value.length * sizeof *elements);
    for (uint64_t i = 0; elements && i < value.length && !from->status; i++)
        elements[i] = read_nested(from, arena, value.element_type, depth + 1);
    value.data = elements;
    return value;
}

dvb_value dvb_value_read(dvb_gguf_cursor *from, dvb_arena *arena, uint32_t type)
{
    return read_nested(from, arena, type, 0);
}

static devbuf_value decode_number(uint32_t type, const void *bytes)
{
    const uint64_t bits = dvb_load_le(bytes, dvb_gguf_value_bytes(type));
    const union {
        uint32_t bits;
        float real;
    } narrow = {.bits = (uint32_t)bits};
    const union {
        uint64_t bits;
        double real;
    } wide = {.bits = bits};
    switch (type) {
    case DVB_GGUF_I8:
        return (devbuf_value){.type = DEVBUF_VALUE_INT, .integer = (int8_t)bits};
    case DVB_GGUF_I16:
        return (devbuf_value){.type = DEVBUF_VALUE_INT, .integer = (int16_t)bits};
    case DVB_GGUF_I32:
        return (devbuf_value){.type = DEVBUF_VALUE_INT, .integer = (int32_t)bits};
    case DVB_GGUF_I64:
        return (devbuf_value){.type = DEVBUF_VALUE_INT, .integer = (int64_t)bits};
    case DVB_GGUF_F32:
        return (devbuf_value){.type = DEVBUF_VALUE_REAL, .real = (double)narrow.real};
    case DVB_GGUF_F64:
        return (devbuf_value){.type = DEVBUF_VALUE_REAL, .real = wide.real};
    case DVB_GGUF_BOOL:
        return (devbuf_value){.type = DEVBUF_VALUE_BOOL, .integer = bits != 0};
    default:
        return (devbuf_value){.type = DEVBUF_VALUE_UINT, .integer = (int64_t)bits};
    }
}

devbuf_status dvb_value_export(const dvb_value *value, devbuf_value *out)
{
    devbuf_value known;
    if (value->type == DVB_GGUF_STRING)
        known = (devbuf_value){.type = DEVBUF_VALUE_TEXT, .text = value->data, .length = value->length};
    else if (value->type == DVB_GGUF_ARRAY)
        known = (devbuf_value){.type = DEVBUF_VALUE_ARRAY, .length = value->length, .elements = value};
    else
        known = decode_number(value->type, value->data);
    return dvb_struct_export(out, &known, sizeof known, "devbuf_value");
}

devbuf_status devbuf_value_element(const devbuf_value *array, uint64_t index, devbuf_value *out)
{
    devbuf_value given;
    const devbuf_status status = dvb_struct_import(&given, sizeof given, array, "devbuf_value");
    if (status != DEVBUF_OK)
        return status;
    if (given.type != DEVBUF_VALUE_ARRAY || !given.elements)
        return devbuf_fail(DEVBUF_ERR_INVALID, "getting an element: the value is NULL or not an array");
    const dvb_value *stored = given.elements;
    if (index >= stored->length)
        return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no element %" PRIu64 ": the array has %" PRIu64, index,
                           stored->length);
    if (!is_number(stored->element_type))
        return dvb_value_export((const dvb_value *)stored->data + index, out);
    const char *bytes = (const char *)stored->data + index * dvb_gguf_value_bytes(stored->element_type);
    return dvb_value_export(&(dvb_value){.type = stored->element_type, .data = bytes}, out);
}
