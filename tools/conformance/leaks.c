/* Cases that make and release something many times, and look for what stays behind.
 *
 * Drivers and allocators keep caches, so growth alone proves nothing. A cache stops growing and a leak does not: a
 * case passes with the first batch of cycles that leaves nothing more, and fails only if every batch does. */
#include "mirror.h"
#include "usage.h"

enum { BATCHES = 12, SMALLEST_LEAK = 8 };

typedef void cycle_fn(rig *r, uint64_t size);

typedef struct gauge {
    const char *unit;
    uint64_t (*read)(void);
    uint64_t leak; /* the least growth a cycle that counts; 0 once a batch has stayed below it */
} gauge;

/* A `size` of a MiB or more also has the address space watched, which shows mappings and their like. */
static void expect_no_leak(rig *r, const char *what, cycle_fn *cycle, uint64_t size, unsigned cycles)
{
    gauge gauges[] = {{"bytes of heap", usage_heap_bytes, SMALLEST_LEAK},
                      {"open files", usage_open_files, 1},
                      {"bytes of address space", usage_address_space, size >= MIB ? size / 2 : 0}};
    cycle(r, size);
    for (unsigned batch = 1, growing = 1; growing; batch++) {
        uint64_t before[CLI_COUNT(gauges)];
        for (size_t i = 0; i < CLI_COUNT(gauges); i++)
            before[i] = gauges[i].read();
        for (unsigned i = 0; i < cycles; i++)
            cycle(r, size);

        growing = 0;
        for (size_t i = 0; i < CLI_COUNT(gauges); i++) {
            uint64_t after = gauges[i].read(), growth = after > before[i] ? (after - before[i]) / cycles : 0;
            gauges[i].leak = growth < gauges[i].leak ? 0 : gauges[i].leak;
            growing += gauges[i].leak != 0;
            EXPECT(!gauges[i].leak || batch < BATCHES, "%s leaks %" PRIu64 " %s each time, still after %u times", what,
                   growth, gauges[i].unit, batch * cycles);
        }
    }
}

static void cycle_object(rig *r, uint64_t size)
{
    mirror m = mirror_at(r, (mirror){.object = rig_object(r, size)}, 0, size < 64 ? size : 64);
    mirror_verify(r, m);
    mirror_release(r, m);
}

static void objects_do_not_leak(rig *r)
{
    expect_no_leak(r, "a small object's create, malloc, copies, free and destroy", cycle_object, rig_fit(r, 4096, 1),
                   32);
    expect_no_leak(r, "a large object's malloc and free", cycle_object, rig_fit(r, 8 * MIB, 1), 8);
}

/* Shows a leak in memory that this process cannot see, by allocating more in all than the device holds. */
static void freed_memory_comes_back(rig *r)
{
    uint64_t size = r->room / 2 + 1;
    uint64_t enough = r->info.total_bytes ? r->info.total_bytes : 256 * GIB;
    double deadline = cli_seconds() + (r->plan->quick ? 0.05 : 1);
    for (uint64_t count = 0; count < 4 || (count * size / 2 < enough && cli_seconds() < deadline); count++) {
        devbuf_buffer *buffer = NULL;
        check_doing("allocating %s, after allocating and releasing as much %" PRIu64 " times",
                    devbuf_size_format(size).text, count);
        devbuf_status status = devbuf_buffer_alloc(r->device, size, NULL, &buffer);
        EXPECT(status != DEVBUF_ERR_NO_MEMORY, "freed memory leaks: %s fitted before, and now: %s",
               devbuf_size_format(size).text, devbuf_last_error());
        check_status(status, DEVBUF_OK);

        /* Some drivers take no memory before its first use. */
        MUST(devbuf_buffer_write(buffer, 0, "x", 1));
        devbuf_buffer_release(buffer);
    }
}

static void cycle_host_memory(rig *r, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    check_doing("allocating %" PRIu64 " bytes of host memory", size);
    rig_allocated(r, devbuf_buffer_alloc_host(r->device, size, 0, &buffer), size);
    devbuf_buffer_release(buffer);
}

static void host_memory_does_not_leak(rig *r)
{
    expect_no_leak(r, "allocating and releasing host memory", cycle_host_memory, rig_fit(r, 8 * MIB, 1), 8);
}

static void cycle_queue(rig *r, uint64_t size)
{
    devbuf_queue *kept = r->queue;
    r->queue = rig_queue(r, r->device);
    mirror m = mirror_alloc(r, size);
    mirror_fill(r, m, 0, size, 1);
    mirror_verify(r, m);
    rig_release(r, r->queue);
    mirror_release(r, m);
    r->queue = kept;
}

static void queues_do_not_leak(rig *r)
{
    expect_no_leak(r, "making, using and releasing a queue", cycle_queue, 64, 8);
}

static void cycle_device(rig *r, uint64_t size)
{
    devbuf_device *device = rig_device(r);
    rig_release(r, rig_buffer(r, device, size));
    rig_release(r, device);
}

static void devices_do_not_leak(rig *r)
{
    expect_no_leak(r, "opening and closing the device", cycle_device, 64, 4);
}

const check_case leak_cases[] = {
    {"objects_do_not_leak", objects_do_not_leak, WAY_CALLBACKS},
    {"freed_memory_comes_back", freed_memory_comes_back, WAY_THRESHOLDS_0},
    {"host_memory_does_not_leak", host_memory_does_not_leak, WAY_BLOCKING},
    {"queues_do_not_leak", queues_do_not_leak, WAY_QUEUED},
    {"devices_do_not_leak", devices_do_not_leak, WAY_BLOCKING},
    {0},
};
