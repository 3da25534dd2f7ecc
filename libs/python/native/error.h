/* Turning statuses into exceptions. Each function that returns a PyObject returns NULL with an exception set if it
 * fails. */
#ifndef LIBS_PYTHON_ERROR_H
#define LIBS_PYTHON_ERROR_H

#include <Python.h>
#include <devbuf/status.h>
#include <stdlib.h>
#include <string.h>

/* Evaluates a devbuf call while other Python threads run. The call must touch no Python object. */
#define DVP_WITHOUT_GIL(call)                                                                                          \
    __extension__({                                                                                                    \
        PyThreadState *saved_thread = PyEval_SaveThread();                                                             \
        const devbuf_status call_status = (call);                                                                      \
        PyEval_RestoreThread(saved_thread);                                                                            \
        call_status;                                                                                                   \
    })

int dvp_error_init(void);

/* Raises the exception for `status`, with this thread's last error as its text. An exception that is already set, such
 * as one from a progress callback, is kept instead. */
PyObject *dvp_raise(devbuf_status status);

/* None for DEVBUF_OK, and otherwise dvp_raise. */
PyObject *dvp_none_or_raise(devbuf_status status);

/* Makes a str of text that need not be UTF-8, or None of NULL. */
PyObject *dvp_text(const char *text);

/* Appends `item`, which may be NULL after a failure, and drops the reference to it. A failure clears `*list`. */
void dvp_append(PyObject **list, PyObject *item);

#endif
