/* Runs a test with a fresh spy and an environment as its state. Afterwards, the plugin must have released every OpenCL
 * object. */
#ifndef TESTS_PLUGINS_OPENCL_SPY_FIXTURE_H
#define TESTS_PLUGINS_OPENCL_SPY_FIXTURE_H

#include "spy.h"
#include "support/support.h"

int start_spying(void **state);
int stop_spying(void **state);
void assert_nothing_is_held(void);

#define SPIED(test) cmocka_unit_test_setup_teardown(test, start_spying, stop_spying)

#endif
