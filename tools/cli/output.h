/* Exit statuses, errors, progress and JSON. Text from files, drivers and peers is printed through these calls, which
 * keep a terminal from taking it for control codes. */
#ifndef TOOLS_CLI_OUTPUT_H
#define TOOLS_CLI_OUTPUT_H

#include <devbuf/status.h>
#include <jansson.h>
#include <stdio.h>

/* Exit statuses. */
enum { CLI_OK = 0, CLI_FAILED = 1, CLI_USAGE = 2 };

/* Call first. Makes sure that results can never land in another file, and that a write past the limit on file sizes
 * is an error and not a signal. SIGPIPE is left alone: when the reader of a pipe has gone, it ends the command quietly,
 * as it ends any other. */
void cli_output_init(void);

/* Flushes standard output, and returns an exit status. If any write to it has failed, this says why, once. */
int cli_flush(void);

/* Print "devbuf: MESSAGE" on standard error, made safe for a terminal. The first two return CLI_FAILED; the third
 * points to `command`'s --help and returns CLI_USAGE. */
int cli_fail(const char *format, ...) DEVBUF_PRINTF(1, 2);
int cli_fail_last_error(void);
int cli_usage_error(const char *command, const char *format, ...) DEVBUF_PRINTF(2, 3);

/* Prints a line as cli_fail does, about something that is no failure. */
void cli_note(const char *format, ...) DEVBUF_PRINTF(1, 2);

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

/* Makes these bytes the file's content, and returns an exit status. It takes the disk space first, so a full disk
 * leaves an existing file as it was, and makes no new one. */
int cli_write_file(const char *path, const char *bytes, size_t size);

#endif
