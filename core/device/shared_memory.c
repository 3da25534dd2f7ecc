#include "device/shared_memory.h"

#include "base/memfd.h"
#include "base/status.h"
#include "support/limits.h"
#include "support/units.h"

#include <unistd.h>

/* Reading the limit takes longer than making a small buffer. */
static const uint64_t CHECK_LIMIT_FROM = 16 * DVB_MIB;

static devbuf_status map(dvb_shared_memory *shared)
{
    const devbuf_external_memory *external = &shared->external;
    if (external->size == 0)
        return DEVBUF_OK;
    return dvb_memfd_map(external->fd, external->size, external->alignment, external->is_read_only, shared->is_private,
                         &shared->mapping);
}

devbuf_status dvb_shared_memory_create(dvb_shared_memory *shared)
{
    if (getentropy(shared->id, sizeof shared->id) < 0)
        return dvb_descriptor_fail("get random bytes to identify the memory");
    if (!shared->is_memfd)
        return DEVBUF_OK;
    /* The kernel lets a memfd have any size, and would kill the process when its pages are touched. */
    const uint64_t size = shared->external.size;
    const uint64_t available = size < CHECK_LIMIT_FROM ? size : dvb_min(dvb_memory_available(""), DVB_MAX_SIZE);
    if (size > available)
        return dvb_fail(DEVBUF_ERR_NO_MEMORY, "the host has only %s available", devbuf_size_format(available).text);
    const devbuf_status status = dvb_memfd_create("devbuf", size, &shared->external.fd, &shared->inode);
    return status == DEVBUF_OK ? map(shared) : status;
}

devbuf_status dvb_shared_memory_open(dvb_shared_memory *shared, int fd)
{
    devbuf_status status = shared->is_memfd ? dvb_memfd_check(fd, shared->external.size, shared->inode) : DEVBUF_OK;
    if (status == DEVBUF_OK)
        status = dvb_descriptor_duplicate(fd, &shared->external.fd);
    return status == DEVBUF_OK && shared->is_memfd ? map(shared) : status;
}

void dvb_shared_memory_close(dvb_shared_memory *shared)
{
    if (shared->mapping)
        dvb_memfd_unmap(shared->mapping, shared->external.size);
    if (shared->external.fd >= 0)
        close(shared->external.fd);
}

devbuf_status dvb_shared_memory_fill(dvb_shared_memory *shared, const devbuf_share_ops *ops, void *obj,
                                     const devbuf_device *device)
{
    if (shared->is_memfd)
        return ops->use_host(obj, device, shared->mapping, shared->external.size, !shared->is_imported);
    /* The core tries again after NO_MEMORY, and an earlier attempt may have got as far as a descriptor. */
    if (!shared->is_imported && shared->external.fd >= 0) {
        close(shared->external.fd);
        shared->external.fd = -1;
    }
    return shared->is_imported ? ops->import(obj, device, &shared->external)
                               : ops->alloc(obj, device, &shared->external);
}
