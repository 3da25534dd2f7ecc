/* A profile's file: choosing a name that nobody else writes to, and appending to the JSON array in it. */
#ifndef CORE_PROFILE_OUTPUT_H
#define CORE_PROFILE_OUTPUT_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* The room that dvb_output_append needs behind the events. */
enum { DVB_OUTPUT_SLACK = 8 };

enum { DVB_OUTPUT_HEADER_SIZE = 256 };

typedef struct dvb_output {
    int fd; /* -1 if it could not be opened */
    bool is_regular;
    off_t length;                        /* up to the end of the last event */
    char header[DVB_OUTPUT_HEADER_SIZE]; /* the array's opening, and a first event that tells this process from all
                                            others */
    char path[PATH_MAX];
} dvb_output;

/* Opens the file that `pattern` names, in which %p is the process's id, or a sibling if that one is taken. Never waits
 * for a pipe's reader. Returns 0 or an errno value, and sets `path` in both cases. */
int dvb_output_open(dvb_output *output, const char *pattern, bool is_forked_child);

/* Appends whole events, of which the first must be the header. A regular file is valid JSON after every call, even one
 * that fails; a pipe gets its closing bracket with `is_last`. Returns 0 or an errno value, which is ETIMEDOUT if a
 * pipe's reader has stopped reading. The calling thread must have blocked SIGPIPE and SIGXFSZ. */
int dvb_output_append(dvb_output *output, char *events, size_t size, bool is_last);

void dvb_output_close(dvb_output *output);

#endif
