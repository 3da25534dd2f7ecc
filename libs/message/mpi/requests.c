#include "requests.h"

#include <stdlib.h>

enum { BATCH = 64 };

bool dvb_mpi_requests_reserve(dvb_mpi_requests *table, int capacity)
{
    MPI_Request *handles = realloc(table->handles, (size_t)capacity * sizeof(MPI_Request));
    if (!handles)
        return false;
    table->handles = handles;
    dvb_mpi_request **records = realloc(table->records, (size_t)capacity * sizeof *records);
    if (!records)
        return false;
    table->records = records;
    return true;
}

void dvb_mpi_requests_deinit(dvb_mpi_requests *table)
{
    free(table->handles);
    free(table->records);
}

MPI_Request *dvb_mpi_requests_next(dvb_mpi_requests *table)
{
    return &table->handles[table->count];
}

void dvb_mpi_requests_add(dvb_mpi_requests *table, dvb_mpi_request *record)
{
    record->position = table->count++;
    table->records[record->position] = record;
}

void dvb_mpi_requests_cancel(dvb_mpi_requests *table, const dvb_mpi_request *record)
{
    MPI_Cancel(&table->handles[record->position]);
}

/* Removes a request, and moves the last one into its position. */
static void complete(dvb_mpi_requests *table, dvb_mpi_request *record, int error, dvb_mpi_completion_fn *on_completion)
{
    const int position = record->position, last = --table->count;
    table->handles[position] = table->handles[last];
    table->records[position] = table->records[last];
    table->records[position]->position = position;
    on_completion(record, error);
}

/* Tests up to BATCH requests, those just below position `end`, and returns how many have completed. */
static int test_batch(dvb_mpi_requests *table, int end, dvb_mpi_completion_fn *on_completion)
{
    const int count = end < BATCH ? end : BATCH, first = end - count;
    int done = 0, error, indices[BATCH];
    MPI_Status results[BATCH];
    /* MPI_Test looks again after it has read the network, so it reports a completion one call before MPI_Testsome. */
    if (count == 1) {
        indices[0] = 0;
        error = MPI_Test(&table->handles[first], &done, results);
        done = done != 0;
    } else {
        error = MPI_Testsome(count, &table->handles[first], &done, indices, results);
    }
    if (error != MPI_SUCCESS && error != MPI_ERR_IN_STATUS) {
        for (int position = end - 1; position >= first; position--)
            complete(table, table->records[position], error, on_completion);
        return count;
    }
    /* Completing a request moves another one, so all the indices are resolved first. */
    dvb_mpi_request *records[BATCH];
    for (int i = 0; i < done; i++) {
        records[i] = table->records[first + indices[i]];
        records[i]->result = results[i];
    }
    for (int i = 0; i < done; i++)
        complete(table, records[i], error == MPI_SUCCESS ? error : results[i].MPI_ERROR, on_completion);
    return done;
}

void dvb_mpi_requests_test(dvb_mpi_requests *table, dvb_mpi_completion_fn *on_completion)
{
    /* Requests tend to complete in bursts, so a batch that has completed as a whole is followed by the next. */
    while (table->count && test_batch(table, table->count, on_completion) == BATCH)
        continue;
    const int older = table->count > BATCH ? table->count - BATCH : 0;
    if (table->untested == 0 || table->untested > older)
        table->untested = older;
    if (table->untested == 0)
        return;
    test_batch(table, table->untested, on_completion);
    table->untested = table->untested > BATCH ? table->untested - BATCH : 0;
}
