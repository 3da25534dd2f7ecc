/* Times in seconds, as the reports give them. */
#ifndef TOOLS_CLI_TIMING_H
#define TOOLS_CLI_TIMING_H

#include "support/clock.h"

static inline double cli_seconds(void)
{
    return (double)dvb_now() / (double)DVB_SECOND;
}

/* Sorts `values`, of which there must be at least one, and returns their median. */
double cli_median(double *values, size_t count);

#endif
