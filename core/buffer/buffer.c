/* What every buffer answers, and views. */
#include "buffer/buffer.h"

#include <inttypes.h>
#include <stdlib.h>

devbuf_buffer *devbuf_buffer_retain(devbuf_buffer *buffer)
{
    if (buffer)
        dvb_refs_add(&buffer->refs);
    return buffer;
}

void devbuf_buffer_release(devbuf_buffer *buffer)
{
    if (buffer && !dvb_device_is_inherited(buffer->memory->device) && dvb_refs_drop(&buffer->refs))
        buffer->dispose(buffer);
}

devbuf_status dvb_buffer_check_range(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *what)
{
    if (devbuf_range_fits(offset, size, buffer->size))
        return DEVBUF_OK;
    return dvb_device_refuse(buffer->memory->device, DEVBUF_ERR_RANGE,
                             "%s, %" PRIu64 " bytes at offset %" PRIu64 ", is outside its buffer of %" PRIu64 " bytes",
                             what, size, offset, buffer->size);
}

static void dispose_view(devbuf_buffer *view)
{
    devbuf_buffer *owner = view->owner;
    free(view);
    devbuf_buffer_release(owner);
}

devbuf_status devbuf_buffer_view(devbuf_buffer *buffer, uint64_t offset, uint64_t size, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!buffer || !out)
        return dvb_fail_null(buffer ? "out" : "buffer");
    const devbuf_status status = dvb_buffer_check_range(buffer, offset, size, "the view");
    if (status != DEVBUF_OK)
        return status;
    devbuf_buffer *view = malloc(sizeof *view);
    if (!view)
        return dvb_fail_memory("a view");
    *view = (devbuf_buffer){.refs = 1,
                            .memory = buffer->memory,
                            .offset = buffer->offset + offset,
                            .size = size,
                            .owner = devbuf_buffer_retain(buffer->owner),
                            .dispose = dispose_view};
    *out = view;
    return DEVBUF_OK;
}

devbuf_device *devbuf_buffer_device(const devbuf_buffer *buffer)
{
    return buffer ? buffer->memory->device : NULL;
}

uint64_t devbuf_buffer_size(const devbuf_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}

uint64_t devbuf_buffer_flags(const devbuf_buffer *buffer)
{
    if (!buffer)
        return 0;
    const dvb_memory *memory = buffer->memory;
    return (memory->shared ? DEVBUF_BUFFER_SHAREABLE : 0) |
           (memory->host_flags & DEVBUF_HOST_READ_ONLY ? DEVBUF_BUFFER_READ_ONLY : 0) |
           (memory->usable_pages ? DEVBUF_BUFFER_RESERVED : 0) | (memory->file ? DEVBUF_BUFFER_FILE : 0) |
           (memory->is_asleep ? DEVBUF_BUFFER_ASLEEP : 0);
}

uint32_t devbuf_buffer_host_flags(const devbuf_buffer *buffer)
{
    return buffer ? buffer->memory->host_flags : 0;
}

void *devbuf_buffer_host_pointer(const devbuf_buffer *buffer)
{
    return buffer && buffer->memory->host ? buffer->memory->host + buffer->offset : NULL;
}

devbuf_status devbuf_buffer_native(const devbuf_buffer *buffer, devbuf_native *out)
{
    if (!buffer)
        return dvb_fail_null("buffer");
    const devbuf_device *device = buffer->memory->device;
    const devbuf_native *whole = &buffer->memory->native;
    if (!whole->kind && buffer->memory->file)
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s", "a file buffer has no native handle");
    if (!whole->kind)
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s",
                                 dvb_device_can(device, DEVBUF_CAN_NATIVE) && dvb_memory_is_host(buffer->memory)
                                     ? "host memory that is not mapped has no native handle"
                                     : "the backend has no native handles");
    const uint64_t offset = whole->offset + buffer->offset;
    const bool is_address = buffer->memory->handle_is_address;
    /* Allocator hooks ask for every block, so the usual case skips the copy. */
    devbuf_native native = {.struct_size = sizeof native};
    devbuf_native *filled = out && out->struct_size == sizeof native ? out : &native;
    filled->kind = whole->kind;
    filled->handle = is_address ? whole->handle + offset : whole->handle;
    filled->offset = is_address ? 0 : offset;
    if (filled == out)
        return DEVBUF_OK;
    return dvb_struct_export(out, &native, sizeof native, "devbuf_native");
}
