/* What a server offers, and what each client holds of it. Knows nothing of sockets. */
#ifndef REMOTE_SERVER_SERVICE_H
#define REMOTE_SERVER_SERVICE_H

#include "handles.h"
#include "quota.h"
#include "remote/wire.h"
#include "support/hash.h"

#include <pthread.h>

typedef struct server_limits {
    uint64_t clients;
    uint64_t quota, buffers; /* for each client */
    uint64_t total_quota;    /* for all clients together */
    uint64_t frame_size;
} server_limits;

#define SERVICE_DEFAULT_LIMITS                                                                                         \
    ((server_limits){.clients = 256,                                                                                   \
                     .quota = SERVER_NO_QUOTA,                                                                         \
                     .total_quota = SERVER_NO_QUOTA,                                                                   \
                     .buffers = 1000000,                                                                               \
                     .frame_size = 16 << 20})

enum { SERVICE_MAX_DEVICES = 64 };

typedef struct server_device {
    devbuf_device *device;
    devbuf_device_info info;
} server_device;

/* What one client holds. Only the client's thread changes it, so that thread may read it without a lock. */
typedef struct server_account {
    dvb_hash_link link;          /* keyed by the low half of the token */
    const server_device *served; /* NULL until it has joined */
    remote_id token;
    server_usage usage;
    pthread_mutex_t lock; /* guards the handles, which other clients read for their peer copies */
    server_handles handles;
} server_account;

/* Fills `out` with bytes that nobody can guess, or returns false. */
typedef bool server_random_fn(void *out, size_t size);

typedef struct server_service {
    server_limits limits;
    server_quota quota;
    server_random_fn *random;
    remote_id id;
    server_device devices[SERVICE_MAX_DEVICES];
    size_t device_count;

    pthread_mutex_t lock; /* guards the rest, and is taken before an account's lock */
    dvb_hash accounts;
    uint64_t client_count;
} server_service;

/* Deinitialise the service even if this fails. */
devbuf_status server_service_init(server_service *self, server_limits limits, server_random_fn *random,
                                  remote_error *error);
void server_service_deinit(server_service *self);

/* Opens a device, before any client joins. Clients know it by its spec without the options. */
devbuf_status server_service_add_device(server_service *self, devbuf_env *env, const char *spec, remote_error *error);

/* Opens a zeroed account on the named device; "" is the first. */
devbuf_status server_service_join(server_service *self, server_account *client, const char *name, remote_error *error);

/* Frees all that the client holds. Does nothing if it never joined. */
void server_service_leave(server_service *self, server_account *client);

/* The memory is zeroed. */
devbuf_status server_service_allocate(server_service *self, server_account *client, uint64_t size, uint64_t *handle,
                                      remote_error *error);
bool server_service_free(server_service *self, server_account *client, uint64_t handle);

/* A new reference to a buffer of the client with this token, or NULL. */
devbuf_buffer *server_service_find_peer_buffer(server_service *self, remote_id token, uint64_t handle);

#endif
