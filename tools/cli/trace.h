/* Reads allocation traces (docs/cli.md has the format) into a form whose replay is an array lookup an event. */
#ifndef TOOLS_CLI_TRACE_H
#define TOOLS_CLI_TRACE_H

#include <devbuf/status.h>

typedef struct trace_event {
    uint64_t size; /* of the block, in a release too */
    uint32_t slot; /* below slot_count; it stands for the block's id, and is used again after its release */
    uint32_t line : 31;
    uint32_t is_release : 1;
} trace_event;

/* Every release follows its allocation. Some blocks may never be released. */
typedef struct trace {
    trace_event *events;
    size_t event_count;
    uint32_t slot_count; /* the most blocks live at once */
    uint64_t peak_live_bytes;
} trace;

/* Fails with NOT_FOUND, IO, FORMAT, VERSION or NO_MEMORY and leaves `out` empty. The last error names the line. */
devbuf_status trace_read(const char *path, trace *out);
void trace_free(trace *events);

#endif
