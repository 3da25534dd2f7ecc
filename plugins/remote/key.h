/* The pre-shared key and its file: "devbuf-key-v1", white space, and 64 hexadecimal digits. */
#ifndef REMOTE_KEY_H
#define REMOTE_KEY_H

#include "error.h"

typedef struct remote_key {
    unsigned char bytes[32];
} remote_key;

/* Expands a leading "~". No error quotes the file's content. */
devbuf_status remote_key_read(const char *typed_path, remote_key *out, remote_error *error);

/* Writes a new key to a new file, of mode 0600. EXISTS if the name is taken, even by a link. */
devbuf_status remote_key_generate(const char *path, remote_error *error);

#endif
