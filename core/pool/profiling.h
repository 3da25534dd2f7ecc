/* A pool's counters in the profile. None of this is called under the pool's lock, and with no profile it does nothing.
 */
#ifndef CORE_POOL_PROFILING_H
#define CORE_POOL_PROFILING_H

#include "pool/state.h"

devbuf_status dvb_pool_name_counters(devbuf_pool *pool, const devbuf_device *device);

/* Adds the present values. */
void dvb_pool_profile_counters(devbuf_pool *pool);

/* Adds zeroes, and frees the name. */
void dvb_pool_end_counters(devbuf_pool *pool);

#endif
