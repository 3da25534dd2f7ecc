/* Values as people type them, in a spec or on the server's command line. */
#ifndef REMOTE_INPUT_H
#define REMOTE_INPUT_H

#include "error.h"

#include <limits.h>

/* Reads "10", "2.5s" or "500ms", from 1 ms to a day. A bare number is seconds. */
devbuf_status remote_timeout_parse(const char *text, uint64_t *ns, remote_error *error);

/* Copies a path, with a leading "~" or "~USER" replaced by that home folder. A shell does not do so inside a spec or
 * after "--option=". A path that exists as it is written, or names an unknown user, stays as it is. */
devbuf_status remote_path_expand(const char *text, char out[PATH_MAX], remote_error *error);

#endif
