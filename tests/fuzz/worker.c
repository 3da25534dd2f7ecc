/* A worker's decoders of the holder's answer. The input is the reply's first 16 bytes, the catalog's description
 * without its size, and the catalog. Each block is a small buffer on cpu. */
#include "support/endian.h"
#include "weights/connect.h"
#include "weights/hold_protocol.h"

#include <devbuf/devbuf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { REPLY_PART = 16, DESCRIPTION_PART = 12, CATALOG_AT = REPLY_PART + DESCRIPTION_PART, BLOCK_BYTES = 1024 };

static devbuf_device *device;
static devbuf_shared block = {.struct_size = sizeof block};

static void set_up(void)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_env *env = NULL;
    devbuf_buffer *buffer = NULL;
    if (devbuf_env_create(NULL, &env) || devbuf_env_load_plugin(env, CPU_PLUGIN) ||
        devbuf_device_open(env, "cpu", &device) || devbuf_buffer_alloc(device, BLOCK_BYTES, &options, &buffer) ||
        devbuf_buffer_export(buffer, DEVBUF_EXPORT_READ_ONLY, &block))
        abort();
    devbuf_buffer_release(buffer);
}

static void answer(int socket, const uint8_t *data, size_t size)
{
    dvb_hold_reply reply = {0};
    memcpy(&reply, data, REPLY_PART);
    devbuf_shared catalog = {.struct_size = sizeof catalog, .fd = memfd_create("fuzz", MFD_ALLOW_SEALING)};
    dvb_store_le(catalog.description, 8, size - CATALOG_AT);
    memcpy(catalog.description + 8, data + REPLY_PART, DESCRIPTION_PART);
    if (write(catalog.fd, data + CATALOG_AT, size - CATALOG_AT) < 0 ||
        fcntl(catalog.fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) ||
        write(socket, &reply, sizeof reply) < 0 || devbuf_shared_send(socket, &catalog, 0) ||
        devbuf_shared_send(socket, &block, 0) || devbuf_shared_send(socket, &block, 0))
        abort();
    close(catalog.fd);
}

static void use(devbuf_weights *weights)
{
    for (size_t i = 0; i < devbuf_weights_tensor_count(weights); i++) {
        uint8_t bytes[BLOCK_BYTES];
        devbuf_buffer *tensor = NULL;
        if (devbuf_weights_attach(weights, device, &i, 1, &tensor) == DEVBUF_OK &&
            devbuf_buffer_read(bytes, tensor, 0, devbuf_buffer_size(tensor)) != DEVBUF_OK)
            abort();
        devbuf_buffer_release(tensor);
    }
    devbuf_weights_get_key(weights, 0, &(const char *){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int sockets[2];
    if (size < CATALOG_AT || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0)
        return 0;
    if (!device)
        set_up();
    answer(sockets[0], data, size);
    devbuf_weights *weights = NULL;
    if (dvb_receive_model(sockets[1], 0, &weights) == DEVBUF_OK)
        use(weights);
    devbuf_weights_release(weights);
    close(sockets[0]);
    close(sockets[1]);
    return 0;
}
