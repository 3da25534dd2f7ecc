/* Many clients, many threads, both directions at once, and a link that delays and splits the bytes. */
#include "fixture.h"
#include "relay.h"
#include "remote/socket.h"
#include "remote/tls.h"

#include <pthread.h>
#include <signal.h>

#define TWO_DEVICES ARGUMENTS("--device", "cpu:0", "--device", "cpu:1?strict=on")

enum { MAX_WORKERS = 64 };

typedef struct worker {
    pthread_t thread;
    devbuf_env *env;
    text spec;
    devbuf_device *device; /* NULL: it opens the spec itself */
    pthread_barrier_t *all_ready;
    uint64_t seed, size, rounds;
    text failure;
} worker;

/* Blocking calls in one round, a queue in the next. */
static bool write_and_read_back(devbuf_queue *queue, uint64_t size, uint64_t seed)
{
    devbuf_buffer *buffer = NULL;
    unsigned char *bytes = malloc(2 * size);
    bool is_right = bytes && devbuf_buffer_alloc(devbuf_queue_device(queue), size, NULL, &buffer) == DEVBUF_OK;
    if (is_right) {
        random_fill(bytes, 2 * size, seed);
        if (seed % 2)
            is_right =
                !devbuf_buffer_write(buffer, 0, bytes, size) && !devbuf_buffer_read(bytes + size, buffer, 0, size);
        else
            is_right = !devbuf_queue_write(queue, buffer, 0, bytes, size, NULL) &&
                       !devbuf_queue_read(queue, bytes + size, buffer, 0, size, NULL) &&
                       !devbuf_queue_finish(queue, DEVBUF_FOREVER);
        is_right = is_right && memcmp(bytes, bytes + size, size) == 0;
    }
    devbuf_buffer_release(buffer);
    free(bytes);
    return is_right;
}

static void *work(void *argument)
{
    worker *self = argument;
    devbuf_device *device = devbuf_device_retain(self->device);
    devbuf_queue *queue = NULL;
    bool is_right = (device || devbuf_device_open(self->env, self->spec.chars, &device) == DEVBUF_OK) &&
                    devbuf_queue_create(device, NULL, &queue) == DEVBUF_OK;
    pthread_barrier_wait(self->all_ready);
    for (uint64_t round = 0, seed = self->seed; is_right && round < self->rounds; round++)
        is_right = write_and_read_back(queue, 1 + random_below(&seed, self->size), 1001 * self->seed + round);
    if (!is_right)
        self->failure = text_of("wrong bytes, or: %s", devbuf_last_error());
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    return NULL;
}

static void run_workers(size_t count, const worker *like)
{
    static worker workers[MAX_WORKERS];
    pthread_barrier_t all_ready;
    pthread_barrier_init(&all_ready, NULL, (unsigned)count);
    for (size_t i = 0; i < count; i++) {
        workers[i] = *like;
        workers[i].seed = i;
        workers[i].all_ready = &all_ready;
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&all_ready);
    for (size_t i = 0; i < count; i++)
        assert_string_equal(workers[i].failure.chars, "");
}

static void sixty_four_clients_at_once_get_their_own_bytes(void **state)
{
    fixture remote =
        fixture_start(transport_of(state), ARGUMENTS("--device", "cpu?strict=on", "--handshake-timeout", "60s"), "");
    text spec = spec_of(remote.server.at, "cpu", "&timeout=60s");
    run_workers(64, &(worker){.env = remote.env, .spec = spec, .size = 200 * KIB, .rounds = 6});
    fixture_stop(&remote);
}

static void threads_share_one_connection(void **state)
{
    fixture remote = fixture_start(transport_of(state), TWO_DEVICES, "");
    run_workers(8, &(worker){.device = remote.device, .size = 2 * KIB, .rounds = 100});
    run_workers(4, &(worker){.device = remote.device, .size = 6 * MIB, .rounds = 2});
    fixture_stop(&remote);
}

static relay_counts run_through_relay(transport over, const char *device, relay_options options, uint64_t size)
{
    fixture remote = fixture_start(over, TWO_DEVICES, "");
    endpoint via;
    relay *between = relay_start(remote.server.at, options, &via);
    devbuf_device *relayed = open_at(remote.env, via, device, "");
    run_workers(4, &(worker){.device = relayed, .size = size, .rounds = 4});
    devbuf_device_release(relayed);
    relay_counts counts = relay_finish(between);
    fixture_stop(&remote);
    return counts;
}

static void frames_may_arrive_a_few_bytes_at_a_time(void **state)
{
    run_through_relay(transport_of(state), "cpu:0", (relay_options){.max_piece = 7}, KIB);
}

static void large_transfers_survive_short_reads_and_writes(void **state)
{
    run_through_relay(transport_of(state), "cpu:1", (relay_options){.max_piece = 9000}, 3 * MIB);
}

static void full_duplex_survives_key_updates_from_the_peer(void **state)
{
    (void)state;
    relay_counts counts = run_through_relay(OVER_TLS, "cpu:0", (relay_options){.key_update_bytes = 50000}, 4 * MIB);
    assert_true(counts.key_updates_of_client > 1);
    assert_true(counts.key_updates_of_server > 1);
}

static void a_stream_updates_its_own_keys_in_time(void **state)
{
    (void)state;
    served server = served_start(OVER_TLS, TWO_DEVICES);
    endpoint via;
    relay *between = relay_start(server.at, (relay_options){.key_update_bytes = GIB}, &via);
    remote_tls_context *context = NULL;
    remote_error error;
    assert_ok(remote_tls_context_create(shared_key_file(), REMOTE_TLS_CLIENT, &context, &error));
    context->records_per_key = 2;
    remote_stream *tls = remote_tls_stream(remote_socket_stream(connect_to_endpoint(via)), context);
    assert_true(remote_tls_handshake(tls, dvb_now() + PATIENCE_NS));

    char preface[] = "devbuf\r\n\1\0\0", answer[sizeof preface];
    size_t moved = 0;
    for (size_t i = 0; i < sizeof preface; i++)
        assert_true(tls->ops->send(tls, &(struct iovec){.iov_base = preface + i, .iov_len = 1}, 1, true, &moved));
    assert_true(tls->ops->receive(tls, answer, sizeof answer, true, &moved));
    assert_memory_equal(answer, preface, sizeof preface);
    tls->ops->destroy(tls);
    remote_tls_context_destroy(context);
    assert_int_equal(relay_finish(between).key_updates_of_client, sizeof preface / 2);
    assert_int_equal(served_end(&server, SIGTERM), 0);
}

static void a_frame_that_is_slow_to_arrive_is_no_failure(void **state)
{
    (void)state;
    fixture remote = fixture_start(OVER_UNIX, TWO_DEVICES, "");
    endpoint via;
    /* 128 pieces, each after a pause: longer in all than the timeout. */
    relay *between = relay_start(remote.server.at, (relay_options){.pause_us = 12000}, &via);
    devbuf_device *relayed = open_at(remote.env, via, "", "&timeout=1.5s");
    devbuf_buffer *buffer = make_buffer(relayed, 2 * MIB, 1);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(relayed);
    relay_finish(between);
    fixture_stop(&remote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        OVER_BOTH(sixty_four_clients_at_once_get_their_own_bytes),
        OVER_BOTH(threads_share_one_connection),
        OVER_BOTH(frames_may_arrive_a_few_bytes_at_a_time),
        OVER_BOTH(large_transfers_survive_short_reads_and_writes),
        cmocka_unit_test(full_duplex_survives_key_updates_from_the_peer),
        cmocka_unit_test(a_stream_updates_its_own_keys_in_time),
        cmocka_unit_test(a_frame_that_is_slow_to_arrive_is_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
