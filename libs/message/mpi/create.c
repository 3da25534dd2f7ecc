/* The public call that makes a communicator over MPI. */
#include "error.h"
#include "progress.h"
#include "support/sized.h"
#include "transport.h"
#include "wire.h"

#include <devbuf/mpi.h>
#include <stdlib.h>

static const char *level_name(int level)
{
    return level == MPI_THREAD_SINGLE     ? "MPI_THREAD_SINGLE"
           : level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED"
                                          : "MPI_THREAD_SERIALIZED";
}

static devbuf_status check_mpi(MPI_Comm given)
{
    int started = 0, finished = 0, level = 0, between_groups = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (finished)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "MPI has been finalised");
    if (!started)
        return devbuf_fail(DEVBUF_ERR_UNAVAILABLE,
                           "MPI is not initialised: first call MPI_Init_thread with MPI_THREAD_MULTIPLE");
    MPI_Query_thread(&level);
    if (level < DEVBUF_MPI_THREAD_LEVEL)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED,
                           "MPI runs at %s, and devbuf needs MPI_THREAD_MULTIPLE: ask MPI_Init_thread for it",
                           level_name(level));
    if (given == MPI_COMM_NULL)
        return devbuf_fail(DEVBUF_ERR_INVALID, "the communicator is MPI_COMM_NULL");
    devbuf_status status = dvb_mpi_status(MPI_Comm_test_inter(given, &between_groups), "MPI_Comm_test_inter");
    if (status == DEVBUF_OK && between_groups)
        return devbuf_fail(DEVBUF_ERR_INVALID,
                           "an intercommunicator will not do: MPI_Intercomm_merge makes one that will");
    return status;
}

static devbuf_status duplicate(MPI_Comm given, MPI_Comm *out)
{
    MPI_Comm copy = MPI_COMM_NULL;
    devbuf_status status = dvb_mpi_status(MPI_Comm_dup(given, &copy), "MPI_Comm_dup");
    if (status != DEVBUF_OK)
        return status;
    *out = copy;
    return dvb_mpi_status(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
}

static int32_t largest_tag(void)
{
    int *bound = NULL, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
    return found ? *bound : INT16_MAX;
}

static devbuf_status create_rank(devbuf_env *env, MPI_Comm ranks, const devbuf_comm_options *given, dvb_mpi_comm **out)
{
    if (!env || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "the %s is NULL", env ? "output" : "environment");
    devbuf_comm_options options;
    devbuf_status status = dvb_struct_import(&options, sizeof options, given, "devbuf_comm_options");
    if (status != DEVBUF_OK)
        return status;
    dvb_mpi_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for a communicator");
    *out = comm;
    dvb_comm_init(&comm->base, &dvb_mpi_transport, env, &options);
    MPI_Comm_rank(ranks, &comm->base.rank);
    MPI_Comm_size(ranks, &comm->base.size);
    comm->base.max_tag = largest_tag();
    pthread_mutex_init(&comm->lock, NULL);
    dvb_comm_worker_init(&comm->progress_thread, &comm->base, &comm->lock, dvb_mpi_run_progress_thread);
    comm->envelopes.request = MPI_REQUEST_NULL;
    comm->envelopes.sent = calloc((size_t)comm->base.size, sizeof *comm->envelopes.sent);
    if (!comm->envelopes.sent)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no memory for a communicator of %d ranks", comm->base.size);
    return DEVBUF_OK;
}

/* Exchanges the ranks' protocol versions and results, so that creation succeeds on all of them or on none. */
static devbuf_status agree(MPI_Comm ranks, devbuf_status mine)
{
    enum { NEWEST, MINUS_OLDEST, FAILURE, COUNT };
    int maximum[COUNT] = {[NEWEST] = DVB_WIRE_VERSION, [MINUS_OLDEST] = -DVB_WIRE_VERSION, [FAILURE] = (int)mine};
    int result = MPI_Allreduce(MPI_IN_PLACE, maximum, COUNT, MPI_INT, MPI_MAX, ranks);
    if (mine != DEVBUF_OK || result != MPI_SUCCESS)
        return mine != DEVBUF_OK ? mine : dvb_mpi_status(result, "MPI_Allreduce");
    if (maximum[NEWEST] != -maximum[MINUS_OLDEST])
        return devbuf_fail(DEVBUF_ERR_VERSION,
                           "the ranks speak versions %d to %d of devbuf's protocol: use one release",
                           -maximum[MINUS_OLDEST], maximum[NEWEST]);
    if (maximum[FAILURE] != DEVBUF_OK)
        return devbuf_fail((devbuf_status)maximum[FAILURE], "another rank could not make its end of the communicator");
    return DEVBUF_OK;
}

devbuf_status devbuf_comm_create_mpi(devbuf_env *env, MPI_Comm ranks, const devbuf_comm_options *options,
                                     devbuf_comm **out)
{
    if (out)
        *out = NULL;
    MPI_Comm envelopes = MPI_COMM_NULL, payloads = MPI_COMM_NULL;
    dvb_mpi_comm *comm = NULL;
    devbuf_status status = check_mpi(ranks);
    if (status == DEVBUF_OK)
        status = duplicate(ranks, &envelopes);
    if (status == DEVBUF_OK)
        status = duplicate(ranks, &payloads);
    if (status == DEVBUF_OK)
        status = agree(payloads, create_rank(env, envelopes, options, out ? &comm : NULL));
    if (status == DEVBUF_OK && comm) {
        comm->envelopes.channel = envelopes;
        comm->payloads.channel = payloads;
        *out = &comm->base;
        return DEVBUF_OK;
    }
    if (comm)
        dvb_comm_drop(&comm->base);
    if (envelopes != MPI_COMM_NULL)
        MPI_Comm_free(&envelopes);
    if (payloads != MPI_COMM_NULL)
        MPI_Comm_free(&payloads);
    return status;
}
