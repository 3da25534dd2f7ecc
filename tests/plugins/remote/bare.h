/* A client that sends whatever frames it is told to. A broken connection ends the program. */
#ifndef TESTS_REMOTE_BARE_H
#define TESTS_REMOTE_BARE_H

#include "remote/dial.h"
#include "served.h"

/* A request with these fields. */
#define FRAME(kind_, data_size_, ...)                                                                                  \
    ((remote_frame){.kind = (kind_),                                                                                   \
                    .data_size = (data_size_),                                                                         \
                    .field_count = sizeof((uint64_t[]){__VA_ARGS__}) / 8,                                              \
                    .fields = {__VA_ARGS__}})

typedef struct bare {
    remote_dial_answer opened;
    remote_frame reply; /* the last one */
    text data;          /* the start of its data, and a NUL */
    remote_framer framer;
} bare;

bare *bare_open(endpoint at, const char *device);

/* Closes the connection without waiting for the server. */
void bare_drop(bare *self);

/* With NULL data, sends the head alone, whatever it promises. */
void bare_send(bare *self, remote_frame request, const void *data);

/* Sends, and gives the status of the reply. */
devbuf_status bare_call(bare *self, remote_frame request, const void *data);
uint64_t bare_allocate(bare *self, uint64_t size);

#endif
