/* A bar on standard error that shows how much of a load is done, and how fast it goes. */
#ifndef TOOLS_CLI_PROGRESS_BAR_H
#define TOOLS_CLI_PROGRESS_BAR_H

#include <stdbool.h>
#include <stdint.h>

typedef struct cli_progress_bar {
    double started, last_shown; /* as cli_seconds gives them */
} cli_progress_bar;

cli_progress_bar cli_progress_bar_start(void);

/* A devbuf_progress_fn for a cli_progress_bar. It never cancels. cli_progress(NULL) clears the bar. */
bool cli_progress_bar_show(void *bar, uint64_t done, uint64_t total);

uint64_t cli_per_second(uint64_t bytes, double seconds);

#endif
