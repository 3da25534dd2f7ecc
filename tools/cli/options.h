/* Reads a subcommand's arguments from a table, which also makes its --help. */
#ifndef TOOLS_CLI_OPTIONS_H
#define TOOLS_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLI_COUNT(array) (sizeof(array) / sizeof *(array))

/* The values of an option that may be repeated. */
typedef struct cli_values {
    size_t count;
    const char *items[64];
} cli_values;

/* --name, --name VALUE or --name=VALUE. Exactly one destination is set; it is left alone if the option is absent. */
typedef struct cli_option {
    const char *name;
    const char *value_name; /* as "SPEC"; NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    uint64_t *size;   /* as people type it: 4096, 64k, 1.5GiB */
    uint64_t *number; /* a whole number, in decimal */
    cli_values *values;
    bool required;
} cli_option;

typedef struct cli_syntax {
    const char *about;        /* what --help prints under the usage line, which is made from the other fields */
    const char *operand_name; /* as "FILE"; NULL if the subcommand takes no operand */
    const char **operand;
    bool operand_optional;
    const cli_option *options; /* NULL, or ended by {0} */
} cli_syntax;

/* The options of every subcommand. */
typedef struct cli_common {
    bool json;
    cli_values plugins;
} cli_common;

/* Ends the process after --help (CLI_OK) or on wrong usage (CLI_USAGE), so call it first. */
cli_common cli_parse(int argc, char **argv, const cli_syntax *syntax);

#endif
