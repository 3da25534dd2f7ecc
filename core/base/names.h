/* Lists of names for error messages. */
#ifndef CORE_BASE_NAMES_H
#define CORE_BASE_NAMES_H

#include <stdio.h>
#include <string.h>

/* Zeroed, it is empty. What does not fit is cut. */
typedef struct dvb_names {
    char text[640];
} dvb_names;

static inline void dvb_names_add(dvb_names *names, const char *name)
{
    size_t length = strlen(names->text);
    snprintf(names->text + length, sizeof names->text - length, "%s%.200s", length ? ", " : "", name);
}

#endif
