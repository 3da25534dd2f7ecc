/* devbuf_buffer_export and devbuf_buffer_import. */
#include "buffer/shareable.h"
#include "share/description.h"

#include <stdio.h>
#include <strings.h>

devbuf_status devbuf_buffer_export(devbuf_buffer *buffer, uint32_t flags, devbuf_shared *out)
{
    devbuf_status status = dvb_shared_reset(out);
    if (status != DEVBUF_OK)
        return status;
    if (!buffer)
        return dvb_fail_null("buffer");
    if (flags & ~(uint32_t)DEVBUF_EXPORT_READ_ONLY)
        return dvb_fail(DEVBUF_ERR_INVALID, "unknown flags in 0x%x: an export takes READ_ONLY", flags);
    const dvb_memory *memory = buffer->memory;
    status = dvb_device_check(memory->device);
    if (status != DEVBUF_OK)
        return status;
    if (!memory->shared)
        return dvb_device_refuse(memory->device, DEVBUF_ERR_INVALID, "%s",
                                 "cannot export a buffer that is not shareable: allocate it with "
                                 "DEVBUF_BUFFER_SHAREABLE or DEVBUF_HOST_SHAREABLE");

    dvb_description description = {.memory = *memory->shared, .offset = buffer->offset, .size = buffer->size};
    description.memory.external.is_read_only |= flags & DEVBUF_EXPORT_READ_ONLY;
    snprintf(description.backend, sizeof description.backend, "%.*s", DVB_DESCRIBED_NAME_LENGTH,
             memory->device->backend->name);
    status = dvb_description_export(&description, out);
    return status == DEVBUF_OK ? status : dvb_fail_context(status, "%s: cannot export", memory->device->info.spec);
}

devbuf_status devbuf_buffer_import(devbuf_device *device, const devbuf_shared *shared, devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    dvb_description description;
    devbuf_status status = dvb_description_read(shared, &description);
    if (status != DEVBUF_OK)
        return dvb_fail_context(status, "%s: cannot import a buffer", device->info.spec);
    if (description.is_condition)
        return dvb_device_refuse(device, DEVBUF_ERR_INVALID, "%s",
                                 "cannot import a condition as a buffer: use devbuf_condition_import");
    if (!description.memory.is_memfd &&
        strncasecmp(description.backend, device->backend->name, DVB_DESCRIBED_NAME_LENGTH) != 0)
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED,
                                 "cannot import device memory of the backend \"%s\": open the same device with that",
                                 description.backend);
    status = dvb_buffer_import(device, &description.memory, out);
    if (status == DEVBUF_OK) {
        (*out)->offset = description.offset;
        (*out)->size = description.size;
    }
    return status;
}
