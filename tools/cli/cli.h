/* What the subcommands of `devbuf` share: options, the environment, exit statuses and output. */
#ifndef TOOLS_CLI_CLI_H
#define TOOLS_CLI_CLI_H

#include <devbuf/devbuf.h>
#include <jansson.h>
#include <stdio.h>

#define CLI_COUNT(array) (sizeof(array) / sizeof *(array))

/* Exit statuses. */
enum { CLI_OK = 0, CLI_FAILED = 1, CLI_USAGE = 2 };

/* Each subcommand gets its own name as argv[0], and returns the exit status. main reports a failed write to
 * standard output. */
int cli_list(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_replay(int argc, char **argv);
int cli_load(int argc, char **argv);
int cli_keygen(int argc, char **argv);
int cli_serve(int argc, char **argv);

/* The values of an option that may be repeated. */
typedef struct cli_values {
    size_t count;
    const char *items[64];
} cli_values;

/* --name, --name VALUE or --name=VALUE. Exactly one destination is set; it is left alone if the option is absent. */
typedef struct cli_option {
    const char *name;
    const char *value_name; /* as "SPEC"; NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    uint64_t *size;   /* as people type it: 4096, 64k, 1.5GiB */
    uint64_t *number; /* a whole number, in decimal */
    cli_values *values;
    bool required;
} cli_option;

typedef struct cli_syntax {
    const char *about;        /* what --help prints under the usage line, which is made from the other fields */
    const char *operand_name; /* as "FILE"; NULL if the subcommand takes no operand */
    const char **operand;
    bool operand_optional;
    const cli_option *options; /* NULL, or ended by {0} */
} cli_syntax;

/* The options of every subcommand. */
typedef struct cli_common {
    bool json;
    cli_values plugins;
} cli_common;

/* Ends the process after --help (CLI_OK) or on wrong usage (CLI_USAGE), so call it first. */
cli_common cli_parse(int argc, char **argv, const cli_syntax *syntax);

/* Makes an environment with each --plugin, then the search path's plugins; its warnings go to standard error.
 * Prints why and returns NULL if that fails or a --plugin does not load. */
devbuf_env *cli_env(const cli_common *common);

/* cli_env, then devbuf_device_open; the device holds the environment. Prints why and returns NULL if either fails. */
devbuf_device *cli_open(const cli_common *common, const char *spec);

/* Steps of the two above, which print nothing. An open that finds no such device mentions plugins that failed. */
devbuf_status cli_empty_env(devbuf_env **out);
devbuf_status cli_load_plugin(devbuf_env *env, const char *file);
devbuf_status cli_open_in(devbuf_env *env, const char *spec, devbuf_device **out);

/* Opens `spec` with `threshold` in place of its put_threshold and get_threshold. */
devbuf_status cli_open_with_thresholds(devbuf_env *env, const char *spec, uint64_t threshold, devbuf_device **out);

/* Print "devbuf: MESSAGE" on standard error, made safe for a terminal. The first two return CLI_FAILED; the third
 * points to `command`'s --help and returns CLI_USAGE. */
int cli_fail(const char *format, ...) DEVBUF_PRINTF(1, 2);
int cli_fail_last_error(void);
int cli_usage_error(const char *command, const char *format, ...) DEVBUF_PRINTF(2, 3);

/* Prints a name that came from outside, with control codes (line ends too), direction overrides and bytes that are
 * not UTF-8 as \xNN, then pads it with spaces to `width` characters. cli_text_width gives its unpadded width. */
void cli_print_text(FILE *stream, const char *text, size_t width);
size_t cli_text_width(const char *text);

/* A JSON string of any bytes, with U+FFFD for those that are not UTF-8. NULL gives JSON's null. */
json_t *cli_json_text(const char *text);
json_t *cli_json_bytes(const char *bytes, size_t size);

/* A JSON integer, or a real for what is past INT64_MAX. */
json_t *cli_json_u64(uint64_t value);

/* Prints `value` as one line of ASCII on standard output, flushes, and releases it. NULL, as from a json_pack that
 * failed, is an error. Returns an exit status. */
int cli_print_json(json_t *value);

/* Shows one line on standard error in place of the one before, if that is a terminal. NULL clears it. */
void cli_progress(const char *format, ...) DEVBUF_PRINTF(1, 2);

/* A monotonic clock. */
double cli_seconds(void);

/* Sorts `values`, of which there is at least one. */
double cli_median(double *values, size_t count);

#endif
