/* The two ranks as processes: mpirun -n 2 split-network-mpi */
#include "network.h"

#include <devbuf/mpi.h>

int main(int argc, char **argv)
{
    int level = 0;
    devbuf_env *env = NULL;
    devbuf_comm *comm = NULL;
    MPI_Init_thread(&argc, &argv, DEVBUF_MPI_THREAD_LEVEL, &level);
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm));
    if (devbuf_comm_size(comm) != 2)
        check(devbuf_fail(DEVBUF_ERR_INVALID, "the network is split over two ranks: use mpirun -n 2"));
    bool good = run_rank(env, comm);
    devbuf_comm_release(comm);
    devbuf_env_release(env);
    MPI_Finalize();
    return !good;
}
