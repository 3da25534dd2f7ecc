/* The environment and the devices that a subcommand works on. */
#ifndef TOOLS_CLI_ENV_H
#define TOOLS_CLI_ENV_H

#include "options.h"

#include <devbuf/devbuf.h>

/* Makes an environment with each --plugin, then the search path's plugins; its warnings go to standard error.
 * Prints why and returns NULL if that fails or a --plugin does not load. */
devbuf_env *cli_env(const cli_common *common);

/* The spec of a command that is given no --device. */
#define CLI_DEFAULT_DEVICE "auto"

/* cli_env, then devbuf_device_open and cli_tell_choice; the device holds the environment. A NULL spec means the
 * default device. Prints why and returns NULL if a step fails. */
devbuf_device *cli_open(const cli_common *common, const char *spec);

/* If `spec` left the choice of a device to devbuf, says on standard error which one it is, and returns true. */
bool cli_tell_choice(const char *spec, const devbuf_device_info *opened);

/* The separate steps of cli_env and cli_open. These leave it to the caller to print an error. If cli_open_in finds no
 * such device, its error mentions any plugins that failed to load. */
devbuf_status cli_empty_env(devbuf_env **out);
devbuf_status cli_load_plugin(devbuf_env *env, const char *file);
devbuf_status cli_open_in(devbuf_env *env, const char *spec, devbuf_device **out);

/* Opens `spec` with `threshold` in place of its put_threshold and get_threshold. */
devbuf_status cli_open_with_thresholds(devbuf_env *env, const char *spec, uint64_t threshold, devbuf_device **out);

#endif
