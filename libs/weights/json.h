/* Reads the JSON object in a range of a file, and hands each value in it to a visitor. There is no tree, so a header
 * takes no more memory than its own bytes. */
#ifndef WEIGHTS_JSON_H
#define WEIGHTS_JSON_H

#include "file.h"
#include "json_parser.h"

typedef struct dvb_json_value {
    dvb_json_token token; /* never a key */
    const char *key;      /* the member's name; "" for an array's item and for DVB_JSON_END */
    unsigned depth;       /* 1 for a member of the outermost object; an END has the depth of the value that it closes */
} dvb_json_value;

/* A failure stops the reading. The key and the token's text stay valid until dvb_json_read returns. */
typedef devbuf_status dvb_json_visitor(void *user, const dvb_json_value *value);

/* Visits everything inside the object, in order. It refuses invalid JSON, a NUL in a key, and a size or nesting past
 * the limit. It does not look for duplicate keys. */
devbuf_status dvb_json_read(const dvb_model_file *file, uint64_t offset, uint64_t size, dvb_json_visitor *visit,
                            void *user);

/* The same for the header of a safetensors file, which follows its own length. `*end` is where it ends in the file. */
devbuf_status dvb_json_read_header(const dvb_model_file *file, dvb_json_visitor *visit, void *user, uint64_t *end);

/* A string's text; NULL for any other value, and for a string that contains a NUL. */
const char *dvb_json_string(const dvb_json_value *value);

/* Reads a number that has no fraction or exponent, and is between 0 and INT64_MAX. */
devbuf_status dvb_json_whole_number(const dvb_json_value *value, int64_t *out);

#endif
