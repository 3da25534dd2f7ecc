/* The tables of cases, one from each file of cases. */
#ifndef TOOLS_CONFORMANCE_CASES_H
#define TOOLS_CONFORMANCE_CASES_H

#include "plan.h"

/* Starts the initialiser of a case that has the name of its function. */
#define CHECK_CASE(function) .name = #function, .run = function

/* Each is ended by {0}. */
extern const check_case callback_cases[], transfer_cases[], memory_cases[], device_cases[], queue_cases[],
    batch_cases[], pool_cases[], range_cases[], sharing_cases[], leak_cases[], large_cases[];

#endif
