/* Draws a profile's tracks, arrows and memory as an SVG picture, whose size does not grow with the profile. */
#ifndef TOOLS_CLI_PROFILE_TIMELINE_H
#define TOOLS_CLI_PROFILE_TIMELINE_H

#include "profile_file.h"

#include <stdio.h>

/* Draws the time from `from` to `to`, in nanoseconds since the profile's start. `to` is the later one. */
void profile_draw(const profile_data *data, uint64_t from, uint64_t to, FILE *svg);

typedef struct duration_text {
    char text[32];
} duration_text;

/* As "12.3 ms". */
duration_text format_duration(uint64_t ns);

#endif
