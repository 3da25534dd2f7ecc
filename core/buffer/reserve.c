/* The public calls of reserved buffers. */
#include "buffer/alloc.h"
#include "buffer/decommit.h"
#include "buffer/reservation.h"

static void free_reservation(void *reservation)
{
    dvb_reservation_free(reservation);
}

devbuf_status devbuf_buffer_reserve(devbuf_device *device, uint64_t size, const devbuf_buffer_options *options,
                                    devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    uint64_t alignment = 0;
    bool is_shareable = false;
    devbuf_status status = dvb_buffer_read_options(options, &alignment, &is_shareable);
    if (status == DEVBUF_OK && is_shareable)
        status = dvb_fail(DEVBUF_ERR_INVALID, "a reserved buffer cannot be shareable: its pages come and go");
    if (status != DEVBUF_OK)
        return status;
    if (!dvb_device_can(device, DEVBUF_CAN_GROW))
        return dvb_device_refuse(device, DEVBUF_ERR_UNSUPPORTED, "%s",
                                 "it cannot reserve addresses without memory (it lacks DEVBUF_CAN_GROW)");
    if (size > DVB_MAX_SIZE)
        return dvb_device_refuse(device, DEVBUF_ERR_NO_MEMORY, "cannot reserve %s: no address space is that large",
                                 devbuf_size_format(size).text);

    const uint64_t slack = size ? dvb_memory_slack(device, DVB_MEMORY_RANGE, alignment) : 0;
    const uint64_t page_size = device->info.page_size, range_size = dvb_round_up(size + slack, page_size);
    dvb_reservation *reservation = dvb_reservation_create(range_size / page_size);
    if (!reservation)
        return dvb_device_refuse(device, DEVBUF_ERR_NO_MEMORY,
                                 "cannot reserve %s: out of host memory to keep track of its pages",
                                 devbuf_size_format(size).text);
    const dvb_memory wanted = {
        .device = device, .kind = DVB_MEMORY_RANGE, .size = range_size, .usable_pages = &reservation->committed};
    status = dvb_buffer_create_aligned(&wanted, size, alignment, free_reservation, reservation, out);
    if (status == DEVBUF_OK)
        reservation->owner = *out;
    else
        dvb_reservation_free(reservation);
    return status;
}

static devbuf_status check_arguments(const devbuf_buffer *buffer, uint64_t offset, uint64_t size, const char *action)
{
    if (!buffer)
        return dvb_fail(DEVBUF_ERR_INVALID, "cannot %s: the buffer is NULL", action);
    const devbuf_device *device = buffer->memory->device;
    if (!buffer->memory->usable_pages)
        return dvb_device_refuse(device, DEVBUF_ERR_INVALID, "cannot %s: the buffer is not from devbuf_buffer_reserve",
                                 action);
    const devbuf_status status = dvb_buffer_check_range(buffer, offset, size, "the range");
    return status == DEVBUF_OK ? dvb_device_check(device) : status;
}

typedef struct commit {
    dvb_memory *memory;
    dvb_run pages;
} commit;

static devbuf_status try_commit(void *user)
{
    const commit *wanted = user;
    return dvb_reservation_commit(wanted->memory, wanted->pages);
}

devbuf_status devbuf_buffer_commit(devbuf_buffer *buffer, uint64_t offset, uint64_t size)
{
    const devbuf_status status = check_arguments(buffer, offset, size, "commit");
    if (status != DEVBUF_OK || size == 0)
        return status;
    dvb_memory *memory = buffer->memory;
    const dvb_run pages = dvb_memory_pages_touched(memory, buffer->offset + offset, size);
    if (dvb_page_set_has_all(memory->usable_pages, pages))
        return DEVBUF_OK;
    return dvb_decommits_retry(memory->device, try_commit, &(commit){.memory = memory, .pages = pages});
}

devbuf_status devbuf_buffer_decommit(devbuf_buffer *buffer, uint64_t offset, uint64_t size)
{
    const devbuf_status status = check_arguments(buffer, offset, size, "decommit");
    if (status != DEVBUF_OK || size == 0)
        return status;
    /* A page at either end of the whole buffer may reach past that end, but nobody can use those bytes. */
    devbuf_buffer *owner = buffer->owner;
    const uint64_t page_size = owner->memory->device->info.page_size;
    const uint64_t start = buffer->offset + offset, end = start + size;
    dvb_run pages = dvb_memory_pages_touched(owner->memory, start, size);
    if (start % page_size && start != owner->offset)
        pages.first++;
    if (end % page_size && end != owner->offset + owner->size)
        pages.end--;
    return pages.first < pages.end ? dvb_decommit_start(owner, pages) : DEVBUF_OK;
}
