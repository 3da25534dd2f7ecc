#include "progress.h"

#include "deferred.h"
#include "support/clock.h"

/* Taking the GIL from a busy thread costs 5 ms, so most of devbuf's reports are skipped. */
enum { REPORT_INTERVAL_NS = 50 * 1000 * 1000 };

static bool on_progress(void *user, uint64_t done_bytes, uint64_t total_bytes)
{
    dvp_progress *progress = user;
    if ((done_bytes < total_bytes && dvb_now() < progress->next_report_ns) || !dvp_interpreter_enter())
        return true;
    PyEval_RestoreThread(progress->thread);
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && progress->callback != Py_None)
        Py_XDECREF(PyObject_CallFunction(progress->callback, "KK", done_bytes, total_bytes));
    const bool goes_on = !PyErr_Occurred();
    progress->thread = PyEval_SaveThread();
    dvp_interpreter_leave();
    progress->next_report_ns = dvb_now() + REPORT_INTERVAL_NS;
    return goes_on;
}

void dvp_progress_begin(dvp_progress *progress, devbuf_weights_options *options)
{
    options->on_progress = on_progress;
    options->user = progress;
    progress->thread = PyEval_SaveThread();
}

void dvp_progress_end(dvp_progress *progress)
{
    PyEval_RestoreThread(progress->thread);
}
