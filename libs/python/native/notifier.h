/* Waking an event loop when requests end.
 *
 * A notifier has an eventfd. A watch belongs to one request: when that ends, the watch adds its token to the notifier's
 * list and writes the eventfd. Closing a watch cancels it. */
#ifndef LIBS_PYTHON_NOTIFIER_H
#define LIBS_PYTHON_NOTIFIER_H

#include "handle.h"

extern PyMethodDef dvp_notifier_functions[];

#endif
