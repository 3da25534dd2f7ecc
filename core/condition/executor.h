/* A thread that runs tasks one at a time, each when a request is over. An environment has two: the reaper, which
 * frees memory, and the one that delivers notifications. Neither kind of task may hold up a queue or a signal. */
#ifndef CORE_CONDITION_EXECUTOR_H
#define CORE_CONDITION_EXECUTOR_H

#include "condition/condition.h"
#include "support/list.h"

typedef struct dvb_executor dvb_executor;

/* Lies inside the object that it works on, so that scheduling it cannot fail. */
typedef struct dvb_task {
    dvb_watcher watcher;
    dvb_link link;
    devbuf_condition *condition;
    dvb_executor *executor;
    void (*run)(struct dvb_task *task);
    bool is_due;
} dvb_task;

/* NULL if there is no memory. `name` is the thread's, which starts on first need. */
dvb_executor *dvb_executor_create(const char *name);

/* No task may be left. One of its own tasks may call this. */
void dvb_executor_destroy(dvb_executor *executor);

/* Starts the thread, unless it runs already. Without one, tasks run only in dvb_executor_drain. */
devbuf_status dvb_executor_start(dvb_executor *executor);
bool dvb_executor_is_current(const dvb_executor *executor);

/* Runs `run` on the executor's thread once the request is over. The request's condition must live until this call has
 * returned and the task has started. */
void dvb_executor_post(dvb_executor *executor, devbuf_request request, dvb_task *task, void (*run)(dvb_task *task));

/* As post, but starts the thread, and runs the task here and now if the request is over already. */
void dvb_executor_defer(dvb_executor *executor, devbuf_request request, dvb_task *task, void (*run)(dvb_task *task));

/* Takes back a task that was posted. False if it has started already. */
bool dvb_executor_withdraw(dvb_task *task);

/* Returns when the tasks that are due now have run, or at the deadline. */
void dvb_executor_drain(dvb_executor *executor, uint64_t deadline);

/* How many tasks have run so far. */
uint64_t dvb_executor_count(const dvb_executor *executor);

#endif
