#include "spy_fixture.h"

#include "support/clock.h"

#include <unistd.h>

int start_spying(void **state)
{
    spy = (opencl_spy){0};
    *state = make_env();
    return 0;
}

void assert_nothing_is_held(void)
{
    /* The driver frees shared memory on a thread of its own, and there is nothing to wait on. */
    const uint64_t deadline = dvb_deadline(PATIENCE_NS);
    while (spy.contexts > 0 && dvb_time_left(deadline) > 0)
        usleep(1000);
    assert_int_equal(spy.svm_blocks, 0);
    assert_int_equal(spy.mappings, 0);
    assert_int_equal(spy.events, 0);
    assert_int_equal(spy.mems, 0);
    assert_int_equal(spy.queues, 0);
    assert_int_equal(spy.contexts, 0);
}

int stop_spying(void **state)
{
    devbuf_env_release(*state);
    assert_nothing_is_held();
    return 0;
}
