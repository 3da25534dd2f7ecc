/* Feeds the server's request decoder, in process. The first byte says in what pieces the rest arrives. */
#include "server/requests.h"

#include <devbuf/devbuf.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { QUOTA = 1 << 18 };

typedef struct memory_stream {
    stream base;
    const uint8_t *input;
    size_t left, most_piece;
} memory_stream;

static bool receive(stream *base, void *out, size_t size, bool block, size_t *received)
{
    (void)block;
    memory_stream *self = (memory_stream *)base;
    *received = least(least(size, self->left), self->most_piece);
    memcpy(out, self->input, *received);
    self->input += *received;
    self->left -= *received;
    return *received > 0;
}

/* Copies what is sent, so that the sanitizer sees a reply that strays outside its buffer. */
static bool send_first_part(stream *base, const struct iovec *parts, size_t count, bool block, size_t *taken)
{
    (void)base, (void)count, (void)block;
    static unsigned char sink[QUOTA];
    if (parts->iov_len > sizeof sink)
        abort();
    *taken = parts->iov_len;
    __asm__ volatile("" : : "r"(memcpy(sink, parts->iov_base, parts->iov_len)) : "memory");
    return true;
}

/* Lets an input guess its handles and its token. */
static bool give_zeros(void *out, size_t size)
{
    memset(out, 0, size);
    return true;
}

/* The server reaches the memory of "cpu:0" itself, and that of "cpu:1" through its bounce buffer. */
static service *make_service(void)
{
    static service offered;
    devbuf_env *env = NULL;
    remote_error error;
    devbuf_env_options options = {sizeof options, .max_helper_threads = DEVBUF_NO_HELPER_THREADS};
    service_limits limits = {.clients = 1, .quota = QUOTA, .buffers = 100, .frame_size = QUOTA / 2};
    if (devbuf_env_create(&options, &env) || devbuf_env_load_plugin(env, CPU_PLUGIN) ||
        service_init(&offered, limits, give_zeros, &error) || service_add_device(&offered, env, "cpu:0", &error) ||
        service_add_device(&offered, env, "cpu:1?strict=on", &error))
        abort();
    devbuf_env_release(env);
    return &offered;
}

/* Whatever a client said, nothing of it may remain. */
static void check_nothing_is_left(const service *offered)
{
    for (size_t i = 0; i < offered->device_count; i++) {
        devbuf_device_counters counters = {sizeof counters};
        if (devbuf_device_get_counters(offered->devices[i].device, &counters) || counters.live_bytes ||
            counters.host_bytes || offered->client_count)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const stream_ops ops = {send_first_part, receive};
    static service *offered;
    static session client;
    if (size == 0)
        return 0;
    offered = offered ? offered : make_service();
    memory_stream over = {{&ops}, data + 1, size - 1, data[0] ? data[0] : SIZE_MAX};
    session_init(&client, offered, &over.base);
    session_begin(&client);
    if (requests_greet(&client))
        requests_serve(&client);
    session_end(&client);
    session_destroy(&client);
    check_nothing_is_left(offered);
    return 0;
}
