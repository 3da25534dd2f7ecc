/* Live and reserved memory over a trace's events, as an SVG picture whose size does not grow with the trace. */
#ifndef TOOLS_CLI_CHART_H
#define TOOLS_CLI_CHART_H

#include <stdint.h>
#include <stdio.h>

enum { CHART_COLUMNS = 360 };

/* Starts zeroed, with event_count set. Each column covers a run of events, and keeps their peaks. */
typedef struct chart {
    size_t event_count;
    uint64_t live[CHART_COLUMNS], reserved[CHART_COLUMNS];
} chart;

/* Records the live and reserved bytes after an event. Events count from 0. */
void chart_add(chart *picture, size_t event, uint64_t live, uint64_t reserved);

/* `title` may be any bytes. */
void chart_write(const chart *picture, const char *title, FILE *svg);

#endif
