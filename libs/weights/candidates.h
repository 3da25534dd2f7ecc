/* Lists what could be the model of a folder. folder.c chooses among them. */
#ifndef WEIGHTS_CANDIDATES_H
#define WEIGHTS_CANDIDATES_H

#include "file.h"

typedef enum dvb_candidate_kind {
    DVB_CANDIDATE_FILE,
    DVB_CANDIDATE_SHARDS, /* a set of numbered files */
    DVB_CANDIDATE_INDEX,
    /* These are never the model. */
    DVB_CANDIDATE_COMPANION, /* a GGUF file that goes with a model, such as a vision projector */
    DVB_CANDIDATE_UNUSABLE,  /* a pickle checkpoint, or a piece of a file that was cut up */
    DVB_CANDIDATE_FOLDER
} dvb_candidate_kind;

typedef struct dvb_candidate {
    dvb_candidate_kind kind;
    dvb_format format; /* as the name says */
    char *path;        /* of a set, that of its highest number */
    /* The name without numbering and without ".safetensors", ".index" and ".json". Forms of one model share it:
     * "model.fp16" is the stem of model.fp16-00001-of-00002.safetensors and of model.safetensors.index.fp16.json. */
    char *stem;
    bool is_dropped; /* for the chooser's use */
} dvb_candidate;

typedef struct dvb_candidates {
    dvb_candidate *items; /* in the order of their names */
    size_t count;
} dvb_candidates;

/* Hidden files, and those of no interest, are left out. Call dvb_candidates_deinit whatever the result. */
devbuf_status dvb_candidates_list(const char *folder, dvb_candidates *out);
void dvb_candidates_deinit(dvb_candidates *list);

static inline bool dvb_candidate_may_be_model(const dvb_candidate *candidate)
{
    return !candidate->is_dropped && candidate->kind <= DVB_CANDIDATE_INDEX;
}

#endif
