/** @file
 * Sizes as people type and read them. */
#ifndef DEVBUF_SIZE_H
#define DEVBUF_SIZE_H

#include <devbuf/status.h>

DEVBUF_BEGIN_DECLS

/** The result of devbuf_size_format(). */
typedef struct devbuf_size_text {
    char text[16]; /**< Ends with a NUL. */
} devbuf_size_text;

/** Reads "4096", "64k" or "1.5 GiB", in any letter case and locale. k, M, G, T and KiB to TiB count in powers of
 * 1024; kB to TB in powers of 1000. A fraction of a byte is dropped. Anything else is DEVBUF_ERR_INVALID. */
DEVBUF_API devbuf_status devbuf_size_parse(const char *text, uint64_t *out);

/** Gives "512 B" or "1.5 GiB". The result lives to the end of the expression, so it can be printed directly:
 *
 *     printf("%s\n", devbuf_size_format(bytes).text); */
DEVBUF_API devbuf_size_text devbuf_size_format(uint64_t bytes);

DEVBUF_END_DECLS
#endif
