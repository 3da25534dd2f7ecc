/* Values as people type them, in a spec or on the server's command line. */
#ifndef REMOTE_INPUT_H
#define REMOTE_INPUT_H

#include "error.h"

/* Reads "10", "2.5s" or "500ms", from 1 ms to a day. A bare number is seconds. */
devbuf_status remote_timeout_parse(const char *text, uint64_t *ns, remote_error *error);

#endif
