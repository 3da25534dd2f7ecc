#include "base/aio.h"

#include "support/math.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Gives how many the kernel has taken, which are the first ones. */
static long submit(const dvb_aio *aio, const dvb_file_read *reads, size_t count)
{
    struct iocb blocks[DVB_AIO_DEPTH], *list[DVB_AIO_DEPTH];
    long direct_count = 0;
    for (size_t i = 0; i < count; i++) {
        const dvb_file_read *read = &reads[i];
        if (!read->is_direct)
            continue;
        blocks[i] = (struct iocb){.aio_data = i,
                                  .aio_lio_opcode = IOCB_CMD_PREAD,
                                  .aio_fildes = (uint32_t)read->file->direct_fd,
                                  .aio_buf = (uintptr_t)read->bytes,
                                  .aio_nbytes = dvb_round_up(read->size, read->file->page_size),
                                  .aio_offset = (int64_t)read->offset};
        list[direct_count++] = &blocks[i];
    }
    return syscall(SYS_io_submit, aio->context, direct_count, list);
}

void dvb_aio_read(dvb_aio *aio, dvb_file_read *reads, size_t count)
{
    if (!aio->context && syscall(SYS_io_setup, (long)DVB_AIO_DEPTH, &aio->context) != 0)
        return;
    for (long in_flight = submit(aio, reads, count); in_flight > 0;) {
        struct io_event events[DVB_AIO_DEPTH];
        const long ended =
            TEMP_FAILURE_RETRY(syscall(SYS_io_getevents, aio->context, in_flight, in_flight, events, NULL));
        if (ended < 0) {
            dvb_aio_deinit(aio); /* That waits for the reads, which must not write to memory after this returns. */
            return;
        }
        for (long i = 0; i < ended; i++)
            reads[events[i].data].done = events[i].res > 0 ? (uint64_t)events[i].res : 0;
        in_flight -= ended;
    }
}

void dvb_aio_deinit(dvb_aio *aio)
{
    if (aio->context)
        syscall(SYS_io_destroy, aio->context);
    aio->context = 0;
}
