#include "peer.h"

#include <stdlib.h>

/* Two open devices that have tried to turn peer access on. */
typedef struct peer_pair {
    dvb_link link;
    const cuda_device *a, *b;
    bool is_connected;
} peer_pair;

static bool involves(const peer_pair *pair, const cuda_device *device)
{
    return pair->a == device || pair->b == device;
}

static const peer_pair *find_pair(const cuda_device *a, const cuda_device *b)
{
    const peer_pair *found = NULL;
    pthread_mutex_lock(&a->cu->peer_lock);
    DVB_LIST_FOR_EACH(pair, &a->cu->peer_pairs, peer_pair, link) {
        if (involves(pair, a) && involves(pair, b))
            found = pair;
    }
    pthread_mutex_unlock(&a->cu->peer_lock);
    return found;
}

/* Access is never turned off again: the runtime shares the contexts, and may have come to rely on it. */
static bool enable_access(const cuda_device *from, const cuda_device *to)
{
    int possible = 0;
    cuda_scope scope;
    CUresult result = cuda_enter(&scope, from->cu, from->context);
    if (result == CUDA_SUCCESS)
        result = from->cu->DeviceCanAccessPeer(&possible, from->gpu.handle, to->gpu.handle);
    if (result == CUDA_SUCCESS && possible)
        result = from->cu->CtxEnablePeerAccess(to->context, 0);
    cuda_leave(&scope);
    return possible && (result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

/* Two threads may add the same pair at once, which does no harm. */
static const peer_pair *add_pair(const cuda_device *a, const cuda_device *b)
{
    peer_pair *pair = malloc(sizeof *pair);
    if (!pair)
        return NULL;
    *pair = (peer_pair){.a = a, .b = b, .is_connected = enable_access(a, b) && enable_access(b, a)};
    pthread_mutex_lock(&a->cu->peer_lock);
    dvb_list_append(&a->cu->peer_pairs, &pair->link);
    pthread_mutex_unlock(&a->cu->peer_lock);
    return pair;
}

devbuf_status cuda_connect_peers(const cuda_device *a, const cuda_device *b, bool may_block)
{
    if (a->gpu.handle == b->gpu.handle)
        return DEVBUF_OK;
    if (!a->wants_peers || !b->wants_peers)
        return DEVBUF_ERR_UNSUPPORTED;
    const peer_pair *pair = find_pair(a, b);
    if (!pair && !may_block)
        return DEVBUF_ERR_TIMEOUT;
    if (!pair && !(pair = add_pair(a, b)))
        return cuda_no_host_memory(a->cu);
    return pair->is_connected ? DEVBUF_OK : DEVBUF_ERR_UNSUPPORTED;
}

CUresult cuda_find_peers(const cuda_device *device, uint64_t *out)
{
    int count = 0;
    CUresult result = device->cu->DeviceGetCount(&count);
    *out = 0;
    for (int ordinal = 0; result == CUDA_SUCCESS && ordinal < count && ordinal < CUDA_MAX_PEERS; ordinal++) {
        CUdevice peer = 0;
        int possible = 0;
        if (ordinal != device->gpu.ordinal && (result = device->cu->DeviceGet(&peer, ordinal)) == CUDA_SUCCESS)
            result = device->cu->DeviceCanAccessPeer(&possible, peer, device->gpu.handle);
        *out |= (uint64_t)(possible != 0) << ordinal;
    }
    return result;
}

void cuda_forget_peers(const cuda_device *device)
{
    cuda_driver *cu = device->cu;
    pthread_mutex_lock(&cu->peer_lock);
    for (dvb_link *link = cu->peer_pairs.first; link;) {
        peer_pair *pair = DVB_ITEM(link, peer_pair, link);
        link = link->next;
        if (involves(pair, device)) {
            dvb_list_remove(&cu->peer_pairs, &pair->link);
            free(pair);
        }
    }
    pthread_mutex_unlock(&cu->peer_lock);
}
