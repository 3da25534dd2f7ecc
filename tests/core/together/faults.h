#ifndef TESTS_CORE_TOGETHER_FAULTS_H
#define TESTS_CORE_TOGETHER_FAULTS_H

#include "harness/fail_once.h"

/* A run on `spec` with a profile, and the scenario for it: one request of the workload. */
run a_run_of_the_workload(const char *spec);
devbuf_status serve_one_request(run *r);

#endif
