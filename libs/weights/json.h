/* Reads a large JSON object one member at a time. Jansson parses every key and value, but never the whole: its tree
 * takes about a kilobyte for each tensor. */
#ifndef WEIGHTS_JSON_H
#define WEIGHTS_JSON_H

#include "file.h"

#include <jansson.h>

#define DVB_JSON_SPACE " \t\r\n"

typedef struct dvb_json {
    char *text; /* ends at its only NUL */
    size_t size, position;
    uint64_t file_offset;
} dvb_json;

/* Must read the member's value. */
typedef devbuf_status dvb_json_member_fn(dvb_json *json, const char *key, void *user);

/* Reads `size` bytes of the file, up to the limit on headers. The caller frees out->text, even after a failure. */
devbuf_status dvb_json_read(const dvb_file *file, uint64_t offset, uint64_t size, dvb_json *out);

/* Skips white space and gives the next character. */
char dvb_json_peek(dvb_json *json);

/* Reads one value, of at most `limit` bytes, for the caller to json_decref. */
devbuf_status dvb_json_value(dvb_json *json, size_t limit, json_t **out);

/* Checks the string that dvb_json_peek found, and overwrites it. Jansson gets it in pieces, since it would hold two
 * more copies of the whole. */
devbuf_status dvb_json_skip_string(dvb_json *json);

/* Reads an object. The second form also requires that only white space follows it. */
devbuf_status dvb_json_object(dvb_json *json, dvb_json_member_fn *on_member, void *user);
devbuf_status dvb_json_document(dvb_json *json, dvb_json_member_fn *on_member, void *user);

/* A string's text; NULL for any other value, or for a string with a NUL in it. */
const char *dvb_json_text(const json_t *value);

const char *dvb_skip_bom(const char *text);

#endif
