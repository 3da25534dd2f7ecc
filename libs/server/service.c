#include "service.h"

#include "support/math.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static devbuf_status fail_without_random(remote_error *error)
{
    return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "the server has no random bytes");
}

devbuf_status server_service_init(server_service *self, server_limits limits, server_random_fn *random,
                                  remote_error *error)
{
    *self = (server_service){.limits = limits,
                             .quota = {.per_client = limits.quota, .total = limits.total_quota},
                             .random = random,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    return random(&self->id, sizeof self->id) ? DEVBUF_OK : fail_without_random(error);
}

void server_service_deinit(server_service *self)
{
    for (size_t i = 0; i < self->device_count; i++)
        devbuf_device_release(self->devices[i].device);
    dvb_hash_deinit(&self->accounts);
    pthread_mutex_destroy(&self->lock);
}

/* As in any spec, letter case is ignored and "cuda" is "cuda:0". */
static bool is_same_name(const char *a, const char *b)
{
    size_t shared = dvb_min(strlen(a), strlen(b));
    const char *rest = a[shared] ? a + shared : b + shared;
    return strncasecmp(a, b, shared) == 0 && (!*rest || (strcmp(rest, ":0") == 0 && !memchr(a, ':', shared)));
}

static const server_device *find_device(const server_service *self, const char *name)
{
    for (size_t i = 0; i < self->device_count; i++)
        if (!*name || is_same_name(name, self->devices[i].info.spec))
            return &self->devices[i];
    return NULL;
}

devbuf_status server_service_add_device(server_service *self, devbuf_env *env, const char *spec, remote_error *error)
{
    if (self->device_count == SERVICE_MAX_DEVICES)
        return remote_error_set(error, DEVBUF_ERR_INVALID, "a server has at most %d devices", SERVICE_MAX_DEVICES);
    server_device added = {.info.struct_size = sizeof added.info};
    devbuf_status status = devbuf_device_open(env, spec, &added.device);
    if (status == DEVBUF_OK)
        status = devbuf_device_get_info(added.device, &added.info);
    if (status != DEVBUF_OK)
        remote_error_set(error, status, "%s", devbuf_last_error());
    else if (find_device(self, added.info.spec))
        status = remote_error_set(error, DEVBUF_ERR_EXISTS,
                                  "%s is named twice, and clients could not tell the two apart", added.info.spec);
    if (status == DEVBUF_OK)
        self->devices[self->device_count++] = added;
    else
        devbuf_device_release(added.device);
    return status;
}

static devbuf_status fail_with_device_list(const server_service *self, const char *name, remote_error *error)
{
    remote_error_set(error, DEVBUF_ERR_NOT_FOUND, "no device \"%.64s\"; served:", name);
    for (size_t i = 0; i < self->device_count; i++)
        remote_error_set(error, error->status, "%s%s %s", error->text, i ? "," : "", self->devices[i].info.spec);
    return error->status;
}

devbuf_status server_service_join(server_service *self, server_account *client, const char *name, remote_error *error)
{
    const server_device *served = find_device(self, name);
    if (!served)
        return fail_with_device_list(self, name, error);
    if (!self->random(&client->token, sizeof client->token) ||
        !self->random(&client->handles.mask, sizeof client->handles.mask))
        return fail_without_random(error);

    pthread_mutex_lock(&self->lock);
    if (self->client_count < self->limits.clients) {
        pthread_mutex_init(&client->lock, NULL);
        client->served = served;
        client->usage.alignment = served->info.alignment;
        dvb_hash_grow(&self->accounts);
        dvb_hash_insert(&self->accounts, &client->link, client->token.low);
        self->client_count++;
    }
    pthread_mutex_unlock(&self->lock);
    if (!client->served)
        return remote_error_set(error, DEVBUF_ERR_UNAVAILABLE, "it is full, with %" PRIu64 " clients (--max-clients)",
                                self->limits.clients);
    return DEVBUF_OK;
}

void server_service_leave(server_service *self, server_account *client)
{
    if (!client->served)
        return;
    pthread_mutex_lock(&self->lock);
    dvb_hash_remove(&self->accounts, client->token.low);
    pthread_mutex_unlock(&self->lock);

    server_handles_deinit(&client->handles);
    server_quota_refund_all(&self->quota, &client->usage);
    pthread_mutex_destroy(&client->lock);

    /* The client counts until its memory is free, so that clients times quota always bounds the memory in use. */
    pthread_mutex_lock(&self->lock);
    self->client_count--;
    pthread_mutex_unlock(&self->lock);
}

devbuf_status server_service_allocate(server_service *self, server_account *client, uint64_t size, uint64_t *handle,
                                      remote_error *error)
{
    static const uint8_t zero = 0;
    if (client->handles.count >= self->limits.buffers)
        return remote_error_set(error, DEVBUF_ERR_NO_MEMORY, "a client may hold %" PRIu64 " buffers (--max-buffers)",
                                self->limits.buffers);
    if (server_quota_charge(&self->quota, &client->usage, size, error))
        return error->status;
    devbuf_buffer *buffer = NULL;
    devbuf_status status = devbuf_buffer_alloc(client->served->device, size, NULL, &buffer);
    if (status == DEVBUF_OK)
        status = devbuf_buffer_fill(buffer, 0, size, &zero, sizeof zero);
    if (status == DEVBUF_OK) {
        pthread_mutex_lock(&client->lock);
        if (!server_handles_add(&client->handles, buffer, handle))
            status = devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no host memory for another handle");
        pthread_mutex_unlock(&client->lock);
    }
    if (status != DEVBUF_OK) {
        remote_error_set(error, status, "%s", devbuf_last_error());
        devbuf_buffer_release(buffer);
        server_quota_refund(&self->quota, &client->usage, size);
    }
    return status;
}

bool server_service_free(server_service *self, server_account *client, uint64_t handle)
{
    pthread_mutex_lock(&client->lock);
    devbuf_buffer *buffer = server_handles_remove(&client->handles, handle);
    pthread_mutex_unlock(&client->lock);
    if (!buffer)
        return false;
    uint64_t size = devbuf_buffer_size(buffer);
    devbuf_buffer_release(buffer);
    server_quota_refund(&self->quota, &client->usage, size);
    return true;
}

devbuf_buffer *server_service_find_peer_buffer(server_service *self, remote_id token, uint64_t handle)
{
    devbuf_buffer *buffer = NULL;
    pthread_mutex_lock(&self->lock);
    dvb_hash_link *link = dvb_hash_find(&self->accounts, token.low);
    server_account *peer = link ? DVB_CONTAINER(link, server_account, link) : NULL;
    if (peer && remote_id_equals(peer->token, token)) {
        pthread_mutex_lock(&peer->lock);
        buffer = devbuf_buffer_retain(server_handles_find(&peer->handles, handle));
        pthread_mutex_unlock(&peer->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return buffer;
}
