/* The shared cases with MPI processes as ranks, and what is particular to MPI. */
#include "ranks.h"

#include <devbuf/mpi.h>
#include <stdatomic.h>
#include <stdio.h>

/* MPI's profiling interface lets the test intercept the library's calls to MPI. */
static _Thread_local bool next_send_fails, next_receive_fails, pretend_to_be_newer;

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm, MPI_Request *request)
{
    bool fails = next_send_fails;
    next_send_fails = false;
    return fails ? MPI_ERR_INTERN : PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

/* Makes MPI itself fail a transfer, by receiving the next large one into too little room. */
enum { CUT_SIZE = 100000 };
static atomic_bool next_piece_is_cut;

int MPI_Imrecv(void *buf, int count, MPI_Datatype datatype, MPI_Message *message, MPI_Request *request)
{
    const bool is_cut = count == CUT_SIZE && atomic_exchange(&next_piece_is_cut, false);
    return PMPI_Imrecv(buf, is_cut ? count / 2 : count, datatype, message, request);
}

int MPI_Start(MPI_Request *request)
{
    bool fails = next_receive_fails;
    next_receive_fails = false;
    return fails ? MPI_ERR_INTERN : PMPI_Start(request);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    if (pretend_to_be_newer)
        *(int *)recvbuf += 1;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

void run_on_ranks(devbuf_env *env, const devbuf_comm_options *options, void (*run_rank)(devbuf_comm *comm))
{
    devbuf_comm *comm = NULL;
    assert_ok(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, options, &comm));
    run_rank(comm);
}

static void callers_own_messages_are_kept_apart(test_rank *me)
{
    int mine = 42;
    if (me->rank == 0) {
        MPI_Send(&mine, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        assert_ok(finish(start_send(me->comm, me->device, 1, 0, SMALL, 1, NULL)));
    } else if (me->rank == 1) {
        expect_message(me->comm, me->device, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG, SMALL, 1);
        mine = 0;
        MPI_Recv(&mine, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        assert_int_equal(mine, 42);
    }
}

static void ranks_are_those_of_a_communicator_that_may_be_freed(test_rank *me)
{
    MPI_Comm reversed;
    devbuf_comm *comm = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, me->rank == 1, -me->rank, &reversed);
    assert_ok(devbuf_comm_create_mpi(me->env, reversed, NULL, &comm));
    MPI_Comm_free(&reversed);
    assert_int_equal(devbuf_comm_size(comm), me->rank == 1 ? 1 : 2);
    assert_int_equal(devbuf_comm_rank(comm), me->rank == 0);
    if (me->rank == 0)
        assert_ok(finish(start_send(comm, me->device, 0, 0, 5000, 1, NULL)));
    if (me->rank == 2)
        expect_message(comm, me->device, 1, 0, 5000, 1);
    devbuf_comm_release(comm);
}

static void unreceived_messages_never_reach_a_later_communicator(test_rank *me)
{
    for (uint64_t round = 0; round < 5; round++) {
        devbuf_comm *comm = NULL;
        assert_ok(devbuf_comm_create_mpi(me->env, MPI_COMM_WORLD, NULL, &comm));
        for (uint64_t i = 0; i < 10; i++)
            devbuf_message_release(
                start_send(comm, me->device, (me->rank + 1) % RANKS, 0, SMALL + i * 500, round, NULL));
        expect_message(comm, me->device, DEVBUF_ANY_SOURCE, 0, SMALL, round);
        devbuf_comm_release(comm);
    }
}

static void one_ranks_failure_to_create_is_every_ranks(test_rank *me)
{
    devbuf_comm *comm = me->comm;
    devbuf_comm_options options = {.struct_size = me->rank == 1 ? 0 : sizeof options};
    assert_fails(devbuf_comm_create_mpi(me->env, MPI_COMM_WORLD, &options, &comm), DEVBUF_ERR_INVALID,
                 me->rank == 1 ? "struct_size" : "another rank");
    assert_null(comm);
    assert_fails(devbuf_comm_create_mpi(me->rank == 1 ? NULL : me->env, MPI_COMM_WORLD, NULL, &comm),
                 DEVBUF_ERR_INVALID, me->rank == 1 ? "environment is NULL" : "another rank");
    assert_fails(devbuf_comm_create_mpi(me->env, MPI_COMM_WORLD, NULL, me->rank == 1 ? NULL : &comm),
                 DEVBUF_ERR_INVALID, me->rank == 1 ? "output is NULL" : "another rank");
    pretend_to_be_newer = me->rank == 2;
    assert_fails(devbuf_comm_create_mpi(me->env, MPI_COMM_WORLD, NULL, &comm), DEVBUF_ERR_VERSION, "versions 1 to 2");
    pretend_to_be_newer = false;
}

static void null_and_inter_communicators_are_invalid(test_rank *me)
{
    MPI_Comm half, between;
    devbuf_comm *comm = NULL;
    assert_fails(devbuf_comm_create_mpi(me->env, MPI_COMM_NULL, NULL, &comm), DEVBUF_ERR_INVALID, "MPI_COMM_NULL");
    MPI_Comm_split(MPI_COMM_WORLD, me->rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, me->rank == 0, 0, &between);
    assert_fails(devbuf_comm_create_mpi(me->env, between, NULL, &comm), DEVBUF_ERR_INVALID, "intercommunicator");
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

/* Each MPI has its own words for an error. */
static const char *internal_error_after(const char *prefix)
{
    static char text[2 * MPI_MAX_ERROR_STRING];
    char words[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(MPI_ERR_INTERN, words, &length);
    assert_true(length > 0);
    snprintf(text, sizeof text, "%s%s", prefix, words);
    return text;
}

static void mpi_error_is_a_status_with_its_words(test_rank *me)
{
    next_send_fails = true;
    assert_fails(devbuf_comm_send(me->comm, me->rank, 0, NULL, 0, 0, NULL), DEVBUF_ERR_DRIVER,
                 internal_error_after("MPI_Isend: "));
    devbuf_message *send = start_send(me->comm, me->device, me->rank, 0, SMALL, 1, NULL);
    expect_message(me->comm, me->device, me->rank, 0, SMALL, 1);
    assert_ok(finish(send));
}

static void mpi_error_on_receiving_loses_no_message(test_rank *me)
{
    next_receive_fails = true;
    assert_fails(devbuf_comm_receive(me->comm, NULL, 0, 0, me->rank, 0, NULL), DEVBUF_ERR_DRIVER,
                 internal_error_after(""));
    assert_ok(devbuf_comm_send(me->comm, me->rank, 0, NULL, 0, 0, NULL));
    next_receive_fails = true;
    assert_fails(devbuf_comm_probe(me->comm, me->rank, 0, PATIENCE_NS, NULL), DEVBUF_ERR_DRIVER,
                 internal_error_after(""));
    assert_ok(devbuf_comm_receive(me->comm, NULL, 0, 0, me->rank, 0, NULL));
}

/* The barrier keeps a second MPI request outstanding, and the program's error handler is the default, fatal one. */
static void a_transfer_that_fails_beside_another_request_does_not_end_the_job(test_rank *me)
{
    if (me->rank == 0) {
        finish(start_send(me->comm, me->device, 1, 0, CUT_SIZE, 1, NULL)); /* MPI may or may not tell the sender */
        expect_message(me->comm, me->device, 1, 1, SMALL, 2);
    }
    devbuf_message *pending = start_barrier(me->comm);
    if (me->rank == 1) {
        devbuf_buffer *dst = make_buffer(me->device, CUT_SIZE, BLANK);
        next_piece_is_cut = true;
        assert_fails(devbuf_comm_receive(me->comm, dst, 0, CUT_SIZE, 0, 0, NULL), DEVBUF_ERR_DRIVER, "a transfer");
        devbuf_buffer_release(dst);
        assert_ok(finish(start_send(me->comm, me->device, 0, 1, SMALL, 2, NULL)));
    }
    assert_ok(finish(pending));
}

static void reachable_memory_is_never_staged(test_rank *me)
{
    const uint64_t size = 33 * MIB + 1;
    devbuf_device *device = open_device(me->env, "cpu");
    if (me->rank == 0)
        assert_ok(finish(start_send(me->comm, device, 1, 0, size, 1, NULL)));
    if (me->rank == 1)
        expect_message(me->comm, device, 0, 0, size, 1);
    assert_int_equal(counters_of(device).host_bytes, 0);
    devbuf_device_release(device);
}

static void staging_stays_bounded_whatever_is_in_flight(test_rank *me)
{
    enum { COUNT = 40 };
    const uint64_t size = 2 * MIB;
    devbuf_device *device = open_device(me->env, "cpu?strict=on");
    devbuf_buffer *src = make_buffer(device, size, 1), *dst[COUNT];
    devbuf_message *sends[COUNT], *receives[COUNT];
    int count = me->rank < 2 ? COUNT : 0;
    for (int i = 0; i < count; i++) {
        assert_ok(devbuf_buffer_alloc(device, size, NULL, &dst[i]));
        assert_ok(devbuf_comm_start_send(me->comm, !me->rank, 0, src, 0, size, NULL, &sends[i]));
        receives[i] = start_receive(me->comm, dst[i], !me->rank, 0);
    }
    for (int i = 0; i < count; i++) {
        assert_ok(finish(sends[i]));
        assert_ok(finish(receives[i]));
        assert_in_range(counters_of(device).host_bytes, 1, 32 * MIB);
        assert_buffer_has_seed(dst[i], 1);
        devbuf_buffer_release(dst[i]);
    }
    assert_in_range(counters_of(device).host_bytes + counters_of(device).staging_bytes, 0, 64 * MIB - 1);
    devbuf_comm_release(me->comm);
    me->comm = NULL;
    assert_int_equal(counters_of(device).host_bytes, 0);
    devbuf_buffer_release(src);
    devbuf_device_release(device);
}

const scenario transport_scenarios[] = {
    SCENARIO(callers_own_messages_are_kept_apart),
    SCENARIO(ranks_are_those_of_a_communicator_that_may_be_freed),
    SCENARIO(unreceived_messages_never_reach_a_later_communicator),
    SCENARIO(one_ranks_failure_to_create_is_every_ranks),
    SCENARIO(null_and_inter_communicators_are_invalid),
    SCENARIO(mpi_error_is_a_status_with_its_words),
    SCENARIO(mpi_error_on_receiving_loses_no_message),
    SCENARIO(a_transfer_that_fails_beside_another_request_does_not_end_the_job),
    SCENARIO(reachable_memory_is_never_staged),
    SCENARIO(staging_stays_bounded_whatever_is_in_flight),
    {0},
};

int main(int argc, char **argv)
{
    int level = 0, rank = 0;
    MPI_Init_thread(&argc, &argv, DEVBUF_MPI_THREAD_LEVEL, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        return 1;
    int result = run_scenarios(argc, argv);
    MPI_Finalize();
    return result;
}
