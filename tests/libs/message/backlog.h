/* Workloads that make one kind of call again and again while a fixed number of other operations is pending. The scaling
 * tests and the scaling benchmark compare their cost at two such numbers. Every received byte is checked. */
#ifndef TESTS_MESSAGE_BACKLOG_H
#define TESTS_MESSAGE_BACKLOG_H

#include <devbuf/message.h>

typedef struct backlog backlog;

typedef struct workload {
    const char *name;
    void (*add)(backlog *self, int32_t tag); /* makes one operation pending */
    void (*step)(backlog *self);             /* makes the calls once, and leaves as many operations pending */
    int steps;                               /* in one round */
    bool needs_other_ranks;
} workload;

/* Ends with an empty entry. */
extern const workload workloads[];

/* A backlog has enough ranks for this many rounds. */
enum { MAX_ROUNDS = 12 };

/* Each transport's program defines this. It makes up to `count` ranks that one thread can act for, and returns how many
 * it made. With one rank, the workloads send to themselves. */
int32_t create_ranks(devbuf_env *env, int32_t count, const devbuf_comm_options *options, devbuf_comm **out);

/* Starts `pending` operations in shuffled order. Returns NULL if the transport has too few ranks for the workload. */
backlog *backlog_create(devbuf_env *env, const workload *kind, int32_t pending);
void backlog_run_round(backlog *self);
void backlog_destroy(backlog *self);

#endif
