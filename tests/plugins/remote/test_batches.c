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

typedef enum way { ON_THE_REMOTE_QUEUE, ON_THE_SOURCES_QUEUE, BY_LOADING, WAY_COUNT } way;

/* Flow control takes a frozen server for a slow one. So each way gets a new connection, which has not written yet. */
static void assert_pipelined(fixture *f, way how)
{
    endpoint relayed;
    relay *link = relay_start(f->server.at, (relay_options){0}, &relayed);
    devbuf_device *remote = open_at(f->env, relayed, "", "&timeout=120s");
    devbuf_device *discrete = open_device(f->env, "cpu?strict=on");
    devbuf_buffer *dst = make_blank_buffer(remote, SIZE), *src = make_buffer(discrete, SIZE, 2);
    assert_ok(devbuf_buffer_fill(dst, 0, SIZE, "", 1));
    unsigned char *expected = memset(make_bytes(SIZE, 1), 0, SIZE), *bytes = make_bytes(SIZE, 2);
    FILE *file = tmpfile();
    assert_int_equal(pwrite(fileno(file), bytes, SIZE, 0), SIZE);

    pieces batch = {.queue = how == BY_LOADING ? NULL : make_queue(how == ON_THE_REMOTE_QUEUE ? remote : discrete)};
    for (uint64_t i = 0, seed = 1; i < PIECES; i++) {
        const uint64_t to = i * 512 + random_below(&seed, 400), from = random_below(&seed, SIZE - PIECE);
        batch.copies[i] = (devbuf_copy){.dst = dst, .dst_offset = to, .src = src, .src_offset = from, .size = PIECE};
        batch.ranges[i] =
            (devbuf_file_range){.dst = dst, .dst_offset = to, .fd = fileno(file), .file_offset = from, .size = PIECE};
        memcpy(expected + to, bytes + from, PIECE);
    }
    served_freeze(&f->server);
    const uint64_t goal = relay_bytes(link) + PIECES / 2 * PIECE, deadline = dvb_deadline(PATIENCE_NS);
    pthread_t sender;
    assert_int_equal(pthread_create(&sender, NULL, send_pieces, &batch), 0);
    while (relay_bytes(link) < goal && dvb_time_left(deadline))
        usleep(1000);
    const bool was_pipelined = relay_bytes(link) >= goal;
    kill(f->server.pid, SIGCONT);
    pthread_join(sender, NULL);
    assert_true(was_pipelined);
    assert_ok(batch.status);
    assert_buffer_equals(dst, 0, expected, SIZE);

    fclose(file);
    free(expected);
    free(bytes);
    devbuf_queue_release(batch.queue);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(src);
    devbuf_device_release(discrete);
    devbuf_device_release(remote);
    relay_finish(link);
}

static void scattered_pieces_are_sent_without_waiting_for_replies(void **state)
{
    fixture f = fixture_start(transport_of(state), ARGUMENTS("--device", "cpu"), "");
    for (way how = 0; how < WAY_COUNT; how++)
        assert_pipelined(&f, how);
    fixture_stop(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {OVER_BOTH(scattered_pieces_are_sent_without_waiting_for_replies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
