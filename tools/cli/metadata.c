#include "metadata.h"

#include "output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_SHOWN_ELEMENTS = 8 };

static devbuf_value value_of(const devbuf_weights *weights, const char *key)
{
    devbuf_value value = {.struct_size = sizeof value};
    devbuf_weights_get_value(weights, key, &value);
    return value;
}

static devbuf_value element_of(const devbuf_value *array, uint64_t index)
{
    devbuf_value element = {.struct_size = sizeof element};
    devbuf_value_element(array, index, &element);
    return element;
}

/* These look the same in JSON. Jansson is not used for them, because it has no integers past INT64_MAX. */
static void print_integer_or_bool(const devbuf_value *value)
{
    if (value->type == DEVBUF_VALUE_BOOL)
        fputs(value->integer ? "true" : "false", stdout);
    else if (value->type == DEVBUF_VALUE_UINT)
        printf("%" PRIu64, (uint64_t)value->integer);
    else
        printf("%" PRId64, value->integer);
}

static void print_value(const devbuf_value *value)
{
    if (value->type == DEVBUF_VALUE_TEXT) {
        putchar('"');
        for (uint64_t done = 0; done <= value->length; done += strlen(value->text + done) + 1) {
            fputs(done ? "\\x00" : "", stdout);
            cli_print_text(stdout, value->text + done, 0);
        }
        putchar('"');
    } else if (value->type == DEVBUF_VALUE_ARRAY) {
        putchar('[');
        for (uint64_t i = 0; i < value->length && i < MAX_SHOWN_ELEMENTS; i++) {
            const devbuf_value element = element_of(value, i);
            fputs(i ? ", " : "", stdout);
            print_value(&element);
        }
        if (value->length > MAX_SHOWN_ELEMENTS)
            printf(", ... %" PRIu64 " in all", value->length);
        putchar(']');
    } else if (value->type == DEVBUF_VALUE_REAL) {
        printf("%.7g", value->real);
    } else {
        print_integer_or_bool(value);
    }
}

void cli_print_metadata(const devbuf_weights *weights)
{
    const char *key = NULL;
    for (size_t i = 0; devbuf_weights_get_key(weights, i, &key) == DEVBUF_OK; i++) {
        const devbuf_value value = value_of(weights, key);
        cli_print_text(stdout, key, 0);
        fputs(" = ", stdout);
        print_value(&value);
        putchar('\n');
    }
}

/* Releases `json`. */
static bool dump(json_t *json)
{
    const bool printed = json && json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY) == 0;
    json_decref(json);
    return printed;
}

/* JSON has no numbers for these three, so they become the strings that JavaScript and Python turn back into them. */
static json_t *real_as_json(double real)
{
    if (isfinite(real))
        return json_real(real);
    return json_string(isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
}

static bool print_value_json(const devbuf_value *value)
{
    if (value->type == DEVBUF_VALUE_TEXT)
        return dump(cli_json_bytes(value->text, (size_t)value->length));
    if (value->type == DEVBUF_VALUE_REAL)
        return dump(real_as_json(value->real));
    if (value->type != DEVBUF_VALUE_ARRAY) {
        print_integer_or_bool(value);
        return true;
    }
    bool printed = true;
    putchar('[');
    for (uint64_t i = 0; i < value->length && printed; i++) {
        const devbuf_value element = element_of(value, i);
        fputs(i ? ", " : "", stdout);
        printed = print_value_json(&element);
    }
    putchar(']');
    return printed;
}

bool cli_print_metadata_json(const devbuf_weights *weights)
{
    const char *key = NULL;
    bool printed = true;
    putchar('{');
    for (size_t i = 0; printed && devbuf_weights_get_key(weights, i, &key) == DEVBUF_OK; i++) {
        const devbuf_value value = value_of(weights, key);
        fputs(i ? ", " : "", stdout);
        printed = dump(cli_json_text(key));
        fputs(": ", stdout);
        printed &= print_value_json(&value);
    }
    putchar('}');
    return printed;
}
