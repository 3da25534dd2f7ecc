/* Error handling for the example: every failure prints its cause and ends the program. */
#ifndef GPT2_UTIL_H
#define GPT2_UTIL_H

#include <devbuf/status.h>

_Noreturn void die(const char *format, ...) DEVBUF_PRINTF(1, 2);

/* Dies with devbuf's last error unless `status` is OK. */
void must(devbuf_status status);

/* Gives zeroed memory, to be freed. */
void *allocate(size_t count, size_t size);

/* Gives a file's text, to be freed. */
char *read_text_file(const char *path);

#endif
