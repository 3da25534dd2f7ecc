/* The workloads' one rank on MPI. Its messages to itself go through MPI as any others do. */
#include "backlog.h"
#include "helpers.h"

#include <devbuf/mpi.h>

static void finalize(void)
{
    MPI_Finalize();
}

int32_t create_ranks(devbuf_env *env, int32_t count, const devbuf_comm_options *options, devbuf_comm **out)
{
    (void)count;
    int is_initialized = 0, level = 0;
    MPI_Initialized(&is_initialized);
    if (!is_initialized) {
        MPI_Init_thread(NULL, NULL, DEVBUF_MPI_THREAD_LEVEL, &level);
        atexit(finalize);
    }
    assert_ok(devbuf_comm_create_mpi(env, MPI_COMM_SELF, options, out));
    return 1;
}
