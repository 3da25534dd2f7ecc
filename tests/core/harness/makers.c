/* The fixture's short ways to make and inspect things. */
#include "fixture.h"

#include "support/six.h"

devbuf_env *an_empty_env(void)
{
    devbuf_env *env = NULL;
    assert_ok(devbuf_env_create(NULL, &env));
    return keep(KEPT_ENV, env);
}

const char *start_profiling(void)
{
    const char *path = some_text("%s/profile.json", the_folder());
    const devbuf_env_options options = {.struct_size = sizeof options, .profile_file = path};
    const devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_env_create(&options, &the.env));
    keep(KEPT_ENV, the.env);
    assert_ok(devbuf_env_load_plugins(the.env, NULL));
    assert_ok(devbuf_install(the.env, "six", &six));
    the.device = a_device(device_under_test());
    return path;
}

uint64_t first_seed(void)
{
    const char *text = getenv("DEVBUF_TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

devbuf_device *a_device(const char *spec)
{
    return keep(KEPT_DEVICE, open_device(the.env, spec));
}

devbuf_queue *a_queue(devbuf_device *device)
{
    return keep(KEPT_QUEUE, make_queue(device));
}

devbuf_condition *a_condition(void)
{
    return keep(KEPT_CONDITION, make_condition(the.env));
}

devbuf_pool *a_pool(devbuf_device *device)
{
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    return keep(KEPT_POOL, pool);
}

devbuf_buffer *a_buffer(devbuf_device *device, uint64_t size, uint64_t seed)
{
    return keep(KEPT_BUFFER, make_buffer(device, size, seed));
}

devbuf_buffer *a_blank_buffer(devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffer));
    return keep(KEPT_BUFFER, buffer);
}

devbuf_buffer *a_host_buffer(devbuf_device *device, uint64_t size, uint64_t seed)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc_host(device, size, 0, &buffer));
    random_fill(devbuf_buffer_host_pointer(buffer), size, seed);
    return keep(KEPT_BUFFER, buffer);
}

devbuf_buffer *a_registration(devbuf_device *device, void *memory, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_register_host(device, memory, size, flags, NULL, NULL, &buffer));
    return keep(KEPT_BUFFER, buffer);
}

devbuf_buffer *a_view(devbuf_buffer *buffer, uint64_t offset, uint64_t size)
{
    devbuf_buffer *view = NULL;
    assert_ok(devbuf_buffer_view(buffer, offset, size, &view));
    return keep(KEPT_BUFFER, view);
}

devbuf_buffer *a_file_buffer(devbuf_device *device, int fd, uint64_t offset, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_from_file(device, fd, offset, size, flags, &buffer));
    return keep(KEPT_BUFFER, buffer);
}

unsigned char *some_bytes(uint64_t size, uint64_t seed)
{
    void *bytes = NULL;
    assert_int_equal(posix_memalign(&bytes, 4096, size), 0);
    random_fill(bytes, size, seed);
    return keep(KEPT_MEMORY, bytes);
}

const char *some_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    assert_true(length >= 0);
    return keep(KEPT_MEMORY, text);
}

const char *a_file(const char *name, const void *bytes, uint64_t size)
{
    const char *path = some_text("%s/%s", the_folder(), name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

devbuf_condition *stall(devbuf_queue *queue)
{
    devbuf_condition *go = keep(KEPT_CONDITION, make_condition(devbuf_device_env(devbuf_queue_device(queue))));
    assert_ok(devbuf_queue_after(queue, (devbuf_request){go, 1}));
    return go;
}

void unstall(devbuf_condition *go)
{
    assert_ok(devbuf_condition_signal(go, 1));
}

devbuf_request mark_of(devbuf_queue *queue)
{
    devbuf_request mark = {0};
    assert_ok(devbuf_queue_mark(queue, &mark));
    return mark;
}

bool is_done(devbuf_request request)
{
    bool done = false;
    assert_ok(devbuf_request_test(request, &done));
    return done;
}

bool can(devbuf_device *device, uint64_t ability)
{
    return (info_of(device).abilities & ability) == ability;
}

uint64_t staging_of(devbuf_buffer *buffer)
{
    return counters_of(devbuf_buffer_device(buffer)).staging_bytes;
}

devbuf_native native_of(const devbuf_buffer *buffer)
{
    devbuf_native native = {sizeof native};
    assert_ok(devbuf_buffer_native(buffer, &native));
    return native;
}

void signal_on_release(void *condition)
{
    devbuf_condition_signal(condition, 1);
}

void assert_buffer_is_all(devbuf_buffer *buffer, unsigned char value)
{
    uint64_t size = devbuf_buffer_size(buffer);
    assert_buffer_equals(buffer, 0, memset(some_bytes(size, 0), value, size), size);
}
