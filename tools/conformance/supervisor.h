/* Starts and watches the worker processes. The supervisor itself loads no plugin, so nothing that a plugin does can
 * stop the report. */
#ifndef TOOLS_CONFORMANCE_SUPERVISOR_H
#define TOOLS_CONFORMANCE_SUPERVISOR_H

#include "plan.h"

/* Runs the plan in worker processes, and fills an outcome for each step. Fails only if it cannot start one. */
devbuf_status check_supervise(const check_plan *plan, check_outcome *outcomes);

#endif
