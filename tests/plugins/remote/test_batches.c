/* Many small pieces share a round trip. A frozen server answers nothing, so all that reaches it was sent unanswered. */
#include "fixture.h"
#include "relay.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { PIECES = 100, PIECE = 100, SIZE = 64 * 1024 };

typedef struct pieces {
    devbuf_queue *queue; /* NULL to load them from the file */
    devbuf_copy copies[PIECES];
    devbuf_file_range ranges[PIECES];
    devbuf_status status;
} pieces;

static void *send_pieces(void *argument)
{
    pieces *self = argument;
    self->status = self->queue ? devbuf_queue_copy_batch(self->queue, self->copies, PIECES, NULL)
                               : devbuf_load(self->ranges, PIECES, NULL);
    if (self->queue && self->status == DEVBUF_OK)
        self->status = devbuf_queue_finish(self->queue, PATIENCE_NS);
    return NULL;
}

static void scattered_pieces_are_all_sent_before_the_first_reply(void **state)
{
    fixture f = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu"), "");
    endpoint relayed;
    relay *link = relay_start(f.server.at, (relay_options){0}, &relayed);
    devbuf_device *remote = open_at(f.env, relayed, "", "&timeout=120s");
    devbuf_device *discrete = open_device(f.env, "cpu?strict=on");
    devbuf_buffer *dst = make_buffer(remote, SIZE, 1), *src = make_buffer(discrete, SIZE, 2);
    devbuf_queue *queues[] = {make_queue(remote), make_queue(discrete), NULL};
    unsigned char *expected = make_bytes(SIZE, 1), *bytes = make_bytes(SIZE, 2);
    FILE *file = tmpfile();
    assert_int_equal(pwrite(fileno(file), bytes, SIZE, 0), SIZE);

    uint64_t seed = 1;
    for (size_t way = 0; way < sizeof queues / sizeof queues[0]; way++) {
        pieces batch = {.queue = queues[way]};
        for (size_t i = 0; i < PIECES; i++) {
            const uint64_t to = i * 512 + random_below(&seed, 400), from = random_below(&seed, SIZE - PIECE);
            batch.copies[i] =
                (devbuf_copy){.dst = dst, .dst_offset = to, .src = src, .src_offset = from, .size = PIECE};
            batch.ranges[i] = (devbuf_file_range){
                .dst = dst, .dst_offset = to, .fd = fileno(file), .file_offset = from, .size = PIECE};
            memcpy(expected + to, bytes + from, PIECE);
        }
        served_freeze(&f.server);
        const uint64_t goal = relay_bytes(link) + PIECES * PIECE, deadline = dvb_deadline(PATIENCE_NS);
        pthread_t sender;
        assert_int_equal(pthread_create(&sender, NULL, send_pieces, &batch), 0);
        while (relay_bytes(link) < goal && dvb_time_left(deadline))
            usleep(1000);
        const bool was_pipelined = relay_bytes(link) >= goal;
        kill(f.server.pid, SIGCONT);
        pthread_join(sender, NULL);
        assert_true(was_pipelined);
        assert_ok(batch.status);
        assert_buffer_equals(dst, 0, expected, SIZE);
        devbuf_queue_release(queues[way]);
    }
    fclose(file);
    free(expected);
    free(bytes);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    devbuf_device_release(discrete);
    devbuf_device_release(remote);
    relay_finish(link);
    fixture_stop(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {OVER_BOTH(scattered_pieces_are_all_sent_before_the_first_reply)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
