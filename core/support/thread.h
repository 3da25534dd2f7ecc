/* Starts the threads that devbuf runs inside other people's programs. */
#ifndef CORE_SUPPORT_THREAD_H
#define CORE_SUPPORT_THREAD_H

#include <pthread.h>
#include <signal.h>

/* As pthread_create, but the thread has a name (of at most 15 bytes) and does not take the program's signals. Signals
 * that a thread causes by its own fault stay unblocked: if one of those is blocked, the kernel kills the process
 * without running the program's crash handler. */
static inline int dvb_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

#endif
