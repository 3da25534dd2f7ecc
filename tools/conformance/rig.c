#include "rig.h"

#include <stdlib.h>
#include <unistd.h>

void *rig_hold(rig *r, held_kind kind, void *item)
{
    EXPECT(r->held_count < CLI_COUNT(r->held), "the case holds too many things");
    r->held[r->held_count].kind = kind;
    r->held[r->held_count++].item = item;
    return item;
}

static void release_held(rig *r, size_t index)
{
    static const char *const nouns[] = {"host memory", "an object",   "a buffer",  "a pool",
                                        "a queue",     "a condition", "the device"};
    held_kind kind = r->held[index].kind;
    void *item = r->held[index].item;
    memmove(&r->held[index], &r->held[index + 1], (--r->held_count - index) * sizeof *r->held);

    check_doing("releasing %s", nouns[kind]);
    switch (kind) {
    case HELD_MEMORY:
        free(item);
        break;
    case HELD_OBJECT:
        MUST(r->table->free(item));
        MUST(r->table->destroy(r->env, item));
        break;
    case HELD_BUFFER:
        devbuf_buffer_release(item);
        break;
    case HELD_POOL:
        devbuf_pool_release(item);
        break;
    case HELD_QUEUE:
        devbuf_queue_release(item);
        break;
    case HELD_CONDITION:
        devbuf_condition_release(item);
        break;
    case HELD_DEVICE:
        devbuf_device_release(item);
        break;
    }
}

void rig_release(rig *r, void *item)
{
    for (size_t i = r->held_count; i-- > 0;) {
        if (r->held[i].item == item) {
            release_held(r, i);
            return;
        }
    }
}

void rig_release_all(rig *r)
{
    /* Queues go first, since their work may still use host memory. */
    for (size_t i = r->held_count; i-- > 0;)
        if (r->held[i].kind == HELD_QUEUE)
            release_held(r, i);
    while (r->held_count > 0)
        release_held(r, r->held_count - 1);
}

devbuf_device *rig_device(rig *r)
{
    devbuf_device *device = NULL;
    check_doing("opening the device once more");
    check_status(r->way & (WAY_THRESHOLDS_0 | WAY_QUEUED) ? cli_open_with_thresholds(r->env, r->plan->spec, 0, &device)
                                                          : devbuf_device_open(r->env, r->plan->spec, &device),
                 DEVBUF_OK);
    return rig_hold(r, HELD_DEVICE, device);
}

devbuf_queue *rig_queue(rig *r, devbuf_device *device)
{
    devbuf_queue *queue = NULL;
    MUST(devbuf_queue_create(device, NULL, &queue));
    return rig_hold(r, HELD_QUEUE, queue);
}

devbuf_condition *rig_condition(rig *r)
{
    devbuf_condition *condition = NULL;
    MUST(devbuf_condition_create(r->env, 0, &condition));
    return rig_hold(r, HELD_CONDITION, condition);
}

void rig_need(const rig *r, uint64_t size)
{
    if (r->room < size)
        check_skip("the device, with room for %s, is too small", devbuf_size_format(r->room).text);
}

void rig_allocated(const rig *r, devbuf_status status, uint64_t size)
{
    /* With nothing else in the way, what fitted once must fit again. */
    bool may_run_out = size > r->room;
    for (size_t i = 0; i < r->held_count; i++)
        may_run_out |= r->held[i].kind == HELD_OBJECT || r->held[i].kind == HELD_BUFFER || r->held[i].kind == HELD_POOL;
    if (status == DEVBUF_ERR_NO_MEMORY && may_run_out)
        rig_need(r, AMPLE_ROOM);
    check_status(status, DEVBUF_OK);
}

devbuf_buffer *rig_buffer(rig *r, devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    check_doing("allocating %" PRIu64 " bytes", size);
    rig_allocated(r, devbuf_buffer_alloc(device, size, NULL, &buffer), size);
    return rig_hold(r, HELD_BUFFER, buffer);
}

void *rig_object(rig *r, uint64_t size)
{
    check_doing("create");
    void *object = r->table->create(r->env);
    EXPECT(object, "create returned NULL");
    check_doing("malloc of %" PRIu64 " bytes", size);
    devbuf_status status = r->table->malloc(object, r->device, size);
    if (status != DEVBUF_OK)
        r->table->destroy(r->env, object);
    rig_allocated(r, status, size);
    return rig_hold(r, HELD_OBJECT, object);
}

uint64_t rig_fit(const rig *r, uint64_t size, unsigned count)
{
    uint64_t share = r->room / (count + 1);
    return size < share ? size : share | 1;
}

uint64_t rig_large_size(const rig *r, unsigned count)
{
    return rig_fit(r, (r->plan->quick ? 2 : 18) * MIB + 4099, count);
}

devbuf_device_counters rig_counters(devbuf_device *device)
{
    devbuf_device_counters counters = {sizeof counters};
    MUST(devbuf_device_get_counters(device, &counters));
    return counters;
}

/* One step of a linear congruential generator, with the good high bits folded into the low ones. */
static uint64_t next_word(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state ^ *state >> 32;
}

uint64_t rig_random(rig *r, uint64_t bound)
{
    return next_word(&r->seed) % bound;
}

void rig_randomize(rig *r, void *memory, uint64_t size)
{
    uint64_t state = r->seed, whole = size - size % sizeof state;
    for (uint64_t at = 0; at < whole; at += sizeof state) {
        uint64_t word = next_word(&state);
        memcpy((uint8_t *)memory + at, &word, sizeof word);
    }
    uint64_t last = next_word(&state);
    memcpy((uint8_t *)memory + whole, &last, size - whole);
    r->seed = state;
}

uint8_t *rig_bytes(rig *r, uint64_t size)
{
    void *memory = NULL;
    if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), size ? size : 1) != 0)
        check_fail("out of host memory for %s", devbuf_size_format(size).text);
    rig_randomize(r, memory, size);
    return rig_hold(r, HELD_MEMORY, memory);
}

void rig_count_release(void *counter)
{
    atomic_fetch_add((atomic_uint *)counter, 1);
}
