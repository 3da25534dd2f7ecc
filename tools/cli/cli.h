/* The subcommands of `devbuf`, and the headers that all of them use. */
#ifndef TOOLS_CLI_CLI_H
#define TOOLS_CLI_CLI_H

#include "env.h"
#include "options.h"
#include "output.h"
#include "timing.h"

/* Each subcommand gets its own name as argv[0], and returns the exit status. main reports a failed write to
 * standard output. */
int cli_list(int argc, char **argv);
int cli_check(int argc, char **argv);
int cli_bench(int argc, char **argv);
int cli_replay(int argc, char **argv);
int cli_profile(int argc, char **argv);
int cli_load(int argc, char **argv);
int cli_hold(int argc, char **argv);
int cli_keygen(int argc, char **argv);
int cli_serve(int argc, char **argv);

#endif
