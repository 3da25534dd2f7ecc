#include "fixture.h"

#include "../pool/invariants.h"

#include <devbuf/file.h>
#include <fcntl.h>

uint64_t page_size(void)
{
    return info_of(the.device).page_size;
}

uint64_t live_bytes(devbuf_device *device)
{
    return counters_of(device).live_bytes;
}

devbuf_buffer *a_reservation(devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_reserve(device, size, NULL, &buffer));
    return keep(KEPT_BUFFER, buffer);
}

devbuf_pool *a_pool_with(devbuf_device *device, devbuf_pool_options options)
{
    devbuf_pool *pool = NULL;
    options.struct_size = sizeof options;
    assert_ok(devbuf_pool_create(device, &options, &pool));
    return keep(KEPT_POOL, pool);
}

devbuf_buffer *a_block(devbuf_pool *pool, uint64_t size, uint64_t seed)
{
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, size, NULL, &block));
    keep(KEPT_BUFFER, block);
    assert_ok(devbuf_buffer_write(block, 0, some_bytes(size, seed), size));
    return block;
}

devbuf_buffer *a_scratch_file(uint64_t size, uint32_t flags)
{
    const char *path = a_file("backup", some_bytes(size, 0), flags & DEVBUF_FILE_WRITABLE ? 0 : size);
    return a_file_buffer(the.device, a_descriptor(path, O_RDWR), 0, size, flags);
}

bool is_committed(devbuf_buffer *buffer, uint64_t offset)
{
    char byte = 0;
    const devbuf_status status = devbuf_buffer_read(&byte, buffer, offset, 1);
    if (status != DEVBUF_OK)
        assert_fails(status, DEVBUF_ERR_RANGE, "not committed");
    return status == DEVBUF_OK;
}

devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    const char *violation = pool_violation(pool);
    if (violation)
        fail_msg("the pool breaks %s", violation);
    return stats;
}
