#include "copy_on_write.h"

#include <sys/mman.h>
#include <unistd.h>

void dvp_allow_copy_on_write(const devbuf_buffer *buffer)
{
    devbuf_device_info info = DEVBUF_INIT(devbuf_device_info);
    devbuf_device_get_info(devbuf_buffer_device(buffer), &info);
    char *bytes = devbuf_buffer_host_pointer(buffer);
    const uint64_t size = devbuf_buffer_size(buffer);
    if (info.type != DEVBUF_DEVICE_CPU || !bytes || !size || !(devbuf_buffer_flags(buffer) & DEVBUF_BUFFER_READ_ONLY))
        return;
    /* Writable pages count against `ulimit -d` and strict overcommit. If those refuse, the buffer can still be read. */
    const size_t offset_in_page = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    mprotect(bytes - offset_in_page, offset_in_page + size, PROT_READ | PROT_WRITE);
}
