/* Reports a load's or a save's progress to Python, and lets Ctrl-C or an exception cancel it. */
#ifndef LIBS_PYTHON_PROGRESS_H
#define LIBS_PYTHON_PROGRESS_H

#include <Python.h>
#include <devbuf/weights.h>

typedef struct dvp_progress {
    PyObject *callback; /* or None */
    PyThreadState *thread;
    uint64_t next_report_ns;
} dvp_progress;

/* Points `options` at `progress`, and releases the GIL. */
void dvp_progress_begin(dvp_progress *progress, devbuf_weights_options *options);

/* Takes the GIL back. If an exception is then set, it is what cancelled the call. */
void dvp_progress_end(dvp_progress *progress);

#endif
