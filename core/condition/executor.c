#include "condition/executor.h"

#include "base/assert.h"
#include "base/thread.h"
#include "condition/request.h"

#include <stdlib.h>

struct dvb_executor {
    const char *name;
    dvb_parker parker;
    dvb_thread thread;
    _Atomic uint64_t run_count;

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t task_ended;
    dvb_list due;
    uint64_t due_count;
    bool is_stopping, frees_itself;
};

dvb_executor *dvb_executor_create(const char *name)
{
    dvb_executor *executor = malloc(sizeof *executor);
    if (executor)
        *executor =
            (dvb_executor){.name = name, .lock = PTHREAD_MUTEX_INITIALIZER, .task_ended = PTHREAD_COND_INITIALIZER};
    return executor;
}

static void free_executor(dvb_executor *executor)
{
    pthread_cond_destroy(&executor->task_ended);
    pthread_mutex_destroy(&executor->lock);
    free(executor);
}

static void run_due_tasks(dvb_executor *executor)
{
    DVB_ASSERT_LOCKED(&executor->lock);
    for (dvb_task *task; (task = DVB_ITEM(dvb_list_pop(&executor->due), dvb_task, link));) {
        task->is_due = false;
        pthread_mutex_unlock(&executor->lock);
        if (task->condition)
            dvb_condition_await_signaller(task->condition);
        task->run(task);
        pthread_mutex_lock(&executor->lock);
        executor->run_count++;
        pthread_cond_broadcast(&executor->task_ended);
    }
}

static void *run_thread(void *argument)
{
    dvb_executor *executor = argument;
    pthread_mutex_lock(&executor->lock);
    for (run_due_tasks(executor); !executor->is_stopping; run_due_tasks(executor)) {
        pthread_mutex_unlock(&executor->lock);
        dvb_park(&executor->parker, DEVBUF_FOREVER);
        pthread_mutex_lock(&executor->lock);
    }
    pthread_mutex_unlock(&executor->lock);
    if (executor->frees_itself) {
        pthread_detach(pthread_self());
        free_executor(executor);
    }
    return NULL;
}

void dvb_executor_destroy(dvb_executor *executor)
{
    if (!executor)
        return;
    const bool is_own_thread = dvb_executor_is_current(executor);
    pthread_mutex_lock(&executor->lock);
    executor->is_stopping = true;
    executor->frees_itself = is_own_thread;
    pthread_mutex_unlock(&executor->lock);
    if (is_own_thread)
        return;
    dvb_unpark(&executor->parker);
    dvb_thread_join(&executor->thread);
    free_executor(executor);
}

devbuf_status dvb_executor_start(dvb_executor *executor)
{
    if (executor->thread.started)
        return DEVBUF_OK;
    pthread_mutex_lock(&executor->lock);
    const devbuf_status status = dvb_thread_ensure(&executor->thread, executor->name, run_thread, executor);
    pthread_mutex_unlock(&executor->lock);
    return status;
}

bool dvb_executor_is_current(const dvb_executor *executor)
{
    return dvb_thread_is_current(&executor->thread);
}

/* The task may end the executor's owner, so the executor is not touched after the unlock. */
static void make_due(dvb_watcher *watcher)
{
    dvb_task *task = DVB_CONTAINER(watcher, dvb_task, watcher);
    dvb_executor *executor = task->executor;
    pthread_mutex_lock(&executor->lock);
    dvb_list_append(&executor->due, &task->link);
    task->is_due = true;
    executor->due_count++;
    const bool is_asleep = dvb_unpark_prepare(&executor->parker);
    pthread_mutex_unlock(&executor->lock);
    if (is_asleep)
        dvb_unpark_finish(&executor->parker);
}

/* False if the request is over already. */
static bool watch(dvb_executor *executor, devbuf_request request, dvb_task *task, void (*run)(dvb_task *task))
{
    *task =
        (dvb_task){.watcher = {.callback = make_due}, .condition = request.condition, .executor = executor, .run = run};
    dvb_request_demand(request);
    return dvb_condition_watch(request, &task->watcher);
}

void dvb_executor_post(dvb_executor *executor, devbuf_request request, dvb_task *task, void (*run)(dvb_task *task))
{
    if (!watch(executor, request, task, run))
        make_due(&task->watcher);
}

void dvb_executor_defer(dvb_executor *executor, devbuf_request request, dvb_task *task, void (*run)(dvb_task *task))
{
    /* If the thread cannot start, the task runs when somebody drains, which every queue's release does. */
    dvb_executor_start(executor);

    /* The task may run, and drop the last other reference to the condition, before the watch has returned. */
    devbuf_condition *condition = devbuf_condition_retain(request.condition);
    if (!watch(executor, request, task, run))
        run(task);
    devbuf_condition_release(condition);
}

bool dvb_executor_withdraw(dvb_task *task)
{
    if (task->condition && dvb_condition_unwatch(task->condition, &task->watcher))
        return true;
    dvb_executor *executor = task->executor;
    pthread_mutex_lock(&executor->lock);
    const bool was_due = task->is_due;
    if (was_due) {
        dvb_list_remove(&executor->due, &task->link);
        task->is_due = false;
        executor->due_count--;
        pthread_cond_broadcast(&executor->task_ended);
    }
    pthread_mutex_unlock(&executor->lock);
    return was_due;
}

void dvb_executor_drain(dvb_executor *executor, uint64_t deadline)
{
    const struct timespec until = dvb_timespec(deadline);
    pthread_mutex_lock(&executor->lock);
    if (!executor->thread.started || dvb_executor_is_current(executor))
        run_due_tasks(executor);
    else /* due_count falls when a task is withdrawn */
        for (const uint64_t due = executor->due_count; executor->run_count < dvb_min(due, executor->due_count);)
            if (pthread_cond_clockwait(&executor->task_ended, &executor->lock, CLOCK_MONOTONIC, &until) != 0)
                break;
    pthread_mutex_unlock(&executor->lock);
}

uint64_t dvb_executor_count(const dvb_executor *executor)
{
    return executor->run_count;
}
