/* Reads allocation traces (docs/cli.md has the format) into an array of events. Ids become small slot numbers, so
 * that a replay finds each block by indexing an array. */
#ifndef TOOLS_CLI_TRACE_H
#define TOOLS_CLI_TRACE_H

#include <devbuf/status.h>

typedef struct trace_event {
    uint64_t size; /* the block's size, also in a release */
    uint32_t slot; /* below slot_count; a later block may get the slot of a released one */
    uint32_t line : 31;
    uint32_t is_release : 1;
} trace_event;

/* Every release follows its allocation. Some blocks may never be released. */
typedef struct trace {
    trace_event *events;
    size_t event_count;
    uint32_t slot_count; /* the most blocks live at once */
    uint64_t peak_live_bytes;
    /* The number of the last line, if it has no line end although a pool may have written the trace; otherwise 0. Its
     * event is included, but may have lost the last digits of its number. */
    uint32_t maybe_torn_line;
} trace;

/* Fails with NOT_FOUND, IO, FORMAT, VERSION or NO_MEMORY and leaves `out` empty. The last error names the line. */
devbuf_status trace_read(const char *path, trace *out);
void trace_free(trace *events);

#endif
