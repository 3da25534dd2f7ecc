/* The transfers that are finished when they return. */
#include "transfer/check.h"
#include "transfer/operation.h"
#include "transfer/run.h"

static devbuf_status run_checked(devbuf_status status, const dvb_transfer *transfer, const devbuf_buffer *dst,
                                 const devbuf_buffer *src)
{
    if (status != DEVBUF_OK || transfer->width == 0)
        return status;
    status = dvb_buffer_await_prior_use(dst);
    if (status == DEVBUF_OK)
        status = dvb_buffer_await_prior_use(src);
    return status == DEVBUF_OK ? dvb_transfer_run_between(transfer, dst, src) : status;
}

/* The buffer's bytes, if a write or read can be a memcpy with nothing to refuse or wait for; otherwise NULL. This
 * saves small transfers the cost of becoming a dvb_transfer. */
static inline uint8_t *plain_bytes(const devbuf_buffer *buffer, uint64_t offset, const void *host, uint64_t size)
{
    const dvb_memory *memory = buffer->memory;
    uint8_t *start = atomic_load_explicit(&memory->plain_host, memory_order_acquire);
    if (!start || !host || !devbuf_range_fits(offset, size, buffer->size) || size > DVB_MIB ||
        buffer->owner->prior_use.timeline || !dvb_device_is_usable(memory->device))
        return NULL;
    uint8_t *bytes = start + buffer->offset + offset;
    const uintptr_t distance = (uintptr_t)bytes - (uintptr_t)host;
    return distance >= size && -distance >= size ? bytes : NULL;
}

devbuf_status devbuf_buffer_write(devbuf_buffer *dst, uint64_t offset, const void *src, uint64_t size)
{
    uint8_t *bytes = dst ? plain_bytes(dst, offset, src, size) : NULL;
    if (bytes && size < dst->memory->device->info.put_threshold) {
        dvb_operation_count(dst->memory->device, NULL, size);
        memcpy(bytes, src, size);
        return DEVBUF_OK;
    }
    dvb_transfer transfer;
    return run_checked(dvb_check_write(dst, offset, src, size, &transfer), &transfer, dst, NULL);
}

devbuf_status devbuf_buffer_read(void *dst, devbuf_buffer *src, uint64_t offset, uint64_t size)
{
    const uint8_t *bytes = src ? plain_bytes(src, offset, dst, size) : NULL;
    if (bytes && size < src->memory->device->info.get_threshold) {
        dvb_operation_count(NULL, src->memory->device, size);
        memcpy(dst, bytes, size);
        return DEVBUF_OK;
    }
    dvb_transfer transfer;
    return run_checked(dvb_check_read(dst, src, offset, size, &transfer), &transfer, NULL, src);
}

devbuf_status devbuf_buffer_fill(devbuf_buffer *dst, uint64_t offset, uint64_t size, const void *pattern,
                                 size_t pattern_size)
{
    dvb_transfer transfer;
    return run_checked(dvb_check_fill(dst, offset, size, pattern, pattern_size, &transfer), &transfer, dst, NULL);
}

devbuf_status devbuf_buffer_copy(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset,
                                 uint64_t size)
{
    const devbuf_copy copy = {.dst = dst, .dst_offset = dst_offset, .src = src, .src_offset = src_offset, .size = size};
    dvb_transfer transfer;
    return run_checked(dvb_check_copy(&copy, &transfer), &transfer, dst, src);
}

devbuf_status devbuf_buffer_copy_rows(devbuf_buffer *dst, uint64_t dst_offset, devbuf_buffer *src, uint64_t src_offset,
                                      const devbuf_rows *rows)
{
    dvb_transfer transfer;
    return run_checked(dvb_check_rows(dst, dst_offset, src, src_offset, rows, &transfer), &transfer, dst, src);
}
