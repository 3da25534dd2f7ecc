/* The server believes nothing that a client says, and holds each to its limits. */
#include "bare.h"
#include "fixture.h"

#include <sys/socket.h>
#include <unistd.h>

#define TWO_DEVICES ARGUMENTS("--device", "cpu:0", "--device", "cpu:1?strict=on")

#define assert_refused(client, request, data, status) assert_int_equal(bare_call(client, request, data), status)
#define assert_done(client, request, data) assert_refused(client, request, data, DEVBUF_OK)

static void assert_holds(bare *client, uint64_t handle, const char *expected, uint64_t size)
{
    assert_done(client, FRAME(WIRE_READ, 0, handle, 0, size), NULL);
    assert_memory_equal(client->data.chars, expected, size);
}

static void check_ranges(bare *client)
{
    static const uint64_t outside[][2] = {{1, 8},         {8, 1}, {9, 0}, {UINT64_MAX, 2}, {UINT64_MAX - 3, 8},
                                          {1ULL << 32, 1}};
    uint64_t small = bare_allocate(client, 8), large = bare_allocate(client, 64);
    assert_done(client, FRAME(WIRE_WRITE, 8, small, 0), "original");
    for (size_t i = 0; i < sizeof outside / sizeof *outside; i++) {
        uint64_t offset = outside[i][0], size = outside[i][1];
        assert_refused(client, FRAME(WIRE_WRITE, (uint32_t)size, small, offset), "changed!", DEVBUF_ERR_RANGE);
        assert_refused(client, FRAME(WIRE_READ, 0, small, offset, size), NULL, DEVBUF_ERR_RANGE);
        assert_refused(client, FRAME(WIRE_FILL, 1, small, offset, size), "!", DEVBUF_ERR_RANGE);
        assert_refused(client, FRAME(WIRE_COPY, 0, small, offset, large, 0, size, 1, 0, 0), NULL, DEVBUF_ERR_RANGE);
        assert_refused(client, FRAME(WIRE_COPY, 0, large, 0, small, offset, size, 1, 0, 0), NULL, DEVBUF_ERR_RANGE);
    }
    assert_refused(client, FRAME(WIRE_READ, 0, small, 1, UINT64_MAX), NULL, DEVBUF_ERR_RANGE);
    assert_refused(client, FRAME(WIRE_COPY, 0, small, 0, large, 0, 1, 3, 1ULL << 63, 1), NULL, DEVBUF_ERR_RANGE);
    assert_refused(client, FRAME(WIRE_COPY, 0, small, 0, small, 1, 4, 1, 0, 0), NULL, DEVBUF_ERR_INVALID);
    assert_refused(client, FRAME(WIRE_FILL, 3, small, 0, 6), "abc", DEVBUF_ERR_INVALID);
    assert_refused(client, FRAME(WIRE_FILL, 0, small, 0, 6), NULL, DEVBUF_ERR_INVALID);
    assert_refused(client, FRAME(WIRE_ALLOC, 0, UINT64_MAX), NULL, DEVBUF_ERR_NO_MEMORY);
    assert_holds(client, small, "original", 8);
    bare_drop(client);
}

static void every_range_is_checked(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    check_ranges(bare_open(remote.server.at, "cpu:0"));
    check_ranges(bare_open(remote.server.at, "cpu:1"));
    fixture_stop(&remote);
}

static void empty_buffers_and_copies_of_no_rows_do_nothing(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    bare *client = bare_open(remote.server.at, "cpu:1");
    uint64_t empty = bare_allocate(client, 0), full = bare_allocate(client, 8);
    assert_done(client, FRAME(WIRE_WRITE, 8, full, 0), "original");
    assert_done(client, FRAME(WIRE_WRITE, 0, empty, 0), NULL);
    assert_done(client, FRAME(WIRE_READ, 0, empty, 0, 0), NULL);
    assert_done(client, FRAME(WIRE_FILL, 1, empty, 0, 0), "!");
    assert_done(client, FRAME(WIRE_COPY, 0, full, 0, empty, 0, 0, 1, 0, 0), NULL);
    assert_done(client, FRAME(WIRE_COPY, 0, full, 0, full, 4, 4, 0, 4, 4), NULL);
    assert_done(client, FRAME(WIRE_COPY, 0, full, 0, empty, 0, 0, UINT64_MAX, 0, 0), NULL);
    assert_done(client, FRAME(WIRE_FREE, 0, empty), NULL);
    assert_holds(client, full, "original", 8);
    bare_drop(client);
    fixture_stop(&remote);
}

static void a_client_reaches_only_its_own_live_buffers(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    bare *owner = bare_open(remote.server.at, "cpu:0"), *other = bare_open(remote.server.at, "cpu:0");
    uint64_t theirs = bare_allocate(owner, 8), freed = bare_allocate(other, 8);
    assert_done(owner, FRAME(WIRE_WRITE, 8, theirs, 0), "a secret");
    assert_refused(other, FRAME(WIRE_READ, 0, theirs, 0, 8), NULL, DEVBUF_ERR_NOT_FOUND);
    assert_done(other, FRAME(WIRE_FREE, 0, freed), NULL);
    uint64_t mine = bare_allocate(other, 8);
    remote_id guess = {.low = owner->opened.token.low, .high = owner->opened.token.high ^ 1};

    const uint64_t handles[] = {theirs, freed, 0, UINT64_MAX};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        const remote_frame requests[] = {
            FRAME(WIRE_READ, 0, handles[i], 0, 8),
            FRAME(WIRE_WRITE, 8, handles[i], 0),
            FRAME(WIRE_FILL, 8, handles[i], 0, 8),
            FRAME(WIRE_COPY, 0, mine, 0, handles[i], 0, 8, 1, 8, 8),
            FRAME(WIRE_COPY, 0, handles[i], 0, mine, 0, 8, 1, 8, 8),
            FRAME(WIRE_COPY_FROM_PEER, 0, mine, 0, handles[i], 0, 8, 1, 8, 8, guess.low, guess.high),
            FRAME(WIRE_COPY_TO_PEER, 0, handles[i], 0, mine, 0, 8, 1, 8, 8, 0, 0),
            FRAME(WIRE_FREE, 0, handles[i])};
        for (size_t j = 0; j < sizeof requests / sizeof *requests; j++)
            assert_refused(other, requests[j], "changed!", DEVBUF_ERR_NOT_FOUND);
    }
    assert_holds(owner, theirs, "a secret", 8);
    assert_holds(other, mine, "\0\0\0\0\0\0\0", 8);
    bare_drop(owner);
    bare_drop(other);
    fixture_stop(&remote);
}

static void new_memory_never_shows_another_clients_bytes(void **state)
{
    static const unsigned char zeros[64 << 10];
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    for (uint64_t i = 0; i < 8; i++) {
        devbuf_device *client = open_at(remote.env, remote.server.at, i < 4 ? "cpu:0" : "cpu:1", "");
        devbuf_buffer *buffer = make_blank_buffer(client, sizeof zeros);
        assert_buffer_equals(buffer, 0, zeros, sizeof zeros);
        assert_ok(devbuf_buffer_fill(buffer, 0, sizeof zeros, "a secret", 8));
        devbuf_buffer_release(buffer);
        devbuf_device_release(client);
    }
    fixture_stop(&remote);
}

static void unknown_and_malformed_requests_are_refused_and_the_session_goes_on(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    bare *client = bare_open(remote.server.at, "");
    unsigned char *bytes = make_bytes(MIB, 1);
    uint64_t handle = bare_allocate(client, 8);
    remote_frame flagged = FRAME(WIRE_WRITE, 8, handle, 0);
    flagged.status = 1;
    assert_refused(client, flagged, bytes, DEVBUF_ERR_UNSUPPORTED);
    assert_refused(client, FRAME(100, MIB, 1, 2, 3), bytes, DEVBUF_ERR_UNSUPPORTED);
    assert_refused(client, FRAME(WIRE_OPEN, 0, 1000), NULL, DEVBUF_ERR_UNSUPPORTED);
    assert_refused(client, FRAME(WIRE_READ, 0, handle, 0), NULL, DEVBUF_ERR_FORMAT);
    assert_refused(client, FRAME(WIRE_FILL, 9, handle, 0, 8), bytes, DEVBUF_ERR_FORMAT);
    assert_refused(client, FRAME(WIRE_FREE, 1, handle), bytes, DEVBUF_ERR_FORMAT);
    assert_refused(client, FRAME(WIRE_WRITE, MIB, handle, 0), bytes, DEVBUF_ERR_RANGE);
    assert_holds(client, handle, "\0\0\0\0\0\0\0", 8);
    free(bytes);
    bare_drop(client);
    fixture_stop(&remote);
}

static void a_frame_past_the_limit_is_refused_before_its_data_comes(void **state)
{
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    bare *client = bare_open(remote.server.at, "");
    uint64_t handle = bare_allocate(client, 17 * MIB);
    size_t received = 0;
    assert_int_equal(client->opened.frame_limit, 16 * MIB);
    assert_done(client, FRAME(WIRE_READ, 0, handle, 0, 16 * MIB), NULL);
    assert_refused(client, FRAME(WIRE_READ, 0, handle, 0, 16 * MIB + 1), NULL, DEVBUF_ERR_INVALID);
    assert_refused(client, FRAME(WIRE_WRITE, 16 * MIB + 1, handle, 0), NULL, DEVBUF_ERR_FORMAT);
    assert_non_null(strstr(client->data.chars, "--max-frame"));
    while (remote_framer_fill(&client->framer, true, &received))
        assert_int_equal(received, 0);
    bare_drop(client);
    fixture_stop(&remote);
}

static void each_client_has_its_own_quota_and_count_of_buffers(void **state)
{
    (void)state;
    fixture remote =
        fixture_start(OVER_UNIX, ARGUMENTS("--device", "cpu", "--quota", "1MiB", "--max-buffers", "3"), "");
    devbuf_device *other = open_at(remote.env, remote.server.at, "", "");
    devbuf_buffer *refused = NULL,
                  *held[] = {make_blank_buffer(remote.device, MIB - 2), make_blank_buffer(remote.device, 1), NULL};
    assert_int_equal(info_of(remote.device).total_bytes, MIB);
    assert_fails(devbuf_buffer_alloc(remote.device, 2, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "1 B is left");
    held[2] = make_blank_buffer(remote.device, 1);
    assert_fails(devbuf_buffer_alloc(remote.device, 1, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "3 buffers");
    devbuf_buffer_release(make_blank_buffer(other, MIB));
    for (size_t i = 0; i < 3; i++)
        devbuf_buffer_release(held[i]);
    /* A release does not wait for the server, yet always makes room for the next allocation. */
    for (size_t i = 0; i < 200; i++)
        devbuf_buffer_release(make_blank_buffer(remote.device, MIB));
    devbuf_device_release(other);
    fixture_stop(&remote);
}

static void the_memory_of_a_client_that_drops_its_connection_is_freed(void **state)
{
    fixture remote = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?capacity=8MiB&strict=on"), "");
    devbuf_buffer *refused = NULL;
    /* Between requests, in the middle of a write, and with a reply unread. */
    for (int way = 0; way < 3; way++) {
        bare *client = bare_open(remote.server.at, "");
        uint64_t handle = bare_allocate(client, 6 * MIB);
        assert_fails(devbuf_buffer_alloc(remote.device, 4 * MIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "");
        if (way > 0)
            bare_send(client, way == 1 ? FRAME(WIRE_WRITE, MIB, handle, 0) : FRAME(WIRE_READ, 0, handle, 0, 6 * MIB),
                      NULL);
        bare_drop(client);
        assert_allocates_soon(remote.device, 8 * MIB);
        /* An allocation follows the free before it, which the next client needs done. */
        devbuf_buffer_release(make_blank_buffer(remote.device, 1));
    }
    fixture_stop(&remote);
}

static void a_client_of_another_version_is_told_the_servers(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    int fd = connect_to_endpoint(remote.server.at);
    char answer[2 * WIRE_PREFACE_SIZE];
    assert_int_equal(send(fd, "devbuf\r\n\2\0\0", WIRE_PREFACE_SIZE, 0), WIRE_PREFACE_SIZE);
    assert_int_equal(recv(fd, answer, sizeof answer, MSG_WAITALL), WIRE_PREFACE_SIZE);
    assert_memory_equal(answer, "devbuf\r\n\1\0\0", WIRE_PREFACE_SIZE);
    close(fd);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_is_checked),
        cmocka_unit_test(empty_buffers_and_copies_of_no_rows_do_nothing),
        cmocka_unit_test(a_client_reaches_only_its_own_live_buffers),
        OVER_BOTH(new_memory_never_shows_another_clients_bytes),
        cmocka_unit_test(unknown_and_malformed_requests_are_refused_and_the_session_goes_on),
        OVER_BOTH(a_frame_past_the_limit_is_refused_before_its_data_comes),
        cmocka_unit_test(each_client_has_its_own_quota_and_count_of_buffers),
        OVER_BOTH(the_memory_of_a_client_that_drops_its_connection_is_freed),
        cmocka_unit_test(a_client_of_another_version_is_told_the_servers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
