/* Releasing Python objects for threads that do not hold the GIL.
 *
 * devbuf's threads never take the GIL: they could deadlock with its holder, and Python ends any thread that asks for it
 * during shutdown. They put the object on a list instead, which a Python thread empties. */
#ifndef LIBS_PYTHON_DEFERRED_H
#define LIBS_PYTHON_DEFERRED_H

#include <Python.h>
#include <stdbool.h>

typedef struct dvp_deferred {
    struct dvp_deferred *next;
    void (*run)(struct dvp_deferred *self); /* called with the GIL */
} dvp_deferred;

int dvp_deferred_init(void);

/* Has `item` run soon. Any thread may call this at any time; after the interpreter has ended, the item never runs. */
void dvp_defer(dvp_deferred *item);

/* Runs the items so far. Needs the GIL, and keeps any exception that is set. */
void dvp_deferred_run(void);

/* Tells a thread without the GIL whether it may call into the interpreter, which it may not once another thread has
 * begun the shutdown. After true, the shutdown waits briefly for dvp_interpreter_leave. */
bool dvp_interpreter_enter(void);
void dvp_interpreter_leave(void);

extern PyMethodDef dvp_deferred_functions[];

#endif
