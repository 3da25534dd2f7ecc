/* A queue's track in the profile, with one slice for each step. A step's record outlives the step, because small steps
 * share an event: those are freed early, and their times are known only when the last of them retires. */
#ifndef CORE_QUEUE_TRACK_H
#define CORE_QUEUE_TRACK_H

#include "queue/start.h"

typedef struct dvb_track dvb_track;

/* Gives the timeline its profile. NULL if there is no memory. `name` may be NULL. */
dvb_track *dvb_track_create(devbuf_device *device, dvb_timeline *timeline, const char *name);
void dvb_track_free(dvb_track *track);

/* Under the queue's lock, for a step that has just got its number. With no memory for a record, it is left out. */
void dvb_track_hold(dvb_track *track, dvb_step *step, const devbuf_copy *copies, size_t count);

/* dvb_step_start, for a step that has a record. */
bool dvb_track_start(dvb_track *track, dvb_starter *starter, dvb_step *step, bool may_block);

/* Under the queue's lock, before anybody can see the step as retired. Adds the slices of all steps up to this one. */
void dvb_track_retire(dvb_track *track, const dvb_step *step);

#endif
