#include "json.h"

#include <devbuf/weights.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Room for the longest name with every byte escaped. */
enum { MAX_KEY_BYTES = 6 * DEVBUF_WEIGHTS_MAX_NAME_BYTES + 2 };

enum { PIECE_BYTES = 4096 };

const char *dvb_skip_bom(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
}

const char *dvb_json_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

devbuf_status dvb_json_read(const dvb_file *file, uint64_t offset, uint64_t size, dvb_json *out)
{
    *out = (dvb_json){.file_offset = offset};
    if (size > DEVBUF_WEIGHTS_MAX_HEADER_BYTES)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the JSON header has %" PRIu64 " bytes, past the limit of %d", size,
                           DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
    if (offset + size > file->size)
        return dvb_file_truncated(file, "its header", offset + size);
    out->size = (size_t)size;
    out->text = calloc(out->size + 1, 1);
    devbuf_status status = out->text ? dvb_file_read(out->text, file, offset, out->size) : dvb_fail_host_memory();
    /* Jansson drops a NUL that follows a number, and then counts its position wrongly. */
    if (status == DEVBUF_OK && strlen(out->text) < out->size)
        return devbuf_fail(DEVBUF_ERR_FORMAT,
                           "invalid JSON at byte %" PRIu64 ": a NUL byte; was the download complete?",
                           offset + strlen(out->text));
    return status;
}

char dvb_json_peek(dvb_json *json)
{
    json->position += strspn(json->text + json->position, DVB_JSON_SPACE);
    return json->text[json->position];
}

static bool accept(dvb_json *json, char mark)
{
    bool found = dvb_json_peek(json) == mark;
    json->position += found;
    return found;
}

static devbuf_status bad_syntax(const dvb_json *json, const char *cause)
{
    /* A header's length is known to be whole; an index just stops. */
    if (json->file_offset == 0 && json->position == json->size)
        return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the JSON is truncated at byte %zu: %s", json->position, cause);
    return devbuf_fail(DEVBUF_ERR_FORMAT, "invalid JSON at byte %" PRIu64 ": %s", json->file_offset + json->position,
                       cause);
}

static bool nests_deeper_than(json_t *value, int depth)
{
    if (!json_is_array(value) && !json_is_object(value))
        return false;
    if (depth == 0)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (nests_deeper_than(json_array_get(value, i), depth - 1))
            return true;
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        if (nests_deeper_than(json_object_iter_value(member), depth - 1))
            return true;
    return false;
}

devbuf_status dvb_json_value(dvb_json *json, size_t limit, json_t **out)
{
    dvb_json_peek(json);
    size_t rest = json->size - json->position;
    size_t window = rest < limit ? rest : limit;
    json_error_t error;
    *out = json_loadb(json->text + json->position, window,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    json->position += (size_t)error.position;

    if (*out ? nests_deeper_than(*out, DEVBUF_WEIGHTS_MAX_NESTING)
             : json_error_code(&error) == json_error_stack_overflow) {
        json_decref(*out);
        *out = NULL;
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the JSON's nesting is past the limit of %d levels",
                           DEVBUF_WEIGHTS_MAX_NESTING);
    }
    if (*out)
        return DEVBUF_OK;
    if (window < rest && (size_t)error.position == window)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "a JSON value is past the limit of %zu bytes", limit);
    return bad_syntax(json, error.text);
}

/* True for the later bytes of a UTF-8 character, and for the second escape of a surrogate pair. */
static bool continues_character(const char *text)
{
    return (text[0] & 0xc0) == 0x80 || (strncasecmp(text, "\\ud", 3) == 0 && text[3] && strchr("cdefCDEF", text[3]));
}

static char *end_of_piece(char *start)
{
    char *end = start;
    while (*end && *end != '"' && (end - start < PIECE_BYTES || continues_character(end)))
        end += *end == '\\' ? strnlen(end, end[1] == 'u' ? 6 : 2) : 1;
    return end;
}

devbuf_status dvb_json_skip_string(dvb_json *json)
{
    for (;;) {
        /* Each piece is put between quotes where it lies. */
        char *end = end_of_piece(json->text + json->position + 1), next = *end;
        bool is_last = !next || next == '"';
        if (!is_last)
            *end = '"';
        json_t *piece = NULL;
        devbuf_status status = dvb_json_value(json, 2 * PIECE_BYTES, &piece);
        json_decref(piece);
        if (status != DEVBUF_OK || is_last)
            return status;
        end[-1] = '"';
        end[0] = next;
        json->position = (size_t)(end - 1 - json->text);
    }
}

static devbuf_status read_member(dvb_json *json, dvb_json_member_fn *on_member, void *user)
{
    if (dvb_json_peek(json) != '"')
        return bad_syntax(json, "a name in double quotes expected");
    json_t *key = NULL;
    devbuf_status status = dvb_json_value(json, MAX_KEY_BYTES, &key);
    if (status != DEVBUF_OK)
        return status;
    if (!dvb_json_text(key))
        status = devbuf_fail(DEVBUF_ERR_FORMAT, "the name \"%.200s\" goes on after a NUL", json_string_value(key));
    else if (!accept(json, ':'))
        status = bad_syntax(json, "':' expected");
    else
        status = on_member(json, json_string_value(key), user);
    json_decref(key);
    return status;
}

devbuf_status dvb_json_object(dvb_json *json, dvb_json_member_fn *on_member, void *user)
{
    if (!accept(json, '{'))
        return bad_syntax(json, "an object expected");
    if (accept(json, '}'))
        return DEVBUF_OK;
    do {
        devbuf_status status = read_member(json, on_member, user);
        if (status != DEVBUF_OK)
            return status;
    } while (accept(json, ','));
    return accept(json, '}') ? DEVBUF_OK : bad_syntax(json, "',' or '}' expected");
}

devbuf_status dvb_json_document(dvb_json *json, dvb_json_member_fn *on_member, void *user)
{
    devbuf_status status = dvb_json_object(json, on_member, user);
    if (status != DEVBUF_OK)
        return status;
    dvb_json_peek(json);
    return json->position == json->size ? DEVBUF_OK : bad_syntax(json, "text follows the object");
}
