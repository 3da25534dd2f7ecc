/* The sums that `devbuf profile` prints. They point into the profile's data. */
#ifndef TOOLS_CLI_PROFILE_SUMMARY_H
#define TOOLS_CLI_PROFILE_SUMMARY_H

#include "profile_file.h"

typedef struct queue_summary {
    const profile_track *track;
    uint64_t steps, bytes, busy, waiting, max_held;
    uint64_t overlap; /* the part of its busy time in which another queue was busy too */
    bool has_driver_time;
} queue_summary;

/* The transfers that took one route between the same two places, and did not fail. */
typedef struct route_summary {
    dvb_hash_link link;
    slice_kind route;
    const profile_text *from, *to;
    uint64_t count, bytes, time;
    uint64_t pageable_count, pageable_bytes; /* what was staged only because it was not pinned */
} route_summary;

typedef struct label_summary {
    const profile_text *label; /* NULL for the buffers that have none */
    uint64_t buffers, live_bytes, peak_bytes;
} label_summary;

/* Queues are in the order of their making. The other lists start with the most bytes. */
typedef struct profile_summary {
    queue_summary *queues;
    route_summary *routes;
    label_summary *labels;
    profile_buffer *unreleased;
    size_t queue_count, route_count, label_count, unreleased_count;
    uint64_t peak_bytes, unreleased_bytes, failed_count;
} profile_summary;

profile_summary profile_summarize(const profile_data *data);
void profile_summary_free(profile_summary *summary);

#endif
