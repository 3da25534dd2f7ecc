/* Messages between two MPI processes, against MPI itself. Both run every round, and rank 0, which receives last,
 * keeps the time. */
#include "measure.h"

#include <devbuf/mpi.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct exchange {
    devbuf_comm *comm;
    int rank;
    uint64_t size, repeats;
    devbuf_buffer *buffer, *echo;
    unsigned char *expected, *host;
} exchange;

static void one_way(void *context)
{
    const exchange *test = context;
    for (uint64_t i = 0; i < test->repeats; i++) {
        if (test->rank == 1)
            must(devbuf_comm_send(test->comm, 0, 0, test->buffer, 0, test->size, NULL));
        else
            must(devbuf_comm_receive(test->comm, test->buffer, 0, test->size, 1, 0, NULL));
    }
}

static void pass_raw(const exchange *test, void *memory)
{
    if (test->rank == 1)
        MPI_Send(memory, (int)test->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(memory, (int)test->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void one_way_raw(void *context)
{
    const exchange *test = context;
    void *memory = devbuf_buffer_host_pointer(test->buffer);
    for (uint64_t i = 0; i < test->repeats; i++)
        pass_raw(test, memory);
}

static void read_send_write(void *context)
{
    const exchange *test = context;
    if (test->rank == 1)
        must(devbuf_buffer_read(test->host, test->buffer, 0, test->size));
    pass_raw(test, test->host);
    if (test->rank == 0)
        must(devbuf_buffer_write(test->buffer, 0, test->host, test->size));
}

/* Rank 0 sends from `echo`, and gets the bytes back in `buffer`. */
static void round_trip(void *context)
{
    const exchange *test = context;
    for (uint64_t i = 0; i < test->repeats; i++) {
        if (test->rank == 0)
            must(devbuf_comm_send(test->comm, 1, 0, test->echo, 0, test->size, NULL));
        must(devbuf_comm_receive(test->comm, test->buffer, 0, test->size, !test->rank, 0, NULL));
        if (test->rank == 1)
            must(devbuf_comm_send(test->comm, 0, 0, test->buffer, 0, test->size, NULL));
    }
}

static void round_trip_raw(void *context)
{
    const exchange *test = context;
    void *echo = devbuf_buffer_host_pointer(test->echo), *memory = devbuf_buffer_host_pointer(test->buffer);
    for (uint64_t i = 0; i < test->repeats; i++) {
        if (test->rank == 0)
            MPI_Send(echo, (int)test->size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(memory, (int)test->size, MPI_BYTE, !test->rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (test->rank == 1)
            MPI_Send(memory, (int)test->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static void clear_destination(void *context)
{
    const exchange *test = context;
    if (test->rank == 0 || test->echo)
        must(devbuf_buffer_fill(test->buffer, 0, test->size, "", 1));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void verify(void *context)
{
    const exchange *test = context;
    MPI_Barrier(MPI_COMM_WORLD);
    if (test->rank != 0)
        return;
    must(devbuf_buffer_read(test->host, test->buffer, 0, test->size));
    require(memcmp(test->host, test->expected, test->size) == 0);
}

static devbuf_buffer *filled_buffer(devbuf_device *device, const exchange *test)
{
    devbuf_buffer *buffer = NULL;
    must(devbuf_buffer_alloc(device, test->size, NULL, &buffer));
    must(devbuf_buffer_write(buffer, 0, test->expected, test->size));
    return buffer;
}

static void run(devbuf_env *env, devbuf_comm *comm, const char *spec, uint64_t size, bench_case row)
{
    devbuf_device *device = bench_open(env, spec);
    exchange test = {.comm = comm,
                     .rank = devbuf_comm_rank(comm),
                     .size = size,
                     .repeats = row.operations,
                     .expected = bench_bytes(size, 1),
                     .host = bench_bytes(size, 2)};
    test.buffer = filled_buffer(device, &test);
    test.echo = row.ours == round_trip ? filled_buffer(device, &test) : NULL;
    row.before = clear_destination;
    row.after = verify;
    row.context = &test;
    row.rounds = 31;
    bench_compare(&row);
    devbuf_buffer_release(test.buffer);
    devbuf_buffer_release(test.echo);
    devbuf_device_release(device);
    free(test.expected);
    free(test.host);
}

int main(int argc, char **argv)
{
    int level = 0;
    devbuf_comm *comm = NULL;
    MPI_Init_thread(&argc, &argv, DEVBUF_MPI_THREAD_LEVEL, &level);
    devbuf_env *env = bench_env();
    must(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm));
    require(devbuf_comm_size(comm) == 2);
    require(devbuf_comm_rank(comm) == 0 || freopen("/dev/null", "w", stdout));

    run(env, comm, "cpu", MIB,
        (bench_case){.name = "MPI, 1 MiB, against MPI_Send and MPI_Recv",
                     .ours = one_way,
                     .baseline = one_way_raw,
                     .operations = 100,
                     .goal = TIMES_AS_FAST,
                     .target = 0.95});
    run(env, comm, "cpu", 64 * MIB,
        (bench_case){.name = "MPI, 64 MiB, against MPI_Send and MPI_Recv",
                     .ours = one_way,
                     .baseline = one_way_raw,
                     .operations = 1,
                     .goal = TIMES_AS_FAST,
                     .target = 0.95});
    run(env, comm, "cpu", 64,
        (bench_case){.name = "MPI, 64-byte round trip, against MPI_Send and MPI_Recv",
                     .ours = round_trip,
                     .baseline = round_trip_raw,
                     .operations = 5000,
                     .goal = TIMES_AS_LONG,
                     .target = 1.5});
    run(env, comm, "cpu?strict=on", 64 * MIB,
        (bench_case){.name = "MPI, 64 MiB of strict cpu, against read, send, write",
                     .ours = one_way,
                     .baseline = read_send_write,
                     .operations = 1,
                     .goal = TIMES_AS_FAST,
                     .target = 1.3});

    devbuf_comm_release(comm);
    devbuf_env_release(env);
    MPI_Finalize();
    return 0;
}
