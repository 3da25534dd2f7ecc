#include "json.h"

#include "file_kind.h"
#include "support/math.h"

#include <devbuf/weights.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct reader {
    uint64_t file_offset;
    dvb_json_visitor *visit;
    void *user;
    const char *key; /* of the next value */
    unsigned depth;  /* how many objects and arrays are open */
    devbuf_status status;
} reader;

static devbuf_status fail_syntax(const reader *from, size_t position, const char *cause)
{
    return devbuf_fail(DEVBUF_ERR_FORMAT, "invalid JSON at byte %" PRIu64 ": %s", from->file_offset + position, cause);
}

/* RapidJSON 1.1 decodes an escape such as \ude00, the second half of a surrogate pair, even if it stands alone. The
 * result is not UTF-8, and callers are promised names that are. */
static bool has_lone_surrogate(const dvb_json_token *token)
{
    const unsigned char *byte = (const unsigned char *)token->text, *end = byte + token->length;
    while ((byte = memchr(byte, 0xed, (size_t)(end - byte))))
        if (*++byte >= 0xa0)
            return true;
    return false;
}

static devbuf_status take_token(reader *from, const dvb_json_token *token)
{
    if (has_lone_surrogate(token))
        return fail_syntax(from, token->position, "a string has half of a surrogate pair");
    if (token->kind == DVB_JSON_KEY) {
        from->key = token->text;
        if (strlen(token->text) < token->length)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "the name \"%.200s\" goes on after a NUL", token->text);
        return DEVBUF_OK;
    }
    if (from->depth == 0 && token->kind != DVB_JSON_OBJECT)
        return fail_syntax(from, token->position, "an object expected");

    from->depth -= token->kind == DVB_JSON_END;
    const dvb_json_value value = {.token = *token, .key = from->key, .depth = from->depth};
    from->key = "";
    if (token->kind == DVB_JSON_OBJECT || token->kind == DVB_JSON_ARRAY) {
        if (value.depth > DEVBUF_WEIGHTS_MAX_NESTING)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "the JSON's nesting is past the limit of %d levels",
                               DEVBUF_WEIGHTS_MAX_NESTING);
        from->depth++;
    }
    return value.depth > 0 ? from->visit(from->user, &value) : DEVBUF_OK;
}

static bool on_token(void *user, const dvb_json_token *token)
{
    reader *from = user;
    from->status = take_token(from, token);
    return from->status == DEVBUF_OK;
}

static devbuf_status parse(reader *from, char *text, size_t size, bool is_whole_file)
{
    /* The parser would take a NUL for the end of the text. */
    if (strlen(text) < size)
        return fail_syntax(from, strlen(text), "a NUL byte; was the download complete?");
    size_t position = 0;
    const char *cause = dvb_json_tokenize(text, on_token, from, &position);
    if (!cause || from->status != DEVBUF_OK)
        return from->status;
    if (is_whole_file && position >= size)
        return devbuf_fail(DEVBUF_ERR_TRUNCATED, "the JSON is truncated at byte %" PRIu64 ": %s",
                           from->file_offset + size, cause);
    fail_syntax(from, position, cause);
    /* Only the text before the error has been decoded in place, so what follows it can be shown. */
    const char *rest = text + dvb_min(position, size);
    if (!*rest)
        return DEVBUF_ERR_FORMAT;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "%s, at: %.*s", devbuf_last_error(), (int)dvb_min(strcspn(rest, "\r\n"), 24),
                       rest);
}

devbuf_status dvb_json_read(const dvb_model_file *file, uint64_t offset, uint64_t size, dvb_json_visitor *visit,
                            void *user)
{
    if (size > DEVBUF_WEIGHTS_MAX_HEADER_BYTES)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the JSON header has %" PRIu64 " bytes, past the limit of %d", size,
                           DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
    if (offset + size > file->size)
        return dvb_model_file_truncated(file, "its header", offset + size);
    char *text = calloc((size_t)size + DVB_JSON_PADDING, 1);
    if (!text)
        return dvb_fail_host_memory();
    devbuf_status status = dvb_model_file_read(text, file, offset, (size_t)size);
    if (status == DEVBUF_OK) {
        /* An index is a whole file: an editor may have put a byte order mark before it, and nothing states its
         * length. A safetensors header has a stated length, so one that stops early is broken and not truncated. */
        const bool is_whole_file = offset == 0;
        const size_t skipped = is_whole_file ? (size_t)(dvb_skip_bom(text) - text) : 0;
        reader from = {.file_offset = offset + skipped, .visit = visit, .user = user, .key = ""};
        status = parse(&from, text + skipped, (size_t)size - skipped, is_whole_file);
    }
    free(text);
    return status;
}

devbuf_status dvb_json_read_header(const dvb_model_file *file, dvb_json_visitor *visit, void *user, uint64_t *end)
{
    unsigned char length[sizeof(uint64_t)];
    const devbuf_status status = dvb_model_file_read(length, file, 0, sizeof length);
    if (status != DEVBUF_OK)
        return status;
    const uint64_t size = dvb_load_le(length, sizeof length);
    *end = sizeof length + size;
    return dvb_json_read(file, sizeof length, size, visit, user);
}

const char *dvb_json_string(const dvb_json_value *value)
{
    const dvb_json_token *token = &value->token;
    return token->kind == DVB_JSON_STRING && strlen(token->text) == token->length ? token->text : NULL;
}

devbuf_status dvb_json_whole_number(const dvb_json_value *value, int64_t *out)
{
    const dvb_json_token *token = &value->token;
    if (token->kind != DVB_JSON_NUMBER)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "an item is not a number");
    char *end = NULL;
    errno = 0;
    *out = strtoll(token->text, &end, 10);
    const bool is_whole = end == token->text + token->length && *out >= 0;
    if (is_whole && errno == 0)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "%.*s is %s", (int)dvb_min(token->length, 40), token->text,
                       is_whole ? "too big" : "negative or not written as a whole number");
}
