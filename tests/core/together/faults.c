/* Fails everything once in a request that uses every feature. Each plugin has a program of its own, which may add a
 * file with the failures of its driver. */
#include "faults.h"

#include "share/peer.h"
#include "workload.h"

#include <unistd.h>

/* The first profile of a process allocates a list, which stays and must not count as a run's leak. */
static void start_and_end_a_profile(void)
{
    const struct fixture before = the;
    start_profiling();
    release_now(the.device);
    release_now(the.env);
    the = before;
}

run a_run_of_the_workload(const char *spec)
{
    static workload w;
    w = a_workload();
    start_and_end_a_profile();
    run r = a_run(spec);
    r.user = &w;
    r.profile_file = "/dev/null"; /* A regular file would get a new sibling in each run. */
    return r;
}

devbuf_status serve_one_request(run *r)
{
    devbuf_status status = workload_start(r->user, r->device);
    if (status == DEVBUF_OK)
        status = workload_serve(r->user, 1);
    char error[1024];
    snprintf(error, sizeof error, "%s", devbuf_last_error());
    workload_stop(r->user);
    return status == DEVBUF_OK ? status : devbuf_fail(status, "%s", error);
}

TEST(a_request_with_every_feature_survives_scarcity)
{
    const run r = a_run_of_the_workload(device_under_test());
    assert_true(fail_each_host_request(serve_one_request, r) > 30);
    assert_int_equal(count_shared_memory(getpid()), 0);

    /* The last run had no fault. */
    workload *last = r.user;
    last->device = the.device;
    assert_true(workload_has_used_everything(last));
}
