#include "service.h"

#include <devbuf/size.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

static devbuf_status fail_without_random(remote_error *error)
{
    return error_set(error, DEVBUF_ERR_UNAVAILABLE, "the server has no random bytes");
}

devbuf_status service_init(service *self, service_limits limits, service_random_fn *random, remote_error *error)
{
    *self = (service){.limits = limits, .random = random, .lock = PTHREAD_MUTEX_INITIALIZER};
    return random(&self->id, sizeof self->id) ? DEVBUF_OK : fail_without_random(error);
}

void service_destroy(service *self)
{
    for (size_t i = 0; i < self->device_count; i++)
        devbuf_device_release(self->devices[i].device);
    pthread_mutex_destroy(&self->lock);
}

/* As in any spec, letter case is ignored and "cuda" is "cuda:0". */
static bool is_same_name(const char *a, const char *b)
{
    size_t shared = least(strlen(a), strlen(b));
    const char *rest = a[shared] ? a + shared : b + shared;
    return strncasecmp(a, b, shared) == 0 && (!*rest || (strcmp(rest, ":0") == 0 && !memchr(a, ':', shared)));
}

static const served_device *find_device(const service *self, const char *name)
{
    for (size_t i = 0; i < self->device_count; i++)
        if (!*name || is_same_name(name, self->devices[i].info.spec))
            return &self->devices[i];
    return NULL;
}

devbuf_status service_add_device(service *self, devbuf_env *env, const char *spec, remote_error *error)
{
    if (self->device_count == SERVICE_MOST_DEVICES)
        return error_set(error, DEVBUF_ERR_INVALID, "a server has at most %d devices", SERVICE_MOST_DEVICES);
    served_device added = {.info.struct_size = sizeof added.info};
    devbuf_status status = devbuf_device_open(env, spec, &added.device);
    if (status == DEVBUF_OK)
        status = devbuf_device_get_info(added.device, &added.info);
    if (status != DEVBUF_OK)
        error_set(error, status, "%s", devbuf_last_error());
    else if (find_device(self, added.info.spec))
        status = error_set(error, DEVBUF_ERR_EXISTS, "%s is named twice, and clients could not tell the two apart",
                           added.info.spec);
    if (status == DEVBUF_OK)
        self->devices[self->device_count++] = added;
    else
        devbuf_device_release(added.device);
    return status;
}

static devbuf_status fail_with_device_list(const service *self, const char *name, remote_error *error)
{
    error_set(error, DEVBUF_ERR_NOT_FOUND, "no device \"%.64s\"; served:", name);
    for (size_t i = 0; i < self->device_count; i++)
        error_set(error, error->status, "%s%s %s", error->text, i ? "," : "", self->devices[i].info.spec);
    return error->status;
}

devbuf_status service_join(service *self, account *client, const char *name, remote_error *error)
{
    const served_device *served = find_device(self, name);
    if (!served)
        return fail_with_device_list(self, name, error);
    if (!self->random(&client->token, sizeof client->token) ||
        !self->random(&client->handles.mask, sizeof client->handles.mask))
        return fail_without_random(error);

    pthread_mutex_lock(&self->lock);
    if (self->client_count < self->limits.clients) {
        pthread_mutex_init(&client->lock, NULL);
        client->served = served;
        client->next = self->accounts;
        self->accounts = client;
        self->client_count++;
    }
    pthread_mutex_unlock(&self->lock);
    if (!client->served)
        return error_set(error, DEVBUF_ERR_UNAVAILABLE, "it is full, with %" PRIu64 " clients (--max-clients)",
                         self->limits.clients);
    return DEVBUF_OK;
}

void service_leave(service *self, account *client)
{
    if (!client->served)
        return;
    pthread_mutex_lock(&self->lock);
    account **link = &self->accounts;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    pthread_mutex_unlock(&self->lock);

    handles_destroy(&client->handles);
    pthread_mutex_destroy(&client->lock);

    /* Its place is given away only now, so that clients times quota bounds the memory. */
    pthread_mutex_lock(&self->lock);
    self->client_count--;
    pthread_mutex_unlock(&self->lock);
}

static devbuf_status check_limits(const service_limits *limits, const account *client, uint64_t size,
                                  remote_error *error)
{
    if (client->handles.count >= limits->buffers)
        return error_set(error, DEVBUF_ERR_NO_MEMORY, "a client may hold %" PRIu64 " buffers (--max-buffers)",
                         limits->buffers);
    if (limits->quota != SERVICE_NO_QUOTA && size > limits->quota - client->bytes)
        return error_set(error, DEVBUF_ERR_NO_MEMORY, "%s is left of this client's quota of %s (--quota)",
                         devbuf_size_format(limits->quota - client->bytes).text,
                         devbuf_size_format(limits->quota).text);
    return DEVBUF_OK;
}

devbuf_status service_allocate(service *self, account *client, uint64_t size, uint64_t *handle, remote_error *error)
{
    static const uint8_t zero = 0;
    if (check_limits(&self->limits, client, size, error))
        return error->status;
    devbuf_buffer *buffer = NULL;
    devbuf_status status = devbuf_buffer_alloc(client->served->device, size, NULL, &buffer);
    if (status == DEVBUF_OK)
        status = devbuf_buffer_fill(buffer, 0, size, &zero, sizeof zero);
    if (status == DEVBUF_OK) {
        pthread_mutex_lock(&client->lock);
        if (!handles_add(&client->handles, buffer, handle))
            status = devbuf_fail(DEVBUF_ERR_NO_MEMORY, "no host memory for another handle");
        pthread_mutex_unlock(&client->lock);
    }
    if (status != DEVBUF_OK) {
        error_set(error, status, "%s", devbuf_last_error());
        devbuf_buffer_release(buffer);
        return status;
    }
    client->bytes += size;
    return DEVBUF_OK;
}

bool service_free(account *client, uint64_t handle)
{
    pthread_mutex_lock(&client->lock);
    devbuf_buffer *buffer = handles_remove(&client->handles, handle);
    pthread_mutex_unlock(&client->lock);
    if (!buffer)
        return false;
    client->bytes -= devbuf_buffer_size(buffer);
    devbuf_buffer_release(buffer);
    return true;
}

devbuf_buffer *service_find_peer_buffer(service *self, wire_id token, uint64_t handle)
{
    devbuf_buffer *buffer = NULL;
    pthread_mutex_lock(&self->lock);
    account *peer = self->accounts;
    while (peer && !wire_id_equals(peer->token, token))
        peer = peer->next;
    if (peer) {
        pthread_mutex_lock(&peer->lock);
        buffer = devbuf_buffer_retain(handles_find(&peer->handles, handle));
        pthread_mutex_unlock(&peer->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return buffer;
}
