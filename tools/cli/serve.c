/* `devbuf serve`: lends devices to other processes and machines. */
#include "cli.h"
#include "daemon.h"
#include "remote/input.h"
#include "server/server.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MAX_FRAME_SIZE (UINT64_C(1) << 30)

typedef struct settings {
    cli_common common;
    const char *listen, *key_file, *handshake;
    cli_values devices;
    server_limits limits;
    remote_address address;
    uint64_t handshake_ns;
} settings;

static void parse_options(int argc, char **argv, settings *out)
{
    server_limits *limits = &out->limits;
    const cli_option options[] = {
        {.name = "device",
         .value_name = "SPEC",
         .help = "a device to serve; may be repeated (auto)",
         .values = &out->devices},
        {.name = "listen",
         .value_name = "ADDRESS",
         .help = "HOST:PORT, [IPV6]:PORT or unix:PATH (127.0.0.1:7070); port 0 picks a free one",
         .text = &out->listen},
        {.name = "key-file",
         .value_name = "FILE",
         .help = "the key from `devbuf keygen`, which TCP needs",
         .text = &out->key_file},
        {.name = "max-clients", .value_name = "N", .help = "clients at once (256)", .number = &limits->clients},
        {.name = "quota",
         .value_name = "SIZE",
         .help = "device memory for each client (all of it)",
         .size = &limits->quota},
        {.name = "total-quota",
         .value_name = "SIZE",
         .help = "device memory for all clients together (all of it)",
         .size = &limits->total_quota},
        {.name = "max-buffers",
         .value_name = "N",
         .help = "buffers for each client (1000000)",
         .number = &limits->buffers},
        {.name = "max-frame",
         .value_name = "SIZE",
         .help = "data in one frame, from 4KiB to 1GiB (16MiB)",
         .size = &limits->frame_size},
        {.name = "handshake-timeout",
         .value_name = "TIME",
         .help = "time for a new connection to open a device (5s)",
         .text = &out->handshake},
        {0}};
    cli_syntax syntax = {.about = "Serves devices until SIGTERM or SIGINT. Clients open them as\n"
                                  "remote:HOST:PORT/DEVICE?key_file=FILE or remote:unix/DEVICE?socket=PATH.",
                         .options = options};
    out->common = cli_parse(argc, argv, &syntax);
    if (out->devices.count == 0)
        out->devices.items[out->devices.count++] = CLI_DEFAULT_DEVICE;
}

static int read_settings(int argc, char **argv, settings *out)
{
    remote_error error;
    *out = (settings){.listen = "", .limits = SERVICE_DEFAULT_LIMITS, .handshake_ns = SERVER_DEFAULT_HANDSHAKE_NS};
    parse_options(argc, argv, out);
    const server_limits *limits = &out->limits;
    if (cli_parse_listen_address(out->listen, &out->address, &error))
        return cli_usage_error(argv[0], "--listen: %s", error.text);
    if (out->handshake && remote_timeout_parse(out->handshake, &out->handshake_ns, &error))
        return cli_usage_error(argv[0], "--handshake-timeout: %s", error.text);
    if (!out->address.is_unix && !out->key_file)
        return cli_usage_error(argv[0], "TCP needs --key-file; make a key with `devbuf keygen FILE`");
    if (limits->clients == 0 || limits->buffers == 0 || limits->quota == 0 || limits->total_quota == 0)
        return cli_usage_error(argv[0], "--max-clients, --max-buffers, --quota and --total-quota must be more than 0");
    if (limits->frame_size < WIRE_MIN_FRAME_LIMIT || limits->frame_size > MAX_FRAME_SIZE)
        return cli_usage_error(argv[0], "--max-frame must be from 4KiB to 1GiB");
    return CLI_OK;
}

static void warn_if_others_can_read(const char *key_file)
{
    struct stat file;
    char path[PATH_MAX];
    remote_error error;
    if (remote_path_expand(key_file, path, &error) == DEVBUF_OK && stat(path, &file) == 0 && (file.st_mode & S_IROTH))
        cli_fail("warning: every user can read the key file %s; run chmod 600 on it", key_file);
}

static void report_rejection(const char *peer, const char *why)
{
    cli_fail("turned away %s: %s", peer, why);
}

static int print_announcement(const server_setup *setup, bool as_json)
{
    const server_service *service = setup->service;
    const char *address = setup->listener->address.text;
    if (as_json) {
        json_t *devices = json_array();
        for (size_t i = 0; i < service->device_count; i++)
            json_array_append_new(devices, cli_json_text(service->devices[i].info.spec));
        return cli_print_json(json_pack("{s:o, s:o}", "address", cli_json_text(address), "devices", devices));
    }
    printf("serving ");
    for (size_t i = 0; i < service->device_count; i++) {
        cli_print_text(stdout, service->devices[i].info.spec, 0);
        fputs(i + 1 < service->device_count ? ", " : " on ", stdout);
    }
    cli_print_text(stdout, address, 0);
    putchar('\n');
    return fflush(stdout) == 0 ? CLI_OK : CLI_FAILED;
}

static int announce(const server_setup *setup, bool as_json)
{
    server_log *output = cli_make_nonblocking(&stdout);
    if (!output || print_announcement(setup, as_json) != CLI_OK)
        return CLI_FAILED;
    return cli_drain_output(output);
}

static int listen_and_serve(const settings *wanted, server_setup setup)
{
    server_listener listener;
    remote_error error;
    if (server_listener_open(&wanted->address, &listener, &error))
        return cli_fail("%s", error.text);
    setup.listener = &listener;
    int result = announce(&setup, wanted->common.json);
    if (result == CLI_OK && server_run(&setup, &error))
        result = cli_fail("%s", error.text);
    server_listener_close(&listener);
    return result;
}

static int serve_devices(const settings *wanted, server_setup setup)
{
    devbuf_env *env = cli_env(&wanted->common);
    if (!env)
        return CLI_FAILED;
    server_service service;
    remote_error error;
    devbuf_status status = server_service_init(&service, wanted->limits, server_random, &error);
    for (size_t i = 0; i < wanted->devices.count && status == DEVBUF_OK; i++) {
        status = server_service_add_device(&service, env, wanted->devices.items[i], &error);
        if (status == DEVBUF_OK)
            cli_tell_choice(wanted->devices.items[i], &service.devices[i].info);
    }
    setup.service = &service;
    int result = status == DEVBUF_OK ? listen_and_serve(wanted, setup) : cli_fail("%s", error.text);
    server_service_deinit(&service);
    devbuf_env_release(env);
    return result;
}

static int serve(const settings *wanted)
{
    int result;
    remote_tls_context *tls = NULL;
    remote_error error;
    if (!wanted->address.is_unix) {
        if (remote_tls_context_create(wanted->key_file, REMOTE_TLS_SERVER, &tls, &error))
            return cli_fail("%s", error.text);
        warn_if_others_can_read(wanted->key_file);
    }
    cli_allow_many_descriptors();
    server_setup setup = {.tls = tls, .handshake_ns = wanted->handshake_ns, .on_rejected = report_rejection};
    setup.stop_fd = cli_catch_signals(0);
    if (setup.stop_fd < 0) {
        result = cli_fail("cannot watch for signals: %s", strerror(errno));
    } else {
        result = serve_devices(wanted, setup);
        close(setup.stop_fd);
    }
    remote_tls_context_destroy(tls);
    return result;
}

int cli_serve(int argc, char **argv)
{
    settings wanted;
    int result = read_settings(argc, argv, &wanted);
    if (result != CLI_OK)
        return result;
    server_log *log = cli_make_nonblocking(&stderr);
    if (!log)
        return CLI_FAILED;
    result = serve(&wanted);
    server_log_drain(log, CLI_MAX_DRAIN_NS);
    return result;
}
