/* Feeds the server's request decoder, in process. The first byte says in what pieces the rest arrives. */
#include "server/requests.h"
#include "support/math.h"

#include <devbuf/devbuf.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { QUOTA = 1 << 18 };

typedef struct memory_stream {
    remote_stream base;
    const uint8_t *input;
    size_t left, max_piece;
} memory_stream;

static bool receive(remote_stream *base, void *out, size_t size, bool block, size_t *received)
{
    (void)block;
    memory_stream *self = (memory_stream *)base;
    *received = dvb_min(dvb_min(size, self->left), self->max_piece);
    memcpy(out, self->input, *received);
    self->input += *received;
    self->left -= *received;
    return *received > 0;
}

/* Copies what is sent, so that the sanitizer sees a reply that strays outside its buffer. */
static bool send_first_part(remote_stream *base, const struct iovec *parts, size_t count, bool block, size_t *taken)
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
static server_service *make_service(void)
{
    static server_service service;
    devbuf_env *env = NULL;
    remote_error error;
    devbuf_env_options options = {.struct_size = sizeof options, .max_helper_threads = DEVBUF_NO_HELPER_THREADS};
    server_limits limits = {
        .clients = 1, .quota = QUOTA, .total_quota = 2 * QUOTA, .buffers = 100, .frame_size = QUOTA / 2};
    if (devbuf_env_create(&options, &env) || devbuf_env_load_plugin(env, CPU_PLUGIN) ||
        server_service_init(&service, limits, give_zeros, &error) ||
        server_service_add_device(&service, env, "cpu:0", &error) ||
        server_service_add_device(&service, env, "cpu:1?strict=on", &error))
        abort();
    devbuf_env_release(env);
    return &service;
}

/* Whatever a client said, nothing of it may remain. */
static void check_nothing_is_left(const server_service *service)
{
    for (size_t i = 0; i < service->device_count; i++) {
        devbuf_device_counters counters = {.struct_size = sizeof counters};
        if (devbuf_device_get_counters(service->devices[i].device, &counters) || counters.live_bytes ||
            counters.host_bytes || service->client_count || service->quota.total_charged)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const remote_stream_ops ops = {.send = send_first_part, .receive = receive};
    static server_service *service;
    static server_session client;
    if (size == 0)
        return 0;
    service = service ? service : make_service();
    memory_stream over = {
        .base.ops = &ops, .input = data + 1, .left = size - 1, .max_piece = data[0] ? data[0] : SIZE_MAX};
    server_session_init(&client, service, &over.base);
    server_session_attach(&client);
    if (server_requests_handshake(&client))
        server_requests_serve(&client);
    server_session_detach(&client);
    server_session_deinit(&client);
    check_nothing_is_left(service);
    return 0;
}
