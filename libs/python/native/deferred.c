#include "deferred.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MAX_SHUTDOWN_WAIT_MS = 2000 };

static _Atomic(dvp_deferred *) items;
static atomic_int entered_threads;
static atomic_bool shutting_down;
static _Thread_local bool runs_shutdown;

static void forget_other_threads(void)
{
    entered_threads = 0;
}

int dvp_deferred_init(void)
{
    if (pthread_atfork(NULL, NULL, forget_other_threads) == 0)
        return 0;
    PyErr_NoMemory();
    return -1;
}

bool dvp_interpreter_enter(void)
{
    entered_threads++;
    if (!shutting_down || (runs_shutdown && Py_IsInitialized()))
        return true;
    entered_threads--;
    return false;
}

void dvp_interpreter_leave(void)
{
    entered_threads--;
}

void dvp_deferred_run(void)
{
    if (!items)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (dvp_deferred *item = atomic_exchange(&items, NULL), *next; item; item = next) {
        next = item->next;
        item->run(item);
    }
    PyErr_Restore(type, value, traceback);
}

static int run_as_pending_call(void *unused)
{
    dvp_deferred_run();
    return 0;
}

void dvp_defer(dvp_deferred *item)
{
    dvp_deferred *first = items;
    do
        item->next = first;
    while (!atomic_compare_exchange_weak(&items, &first, item));
    /* If Python has no room for another pending call, the next release of a handle empties the list. */
    if (!first && dvp_interpreter_enter()) {
        Py_AddPendingCall(run_as_pending_call, NULL);
        dvp_interpreter_leave();
    }
}

static PyObject *begin_shutdown(PyObject *module, PyObject *unused)
{
    runs_shutdown = true;
    shutting_down = true;
    PyThreadState *saved = PyEval_SaveThread();
    for (int waited_ms = 0; entered_threads > 0 && waited_ms < MAX_SHUTDOWN_WAIT_MS; waited_ms++)
        usleep(1000);
    PyEval_RestoreThread(saved);
    return Py_NewRef(Py_None);
}

PyMethodDef dvp_deferred_functions[] = {{"begin_shutdown", begin_shutdown, METH_NOARGS, NULL}, {0}};
