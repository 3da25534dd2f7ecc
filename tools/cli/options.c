#include "options.h"

#include "output.h"

#include <devbuf/size.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS = 32 };

typedef struct parser {
    const char *command;
    const cli_syntax *syntax;
    cli_option options[MAX_OPTIONS];
    bool seen[MAX_OPTIONS];
    size_t option_count, own_count;
    bool has_operand;
} parser;

static void add_options(parser *p, const cli_option *options)
{
    for (; options && options->name && p->option_count < MAX_OPTIONS; options++)
        p->options[p->option_count++] = *options;
}

static int print_option(const cli_option *option)
{
    return printf("--%s%s%s", option->name, option->value_name ? " " : "",
                  option->value_name ? option->value_name : "");
}

static void print_help(const parser *p)
{
    printf("usage: devbuf %s", p->command);
    if (p->syntax->operand_name)
        printf(p->syntax->operand_optional ? " [%s]" : " %s", p->syntax->operand_name);
    for (size_t i = 0; i < p->own_count; i++) {
        if (!p->options[i].required)
            continue;
        putchar(' ');
        print_option(&p->options[i]);
        fputs(p->options[i].values ? "..." : "", stdout);
    }
    printf(" [OPTION...]\n\n%s\n\noptions:\n", p->syntax->about);
    for (size_t i = 0; i < p->option_count; i++) {
        fputs("  ", stdout);
        int width = print_option(&p->options[i]);
        printf("%*s  %s\n", width < 24 ? 24 - width : 0, "", p->options[i].help);
    }
}

static bool read_number(const char *text, uint64_t *out)
{
    errno = 0;
    *out = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, "0123456789")] && errno == 0;
}

static int store_value(const parser *p, const cli_option *option, const char *value)
{
    if (option->text)
        *option->text = value;
    if (option->size && devbuf_size_parse(value, option->size) != DEVBUF_OK)
        return cli_usage_error(p->command, "--%s: %s", option->name, devbuf_last_error());
    if (option->number && !read_number(value, option->number))
        return cli_usage_error(p->command, "--%s: \"%s\" is not a whole number of 64 bits", option->name, value);
    if (option->values) {
        if (option->values->count == CLI_COUNT(option->values->items))
            return cli_usage_error(p->command, "--%s can be given at most %zu times", option->name,
                                   CLI_COUNT(option->values->items));
        option->values->items[option->values->count++] = value;
    }
    return CLI_OK;
}

/* Names match in full only, so that a new option never changes the meaning of an old command line. */
static size_t find_option(const parser *p, const char *name, size_t length)
{
    size_t i = 0;
    while (i < p->option_count && (strncmp(p->options[i].name, name, length) != 0 || p->options[i].name[length]))
        i++;
    return i;
}

/* Moves `*next` past the option's value, where that is an argument of its own. */
static int read_option(parser *p, const char *argument, char ***next)
{
    const char *name = strcmp(argument, "-h") == 0 ? "help" : argument + (argument[1] == '-' ? 2 : 0);
    size_t length = strcspn(name, "="), index = find_option(p, name, length);
    if (index == p->option_count)
        return cli_usage_error(p->command, "unknown option \"%s\"", argument);

    const cli_option *option = &p->options[index];
    const char *value = name[length] ? name + length + 1 : NULL;
    bool repeated = p->seen[index];
    p->seen[index] = true;
    if (option->flag) {
        *option->flag = true;
        return value ? cli_usage_error(p->command, "--%s takes no value", option->name) : CLI_OK;
    }
    if (!value && **next && strncmp(**next, "--", 2) != 0)
        value = *(*next)++;
    if (!value || !*value)
        return cli_usage_error(p->command, "--%s needs a value: %s", option->name, option->value_name);
    if (repeated && !option->values)
        return cli_usage_error(p->command, "--%s is given twice", option->name);
    return store_value(p, option, value);
}

static int read_operand(parser *p, const char *argument)
{
    if (!p->syntax->operand_name || p->has_operand)
        return cli_usage_error(p->command, "unexpected argument \"%s\"", argument);
    *p->syntax->operand = argument;
    p->has_operand = true;
    return CLI_OK;
}

static int check_complete(const parser *p)
{
    if (p->syntax->operand_name && !p->syntax->operand_optional && !p->has_operand)
        return cli_usage_error(p->command, "%s is missing", p->syntax->operand_name);
    for (size_t i = 0; i < p->option_count; i++)
        if (p->options[i].required && !p->seen[i])
            return cli_usage_error(p->command, "--%s %s is missing", p->options[i].name, p->options[i].value_name);
    return CLI_OK;
}

cli_common cli_parse(int argc, char **argv, const cli_syntax *syntax)
{
    cli_common common = {0};
    bool help = false, options_ended = false;
    const cli_option shared[] = {
        {.name = "plugin",
         .value_name = "FILE",
         .help = "also load this plugin; may be repeated",
         .values = &common.plugins},
        {.name = "json", .help = "print the result as one line of JSON", .flag = &common.json},
        {.name = "help", .help = "print this help", .flag = &help},
        {0},
    };
    parser p = {.command = argv[0], .syntax = syntax};
    add_options(&p, syntax->options);
    p.own_count = p.option_count;
    add_options(&p, shared);

    int status = CLI_OK;
    for (char **next = argv + 1; status == CLI_OK && !help && next < argv + argc && *next;) {
        const char *argument = *next++;
        if (options_ended || argument[0] != '-' || !argument[1])
            status = read_operand(&p, argument);
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else
            status = read_option(&p, argument, &next);
    }
    if (status == CLI_OK && help) {
        print_help(&p);
        exit(cli_flush());
    }
    if (status != CLI_OK || check_complete(&p) != CLI_OK)
        exit(CLI_USAGE);
    return common;
}
