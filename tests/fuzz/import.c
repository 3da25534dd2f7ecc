/* The importer's decoders. The input is a description, and then the bytes of its memory or its condition's page. The
 * parts that a fuzzer could not guess, the checksum and the inode number, are put right. */
#include "support/endian.h"

#include <devbuf/devbuf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { INODE_AT = 72, CHECKSUM_AT = 120 };

static void try_buffer(devbuf_device *device, const devbuf_shared *shared, size_t memory_size)
{
    devbuf_buffer *buffer = NULL;
    if (devbuf_buffer_import(device, shared, &buffer) != DEVBUF_OK)
        return;
    const uint64_t size = devbuf_buffer_size(buffer);
    uint8_t *bytes = malloc(memory_size + 1);
    if (size > memory_size || devbuf_buffer_read(bytes, buffer, 0, size) != DEVBUF_OK)
        abort();
    devbuf_buffer_write(buffer, 0, bytes, size);
    free(bytes);
    devbuf_buffer_release(buffer);
}

static void try_condition(devbuf_env *env, const devbuf_shared *shared)
{
    devbuf_condition *condition = NULL;
    if (devbuf_condition_import(env, shared, &condition) != DEVBUF_OK)
        return;
    if (devbuf_condition_wait(condition, devbuf_condition_value(condition), 0) != DEVBUF_OK)
        abort();
    devbuf_condition_wait(condition, UINT64_MAX, 0);
    devbuf_condition_release(condition);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static devbuf_device *device;
    devbuf_env *env = NULL;
    if (!device && (devbuf_env_create(NULL, &env) || devbuf_env_load_plugin(env, CPU_PLUGIN) ||
                    devbuf_device_open(env, "cpu", &device)))
        abort();
    devbuf_shared shared = {.struct_size = sizeof shared};
    if (size < sizeof shared.description)
        return 0;
    const size_t memory_size = size - sizeof shared.description;
    struct stat about;
    shared.fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
    if (write(shared.fd, data + sizeof shared.description, memory_size) != (ssize_t)memory_size ||
        fcntl(shared.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) || fstat(shared.fd, &about))
        abort();
    memcpy(shared.description, data, sizeof shared.description);
    dvb_store_le(shared.description + INODE_AT, 8, about.st_ino);
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < CHECKSUM_AT; i++)
        hash = (hash ^ shared.description[i]) * 16777619U;
    dvb_store_le(shared.description + CHECKSUM_AT, 4, hash);

    try_buffer(device, &shared, memory_size);
    try_condition(devbuf_device_env(device), &shared);
    close(shared.fd);
    return 0;
}
