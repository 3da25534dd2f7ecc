/* The names of tagged pools, and each thread's current one. */
#ifndef LIBS_ALLOCATOR_TAGS_H
#define LIBS_ALLOCATOR_TAGS_H

#include <devbuf/status.h>

/* Gives the library's own copy of a tag, which lives as long as the process, so tags can be compared as pointers.
 * NULL gives NULL. */
devbuf_status dvb_tag_intern(const char *tag, const char **out);

/* This thread's interned tag, or NULL. */
const char *dvb_tag_current(void);

#endif
