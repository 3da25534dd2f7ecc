#include "options.h"

#include "util.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: gpt2 [--device SPEC] [--tokens COUNT] [--stream | --attach | --holder SOCKET] FOLDER TOKEN_ID...\n"
    "Continues a prompt with the GPT-2 model in FOLDER, and prints the new token ids.\n"
    "\n"
    "  --device SPEC   an OpenCL device (default: opencl:0)\n"
    "  --tokens COUNT  the most tokens to generate (default: 24)\n"
    "  --stream        read the layers from the files as they are needed\n"
    "  --attach        compute on the mapped files, with no copy\n"
    "  --holder SOCKET compute on the memory of a `devbuf hold`; FOLDER gives only config.json\n";

static _Noreturn void exit_with_usage(void)
{
    fputs(usage, stderr);
    exit(2);
}

static uint32_t parse_number(const char *text, const char *what)
{
    const unsigned long long number = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || number > UINT32_MAX)
        die("\"%s\" is not %s: give a whole number from 0 to %u", text, what, UINT32_MAX);
    return (uint32_t)number;
}

/* An argument may hold several ids, so that a list such as "[464, 2068]" can be pasted from Python. */
static void parse_prompt(gpt2_options *options, char **arguments)
{
    static const char separators[] = " \t\r\n,[]";
    size_t characters = 1;
    for (char **argument = arguments; *argument; argument++)
        characters += strlen(*argument);
    options->prompt = allocate(characters, sizeof *options->prompt);
    for (char **argument = arguments; *argument; argument++)
        for (char *id = strtok(*argument, separators); id; id = strtok(NULL, separators))
            options->prompt[options->prompt_length++] = parse_number(id, "a token id");
    if (options->prompt_length == 0)
        die("the prompt needs at least one token id");
}

gpt2_options options_parse(int argc, char **argv)
{
    static const struct option known[] = {{.name = "device", .has_arg = required_argument, .val = 'd'},
                                          {.name = "tokens", .has_arg = required_argument, .val = 't'},
                                          {.name = "stream", .val = 's'},
                                          {.name = "attach", .val = 'a'},
                                          {.name = "holder", .has_arg = required_argument, .val = 'H'},
                                          {.name = "help", .val = 'h'},
                                          {0}};
    gpt2_options options = {.device = "opencl:0", .new_tokens = 24};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'd':
            options.device = optarg;
            break;
        case 't':
            options.new_tokens = parse_number(optarg, "a count of tokens");
            break;
        case 's':
            options.source.is_streamed = true;
            break;
        case 'a':
            options.source.is_attached = true;
            break;
        case 'H':
            options.source.holder = optarg;
            options.source.is_attached = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit_with_usage();
        }
    }
    if (argc - optind < 2 || (options.source.is_streamed && options.source.is_attached))
        exit_with_usage();
    options.source.folder = argv[optind];
    parse_prompt(&options, argv + optind + 1);
    return options;
}

void options_check(const gpt2_options *options, const gpt2_config *config)
{
    for (uint32_t i = 0; i < options->prompt_length; i++)
        if (options->prompt[i] >= config->vocab_size)
            die("the model has no token %u: its ids go from 0 to %u", options->prompt[i], config->vocab_size - 1);
    if ((uint64_t)options->prompt_length + options->new_tokens > config->max_positions)
        die("%u tokens of prompt and %u new ones exceed the model's %u positions: shorten the prompt or lower --tokens",
            options->prompt_length, options->new_tokens, config->max_positions);
}
