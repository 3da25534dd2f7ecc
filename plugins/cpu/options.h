/* The options in a cpu device's spec, which docs/cpu.md describes. */
#ifndef PLUGINS_CPU_OPTIONS_H
#define PLUGINS_CPU_OPTIONS_H

#include <devbuf/backend.h>

typedef struct cpu_options {
    bool is_strict;
    uint64_t capacity;
    uint64_t latency_ns, bytes_per_second;      /* 0 means no delay */
    uint64_t fail_alloc, fail_copy, lose_after; /* the number of the call that fails, from 1; 0 means none */
} cpu_options;

/* Ends with NULL. */
extern const char *const cpu_option_names[];

/* Overwrites the fields whose options the spec has. */
devbuf_status cpu_options_read(const devbuf_device *handle, cpu_options *out);

#endif
