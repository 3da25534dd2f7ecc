/* The holder's decoder. The input is what a worker sends, in pieces whose size its first byte gives. */
#include "server/holder.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int sockets[2];
    if (size == 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        return 0;
    const server_resident resident = {.catalog = {.struct_size = sizeof resident.catalog, .fd = STDERR_FILENO}};
    server_worker worker = {.fd = sockets[0]};
    remote_error error;
    devbuf_status status = DEVBUF_ERR_TIMEOUT;
    for (size_t at = 1, piece = 0; at < size && status == DEVBUF_ERR_TIMEOUT; at += piece) {
        piece = size - at < data[0] + 1U ? size - at : data[0] + 1U;
        if (write(sockets[1], data + at, piece) != (ssize_t)piece)
            abort();
        status = server_worker_advance(&worker, &resident, &error);
    }
    /* A whole hello is always answered, and only a right one gets the model. */
    const bool is_whole = size > sizeof worker.hello;
    if ((is_whole && status == DEVBUF_ERR_TIMEOUT) ||
        (status == DEVBUF_OK && (!is_whole || memcmp(data + 1, DVB_HOLD_MAGIC, strlen(DVB_HOLD_MAGIC)) != 0)))
        abort();
    close(sockets[0]);
    close(sockets[1]);
    return 0;
}
