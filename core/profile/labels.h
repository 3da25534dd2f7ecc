/* The labels of live buffers, by address. They are kept here so that a buffer needs no room for one. */
#ifndef CORE_PROFILE_LABELS_H
#define CORE_PROFILE_LABELS_H

#include "profile/event.h"
#include "support/hash.h"

#include <pthread.h>

typedef struct dvb_labels {
    pthread_mutex_t lock;
    dvb_hash by_address;
} dvb_labels;

/* A copy of a label. The three more bytes are for a character that starts just before the limit. */
typedef struct dvb_label {
    char text[DVB_MAX_TEXT + 3 + 1];
} dvb_label;

void dvb_labels_init(dvb_labels *labels);

/* All labels must have been removed. */
void dvb_labels_deinit(dvb_labels *labels);

/* NULL removes the label. So does a lack of memory. */
void dvb_labels_set(dvb_labels *labels, const void *address, const char *text);

/* False, with an empty text, if there is none. */
bool dvb_labels_get(dvb_labels *labels, const void *address, dvb_label *out);

#endif
