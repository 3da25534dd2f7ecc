#include "fork_lock.h"

#include <pthread.h>

/* Fork is the writer. It has priority, so that busy threads cannot keep it waiting. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void remote_fork_lock(void)
{
    pthread_rwlock_rdlock(&lock);
}

void remote_fork_unlock(void)
{
    pthread_rwlock_unlock(&lock);
}

static void before_fork(void)
{
    pthread_rwlock_wrlock(&lock);
}

/* Unlocking would hand the lock to waiting threads, which the child does not have. */
static void after_fork_in_child(void)
{
    lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

/* The C library removes the handlers when the plugin is unloaded. */
__attribute__((constructor)) static void register_fork_handlers(void)
{
    pthread_atfork(before_fork, remote_fork_unlock, after_fork_in_child);
}
