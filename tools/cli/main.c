/* The `devbuf` command: finds the subcommand and runs it. */
#include "cli.h"

#include <string.h>

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
    const char *left_out_by; /* the Meson option, where this build lacks the command */
} commands[] = {
    {.name = "list", .summary = "show backends, devices and plugins that failed (the default)", .run = cli_list},
    {.name = "check", .summary = "run the conformance suite on a device", .run = cli_check},
    {.name = "bench", .summary = "measure latency and bandwidth by size", .run = cli_bench},
    {.name = "replay", .summary = "run an allocation trace on a pool", .run = cli_replay},
    {.name = "profile", .summary = "sum up or draw what DEVBUF_PROFILE has recorded", .run = cli_profile},
#ifdef DEVBUF_HAVE_WEIGHTS
    {.name = "load", .summary = "load a safetensors or GGUF file onto a device", .run = cli_load},
    {.name = "hold", .summary = "keep a model in memory, and share it with workers", .run = cli_hold},
#else
    {.name = "load", .left_out_by = "weights"},
    {.name = "hold", .left_out_by = "weights"},
#endif
#ifdef DEVBUF_HAVE_REMOTE
    {.name = "keygen", .summary = "make a key file for remote devices", .run = cli_keygen},
    {.name = "serve", .summary = "offer devices to other processes and machines", .run = cli_serve},
#else
    {.name = "keygen", .left_out_by = "remote"},
    {.name = "serve", .left_out_by = "remote"},
#endif
};

static int print_help(void)
{
    puts("usage: devbuf [COMMAND] [OPTION...]\n\nDevice buffers for inference runtimes.\n\ncommands:");
    for (size_t i = 0; i < CLI_COUNT(commands); i++)
        if (commands[i].run)
            printf("  %-8s %s\n", commands[i].name, commands[i].summary);
    puts("\nEvery command takes --help, --json and --plugin FILE. \"devbuf --version\" prints the version.\n"
         "A device is named by a spec, BACKEND[:ADDRESS][?KEY=VALUE&...], as in cuda:1 or 'cpu?strict=on'.\n"
         "The spec auto, which is the default of --device, means the best device that works.");
    return CLI_OK;
}

static int run_command(int argc, char **argv)
{
    char names[128] = "";
    for (size_t i = 0; i < CLI_COUNT(commands); i++) {
        bool matches = strcmp(argv[0], commands[i].name) == 0;
        if (matches && commands[i].run)
            return commands[i].run(argc, argv);
        if (matches)
            return cli_fail("this build has no \"%s\"; configure it with -D%s=enabled", argv[0],
                            commands[i].left_out_by);
        size_t used = strlen(names);
        if (commands[i].run)
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", commands[i].name);
    }
    return cli_usage_error("", "no command \"%s\"; there are: %s", argv[0], names);
}

/* The index of the first argument after the options that every command takes. */
static int skip_common_options(int argc, char **argv)
{
    int i = 1;
    while (i < argc && (strcmp(argv[i], "--json") == 0 || strncmp(argv[i], "--plugin", strlen("--plugin")) == 0))
        i += strcmp(argv[i], "--plugin") == 0 ? 2 : 1;
    return i;
}

static int dispatch(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "--";
    if (strcmp(first, "help") == 0 && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0)
        return print_help();
    if (strcmp(first, "--version") == 0) {
        printf("devbuf %s\n", devbuf_version());
        return CLI_OK;
    }
    int at = skip_common_options(argc, argv);
    if (at >= argc || argv[at][0] == '-') {
        argv[0] = "list";
        return cli_list(argc, argv);
    }
    char *name = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof *argv);
    argv[1] = name;
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    cli_output_init();
    const int status = dispatch(argc, argv);
    return cli_flush() == CLI_OK ? status : CLI_FAILED;
}
