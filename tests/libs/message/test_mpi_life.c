/* MPI's life is the caller's. A process has only one, so each case is a run of its own, named by the argument. */
#include "helpers.h"

#include <devbuf/mpi.h>

static void too_low_a_thread_level_is_named(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_comm *comm = NULL;
    int level = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    assert_int_equal(level, MPI_THREAD_FUNNELED);
    assert_fails(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm), DEVBUF_ERR_UNSUPPORTED,
                 "runs at MPI_THREAD_FUNNELED, and devbuf needs MPI_THREAD_MULTIPLE");
    MPI_Finalize();
    devbuf_env_release(env);
}

static void mpi_is_neither_started_nor_ended(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_comm *comm = NULL, *late = NULL;
    int flag = 0;
    assert_fails(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm), DEVBUF_ERR_UNAVAILABLE, "MPI_Init_thread");
    MPI_Initialized(&flag);
    assert_false(flag);

    MPI_Init_thread(NULL, NULL, DEVBUF_MPI_THREAD_LEVEL, &flag);
    assert_ok(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm));
    devbuf_comm_release(comm);
    MPI_Finalized(&flag);
    assert_false(flag);

    assert_ok(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &late));
    assert_ok(finish(start_barrier(late)));
    MPI_Finalize();
    assert_fails(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm), DEVBUF_ERR_UNAVAILABLE, "finalised");
    devbuf_comm_release(late);
    devbuf_env_release(env);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest level[] = {cmocka_unit_test(too_low_a_thread_level_is_named)};
    const struct CMUnitTest life[] = {cmocka_unit_test(mpi_is_neither_started_nor_ended)};
    if (argc == 2 && strcmp(argv[1], "level") == 0)
        return cmocka_run_group_tests(level, NULL, NULL);
    return cmocka_run_group_tests(life, NULL, NULL);
}
