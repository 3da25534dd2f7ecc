#include "destructor_wait.h"

#include "errors.h"
#include "support/clock.h"

#include <pthread.h>
#include <stdlib.h>

struct opencl_destructor_wait {
    atomic_int references; /* one for the waiter, and one for the driver's callback */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_destroyed;
};

static void destroy(opencl_destructor_wait *wait)
{
    pthread_cond_destroy(&wait->changed);
    pthread_mutex_destroy(&wait->lock);
    free(wait);
}

static void release(opencl_destructor_wait *wait)
{
    if (atomic_fetch_sub(&wait->references, 1) == 1)
        destroy(wait);
}

static void CL_CALLBACK on_destroyed(cl_mem mem, void *user)
{
    (void)mem;
    opencl_destructor_wait *wait = user;
    pthread_mutex_lock(&wait->lock);
    wait->is_destroyed = true;
    pthread_cond_signal(&wait->changed);
    pthread_mutex_unlock(&wait->lock);
    release(wait);
}

devbuf_status opencl_destructor_wait_create(devbuf_env *env, cl_mem mem, opencl_destructor_wait **out)
{
    opencl_destructor_wait *wait = malloc(sizeof *wait);
    if (!wait)
        return opencl_no_host_memory(env);
    *wait = (opencl_destructor_wait){.references = 2, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&wait->changed, &attributes);
    pthread_condattr_destroy(&attributes);

    const cl_int code = clSetMemObjectDestructorCallback(mem, on_destroyed, wait);
    if (code == CL_SUCCESS)
        *out = wait;
    else
        destroy(wait);
    return opencl_check(env, code, "clSetMemObjectDestructorCallback");
}

bool opencl_destructor_wait_finish(opencl_destructor_wait *wait, uint64_t timeout_ns)
{
    const struct timespec deadline = dvb_timespec(dvb_deadline(timeout_ns));
    int error = 0;
    pthread_mutex_lock(&wait->lock);
    while (!wait->is_destroyed && !error)
        error = pthread_cond_timedwait(&wait->changed, &wait->lock, &deadline);
    const bool is_destroyed = wait->is_destroyed;
    pthread_mutex_unlock(&wait->lock);
    release(wait);
    return is_destroyed;
}
