/* The spec "auto", among backends that differ only in how they describe themselves. */
#include "support/support.h"

#include <devbuf/backend.h>
#include <stdio.h>

typedef struct pretence {
    const char *name;
    uint32_t type;
    bool has_addresses;
    devbuf_status count_status, describe_status;
    uint32_t busy_devices; /* how many of its two devices, from the first, refuse to open */
} pretence;

static devbuf_status count(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env;
    *out = 2;
    return ((const pretence *)user)->count_status;
}

static devbuf_status describe(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env, (void)index;
    const pretence *self = user;
    info->type = self->type;
    info->native_kind = DEVBUF_NATIVE_FIRST_CUSTOM;
    info->abilities |= self->has_addresses ? DEVBUF_CAN_ADDRESS : 0;
    return self->describe_status;
}

static devbuf_status open_pretended(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    (void)state;
    pretence *self = devbuf_backend_user(device);
    assert_ok(devbuf_services_of(device)->index(device, 2, &info->index));
    if (info->index < self->busy_devices)
        return devbuf_backend_fail(device, DEVBUF_ERR_UNAVAILABLE, "another process holds it");
    return describe(NULL, self, info->index, info);
}

static void close_pretended(const devbuf_device *device)
{
    (void)device;
}

static devbuf_status describe_memory(void *obj, devbuf_memory_info *info)
{
    (void)obj, (void)info;
    return DEVBUF_OK;
}

static char warning[512];

static void keep_warning(void *user, devbuf_log_level level, const char *message)
{
    (void)user;
    if (level == DEVBUF_LOG_WARNING)
        snprintf(warning, sizeof warning, "%s", message);
}

/* The list ends with an entry that has no name. */
static devbuf_env *env_with(pretence *backends)
{
    static const devbuf_device_ops devices = {.struct_size = sizeof devices,
                                              .count = count,
                                              .describe = describe,
                                              .open = open_pretended,
                                              .close = close_pretended};
    static const devbuf_memory_ops memory = {.struct_size = sizeof memory, .describe = describe_memory};
    devbuf_env *env = make_env();
    devbuf_callbacks table = *devbuf_find_callbacks(env, "six");
    devbuf_env_release(env);
    table.devices = &devices;
    table.memory = &memory;
    table.release_user = NULL;
    warning[0] = '\0';
    assert_ok(
        devbuf_env_create(&(devbuf_env_options){.struct_size = sizeof(devbuf_env_options), .log = keep_warning}, &env));
    for (; backends->name; backends++) {
        table.user = backends;
        assert_ok(devbuf_install(env, backends->name, &table));
    }
    return env;
}

static void assert_opens(pretence *backends, const char *spec, const char *expected)
{
    devbuf_env *env = env_with(backends);
    devbuf_device *device = open_device(env, spec);
    assert_string_equal(info_of(device).spec, expected);
    devbuf_device_release(device);
    devbuf_env_release(env);
}

static void assert_refused(pretence *backends, const char *spec, devbuf_status status, const char *text)
{
    devbuf_env *env = env_with(backends);
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_open(env, spec, &device), status, text);
    assert_null(device);
    devbuf_env_release(env);
}

static void each_pair_is_ranked_the_same_in_either_order(void **state)
{
    (void)state;
    const pretence best_first[] = {
        {.name = "vendor", .type = DEVBUF_DEVICE_DISCRETE, .has_addresses = true},
        {.name = "portable", .type = DEVBUF_DEVICE_DISCRETE},
        {.name = "vendor-integrated", .type = DEVBUF_DEVICE_INTEGRATED, .has_addresses = true},
        {.name = "portable-integrated", .type = DEVBUF_DEVICE_INTEGRATED},
        {.name = "host", .type = DEVBUF_DEVICE_CPU, .has_addresses = true},
        {.name = "software", .type = DEVBUF_DEVICE_CPU},
        {.name = "silent", .type = DEVBUF_DEVICE_UNKNOWN},
    };
    for (size_t worse = 1; worse < sizeof best_first / sizeof *best_first; worse++) {
        for (size_t better = 0; better < worse; better++) {
            char expected[64];
            snprintf(expected, sizeof expected, "%s:0", best_first[better].name);
            assert_opens((pretence[]){best_first[better], best_first[worse], {0}}, "auto", expected);
            assert_opens((pretence[]){best_first[worse], best_first[better], {0}}, "AUTO", expected);
        }
    }
    assert_opens((pretence[]){{.name = "first"}, {.name = "equal"}, {0}}, "auto", "first:0");
}

static void a_device_that_does_not_work_is_passed_over(void **state)
{
    (void)state;
    pretence backends[] = {{.name = "gpu", .type = DEVBUF_DEVICE_DISCRETE, .busy_devices = 1}, {.name = "last"}, {0}};
    assert_opens(backends, "auto", "gpu:1");
    assert_non_null(strstr(warning, "gpu:0: another process holds it"));
    backends[0].busy_devices = 2;
    assert_opens(backends, "auto", "last:0");
    backends[1].busy_devices = 2;
    assert_refused(backends, "auto", DEVBUF_ERR_UNAVAILABLE, "gpu:0: another process holds it");

    backends[0].busy_devices = backends[1].busy_devices = 0;
    backends[0].describe_status = DEVBUF_ERR_DRIVER;
    assert_opens(backends, "auto", "last:0");
    backends[0].count_status = DEVBUF_ERR_UNAVAILABLE;
    assert_opens(backends, "auto", "last:0");
    assert_string_equal(warning, "");
}

static void having_no_device_says_why(void **state)
{
    (void)state;
    assert_refused((pretence[]){{0}}, "auto", DEVBUF_ERR_NOT_FOUND, "devbuf_env_load_plugins");
    assert_refused((pretence[]){{.name = "gpu", .count_status = DEVBUF_ERR_UNAVAILABLE}, {0}}, "auto",
                   DEVBUF_ERR_NOT_FOUND, "no installed backend lists a device");
}

static void a_backend_named_auto_wins(void **state)
{
    (void)state;
    pretence backends[] = {{.name = "gpu", .type = DEVBUF_DEVICE_DISCRETE}, {.name = "auto"}, {0}};
    assert_opens(backends, "auto", "auto:0");
    assert_opens(backends, "auto:1", "auto:1");
}

static void only_the_options_of_every_device_are_taken(void **state)
{
    (void)state;
    pretence backends[] = {{.name = "gpu"}, {0}};
    assert_refused(backends, "auto:1", DEVBUF_ERR_INVALID, "no address");
    assert_refused(backends, "auto?capacity=1M", DEVBUF_ERR_INVALID, "put_threshold");
    assert_refused(backends, "auto?zero_copy=maybe", DEVBUF_ERR_INVALID, "maybe");
    assert_refused(backends, "automatic", DEVBUF_ERR_NOT_FOUND, "automatic");

    devbuf_env *env = env_with(backends);
    devbuf_device *device = open_device(env, "auto?put_threshold=77"), *adopted = NULL;
    assert_int_equal(info_of(device).put_threshold, 77);
    assert_fails(devbuf_device_adopt(env, "auto", env, NULL, &adopted), DEVBUF_ERR_INVALID, "name the backend");
    devbuf_device_release(device);
    devbuf_env_release(env);
}

static void the_cpu_plugin_is_preferred_to_every_software_driver(void **state)
{
    (void)state;
    devbuf_env *env = make_env();
    devbuf_device *cpu = open_device(env, "cpu"), *chosen = open_device(env, "auto");
    assert_int_equal(info_of(cpu).type, DEVBUF_DEVICE_CPU);
    if (info_of(chosen).type < DEVBUF_DEVICE_INTEGRATED)
        assert_string_equal(info_of(chosen).spec, "cpu:0");
    devbuf_device_release(cpu);
    devbuf_device_release(chosen);
    devbuf_env_release(env);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pair_is_ranked_the_same_in_either_order),
        cmocka_unit_test(a_device_that_does_not_work_is_passed_over),
        cmocka_unit_test(having_no_device_says_why),
        cmocka_unit_test(a_backend_named_auto_wins),
        cmocka_unit_test(only_the_options_of_every_device_are_taken),
        cmocka_unit_test(the_cpu_plugin_is_preferred_to_every_software_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
