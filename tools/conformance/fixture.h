/* The device, queue and memory that a case works with, in the worker process.
 *
 * A failure ends the process and a skip leaves the case, so a case reads straight down, with no error paths. What it
 * makes through the fixture is released when it ends. It may wait without limit: the supervisor finds hangs. */
#ifndef TOOLS_CONFORMANCE_FIXTURE_H
#define TOOLS_CONFORMANCE_FIXTURE_H

#include "plan.h"
#include "support/units.h"
#include "verdict.h"

#include <inttypes.h>

/* The device memory that is enough for every case, except those past 4 GiB. */
#define AMPLE_ROOM (64 * DVB_MIB)

typedef enum held_kind {
    HELD_MEMORY,
    HELD_OBJECT,
    HELD_BUFFER,
    HELD_POOL,
    HELD_QUEUE,
    HELD_CONDITION,
    HELD_DEVICE
} held_kind;

struct fixture {
    const check_plan *plan;
    const char *spec; /* the plan's, with the chosen device in place of "auto" */
    devbuf_env *env;
    const devbuf_callbacks *table;
    devbuf_device_info info;
    uint64_t room; /* the largest allocation that succeeded, up to AMPLE_ROOM */

    /* Made anew for each step. */
    check_way way;
    devbuf_device *device;
    devbuf_queue *queue; /* with WAY_QUEUED */
    uint64_t seed;
    char last_change[192]; /* the latest operation on a mirror, for the report of wrong bytes */
    size_t held_count;
    struct {
        held_kind kind;
        void *item;
    } held[256];
};

/* fixture_hold takes ownership of `item` and returns it. It is released by fixture_release_all at the end of the step,
 * or earlier by fixture_release. */
void *fixture_hold(fixture *f, held_kind kind, void *item);
void fixture_release(fixture *f, void *item);
void fixture_release_all(fixture *f);

/* Opens the device once more. The thresholds are 0 if the step's way asks for that. */
devbuf_device *fixture_device(fixture *f);
devbuf_queue *fixture_queue(fixture *f, devbuf_device *device);
devbuf_condition *fixture_condition(fixture *f);

/* Device memory from the core, or straight from the callbacks. */
devbuf_buffer *fixture_buffer(fixture *f, devbuf_device *device, uint64_t size);
void *fixture_object(fixture *f, uint64_t size);

/* Skips the case if the device has no room for `size` bytes. */
void fixture_require_room(const fixture *f, uint64_t size);

/* Skips the case if the backend has no host memory of its own, so that only the core would be checked. */
void fixture_require_host_memory(const fixture *f);

/* Fails the case unless an allocation succeeded. If a small device has run out of memory, it skips the case instead. */
void fixture_check_allocation(const fixture *f, devbuf_status status, uint64_t size);

/* `size`, or less, so that `count` buffers of it fit the device with room to spare. */
uint64_t fixture_fit(const fixture *f, uint64_t size, unsigned count);

/* A size that the core stages in several chunks, and that is no multiple of anything. */
uint64_t fixture_large_size(const fixture *f, unsigned count);

devbuf_device_counters fixture_counters(devbuf_device *device);

/* Seeded, so that a failure repeats. fixture_bytes gives page-aligned host memory full of random bytes. */
uint64_t fixture_random(fixture *f, uint64_t bound);
void fixture_randomize(fixture *f, void *memory, uint64_t size);
uint8_t *fixture_bytes(fixture *f, uint64_t size);

/* A devbuf_release_fn that counts in an atomic_uint. */
void fixture_count_release(void *counter);

#endif
