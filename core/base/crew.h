/* Helper threads that share a large job with the thread that has it. */
#ifndef CORE_BASE_CREW_H
#define CORE_BASE_CREW_H

#include "base/thread.h"
#include "support/list.h"

enum { DVB_MOST_HELPERS = 15 };

typedef struct dvb_crew {
    pthread_mutex_t lock;
    pthread_cond_t has_job, helper_left;
    dvb_list jobs; /* those that could use another helper */
    unsigned size;
    bool stopping;
    dvb_thread helpers[DVB_MOST_HELPERS];
} dvb_crew;

/* Takes pieces of the job until none is left, so that any number of threads can run it. */
typedef void dvb_job_fn(void *job, bool is_caller);

/* `size` as devbuf_env_options.max_helper_threads gives it. */
void dvb_crew_init(dvb_crew *crew, uint32_t size);
void dvb_crew_end(dvb_crew *crew);

/* Runs `work` here and on helpers that are free, and returns when all have left it. It never waits for a helper to
 * become free, so jobs may nest. */
void dvb_crew_share(dvb_crew *crew, dvb_job_fn *work, void *job, uint64_t pieces);

#endif
