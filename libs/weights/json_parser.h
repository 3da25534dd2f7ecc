/* RapidJSON's streaming (SAX) parser and its string writer, for callers in C. It builds no tree and allocates nothing.
 */
#ifndef WEIGHTS_JSON_PARSER_H
#define WEIGHTS_JSON_PARSER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The zero bytes that must follow the text. The parser reads a whole UTF-8 character before it checks for the end. */
enum { DVB_JSON_PADDING = 4 };

typedef enum dvb_json_kind {
    DVB_JSON_NULL,
    DVB_JSON_BOOLEAN,
    DVB_JSON_NUMBER,
    DVB_JSON_STRING,
    DVB_JSON_OBJECT, /* its opening brace */
    DVB_JSON_ARRAY,  /* its opening bracket */
    DVB_JSON_END,    /* the end of the innermost open object or array */
    DVB_JSON_KEY
} dvb_json_kind;

typedef struct dvb_json_token {
    dvb_json_kind kind;
    /* A key or string is decoded and followed by a NUL. A number is as it was written, with no NUL after it. */
    const char *text;
    size_t length;
    size_t position; /* how many bytes the parser has read, with or without this token's text */
} dvb_json_token;

/* Returns false to stop the parser. */
typedef bool dvb_json_token_fn(void *user, const dvb_json_token *token);

/* Calls `on_token` for each token of `text`, in order. Strings are decoded in place, so they last as long as `text`.
 * The parser recurses, so `on_token` must limit the nesting.
 *
 * Returns NULL if the text is valid JSON. Otherwise it returns the cause, and `*position` says where it stopped. */
const char *dvb_json_tokenize(char *text, dvb_json_token_fn *on_token, void *user, size_t *position);

/* Writes `text`, which is under 512 MiB, in quotes and escaped. False, with nothing written, if it is not UTF-8. */
bool dvb_json_write_string(FILE *file, const char *text);

#ifdef __cplusplus
}
#endif

#endif
