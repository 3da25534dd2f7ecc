#include "base/thread.h"

#include "base/status.h"
#include "support/thread.h"

#include <string.h>

devbuf_status dvb_thread_ensure(dvb_thread *thread, const char *name, void *(*body)(void *), void *argument)
{
    if (thread->started)
        return DEVBUF_OK;
    const int error = dvb_thread_start(&thread->id, name, body, argument);
    if (error)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "cannot start the thread %s: %s", name, strerror(error));
    thread->started = true;
    return DEVBUF_OK;
}

void dvb_thread_join(dvb_thread *thread)
{
    if (thread->started)
        pthread_join(thread->id, NULL);
}
