#include "base/thread.h"

#include "base/status.h"

#include <signal.h>
#include <string.h>

devbuf_status dvb_thread_ensure(dvb_thread *thread, const char *name, void *(*body)(void *), void *argument)
{
    if (thread->started)
        return DEVBUF_OK;

    /* A fault is the thread's own, and the program's crash handler should see it. */
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(&thread->id, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "cannot start the thread %s: %s", name, strerror(error));
    pthread_setname_np(thread->id, name);
    thread->started = true;
    return DEVBUF_OK;
}

void dvb_thread_join(dvb_thread *thread)
{
    if (thread->started)
        pthread_join(thread->id, NULL);
}
