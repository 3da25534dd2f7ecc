/* What the tests of reserved buffers and sleeping pools share. The device under test has DEVBUF_CAN_GROW. */
#ifndef TESTS_CORE_RANGES_FIXTURE_H
#define TESTS_CORE_RANGES_FIXTURE_H

#include "harness/jobs.h"

#define CPU_PAGE (64 * KIB) /* the page size of cpu and of the mock */

uint64_t page_size(void); /* of the device under test */
uint64_t live_bytes(devbuf_device *device);

/* What these make is kept by the fixture. */
devbuf_buffer *a_reservation(devbuf_device *device, uint64_t size);
devbuf_pool *a_pool_with(devbuf_device *device, devbuf_pool_options options);
devbuf_buffer *a_block(devbuf_pool *pool, uint64_t size, uint64_t seed);
devbuf_buffer *a_scratch_file(uint64_t size, uint32_t flags);

/* Whether a byte may be read. Any answer but OK or RANGE fails the test. */
bool is_committed(devbuf_buffer *buffer, uint64_t offset);

/* Also checks the pool's invariants. */
devbuf_pool_stats stats_of(devbuf_pool *pool);

#endif
