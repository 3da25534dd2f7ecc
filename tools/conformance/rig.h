/* What a case works with, in the worker process.
 *
 * A failure ends the process and a skip leaves the case, so a case reads straight down, with no error paths. What it
 * makes through the rig is released when it ends. It may wait without limit: the supervisor finds hangs. */
#ifndef TOOLS_CLI_CHECK_RIG_H
#define TOOLS_CLI_CHECK_RIG_H

#include "plan.h"

#include <inttypes.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* No case but those past 4 GiB needs more device memory than this. */
#define AMPLE_ROOM (64 * MIB)

/* The call must give OK, or `status`. */
#define MUST(call) MUST_GIVE(DEVBUF_OK, call)
#define MUST_GIVE(status, call) (check_doing("%s", #call), check_status(call, status))
#define EXPECT(condition, ...) ((condition) ? (void)0 : check_fail(__VA_ARGS__))

/* Names the next call, for the report of an error, a crash or a hang in it. Also shows that the worker is alive. */
void check_doing(const char *format, ...) DEVBUF_PRINTF(1, 2);
void check_status(devbuf_status got, devbuf_status expected);

/* The call just named may take ten times the timeout. */
void check_expect_long_call(void);

/* Any thread may fail; only the case's own may skip. */
_Noreturn void check_fail(const char *format, ...) DEVBUF_PRINTF(1, 2);
_Noreturn void check_skip(const char *format, ...) DEVBUF_PRINTF(1, 2);

typedef enum held_kind {
    HELD_MEMORY,
    HELD_OBJECT,
    HELD_BUFFER,
    HELD_POOL,
    HELD_QUEUE,
    HELD_CONDITION,
    HELD_DEVICE
} held_kind;

struct rig {
    const check_plan *plan;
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

/* Takes `item` over and returns it. rig_release lets it go early; rig_release_all ends the step. */
void *rig_hold(rig *r, held_kind kind, void *item);
void rig_release(rig *r, void *item);
void rig_release_all(rig *r);

/* Another open of the device, with the thresholds of the rig's way. */
devbuf_device *rig_device(rig *r);
devbuf_queue *rig_queue(rig *r, devbuf_device *device);
devbuf_condition *rig_condition(rig *r);

/* Device memory from the core, or straight from the callbacks. */
devbuf_buffer *rig_buffer(rig *r, devbuf_device *device, uint64_t size);
void *rig_object(rig *r, uint64_t size);

/* Skips the case if the device has no room for `size` bytes. */
void rig_need(const rig *r, uint64_t size);

/* An allocation's status must be OK, but a small device that has run out skips the case. */
void rig_allocated(const rig *r, devbuf_status status, uint64_t size);

/* `size`, or less, so that `count` buffers of it fit the device with room to spare. */
uint64_t rig_fit(const rig *r, uint64_t size, unsigned count);

/* A size that the core stages in several chunks, and that is no multiple of anything. */
uint64_t rig_large_size(const rig *r, unsigned count);

devbuf_device_counters rig_counters(devbuf_device *device);

/* Seeded, so that a failure repeats. rig_bytes gives page-aligned host memory full of random bytes. */
uint64_t rig_random(rig *r, uint64_t bound);
void rig_randomize(rig *r, void *memory, uint64_t size);
uint8_t *rig_bytes(rig *r, uint64_t size);

/* A devbuf_release_fn that counts in an atomic_uint. */
void rig_count_release(void *counter);

#endif
