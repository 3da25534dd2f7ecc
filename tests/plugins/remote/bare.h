/* A client that sends whatever frames it is told to. A broken connection ends the program. */
#ifndef TESTS_REMOTE_BARE_H
#define TESTS_REMOTE_BARE_H

#include "remote/dial.h"
#include "served.h"

/* A request with these fields. */
#define FRAME(kind, data_size, ...)                                                                                    \
    ((wire_frame){data_size, kind, sizeof((uint64_t[]){__VA_ARGS__}) / 8, .fields = {__VA_ARGS__}})

typedef struct bare {
    dial_answer opened;
    wire_frame reply; /* the last one */
    text data;        /* the start of its data, and a NUL */
    channel line;
} bare;

bare *bare_open(endpoint at, const char *device);

/* Drops the connection with no goodbye. */
void bare_drop(bare *self);

/* With NULL data, sends the head alone, whatever it promises. */
void bare_send(bare *self, wire_frame request, const void *data);

/* Sends, and gives the status of the reply. */
devbuf_status bare_call(bare *self, wire_frame request, const void *data);
uint64_t bare_allocate(bare *self, uint64_t size);

#endif
