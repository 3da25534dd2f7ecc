/* The bytes of a message, between whatever devices the ranks have. */
#include "ranks.h"

enum { MARGIN = 37 };

/* The first `received` bytes after the margin are the message's, and all others are as they were. */
static void assert_received_inside(devbuf_buffer *dst, uint64_t sent, uint64_t received)
{
    unsigned char *expected = make_bytes(devbuf_buffer_size(dst), BLANK), *message = make_bytes(sent + 1, sent);
    memcpy(expected + MARGIN, message + 1, received);
    assert_buffer_equals(dst, 0, expected, devbuf_buffer_size(dst));
    free(expected);
    free(message);
}

static void pass_range(test_rank *me, uint64_t size, uint64_t capacity, uint32_t mode)
{
    if (me->rank == 0) {
        devbuf_buffer *src = make_buffer(me->device, size + 1, size);
        assert_ok(devbuf_comm_send(me->comm, 1, 7, src, 1, size, in_mode(mode)));
        devbuf_buffer_release(src);
    } else if (me->rank == 1) {
        devbuf_message_status status = {.struct_size = sizeof status};
        devbuf_buffer *dst = make_buffer(me->device, (size > capacity ? size : capacity) + 2 * MARGIN, BLANK);
        assert_fails(devbuf_comm_receive(me->comm, dst, MARGIN, capacity, 0, 7, &status),
                     size > capacity ? DEVBUF_ERR_TRUNCATED : DEVBUF_OK, size > capacity ? "has room for" : "");
        assert_int_equal(status.source, 0);
        assert_int_equal(status.tag, 7);
        assert_int_equal(status.size, size);
        assert_received_inside(dst, size, size < capacity ? size : capacity);
        devbuf_buffer_release(dst);
    }
}

static void every_size_arrives_and_touches_nothing_else(test_rank *me)
{
    static const uint64_t sizes[] = {0, 1, 2047, 2048, 2049, 65537, MIB, MIB + 1, LARGE};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        pass_range(me, sizes[i], sizes[i] + i % 2 * 9, DEVBUF_SEND_STANDARD);
}

static void every_mode_delivers(test_rank *me)
{
    static const uint64_t sizes[] = {0, SMALL, 300 * KIB};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        pass_range(me, sizes[i], sizes[i], DEVBUF_SEND_SYNCHRONOUS);
        pass_range(me, sizes[i], sizes[i], DEVBUF_SEND_BUFFERED);
    }
}

static void long_message_is_truncated_with_nothing_past_the_end(test_rank *me)
{
    pass_range(me, SMALL, SMALL - 1, DEVBUF_SEND_STANDARD);
    pass_range(me, SMALL, 0, DEVBUF_SEND_SYNCHRONOUS);
    pass_range(me, 70000, 0, DEVBUF_SEND_STANDARD);
    pass_range(me, 70000, 10, DEVBUF_SEND_BUFFERED);
    pass_range(me, 2 * MIB + 1, MIB + 5, DEVBUF_SEND_STANDARD);
    pass_range(me, SMALL, SMALL, DEVBUF_SEND_STANDARD);
}

static void many_messages_cross_in_every_direction(test_rank *me)
{
    enum { EACH = 6 };
    static const uint64_t sizes[EACH] = {MIB + 9, SMALL, 9000, 0, 100000, 3000};
    devbuf_buffer *dst[RANKS][EACH];
    devbuf_message *sends[RANKS][EACH], *receives[RANKS][EACH];
    for (int i = 0; i < EACH; i++) {
        for (int rank = 0; rank < RANKS; rank++) {
            sends[rank][i] = start_send(me->comm, me->device, rank, i, sizes[i], 100 * me->rank + 10 * rank + i, NULL);
            int last = EACH - 1 - i;
            dst[rank][last] = make_buffer(me->device, sizes[last], BLANK);
            receives[rank][last] = start_receive(me->comm, dst[rank][last], rank, last);
        }
    }
    for (int i = 0; i < EACH; i++) {
        for (int rank = 0; rank < RANKS; rank++) {
            assert_ok(finish(sends[rank][i]));
            assert_ok(finish(receives[rank][i]));
            assert_buffer_has_seed(dst[rank][i], 100 * rank + 10 * me->rank + i);
            devbuf_buffer_release(dst[rank][i]);
        }
    }
}

/* On MPI this is far more requests than one poll tests, and only the progress thread tests them. */
static void thousand_messages_finish_with_no_caller_polling(test_rank *me)
{
    enum { COUNT = 1000, SIZE = 5000, STRIDE = 7 };
    if (me->rank == 2)
        return;
    devbuf_buffer *buffer = make_buffer(me->device, COUNT * SIZE, me->rank == 0 ? 1 : BLANK);
    devbuf_message *messages[COUNT];
    for (int32_t i = 0; i < COUNT; i++) {
        int32_t tag = me->rank == 0 ? i : i * STRIDE % COUNT;
        uint64_t offset = (uint64_t)tag * SIZE;
        if (me->rank == 0)
            assert_ok(devbuf_comm_start_send(me->comm, 1, tag, buffer, offset, SIZE, NULL, &messages[i]));
        else
            assert_ok(devbuf_comm_start_receive(me->comm, buffer, offset, SIZE, 0, tag, &messages[i]));
    }
    for (int i = 0; i < COUNT; i++) {
        assert_ok(devbuf_request_wait(devbuf_message_request(messages[i]), PATIENCE_NS));
        devbuf_message_release(messages[i]);
    }
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
}

static void host_buffers_and_views_are_buffers_too(test_rank *me)
{
    devbuf_buffer *whole = NULL, *view = NULL;
    assert_ok(devbuf_buffer_alloc_host(me->device, 20000, 0, &whole));
    assert_ok(devbuf_buffer_view(whole, 5000, 10000, &view));
    if (me->rank == 0) {
        random_fill(devbuf_buffer_host_pointer(view), 10000, 3);
        assert_ok(devbuf_comm_send(me->comm, 1, 0, view, 0, 10000, NULL));
    } else if (me->rank == 1) {
        expect_message(me->comm, me->device, 0, 0, 10000, 3);
        assert_ok(finish(start_send(me->comm, me->device, 2, 0, 10000, 4, NULL)));
    } else {
        assert_ok(finish(start_receive(me->comm, view, 1, 0)));
        assert_buffer_has_seed(view, 4);
    }
    devbuf_buffer_release(view);
    devbuf_buffer_release(whole);
}

const scenario transfer_scenarios[] = {
    SCENARIO(every_size_arrives_and_touches_nothing_else),
    SCENARIO(every_mode_delivers),
    SCENARIO(long_message_is_truncated_with_nothing_past_the_end),
    SCENARIO(many_messages_cross_in_every_direction),
    SCENARIO(thousand_messages_finish_with_no_caller_polling),
    SCENARIO(host_buffers_and_views_are_buffers_too),
    {0},
};
