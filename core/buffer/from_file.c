/* devbuf_buffer_from_file. The buffer's memory stands for the whole file, so its offsets are the file's own. */
#include "buffer/alloc.h"

#include <devbuf/file.h>
#include <inttypes.h>
#include <stdlib.h>

static void release_file(void *file)
{
    dvb_file_close(file);
    free(file);
}

devbuf_status devbuf_buffer_from_file(devbuf_device *device, int fd, uint64_t offset, uint64_t size, uint32_t flags,
                                      devbuf_buffer **out)
{
    if (out)
        *out = NULL;
    if (!device || !out)
        return dvb_fail_null(device ? "out" : "device");
    const uint32_t unknown = flags & ~(uint32_t)(DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT);
    if (unknown)
        return dvb_fail(DEVBUF_ERR_INVALID, "unknown flags 0x%x: a file buffer takes WRITABLE or DIRECT", unknown);
    const bool is_writable = flags & DEVBUF_FILE_WRITABLE;
    if (!devbuf_range_fits(offset, size, INT64_MAX))
        return dvb_fail(DEVBUF_ERR_RANGE, "%" PRIu64 " bytes at offset %" PRIu64 " are outside any file", size, offset);

    dvb_file *file = malloc(sizeof *file);
    devbuf_status status = file ? dvb_file_open(fd, flags, offset + size, file) : dvb_fail_memory("a file buffer");
    if (status != DEVBUF_OK) {
        free(file);
        return status;
    }
    if (!is_writable)
        status = dvb_file_check_range(offset, size, file->size);
    const dvb_memory wanted = {.device = device,
                               .kind = DVB_MEMORY_FILE,
                               .host_flags = is_writable ? 0 : DEVBUF_HOST_READ_ONLY,
                               .size = offset + size,
                               .file = file};
    if (status == DEVBUF_OK)
        status = dvb_buffer_create(&wanted, release_file, file, out);
    if (status != DEVBUF_OK) {
        release_file(file);
        return status;
    }
    (*out)->offset = offset;
    (*out)->size = size;
    return DEVBUF_OK;
}
