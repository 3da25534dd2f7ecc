#include "requests.h"

#include <stdlib.h>

enum { BATCH = 16 };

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

/* Removes a request, and moves the last one into its position. */
static void complete(dvb_mpi_requests *table, dvb_mpi_request *record, int error, dvb_mpi_completion_fn *on_completion)
{
    const int position = record->position, last = --table->count;
    table->handles[position] = table->handles[last];
    table->records[position] = table->records[last];
    table->records[position]->position = position;
    on_completion(record, error);
}

/* Tests up to BATCH requests, those just below position `end`, and returns how many have completed.
 *
 * MPI_Testsome would take fewer calls. But MPICH raises its errors through the program's own error handler, which by
 * default ends the job, and when it fails as a whole, nothing tells which requests still use their memory. */
static int test_batch(dvb_mpi_requests *table, int end, dvb_mpi_completion_fn *on_completion)
{
    const int first = end < BATCH ? 0 : end - BATCH;
    int completed = 0;
    /* Going downwards, a completion moves no request that this batch has yet to test. */
    for (int position = end - 1; position >= first; position--) {
        dvb_mpi_request *record = table->records[position];
        int is_done = 0;
        const int error = MPI_Test(&table->handles[position], &is_done, &record->result);
        if (is_done || error != MPI_SUCCESS) {
            complete(table, record, error, on_completion);
            completed++;
        }
    }
    return completed;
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
