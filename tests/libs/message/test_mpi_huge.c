/* Messages with more bytes than MPI's counts can hold. */
#include "helpers.h"

#include <devbuf/mpi.h>

#define SIZE (2 * GIB + 3 * MIB + 5)

/* Every block is the same but for its number, so that a piece in the wrong place shows. */
static void visit_blocks(devbuf_buffer *buffer, bool writing)
{
    unsigned char *block = make_bytes(MIB, 1);
    for (uint64_t offset = 0; offset < SIZE; offset += MIB) {
        uint64_t size = SIZE - offset < MIB ? SIZE - offset : MIB;
        memcpy(block, &offset, sizeof offset);
        if (writing)
            assert_ok(devbuf_buffer_write(buffer, offset, block, size));
        else
            assert_buffer_equals(buffer, offset, block, size);
    }
    free(block);
}

static void message_past_2_gib_arrives(void **state)
{
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, *state);
    devbuf_comm *comm = NULL;
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_comm_create_mpi(env, MPI_COMM_WORLD, NULL, &comm));
    assert_ok(devbuf_buffer_alloc(device, SIZE, NULL, &buffer));
    if (devbuf_comm_rank(comm) == 0) {
        visit_blocks(buffer, true);
        assert_ok(devbuf_comm_send(comm, 1, 0, buffer, 0, SIZE, NULL));
    } else {
        devbuf_message_status probed = {.struct_size = sizeof probed}, received = {.struct_size = sizeof received};
        assert_ok(devbuf_comm_probe(comm, 0, 0, DEVBUF_FOREVER, &probed));
        assert_ok(devbuf_comm_receive(comm, buffer, 0, SIZE, 0, 0, &received));
        assert_int_equal(probed.size, SIZE);
        assert_int_equal(received.size, SIZE);
        assert_in_range(counters_of(device).host_bytes + counters_of(device).staging_bytes, 0, 64 * MIB - 1);
        visit_blocks(buffer, false);
    }
    devbuf_buffer_release(buffer);
    devbuf_comm_release(comm);
    devbuf_device_release(device);
    devbuf_env_release(env);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(message_past_2_gib_arrives, "cpu"),
        cmocka_unit_test_prestate(message_past_2_gib_arrives, "cpu?strict=on"),
    };
    int level = 0;
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* or the other rank would wait for ever */
    MPI_Init_thread(&argc, &argv, DEVBUF_MPI_THREAD_LEVEL, &level);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
