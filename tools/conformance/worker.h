/* The process that loads the plugins and runs the cases. */
#ifndef TOOLS_CONFORMANCE_WORKER_H
#define TOOLS_CONFORMANCE_WORKER_H

#include "plan.h"

/* Runs the steps from `steps_done` on, and ends the process after the last or after one that fails. */
_Noreturn void check_work(const check_plan *plan, check_progress *progress);

#endif
