#include "requests.h"

#include <stdlib.h>

static void *resize(void *array, size_t size, bool *failed)
{
    void *larger = realloc(array, size);
    *failed |= !larger;
    return larger ? larger : array;
}

bool dvb_mpi_requests_reserve(dvb_mpi_requests *table, int capacity)
{
    bool failed = false;
    table->requests = resize(table->requests, (size_t)capacity * sizeof(MPI_Request), &failed);
    table->slots = resize(table->slots, (size_t)capacity * sizeof *table->slots, &failed);
    table->completed = resize(table->completed, (size_t)capacity * sizeof *table->completed, &failed);
    table->results = resize(table->results, (size_t)capacity * sizeof *table->results, &failed);
    return !failed;
}

void dvb_mpi_requests_deinit(dvb_mpi_requests *table)
{
    free(table->requests);
    free(table->slots);
    free(table->completed);
    free(table->results);
}

static void place(dvb_mpi_requests *table, int position, MPI_Request request, dvb_mpi_slot *slot)
{
    table->requests[position] = request;
    table->slots[position] = slot;
    slot->position = position;
}

void dvb_mpi_requests_add(dvb_mpi_requests *table, MPI_Request request, dvb_mpi_slot *slot)
{
    place(table, table->count++, request, slot);
}

void dvb_mpi_requests_cancel(dvb_mpi_requests *table, const dvb_mpi_slot *slot)
{
    MPI_Cancel(&table->requests[slot->position]);
}

void dvb_mpi_requests_test(dvb_mpi_requests *table, dvb_mpi_completion_fn *on_completion)
{
    int done = 0, error;
    if (table->count == 0)
        return;
    /* MPI_Test looks again after it has read the network, so it reports a completion one call before MPI_Testsome. */
    if (table->count == 1) {
        table->completed[0] = 0;
        error = MPI_Test(table->requests, &done, table->results);
        done = done != 0;
    } else {
        error = MPI_Testsome(table->count, table->requests, &done, table->completed, table->results);
    }
    if (error != MPI_SUCCESS && error != MPI_ERR_IN_STATUS) {
        while (table->count)
            on_completion(table->slots[--table->count], error);
        return;
    }
    for (int i = 0; i < done; i++) {
        dvb_mpi_slot *slot = table->slots[table->completed[i]];
        slot->result = table->results[i];
        table->requests[slot->position] = MPI_REQUEST_NULL;
        on_completion(slot, error == MPI_SUCCESS ? error : slot->result.MPI_ERROR);
    }
    for (int i = table->count - 1; done > 0; i--) {
        if (table->requests[i] != MPI_REQUEST_NULL)
            continue;
        table->count--;
        place(table, i, table->requests[table->count], table->slots[table->count]);
        done--;
    }
}
