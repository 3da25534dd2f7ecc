#include "buffer/shareable.h"

#include "base/memfd.h"
#include "buffer/alloc.h"

#include <stdlib.h>

static void release_shared(void *shared)
{
    dvb_shared_memory_close(shared);
    free(shared);
}

/* Gives `memory` a copy of `described` with a descriptor of its own, and makes a buffer of it. */
static devbuf_status create(dvb_memory memory, const dvb_shared_memory *described, devbuf_buffer **out)
{
    devbuf_status status = dvb_device_check(memory.device);
    if (status != DEVBUF_OK)
        return status;
    dvb_shared_memory *shared = malloc(sizeof *shared);
    if (!shared)
        return dvb_fail_memory("a shared buffer");
    *shared = *described;
    shared->external.struct_size = sizeof shared->external;
    shared->external.fd = -1;
    shared->external.alignment = dvb_max(described->external.alignment, memory.device->info.alignment);
    /* A GPU's driver pins the pages, and pinning a private mapping would copy them. */
    shared->is_private = shared->external.is_read_only && memory.device->info.type == DEVBUF_DEVICE_CPU;
    memory.size = shared->external.size;
    status =
        shared->is_imported ? dvb_shared_memory_open(shared, described->external.fd) : dvb_shared_memory_create(shared);
    if (status != DEVBUF_OK) {
        release_shared(shared);
        return dvb_fail_context(status, "%s: cannot %s %s of shared memory", memory.device->info.spec,
                                described->is_imported ? "import" : "allocate", devbuf_size_format(memory.size).text);
    }
    memory.shared = shared;
    if (memory.kind == DVB_MEMORY_REGISTERED)
        memory.host = shared->mapping;
    /* This comes before the backend pins or fills the memory, which would give it small pages. */
    if (shared->mapping && !shared->is_imported)
        dvb_memfd_use_huge_pages(shared->mapping, memory.size);
    status = dvb_buffer_create(&memory, release_shared, shared, out);
    if (status != DEVBUF_OK)
        release_shared(shared);
    else if (memory.kind == DVB_MEMORY_REGISTERED)
        (*out)->memory->host_flags |= DEVBUF_HOST_SHAREABLE;
    return status;
}

static bool uses_host_memory(const devbuf_device *device)
{
    return dvb_device_can(device, DEVBUF_CAN_EXPORT) && device->backend->sharing.use_host;
}

devbuf_status dvb_buffer_alloc_shareable(devbuf_device *device, uint64_t size, uint64_t alignment, devbuf_buffer **out)
{
    if (!dvb_device_can(device, DEVBUF_CAN_EXPORT))
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s",
                                 "its memory cannot be shared with other processes; host memory can");
    /* An empty buffer reaches no backend, so an empty memfd stands for it. */
    const dvb_shared_memory shared = {.external = {.size = size, .alignment = alignment},
                                      .is_memfd = size == 0 || uses_host_memory(device)};
    return create((dvb_memory){.device = device, .kind = DVB_MEMORY_DEVICE}, &shared, out);
}

devbuf_status dvb_buffer_alloc_shareable_host(devbuf_device *device, uint64_t size, uint32_t flags, devbuf_buffer **out)
{
    const dvb_memory memory = {.device = device,
                               .kind = DVB_MEMORY_REGISTERED,
                               .host_flags = flags & (DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED)};
    const devbuf_status status = create(memory, &(dvb_shared_memory){.external.size = size, .is_memfd = true}, out);
    if (status == DEVBUF_OK && size)
        device->allocations++;
    return status;
}

devbuf_status dvb_buffer_import(devbuf_device *device, const dvb_shared_memory *described, devbuf_buffer **out)
{
    /* Like a wrapped handle, imported device memory is counted by whoever allocated it. */
    dvb_memory memory = {.device = device, .kind = DVB_MEMORY_WRAPPED};
    if (described->is_memfd && !uses_host_memory(device)) {
        memory.kind = DVB_MEMORY_REGISTERED;
        memory.host_flags = DEVBUF_HOST_PORTABLE | DEVBUF_HOST_MAPPED;
    } else if (!described->is_memfd &&
               !(dvb_device_can(device, DEVBUF_CAN_EXPORT) && device->backend->sharing.import)) {
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "it cannot import device memory");
    }
    if (described->external.is_read_only)
        memory.host_flags |= DEVBUF_HOST_READ_ONLY;
    return create(memory, described, out);
}
