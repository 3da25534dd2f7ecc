#include "support.h"

#include "six.h"

void check_status(devbuf_status got, devbuf_status expected, const char *text, const char *call, const char *file,
                  int line)
{
    if (got == expected && strstr(devbuf_last_error(), text))
        return;
    print_error("%s\n  expected: %s \"%s\"\n  got: %s \"%s\"\n", call, devbuf_status_string(expected), text,
                devbuf_status_string(got), devbuf_last_error());
    _fail(file, line);
}

devbuf_env *make_env(void)
{
    devbuf_env *env = NULL;
    devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_env_create(NULL, &env));
    assert_ok(devbuf_env_load_plugins(env, NULL));
    assert_ok(devbuf_install(env, "six", &six));
    return env;
}

devbuf_device *open_device(devbuf_env *env, const char *spec)
{
    devbuf_device *device = NULL;
    assert_ok(devbuf_device_open(env, spec, &device));
    return device;
}

const char *device_under_test(void)
{
    const char *spec = getenv("DEVBUF_TEST_DEVICE");
    return spec ? spec : "cpu";
}

devbuf_device_info info_of(devbuf_device *device)
{
    devbuf_device_info info = {sizeof info};
    assert_ok(devbuf_device_get_info(device, &info));
    return info;
}

devbuf_device_counters counters_of(devbuf_device *device)
{
    devbuf_device_counters counters = {sizeof counters};
    assert_ok(devbuf_device_get_counters(device, &counters));
    return counters;
}

devbuf_queue *make_queue(devbuf_device *device)
{
    devbuf_queue *queue = NULL;
    assert_ok(devbuf_queue_create(device, NULL, &queue));
    return queue;
}

devbuf_condition *make_condition(devbuf_env *env)
{
    devbuf_condition *condition = NULL;
    assert_ok(devbuf_condition_create(env, 0, &condition));
    return condition;
}

unsigned char *make_bytes(uint64_t size, uint64_t seed)
{
    unsigned char *bytes = malloc(size ? size : 1);
    assert_non_null(bytes);
    random_fill(bytes, size, seed);
    return bytes;
}

devbuf_buffer *make_buffer(devbuf_device *device, uint64_t size, uint64_t seed)
{
    devbuf_buffer *buffer = NULL;
    unsigned char *bytes = make_bytes(size, seed);
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffer));
    assert_ok(devbuf_buffer_write(buffer, 0, bytes, size));
    free(bytes);
    return buffer;
}

void assert_buffer_equals(devbuf_buffer *buffer, uint64_t offset, const void *expected, uint64_t size)
{
    unsigned char *got = make_bytes(size, 0xbadc0de);
    assert_ok(devbuf_buffer_read(got, buffer, offset, size));
    uint64_t same = memcmp(got, expected, size) == 0 ? size : 0;
    while (same < size && got[same] == ((const unsigned char *)expected)[same])
        same++;
    free(got);
    if (same < size)
        fail_msg("the buffer differs at byte %llu of %llu", (unsigned long long)same, (unsigned long long)size);
}

void assert_buffer_has_seed(devbuf_buffer *buffer, uint64_t seed)
{
    unsigned char *expected = make_bytes(devbuf_buffer_size(buffer), seed);
    assert_buffer_equals(buffer, 0, expected, devbuf_buffer_size(buffer));
    free(expected);
}
