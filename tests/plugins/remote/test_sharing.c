/* Queues share a connection, and clients share a server, without one taking it all. */
#include "bare.h"
#include "fixture.h"

#include <signal.h>

enum { BACKLOG = 10000 };

static devbuf_status enqueue(devbuf_queue *queue, int kind, devbuf_buffer *buffer)
{
    static char bytes[8];
    switch (kind) {
    case WIRE_WRITE:
        return devbuf_queue_write(queue, buffer, 0, bytes, sizeof bytes, NULL);
    case WIRE_READ:
        return devbuf_queue_read(queue, bytes, buffer, 0, sizeof bytes, NULL);
    case WIRE_FILL:
        return devbuf_queue_fill(queue, buffer, 0, 64 * KIB, "x", 1, NULL);
    default:
        return devbuf_queue_copy(queue, buffer, 0, buffer, 8, 8, NULL);
    }
}

/* The backlog takes ten seconds, so it is still running after the other calls only if they overtook it. */
static void other_calls_overtake_the_backlog_of_a_queue(void **state)
{
    for (int kind = WIRE_WRITE; kind <= WIRE_COPY; kind++) {
        fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?latency=1ms"), "");
        devbuf_buffer *busy = make_blank_buffer(remote.device, 64 * KIB), *other = make_buffer(remote.device, 8, 1);
        devbuf_queue *queue = make_queue(remote.device), *other_queue = make_queue(remote.device);
        for (size_t i = 0; i < BACKLOG; i++)
            assert_ok(enqueue(queue, kind, busy));
        assert_fails(devbuf_queue_finish(queue, 100 * DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT, "");

        assert_buffer_has_seed(other, 1);
        assert_ok(devbuf_queue_fill(other_queue, other, 0, 8, "y", 1, NULL));
        assert_ok(devbuf_queue_finish(other_queue, PATIENCE_NS));
        assert_fails(devbuf_queue_finish(queue, 100 * DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT, "");

        served_end(&remote.server, SIGKILL);
        devbuf_queue_release(queue);
        devbuf_queue_release(other_queue);
        devbuf_buffer_release(busy);
        devbuf_buffer_release(other);
        fixture_stop(&remote);
    }
}

/* Operations this slow keep the window at its minimum for over a second, so the client probes the round trip. */
static void a_probe_between_slow_operations_changes_no_result(void **state)
{
    (void)state;
    enum { COUNT = 80 };
    fixture remote = fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu?latency=15ms"), "");
    devbuf_buffer *buffer = make_blank_buffer(remote.device, COUNT);
    devbuf_queue *queue = make_queue(remote.device);
    unsigned char *bytes = make_bytes(COUNT, 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_ok(devbuf_queue_write(queue, buffer, i, bytes + i, 1, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(buffer, 1);
    free(bytes);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    fixture_stop(&remote);
}

static void the_total_quota_holds_over_all_clients_and_comes_back(void **state)
{
    (void)state;
    fixture remote = fixture_start(
        OVER_UNIX, ARGUMENTS("--device", "cpu", "--device", "cpu:1?capacity=1MiB", "--total-quota", "3MiB"), "");
    bare *other = bare_open(remote.server.at, "cpu:1");
    devbuf_buffer *refused = NULL;
    assert_int_equal(info_of(remote.device).total_bytes, 3 * MIB);
    /* What the device refuses must not stay charged. */
    assert_int_equal(bare_call(other, FRAME(WIRE_ALLOC, 0, 2 * MIB), NULL), DEVBUF_ERR_NO_MEMORY);
    bare_allocate(other, MIB);
    devbuf_buffer *held = make_blank_buffer(remote.device, 2 * MIB);
    assert_fails(devbuf_buffer_alloc(remote.device, 1, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "--total-quota");
    devbuf_buffer_release(held);
    devbuf_buffer_release(make_blank_buffer(remote.device, 2 * MIB));
    assert_fails(devbuf_buffer_alloc(remote.device, 3 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "2.0 MiB is left");
    bare_drop(other);
    assert_allocates_soon(remote.device, 3 * MIB);
    fixture_stop(&remote);
}

/* Allocates until the server refuses, and gives the number of buffers. */
static uint64_t fill_quota(bare *client, uint64_t size)
{
    uint64_t count = 0;
    while (count < 10000 && bare_call(client, FRAME(WIRE_ALLOC, 0, size), NULL) == DEVBUF_OK)
        count++;
    assert_int_equal(client->reply.status, DEVBUF_ERR_NO_MEMORY);
    assert_non_null(strstr(client->data.chars, "overhead"));
    return count;
}

static void tiny_buffers_pay_for_their_overhead(void **state)
{
    (void)state;
    static const char *const flags[] = {"--quota", "--total-quota"};
    for (uint64_t size = 0; size < 2; size++) {
        fixture remote = fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu", flags[size], "256KiB"), "");
        bare *client = bare_open(remote.server.at, "");
        /* Each takes 512 bytes of records, and is padded to 256 bytes. 64 KiB of that are free. */
        assert_int_equal(fill_quota(client, size), (256 + 64) * KIB / (512 + 256 * size));
        bare_drop(client);
        assert_allocates_soon(remote.device, 256 * KIB);
        fixture_stop(&remote);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER_BOTH(other_calls_overtake_the_backlog_of_a_queue),
        cmocka_unit_test(a_probe_between_slow_operations_changes_no_result),
        cmocka_unit_test(the_total_quota_holds_over_all_clients_and_comes_back),
        cmocka_unit_test(tiny_buffers_pay_for_their_overhead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
