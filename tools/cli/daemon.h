/* What the subcommands that listen on a socket have in common. */
#ifndef TOOLS_CLI_DAEMON_H
#define TOOLS_CLI_DAEMON_H

#include "remote/address.h"
#include "server/log.h"
#include "support/units.h"

/* How long a stalled reader of the output may delay the start and the exit. */
#define CLI_MAX_DRAIN_NS DVB_SECOND

/* Reads HOST:PORT, [IPV6]:PORT, unix:PATH, or a path that has a slash. */
devbuf_status cli_parse_listen_address(const char *text, remote_address *out, remote_error *error);

/* Gives a signalfd for SIGTERM, SIGINT and `another`, which may be 0; or -1 with errno set. Call it before a driver can
 * start threads, so that they inherit the mask. */
int cli_catch_signals(int another);

void cli_allow_many_descriptors(void);

/* Makes `*stream`, which is stdout or stderr, one that never blocks. That covers all who print to it: the command, the
 * core's warnings, and drivers. Prints why and returns NULL if that fails. */
server_log *cli_make_nonblocking(FILE **stream);

/* Waits briefly until standard output's log has been written, and returns an exit status. */
int cli_drain_output(server_log *output);

#endif
