/* An environment's profile in one process: a Chrome trace, which docs/profiling.md describes. This folder knows the
 * format's tracks, slices, counters and arrows. The layers above say what those stand for, and have a NULL profile
 * while profiling is off. Any thread may call these functions, under any lock but a spinlock. */
#ifndef CORE_PROFILE_PROFILE_H
#define CORE_PROFILE_PROFILE_H

#include "profile/labels.h"
#include "profile/writer.h"

typedef struct dvb_profile dvb_profile;

/* NULL if there is no memory or no thread. */
dvb_profile *dvb_profile_start(const dvb_writer_options *options);

/* Finishes the file, and releases the first reference. Events from those who still hold one are then dropped. */
void dvb_profile_stop(dvb_profile *profile);
dvb_profile *dvb_profile_retain(dvb_profile *profile);
void dvb_profile_release(dvb_profile *profile);

dvb_labels *dvb_profile_labels(dvb_profile *profile);

/* Counts from 1, to tell the counters of pools apart. */
unsigned dvb_profile_number_pool(dvb_profile *profile);

/* ---- Tracks ---- */

/* Names the track on first need. */
uint32_t dvb_profile_thread_track(dvb_profile *profile);

/* The present time, on the calling thread's track. */
dvb_moment dvb_profile_now(dvb_profile *profile);

/* Makes a queue's track. With no name, it is called "queue N". */
uint32_t dvb_profile_new_track(dvb_profile *profile, const char *name, const char *device);

/* ---- Events ----
 * Each of these three begins an event. Add its arguments, and then call dvb_profile_add. A track's slices may lie
 * inside each other, but must not overlap otherwise. */

void dvb_profile_slice(dvb_profile *profile, dvb_event *event, const char *category, const char *name, dvb_moment start,
                       uint64_t end);
void dvb_profile_instant(dvb_profile *profile, dvb_event *event, const char *category, const char *name, dvb_moment at);
void dvb_profile_counter(dvb_profile *profile, dvb_event *event, const char *name, dvb_moment at);
void dvb_profile_add(dvb_profile *profile, dvb_event *event);

/* ---- Arrows ----
 * An arrow leads from the slice in which a condition reached a value to a slice that waited for it. `id` stands for the
 * condition. Only the last few thousand sources are remembered. */

void dvb_profile_note_source(dvb_profile *profile, uint64_t id, uint64_t value, dvb_moment source);

/* Zeroed if there is none. */
dvb_moment dvb_profile_find_source(dvb_profile *profile, uint64_t id, uint64_t value);

/* Each end lies inside a slice. Does nothing if `from` is zeroed or later than `to`. */
void dvb_profile_arrow(dvb_profile *profile, dvb_moment from, dvb_moment to);

#endif
