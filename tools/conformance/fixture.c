#include "fixture.h"

#include <stdlib.h>
#include <unistd.h>

void *fixture_hold(fixture *f, held_kind kind, void *item)
{
    EXPECT(f->held_count < CLI_COUNT(f->held), "the case holds too many things");
    f->held[f->held_count].kind = kind;
    f->held[f->held_count++].item = item;
    return item;
}

static void release_held(fixture *f, size_t index)
{
    static const char *const nouns[] = {"host memory", "an object",   "a buffer",  "a pool",
                                        "a queue",     "a condition", "the device"};
    held_kind kind = f->held[index].kind;
    void *item = f->held[index].item;
    memmove(&f->held[index], &f->held[index + 1], (--f->held_count - index) * sizeof *f->held);

    check_doing("releasing %s", nouns[kind]);
    switch (kind) {
    case HELD_MEMORY:
        free(item);
        break;
    case HELD_OBJECT:
        MUST(f->table->free(item));
        MUST(f->table->destroy(f->env, item));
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

void fixture_release(fixture *f, void *item)
{
    for (size_t i = f->held_count; i-- > 0;) {
        if (f->held[i].item == item) {
            release_held(f, i);
            return;
        }
    }
}

void fixture_release_all(fixture *f)
{
    /* Queues go first, since their work may still use host memory. */
    for (size_t i = f->held_count; i-- > 0;)
        if (f->held[i].kind == HELD_QUEUE)
            release_held(f, i);
    while (f->held_count > 0)
        release_held(f, f->held_count - 1);
}

devbuf_device *fixture_device(fixture *f)
{
    devbuf_device *device = NULL;
    check_doing("opening the device once more");
    check_status(f->way & (WAY_THRESHOLDS_0 | WAY_QUEUED) ? cli_open_with_thresholds(f->env, f->spec, 0, &device)
                                                          : devbuf_device_open(f->env, f->spec, &device),
                 DEVBUF_OK);
    return fixture_hold(f, HELD_DEVICE, device);
}

devbuf_queue *fixture_queue(fixture *f, devbuf_device *device)
{
    devbuf_queue *queue = NULL;
    MUST(devbuf_queue_create(device, NULL, &queue));
    return fixture_hold(f, HELD_QUEUE, queue);
}

devbuf_condition *fixture_condition(fixture *f)
{
    devbuf_condition *condition = NULL;
    MUST(devbuf_condition_create(f->env, 0, &condition));
    return fixture_hold(f, HELD_CONDITION, condition);
}

void fixture_require_room(const fixture *f, uint64_t size)
{
    if (f->room < size)
        check_skip("the device, with room for %s, is too small", devbuf_size_format(f->room).text);
}

void fixture_require_host_memory(const fixture *f)
{
    if (!(f->info.abilities & DEVBUF_CAN_ALLOC_HOST))
        check_skip("the backend allocates no host memory");
}

void fixture_check_allocation(const fixture *f, devbuf_status status, uint64_t size)
{
    /* A size that fitted when the room was measured must fit again, unless the case holds other device memory. */
    bool may_run_out = size > f->room;
    for (size_t i = 0; i < f->held_count; i++)
        may_run_out |= f->held[i].kind == HELD_OBJECT || f->held[i].kind == HELD_BUFFER || f->held[i].kind == HELD_POOL;
    if (status == DEVBUF_ERR_NO_MEMORY && may_run_out)
        fixture_require_room(f, AMPLE_ROOM);
    check_status(status, DEVBUF_OK);
}

devbuf_buffer *fixture_buffer(fixture *f, devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    check_doing("allocating %" PRIu64 " bytes", size);
    fixture_check_allocation(f, devbuf_buffer_alloc(device, size, NULL, &buffer), size);
    return fixture_hold(f, HELD_BUFFER, buffer);
}

void *fixture_object(fixture *f, uint64_t size)
{
    check_doing("create");
    void *object = f->table->create(f->env);
    EXPECT(object, "create returned NULL");
    check_doing("malloc of %" PRIu64 " bytes", size);
    devbuf_status status = f->table->malloc(object, f->device, size);
    if (status != DEVBUF_OK)
        f->table->destroy(f->env, object);
    fixture_check_allocation(f, status, size);
    return fixture_hold(f, HELD_OBJECT, object);
}

uint64_t fixture_fit(const fixture *f, uint64_t size, unsigned count)
{
    uint64_t share = f->room / (count + 1);
    return size < share ? size : share | 1;
}

uint64_t fixture_large_size(const fixture *f, unsigned count)
{
    return fixture_fit(f, (f->plan->quick ? 2 : 18) * DVB_MIB + 4099, count);
}

devbuf_device_counters fixture_counters(devbuf_device *device)
{
    devbuf_device_counters counters = {.struct_size = sizeof counters};
    MUST(devbuf_device_get_counters(device, &counters));
    return counters;
}

/* One step of a linear congruential generator, with the good high bits folded into the low ones. */
static uint64_t next_word(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state ^ *state >> 32;
}

uint64_t fixture_random(fixture *f, uint64_t bound)
{
    return next_word(&f->seed) % bound;
}

void fixture_randomize(fixture *f, void *memory, uint64_t size)
{
    uint64_t state = f->seed, whole = size - size % sizeof state;
    for (uint64_t at = 0; at < whole; at += sizeof state) {
        uint64_t word = next_word(&state);
        memcpy((uint8_t *)memory + at, &word, sizeof word);
    }
    uint64_t last = next_word(&state);
    memcpy((uint8_t *)memory + whole, &last, size - whole);
    f->seed = state;
}

uint8_t *fixture_bytes(fixture *f, uint64_t size)
{
    void *memory = NULL;
    if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), size ? size : 1) != 0)
        check_fail("out of host memory for %s", devbuf_size_format(size).text);
    fixture_randomize(f, memory, size);
    return fixture_hold(f, HELD_MEMORY, memory);
}

void fixture_count_release(void *counter)
{
    atomic_fetch_add((atomic_uint *)counter, 1);
}
