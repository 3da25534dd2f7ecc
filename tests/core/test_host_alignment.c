/* Host memory is aligned even on a backend whose alloc_host is not. */
#include "support/support.h"

#include <devbuf/backend.h>

enum { ALIGNMENT = 512, SKEW = 64 };

typedef struct object {
    unsigned char *block, *first;
} object;

static void *create(devbuf_env *env)
{
    (void)env;
    return calloc(1, sizeof(object));
}

static devbuf_status destroy(devbuf_env *env, void *obj)
{
    (void)env;
    free(obj);
    return DEVBUF_OK;
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    (void)device;
    object *self = obj;
    if (posix_memalign((void **)&self->block, ALIGNMENT, size) != 0)
        return DEVBUF_ERR_NO_MEMORY;
    self->first = self->block;
    return DEVBUF_OK;
}

static devbuf_status alloc_skewed(void *obj, const devbuf_device *device, uint64_t size, uint32_t flags)
{
    (void)flags;
    const devbuf_status status = allocate(obj, device, size + SKEW);
    if (status == DEVBUF_OK)
        ((object *)obj)->first += SKEW;
    return status;
}

static devbuf_status release(void *obj)
{
    free(((object *)obj)->block);
    return DEVBUF_OK;
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    memcpy(((object *)obj)->first + offset, src, size);
    return DEVBUF_OK;
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    memcpy(dst, ((object *)obj)->first + offset, size);
    return DEVBUF_OK;
}

static devbuf_status describe_memory(void *obj, devbuf_memory_info *info)
{
    info->host = ((object *)obj)->first;
    info->host_flags = DEVBUF_HOST_PINNED | DEVBUF_HOST_MAPPED;
    info->native_kind = DEVBUF_NATIVE_POINTER;
    info->native_handle = (uintptr_t)info->host;
    return DEVBUF_OK;
}

static int rows_through_host_object;

/* Finds the host's bytes through their object, as a backend with no bare pointers does. */
static devbuf_status run(const devbuf_device *device, const devbuf_op *op)
{
    (void)device;
    if (op->kind == DEVBUF_OP_WRITE_ROWS && op->host_obj)
        rows_through_host_object += ((object *)op->host_obj)->first + op->host_offset == op->host;
    return DEVBUF_ERR_UNSUPPORTED;
}

static devbuf_status open_skewed(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    (void)device, (void)state;
    info->alignment = ALIGNMENT;
    info->native_kind = DEVBUF_NATIVE_POINTER;
    return DEVBUF_OK;
}

static void close_skewed(const devbuf_device *device)
{
    (void)device;
}

static int start(void **state)
{
    devbuf_env *env = make_env();
    devbuf_device_ops devices = *devbuf_find_callbacks(env, "cpu")->devices; /* for count and describe, never called */
    devices.open = open_skewed;
    devices.close = close_skewed;
    const devbuf_memory_ops memory = {
        .struct_size = sizeof memory, .describe = describe_memory, .alloc_host = alloc_skewed};
    const devbuf_callbacks table = {.struct_size = sizeof table,
                                    .create = create,
                                    .destroy = destroy,
                                    .malloc = allocate,
                                    .free = release,
                                    .memcpy_cpu_to_device = upload,
                                    .memcpy_device_to_cpu = download,
                                    .devices = &devices,
                                    .memory = &memory,
                                    .run = run};
    assert_ok(devbuf_install(env, "skewed", &table));
    *state = open_device(env, "skewed?zero_copy=off");
    devbuf_env_release(env);
    return 0;
}

static int stop(void **state)
{
    devbuf_device_release(*state);
    return 0;
}

static void a_host_pool_keeps_its_alignment(void **state)
{
    for (uint64_t alignment = 256; alignment <= 64 * KIB; alignment *= 4) {
        const devbuf_pool_options options = {
            .struct_size = sizeof options, .alignment = alignment, .flags = DEVBUF_POOL_HOST};
        devbuf_pool *pool = NULL;
        devbuf_buffer *block = NULL;
        assert_ok(devbuf_pool_create(*state, &options, &pool));
        assert_ok(devbuf_pool_alloc(pool, 1000, NULL, &block));
        assert_int_equal((uintptr_t)devbuf_buffer_host_pointer(block) % alignment, 0);
        devbuf_buffer_release(block);
        devbuf_pool_release(pool);
    }
    assert_int_equal(counters_of(*state).host_bytes, 0);
}

static void padded_memory_stays_pinned_and_its_handle_and_offset_follow(void **state)
{
    devbuf_buffer *host = NULL, *dst = make_buffer(*state, 1000, 1);
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_alloc_host(*state, 1000, DEVBUF_HOST_MAPPED, &host));
    unsigned char *bytes = devbuf_buffer_host_pointer(host);
    random_fill(bytes, 1000, 2);
    assert_int_equal((uintptr_t)bytes % ALIGNMENT, 0);
    assert_int_equal(devbuf_buffer_host_flags(host), DEVBUF_HOST_PINNED | DEVBUF_HOST_MAPPED);
    assert_ok(devbuf_buffer_native(host, &native));
    assert_int_equal(native.handle, (uintptr_t)bytes);

    const devbuf_rows rows = {.width = 10, .count = 2, .dst_pitch = 20, .src_pitch = 30};
    assert_ok(devbuf_buffer_copy_rows(dst, 0, host, 7, &rows));
    assert_int_equal(rows_through_host_object, 1);
    assert_buffer_equals(dst, 20, bytes + 37, 10);
    devbuf_buffer_release(host);
    devbuf_buffer_release(dst);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_pool_keeps_its_alignment),
        cmocka_unit_test(padded_memory_stays_pinned_and_its_handle_and_offset_follow),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
