/* devbuf list. The facts are gathered once, as JSON, and the text is printed from that. */
#include "cli.h"

/* What a device without the ability does instead. */
typedef enum when_absent { FALLS_BACK, UNAVAILABLE, LACKS_NOTHING } when_absent;

static const struct {
    uint64_t bit;
    const char *name;
    when_absent otherwise;
} abilities[] = {
    {.bit = DEVBUF_CAN_ALLOC_HOST, .name = "alloc_host", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_REGISTER_HOST, .name = "register_host", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_FILL, .name = "fill", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_COPY, .name = "copy", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_COPY_ROWS, .name = "copy_rows", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_COPY_PEER, .name = "copy_peer", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_STREAM, .name = "stream", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_GROW, .name = "grow", .otherwise = FALLS_BACK},
    {.bit = DEVBUF_CAN_NATIVE, .name = "handles", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_ADDRESS, .name = "address", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_WRAP, .name = "wrap", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_HOST_POINTER, .name = "host_pointer", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_SHARE_OBJECTS, .name = "share_objects", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_EXPORT, .name = "export", .otherwise = UNAVAILABLE},
    {.bit = DEVBUF_CAN_SUBALLOCATE, .name = "suballocate", .otherwise = LACKS_NOTHING},
};

/* Only an open device can tell. One that cannot be opened gives null. */
static json_t *gather_free_bytes(devbuf_env *env, const devbuf_device_info *info)
{
    devbuf_device *device = NULL;
    uint64_t free_bytes = 0;
    const bool is_known = devbuf_device_open(env, info->spec, &device) == DEVBUF_OK &&
                          devbuf_device_free_bytes(device, &free_bytes) == DEVBUF_OK;
    devbuf_device_release(device);
    return is_known ? cli_json_u64(free_bytes) : json_null();
}

static const char *type_name(uint32_t type)
{
    static const char *const names[] = {[DEVBUF_DEVICE_UNKNOWN] = "unknown",
                                        [DEVBUF_DEVICE_CPU] = "cpu",
                                        [DEVBUF_DEVICE_INTEGRATED] = "integrated",
                                        [DEVBUF_DEVICE_DISCRETE] = "discrete"};
    return names[type < CLI_COUNT(names) ? type : DEVBUF_DEVICE_UNKNOWN];
}

/* The UUID in its usual 8-4-4-4-12 form, or null if it is unknown. */
static json_t *gather_uuid(const devbuf_device_info *info)
{
    char text[sizeof "01234567-0123-0123-0123-0123456789ab"];
    size_t length = 0;
    bool is_known = false;
    for (size_t i = 0; i < sizeof info->uuid; i++) {
        const char *dash = i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "";
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%02x", dash, info->uuid[i]);
        is_known |= info->uuid[i] != 0;
    }
    return is_known ? json_string(text) : json_null();
}

static json_t *gather_device(const devbuf_device_info *info, json_t *free_bytes)
{
    json_t *native = json_array(), *lacking[] = {[FALLS_BACK] = json_array(), [UNAVAILABLE] = json_array()};
    for (size_t i = 0; i < CLI_COUNT(abilities); i++) {
        if (info->abilities & abilities[i].bit)
            json_array_append_new(native, json_string(abilities[i].name));
        else if (abilities[i].otherwise != LACKS_NOTHING)
            json_array_append_new(lacking[abilities[i].otherwise], json_string(abilities[i].name));
    }
    return json_pack("{so so ss so so so so so so so so so so}", "spec", cli_json_text(info->spec), "name",
                     cli_json_text(info->name), "type", type_name(info->type), "uuid", gather_uuid(info), "total_bytes",
                     cli_json_u64(info->total_bytes), "free_bytes", free_bytes, "max_alloc_bytes",
                     cli_json_u64(info->max_alloc_bytes), "alignment", cli_json_u64(info->alignment), "put_threshold",
                     cli_json_u64(info->put_threshold), "get_threshold", cli_json_u64(info->get_threshold), "native",
                     native, "fallback", lacking[FALLS_BACK], "unsupported", lacking[UNAVAILABLE]);
}

static json_t *gather_backend(devbuf_env *env, const devbuf_backend_info *backend)
{
    uint32_t count = 0;
    json_t *devices = json_array(), *failed = json_array(), *unavailable = json_null();
    if (devbuf_device_count(env, backend->name, &count) != DEVBUF_OK)
        unavailable = cli_json_text(devbuf_last_error());
    const devbuf_device_ops *slots = devbuf_find_callbacks(env, backend->name)->devices;
    const bool can_tell_free = slots && slots->free_bytes;
    for (uint32_t i = 0; i < count; i++) {
        devbuf_device_info info = {.struct_size = sizeof info};
        if (devbuf_device_describe(env, backend->name, i, &info) == DEVBUF_OK)
            json_array_append_new(devices,
                                  gather_device(&info, can_tell_free ? gather_free_bytes(env, &info) : json_null()));
        else
            json_array_append_new(
                failed, json_pack("{so so}", "index", cli_json_u64(i), "reason", cli_json_text(devbuf_last_error())));
    }
    return json_pack("{so so so so so}", "name", cli_json_text(backend->name), "plugin", cli_json_text(backend->plugin),
                     "unavailable", unavailable, "devices", devices, "failed_devices", failed);
}

static json_t *gather(devbuf_env *env)
{
    json_t *backends = json_array(), *failures = json_array();
    devbuf_backend_info backend = {.struct_size = sizeof backend};
    for (size_t i = 0; devbuf_env_get_backend(env, i, &backend) == DEVBUF_OK; i++)
        json_array_append_new(backends, gather_backend(env, &backend));
    devbuf_failed_plugin failure = {.struct_size = sizeof failure};
    for (size_t i = 0; devbuf_env_get_failed_plugin(env, i, &failure) == DEVBUF_OK; i++)
        json_array_append_new(failures, json_pack("{so so}", "file", cli_json_text(failure.file), "reason",
                                                  cli_json_text(failure.reason)));
    return json_pack("{ss so so}", "version", devbuf_version(), "backends", backends, "failed_plugins", failures);
}

/* Prints `before` and the member, if that is a string. */
static bool print_member(const char *before, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (text) {
        fputs(before, stdout);
        cli_print_text(stdout, text, 0);
    }
    return text != NULL;
}

static uint64_t size_member(const json_t *object, const char *key)
{
    double size = json_number_value(json_object_get(object, key));
    return size < (double)UINT64_MAX ? (uint64_t)size : UINT64_MAX;
}

static void print_abilities(const json_t *device, const char *kind)
{
    const json_t *names = json_object_get(device, kind);
    if (json_array_size(names) > 0)
        printf("\n    %-12s", kind);
    for (size_t i = 0; i < json_array_size(names); i++)
        printf(" %s", json_string_value(json_array_get(names, i)));
}

static void print_device(const json_t *device)
{
    print_member("\n  ", device, "spec");
    print_member("  ", device, "name");
    print_member("\n    type         ", device, "type");
    print_member("\n    uuid         ", device, "uuid");
    uint64_t total = size_member(device, "total_bytes"), largest = size_member(device, "max_alloc_bytes");
    printf("\n    %-12s %s", "memory", total ? devbuf_size_format(total).text : "unknown");
    if (json_is_number(json_object_get(device, "free_bytes")))
        printf(", %s free", devbuf_size_format(size_member(device, "free_bytes")).text);
    if (largest && largest != total)
        printf(", at most %s in one buffer", devbuf_size_format(largest).text);
    print_abilities(device, "native");
    print_abilities(device, "fallback");
    print_abilities(device, "unsupported");
}

static void print_backend(const json_t *backend)
{
    const json_t *devices = json_object_get(backend, "devices"), *failed = json_object_get(backend, "failed_devices");
    print_member("", backend, "name");
    print_member("  from ", backend, "plugin");
    if (!print_member("\n  unavailable: ", backend, "unavailable") && json_array_size(devices) == 0)
        fputs("\n  no devices to list", stdout);
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i));
    for (size_t i = 0; i < json_array_size(failed); i++)
        print_member("\n  failed: ", json_array_get(failed, i), "reason");
    putchar('\n');
}

static void print_listing(const json_t *listing)
{
    const json_t *backends = json_object_get(listing, "backends");
    if (json_array_size(backends) == 0)
        puts("no backends: put plugins in the folder \"devbuf\" beside the library, or set DEVBUF_PLUGIN_PATH");
    for (size_t i = 0; i < json_array_size(backends); i++) {
        fputs(i ? "\n" : "", stdout);
        print_backend(json_array_get(backends, i));
    }
    const json_t *failures = json_object_get(listing, "failed_plugins");
    for (size_t i = 0; i < json_array_size(failures); i++) {
        print_member("\nfailed plugin ", json_array_get(failures, i), "file");
        print_member("\n  ", json_array_get(failures, i), "reason");
        putchar('\n');
    }
}

int cli_list(int argc, char **argv)
{
    cli_common common = cli_parse(
        argc, argv,
        &(cli_syntax){.about = "Shows each backend and its devices, what they do natively and what falls back to the\n"
                               "core, and each plugin that failed to load."});
    devbuf_env *env = NULL;
    if (cli_empty_env(&env) != DEVBUF_OK)
        return cli_fail_last_error();

    /* Unlike elsewhere, a --plugin that fails does not end the command: it is what the user came to see. */
    int status = CLI_OK;
    for (size_t i = 0; i < common.plugins.count; i++)
        if (cli_load_plugin(env, common.plugins.items[i]) != DEVBUF_OK)
            status = cli_fail_last_error();
    if (devbuf_env_load_plugins(env, NULL) != DEVBUF_OK)
        status = cli_fail_last_error();

    json_t *listing = gather(env);
    devbuf_env_release(env);
    if (common.json || !listing)
        return cli_print_json(listing) == CLI_OK ? status : CLI_FAILED;
    print_listing(listing);
    json_decref(listing);
    return status;
}
