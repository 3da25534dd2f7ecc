/* The workloads' ranks between threads. */
#include "backlog.h"
#include "helpers.h"

int32_t create_ranks(devbuf_env *env, int32_t count, const devbuf_comm_options *options, devbuf_comm **out)
{
    assert_ok(devbuf_comm_create_local(env, count, options, out));
    return count;
}
