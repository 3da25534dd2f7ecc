/* Takes events from any thread, and writes them on a thread of its own. It has two buffers of a fixed size: one fills
 * while the other is written. If both are full, the program waits for the file, so no event is ever left out. */
#ifndef CORE_PROFILE_WRITER_H
#define CORE_PROFILE_WRITER_H

#include "profile/event.h"

typedef struct dvb_writer dvb_writer;

typedef struct dvb_writer_options {
    const char *pattern; /* these two are for dvb_output_open */
    bool is_forked_child;
    void (*warn)(void *user, const char *message); /* called at most once, on the writer's thread, as it gives up */
    void *user;
} dvb_writer_options;

/* NULL if there is no memory or no thread. A file that cannot be opened only gives the warning. */
dvb_writer *dvb_writer_start(const dvb_writer_options *options);

/* Ends the event and adds it. Does nothing once the writer has stopped. Its lock comes after all others. */
void dvb_writer_add(dvb_writer *writer, dvb_event *event);

/* Writes what is left, and closes the file. That also happens when the process exits. */
void dvb_writer_stop(dvb_writer *writer);
void dvb_writer_free(dvb_writer *writer);

#endif
