/* Runs the real devbuf command, $DEVBUF_TEST_CLI. */
#ifndef TESTS_CLI_RUN_H
#define TESTS_CLI_RUN_H

#include "support/support.h"

#include <jansson.h>

/* It lasts until the next run. */
typedef struct outcome {
    int status;
    char *out, *err;
    json_t *json; /* NULL unless all of standard output is JSON */
} outcome;

/* Fails the test unless the command exits with `status`. */
#define devbuf(status, ...) run_devbuf(status, NULL, (const char *[]){"devbuf", __VA_ARGS__, NULL})
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* `output_file` takes the place of standard output, if it is not NULL; "" leaves that closed. A negative `status` is
 * the signal that must end the command. */
const outcome *run_devbuf(int status, const char *output_file, const char *const *argv);
void check_contains(const char *text, const char *part, const char *file, int line);

/* No control codes but line ends. */
void assert_terminal_safe(const char *text);

/* Members that must be there, with the right type. */
const char *text_of(const json_t *object, const char *key);
double number_of(const json_t *object, const char *key);
json_t *array_of(const json_t *object, const char *key);

/* The element whose member `key` is `value`. */
json_t *find_in(const json_t *array, const char *key, const char *value);

/* The path of the plugin of faulty.c, which will have this fault. */
const char *faulty_plugin(const char *fault);

/* A file without a name, which the command inherits. It lasts until the next call but one. */
const char *scratch_file(const char *content, size_t size);

/* The text lasts until the next call. */
const char *read_file(const char *path);

#endif
