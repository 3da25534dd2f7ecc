#include "buffer/alloc.h"

#include "buffer/profiling.h"
#include <inttypes.h>
#include <stdlib.h>

typedef struct whole_buffer {
    devbuf_buffer buffer;
    dvb_memory memory;
    devbuf_release_fn *on_release;
    void *user;
    dvb_refs memory_holds; /* one is the buffer's own, until its uses have passed */
    dvb_task task;
} whole_buffer;

static void free_buffer(dvb_task *task)
{
    whole_buffer *whole = DVB_CONTAINER(task, whole_buffer, task);
    devbuf_device *device = whole->memory.device;
    /* Memory that belongs to the program must be given up before its release returns, even if that means waiting. */
    const dvb_memory_kind kind = whole->memory.kind;
    const bool may_defer =
        whole->memory.obj && (kind == DVB_MEMORY_DEVICE || kind == DVB_MEMORY_RANGE || kind == DVB_MEMORY_HOST);
    if (may_defer && !dvb_device_enter_or_defer(device, task, free_buffer))
        return;
    dvb_memory_close(&whole->memory);
    if (may_defer)
        dvb_backend_leave(device->backend, DEVBUF_OK);
    if (dvb_buffer_profile(&whole->buffer))
        dvb_buffer_profile_free(&whole->buffer);
    if (whole->on_release)
        whole->on_release(whole->user);
    free(whole);
    devbuf_device_release(device);
}

void dvb_buffer_hold_memory(devbuf_buffer *buffer)
{
    dvb_refs_add(&DVB_CONTAINER(buffer, whole_buffer, buffer)->memory_holds);
}

void dvb_buffer_drop_memory(devbuf_buffer *buffer)
{
    whole_buffer *whole = DVB_CONTAINER(buffer, whole_buffer, buffer);
    if (dvb_refs_drop(&whole->memory_holds))
        free_buffer(&whole->task);
}

static void free_when_unused(dvb_task *task)
{
    whole_buffer *whole = DVB_CONTAINER(task, whole_buffer, task);
    dvb_uses *uses = &whole->buffer.uses;
    if (dvb_uses_advance(uses))
        dvb_executor_defer(whole->memory.device->workers->reaper, dvb_timepoint_request(uses->first), task,
                           free_when_unused);
    else
        dvb_buffer_drop_memory(&whole->buffer);
}

static void dispose(devbuf_buffer *buffer)
{
    if (dvb_buffer_profile(buffer)) {
        dvb_buffer_profile_release(buffer);
        dvb_buffer_profile_count(buffer, -1, 1);
    }
    if (dvb_uses_close(&buffer->uses))
        dvb_timepoint_flush(buffer->uses.first);
    free_when_unused(&DVB_CONTAINER(buffer, whole_buffer, buffer)->task);
}

/* A failure may be due to a released buffer that the reaper has not freed yet, so it waits for the reaper and retries.
 */
static devbuf_status open_memory(dvb_memory *memory, const dvb_memory *wanted)
{
    dvb_executor *reaper = wanted->device->workers->reaper;
    const uint64_t frees_before = dvb_executor_count(reaper);
    *memory = *wanted;
    const devbuf_status status = dvb_memory_open(memory);
    if (status != DEVBUF_ERR_NO_MEMORY && status != DEVBUF_ERR_EXISTS)
        return status;
    dvb_executor_drain(reaper, dvb_deadline(DVB_MAX_STALL));
    if (dvb_executor_count(reaper) == frees_before)
        return status;
    *memory = *wanted;
    return dvb_memory_open(memory);
}

devbuf_status dvb_buffer_create_aligned(const dvb_memory *wanted, uint64_t size, uint64_t alignment,
                                        devbuf_release_fn *on_release, void *user, devbuf_buffer **out)
{
    whole_buffer *whole = malloc(sizeof *whole);
    if (!whole)
        return dvb_fail_memory("a buffer");
    const devbuf_status status = open_memory(&whole->memory, wanted);
    if (status != DEVBUF_OK) {
        free(whole);
        return status;
    }
    whole->buffer = (devbuf_buffer){.refs = 1,
                                    .memory = &whole->memory,
                                    .offset = dvb_memory_padding(&whole->memory, alignment),
                                    .size = size,
                                    .owner = &whole->buffer,
                                    .dispose = dispose};
    whole->on_release = on_release;
    whole->user = user;
    atomic_init(&whole->memory_holds, 1);
    devbuf_device_retain(wanted->device);
    if (dvb_buffer_profile(&whole->buffer)) {
        dvb_buffer_profile_alloc(&whole->buffer);
        dvb_buffer_profile_count(&whole->buffer, 1, 0);
    }
    *out = &whole->buffer;
    return DEVBUF_OK;
}

devbuf_status dvb_buffer_read_options(const devbuf_buffer_options *options, uint64_t *alignment, bool *is_shareable)
{
    devbuf_buffer_options known;
    const devbuf_status status = dvb_struct_import(&known, sizeof known, options, "devbuf_buffer_options");
    if (status != DEVBUF_OK)
        return status;
    if (known.flags & ~(uint64_t)DEVBUF_BUFFER_SHAREABLE)
        return dvb_fail(DEVBUF_ERR_INVALID, "unknown flags in 0x%" PRIx64 ": only SHAREABLE may be asked for",
                        known.flags);
    *is_shareable = known.flags;
    *alignment = known.alignment ? known.alignment : 1;
    if (!dvb_is_power_of_two(*alignment) || *alignment > DVB_GIB)
        return dvb_fail(DEVBUF_ERR_INVALID, "an alignment is a power of two up to 1 GiB, not %" PRIu64, *alignment);
    return DEVBUF_OK;
}
