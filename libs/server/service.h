/* What a server offers, and what each client holds of it. Knows nothing of sockets. */
#ifndef REMOTE_SERVER_SERVICE_H
#define REMOTE_SERVER_SERVICE_H

#include "handles.h"
#include "remote/wire.h"

#include <pthread.h>

typedef struct service_limits {
    uint64_t clients;
    uint64_t quota, buffers; /* for each client */
    uint64_t frame_size;
} service_limits;

#define SERVICE_NO_QUOTA UINT64_MAX
#define SERVICE_DEFAULT_LIMITS                                                                                         \
    ((service_limits){.clients = 256, .quota = SERVICE_NO_QUOTA, .buffers = 1000000, .frame_size = 16 << 20})

enum { SERVICE_MOST_DEVICES = 64 };

typedef struct served_device {
    devbuf_device *device;
    devbuf_device_info info;
} served_device;

/* One client. Its own thread alone changes it, and so reads it with no lock. */
typedef struct account {
    struct account *next;
    const served_device *served; /* NULL until it has joined */
    wire_id token;
    uint64_t bytes;
    pthread_mutex_t lock; /* of the handles, which a peer's copy looks into */
    handle_table handles;
} account;

/* Fills `out` with bytes that nobody can guess, or returns false. */
typedef bool service_random_fn(void *out, size_t size);

typedef struct service {
    service_limits limits;
    service_random_fn *random;
    wire_id id;
    served_device devices[SERVICE_MOST_DEVICES];
    size_t device_count;

    pthread_mutex_t lock; /* of the rest */
    account *accounts;
    uint64_t client_count;
} service;

/* Destroy the service even if this fails. */
devbuf_status service_init(service *self, service_limits limits, service_random_fn *random, remote_error *error);
void service_destroy(service *self);

/* Opens a device, before any client joins. Clients know it by its spec without the options. */
devbuf_status service_add_device(service *self, devbuf_env *env, const char *spec, remote_error *error);

/* Opens a zeroed account on the named device; "" is the first. */
devbuf_status service_join(service *self, account *client, const char *name, remote_error *error);

/* Frees all that the client holds. Does nothing if it never joined. */
void service_leave(service *self, account *client);

/* The memory is zeroed. */
devbuf_status service_allocate(service *self, account *client, uint64_t size, uint64_t *handle, remote_error *error);
bool service_free(account *client, uint64_t handle);

/* A new reference to a buffer of the client with this token, or NULL. */
devbuf_buffer *service_find_peer_buffer(service *self, wire_id token, uint64_t handle);

#endif
