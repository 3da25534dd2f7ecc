/* One event of a Chrome trace, as JSON text. printf would take longer than most of the operations that are described,
 * and follows the program's locale. */
#ifndef CORE_PROFILE_EVENT_H
#define CORE_PROFILE_EVENT_H

#include "support/math.h"

#include <string.h>

enum {
    DVB_MAX_TEXT = 255,   /* bytes of a label or name; the rest is cut off */
    DVB_EVENT_SIZE = 6144 /* three such texts with every byte escaped, and all else that an event has */
};

/* A row of the timeline, and a time on it. The row is a thread's id, or a number from dvb_profile_new_track. */
typedef struct dvb_moment {
    uint32_t track;
    uint64_t time;
} dvb_moment;

/* Needs no zeroing. Begin it, add fields, then dvb_event_begin_args and the arguments, and give it to a profile. */
typedef struct dvb_event {
    char *end;
    char text[DVB_EVENT_SIZE];
} dvb_event;

/* In standard C the compiler turns a memcpy of a literal into a few stores, but calls mempcpy. */
static inline void dvb_event_put(dvb_event *event, const char *json)
{
    const size_t length = strlen(json);
    memcpy(event->end, json, length); // NOLINT(bugprone-not-null-terminated-result): an event has a length
    event->end += length;
}

void dvb_event_put_number(dvb_event *event, uint64_t number);
void dvb_event_put_time(dvb_event *event, uint64_t ns);

/* Any bytes, as a JSON string. Those that are not UTF-8 become U+FFFD. */
void dvb_event_put_text(dvb_event *event, const char *text);

/* `phase` is the format's letter for the kind of event. */
void dvb_event_begin(dvb_event *event, char phase, const char *category, const char *name, uint32_t process,
                     dvb_moment at);

static inline void dvb_event_begin_args(dvb_event *event)
{
    dvb_event_put(event, ",\"args\":{");
}

static inline __attribute__((always_inline)) void dvb_event_put_key(dvb_event *event, const char *key)
{
    if (event->end[-1] != '{')
        dvb_event_put(event, ",");
    dvb_event_put(event, "\"");
    dvb_event_put(event, key);
    dvb_event_put(event, "\":");
}

static inline void dvb_event_add_number(dvb_event *event, const char *key, uint64_t number)
{
    dvb_event_put_key(event, key);
    dvb_event_put_number(event, number);
}

/* The format counts in microseconds. */
static inline void dvb_event_add_time(dvb_event *event, const char *key, uint64_t ns)
{
    dvb_event_put_key(event, key);
    dvb_event_put_time(event, ns);
}

/* Adds nothing if `text` is NULL or empty. */
static inline void dvb_event_add_text(dvb_event *event, const char *key, const char *text)
{
    if (text && *text) {
        dvb_event_put_key(event, key);
        dvb_event_put_text(event, text);
    }
}

/* The same, but faster, for one of the library's own words, which need no escaping. */
static inline void dvb_event_add_word(dvb_event *event, const char *key, const char *word)
{
    if (word) {
        dvb_event_put_key(event, key);
        dvb_event_put(event, "\"");
        event->end = stpcpy(event->end, word);
        dvb_event_put(event, "\"");
    }
}

/* Closes the arguments and the event, and returns its length. */
static inline size_t dvb_event_end(dvb_event *event)
{
    dvb_event_put(event, "}}");
    return (size_t)(event->end - event->text);
}

#endif
