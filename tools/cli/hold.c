/* `devbuf hold`: keeps a model in shareable memory, and hands it to workers. The main thread serves them, and another
 * loads, so a reload never delays a worker. */
#include "cli.h"
#include "daemon.h"
#include "progress_bar.h"
#include "server/holder.h"
#include "support/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

typedef struct settings {
    cli_common common;
    const char *model, *spec, *listen;
    bool direct;
    remote_address address;
} settings;

typedef struct loader {
    const settings *wanted;
    devbuf_device *device;
    int done_fd; /* an eventfd that the thread writes as it ends */
    pthread_t thread;
    bool is_running, is_wanted_again, is_reload;
    atomic_bool is_cancelled;
    cli_progress_bar bar;
    server_resident *result; /* NULL if the load failed */
} loader;

static int read_settings(int argc, char **argv, settings *out)
{
    *out = (settings){0};
    const cli_option options[] = {
        {.name = "device", .value_name = "SPEC", .help = "where to keep the model, as cpu (auto)", .text = &out->spec},
        {.name = "listen",
         .value_name = "unix:PATH",
         .help = "the socket for workers, which only this user may use",
         .text = &out->listen,
         .required = true},
        {.name = "direct", .help = "read past the page cache whatever it does not hold already", .flag = &out->direct},
        {0}};
    const cli_syntax syntax = {
        .about = "Loads a model once, and shares it with any number of workers until SIGTERM or SIGINT. They open it\n"
                 "with devbuf_weights_connect, or `devbuf load PATH --attach`. SIGHUP loads MODEL again.",
        .operand_name = "MODEL",
        .operand = &out->model,
        .options = options};
    out->common = cli_parse(argc, argv, &syntax);
    remote_error error;
    if (cli_parse_listen_address(out->listen, &out->address, &error) || !out->address.is_unix)
        return cli_usage_error(argv[0], "--listen: %s",
                               out->address.host[0] ? "only a Unix socket can pass memory; write unix:PATH"
                                                    : error.text);
    return CLI_OK;
}

static bool show_progress(void *user, uint64_t done, uint64_t total)
{
    loader *load = user;
    return cli_progress_bar_show(&load->bar, done, total) && !load->is_cancelled;
}

static void *run_load(void *argument)
{
    loader *load = argument;
    const devbuf_weights_options options = {.struct_size = sizeof options,
                                            .on_progress = show_progress,
                                            .user = load,
                                            .file_flags = load->wanted->direct ? DEVBUF_FILE_DIRECT : 0};
    load->bar = cli_progress_bar_start();
    const devbuf_status status = server_resident_load(load->wanted->model, load->device, &options, &load->result);
    cli_progress(NULL);
    if (status != DEVBUF_OK && !load->is_cancelled)
        cli_fail("%s%s", load->is_reload ? "cannot reload, so the old model stays: " : "", devbuf_last_error());
    eventfd_write(load->done_fd, 1);
    return NULL;
}

static void start_load(loader *load)
{
    const int error = dvb_thread_start(&load->thread, "devbuf-hold", run_load, load);
    load->is_running = !error;
    load->is_wanted_again = false;
    if (error)
        cli_fail("cannot start a thread to load the model: %s", strerror(error));
}

static server_resident *finish_load(loader *load)
{
    pthread_join(load->thread, NULL);
    eventfd_read(load->done_fd, &(eventfd_t){0});
    load->is_running = false;
    load->is_reload = true;
    return load->result;
}

static int announce(const loader *load, const server_listener *listener, const server_resident *resident)
{
    devbuf_device_info device = {.struct_size = sizeof device};
    devbuf_device_get_info(load->device, &device);
    const char *address = listener->address.text;
    if (load->wanted->common.json)
        return cli_print_json(json_pack("{so so so so}", "address", cli_json_text(address), "bytes",
                                        cli_json_u64(resident->bytes), "tensor_count",
                                        cli_json_u64(resident->tensor_count), "device", cli_json_text(device.spec)));
    printf("holding %zu tensor%s, %s, on ", resident->tensor_count, resident->tensor_count == 1 ? "" : "s",
           devbuf_size_format(resident->bytes).text);
    cli_print_text(stdout, device.spec, 0);
    fputs(" at ", stdout);
    cli_print_text(stdout, address, 0);
    putchar('\n');
    return fflush(stdout) == 0 ? CLI_OK : CLI_FAILED;
}

static void report_rejection(const char *why)
{
    cli_fail("turned away a worker: %s", why);
}

/* False if it is time to stop. */
static bool handle_signal(int signal_fd, loader *load)
{
    struct signalfd_siginfo caught;
    if (read(signal_fd, &caught, sizeof caught) != sizeof caught)
        return true;
    /* A load that is under way may have opened the old files, so another follows it. */
    load->is_wanted_again = caught.ssi_signo == SIGHUP;
    return load->is_wanted_again;
}

static int serve_until_stopped(loader *load, const server_listener *listener, int signal_fd, server_log *output)
{
    server_holder holder = {.listener = listener, .on_rejected = report_rejection};
    server_resident *resident = NULL;
    int result = CLI_OK;
    start_load(load);
    while (result == CLI_OK) {
        if (!resident && !load->is_running) {
            result = CLI_FAILED;
            break;
        }
        struct pollfd events[] = {{.fd = signal_fd, .events = POLLIN}, {.fd = load->done_fd, .events = POLLIN}};
        server_holder_serve(&holder, resident, events);
        if (events[0].revents && !handle_signal(signal_fd, load))
            break;
        server_resident *loaded = events[1].revents ? finish_load(load) : NULL;
        if (loaded) {
            /* Only the first line must arrive: its reader may go away afterwards. */
            const int announced = announce(load, listener, loaded);
            if (!resident)
                result = announced == CLI_OK ? cli_drain_output(output) : announced;
            server_resident_destroy(resident);
            resident = loaded;
        }
        if (resident && load->is_wanted_again && !load->is_running)
            start_load(load);
    }
    load->is_cancelled = true;
    if (load->is_running)
        server_resident_destroy(finish_load(load));
    server_holder_deinit(&holder);
    server_resident_destroy(resident);
    return result;
}

/* It listens before it loads, so that a socket which is taken shows at once, and early workers can wait. */
static int listen_and_serve(loader *load, int signal_fd)
{
    server_log *output = cli_make_nonblocking(&stdout);
    server_listener listener;
    remote_error error;
    if (!output)
        return CLI_FAILED;
    if (server_listener_open(&load->wanted->address, &listener, &error))
        return cli_fail("%s", error.text);
    const int result = serve_until_stopped(load, &listener, signal_fd, output);
    server_listener_close(&listener);
    return result;
}

static int hold(const settings *wanted)
{
    cli_allow_many_descriptors();
    const int signal_fd = cli_catch_signals(SIGHUP);
    loader load = {.wanted = wanted, .done_fd = eventfd(0, EFD_CLOEXEC)};
    int result = CLI_FAILED;
    if (signal_fd < 0 || load.done_fd < 0)
        cli_fail("cannot watch for signals: %s", strerror(errno));
    else if ((load.device = cli_open(&wanted->common, wanted->spec)))
        result = listen_and_serve(&load, signal_fd);
    devbuf_device_release(load.device);
    if (load.done_fd >= 0)
        close(load.done_fd);
    if (signal_fd >= 0)
        close(signal_fd);
    return result;
}

int cli_hold(int argc, char **argv)
{
    settings wanted;
    int result = read_settings(argc, argv, &wanted);
    if (result != CLI_OK)
        return result;
    server_log *log = cli_make_nonblocking(&stderr);
    if (!log)
        return CLI_FAILED;
    result = hold(&wanted);
    server_log_drain(log, CLI_MAX_DRAIN_NS);
    return result;
}
