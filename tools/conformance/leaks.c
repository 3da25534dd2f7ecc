/* Cases that make and release something many times, and look for what stays behind.
 *
 * Drivers and allocators keep caches, so growth alone proves nothing. A cache stops growing and a leak does not: a
 * case passes with the first batch of cycles that leaves nothing more, and fails only if every batch does. */
#include "cases.h"
#include "mirror.h"
#include "usage.h"

enum { BATCHES = 12, MIN_LEAK_BYTES = 8, MIN_ALLOCATIONS = 16 };

typedef void cycle_fn(fixture *f, uint64_t size);

typedef struct gauge {
    const char *unit;
    uint64_t (*read)(void);
    uint64_t leak; /* the growth per cycle that counts as a leak; set to 0 once a batch has stayed below it */
} gauge;

/* With a `size` of 1 MiB or more it also watches the address space, where leaked mappings show. */
static void expect_no_leak(fixture *f, const char *what, cycle_fn *cycle, uint64_t size, unsigned cycles)
{
    gauge gauges[] = {
        {.unit = "bytes of heap", .read = usage_heap_bytes, .leak = MIN_LEAK_BYTES},
        {.unit = "open files", .read = usage_open_files, .leak = 1},
        {.unit = "bytes of address space", .read = usage_address_space, .leak = size >= DVB_MIB ? size / 2 : 0}};
    cycle(f, size);
    for (unsigned batch = 1, growing = 1; growing; batch++) {
        uint64_t before[CLI_COUNT(gauges)];
        for (size_t i = 0; i < CLI_COUNT(gauges); i++)
            before[i] = gauges[i].read();
        for (unsigned i = 0; i < cycles; i++)
            cycle(f, size);

        growing = 0;
        for (size_t i = 0; i < CLI_COUNT(gauges); i++) {
            uint64_t after = gauges[i].read(), growth = after > before[i] ? (after - before[i]) / cycles : 0;
            gauges[i].leak = growth < gauges[i].leak ? 0 : gauges[i].leak;
            growing += gauges[i].leak != 0;
            EXPECT(!gauges[i].leak || batch < BATCHES, "%s leaks %" PRIu64 " %s each time, still after %u times", what,
                   growth, gauges[i].unit, batch * cycles);
        }
    }
    for (size_t i = 0; i < CLI_COUNT(gauges); i++)
        if (gauges[i].read() == 0)
            check_skip("this system does not tell how many %s are in use", gauges[i].unit);
}

static void cycle_object(fixture *f, uint64_t size)
{
    mirror m = mirror_at(f, (mirror){.object = fixture_object(f, size)}, 0, dvb_min(size, 64));
    mirror_verify(f, m);
    mirror_release(f, m);
}

static void objects_do_not_leak(fixture *f)
{
    expect_no_leak(f, "a small object's create, malloc, copies, free and destroy", cycle_object,
                   fixture_fit(f, 4096, 1), 32);
    expect_no_leak(f, "a large object's malloc and free", cycle_object, fixture_fit(f, 8 * DVB_MIB, 1), 8);
}

/* Shows a leak in memory that this process cannot see, by allocating more in all than the device holds. */
static void freed_memory_comes_back(fixture *f)
{
    uint64_t size = f->room / 2 + 1;
    uint64_t enough = f->info.total_bytes ? f->info.total_bytes : 256 * DVB_GIB;
    double deadline = cli_seconds() + (f->plan->quick ? 0.05 : 1);
    uint64_t count = 0;
    for (; count < MIN_ALLOCATIONS || (count * size / 2 < enough && cli_seconds() < deadline); count++) {
        devbuf_buffer *buffer = NULL;
        check_doing("allocating %s, after allocating and releasing as much %" PRIu64 " times",
                    devbuf_size_format(size).text, count);
        devbuf_status status = devbuf_buffer_alloc(f->device, size, NULL, &buffer);
        EXPECT(status != DEVBUF_ERR_NO_MEMORY, "freed memory leaks: %s fitted before, and now: %s",
               devbuf_size_format(size).text, devbuf_last_error());
        check_status(status, DEVBUF_OK);

        /* Some drivers take no memory before its first use. */
        MUST(devbuf_buffer_write(buffer, 0, "x", 1));
        devbuf_buffer_release(buffer);
    }
    if (count * size <= enough)
        check_skip("there was time to allocate only %s in all, which the device may hold without freeing any",
                   devbuf_size_format(count * size).text);
}

static void cycle_host_memory(fixture *f, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    check_doing("allocating %" PRIu64 " bytes of host memory", size);
    fixture_check_allocation(f, devbuf_buffer_alloc_host(f->device, size, 0, &buffer), size);
    devbuf_buffer_release(buffer);
}

static void host_memory_does_not_leak(fixture *f)
{
    fixture_require_host_memory(f);
    expect_no_leak(f, "allocating and releasing host memory", cycle_host_memory, fixture_fit(f, 8 * DVB_MIB, 1), 8);
}

static void cycle_queue(fixture *f, uint64_t size)
{
    devbuf_queue *kept = f->queue;
    f->queue = fixture_queue(f, f->device);
    mirror m = mirror_alloc(f, size);
    mirror_fill(f, m, 0, size, 1);
    mirror_verify(f, m);
    fixture_release(f, f->queue);
    mirror_release(f, m);
    f->queue = kept;
}

static void queues_do_not_leak(fixture *f)
{
    expect_no_leak(f, "making, using and releasing a queue", cycle_queue, 64, 8);
}

static void cycle_device(fixture *f, uint64_t size)
{
    devbuf_device *device = fixture_device(f);
    fixture_release(f, fixture_buffer(f, device, size));
    fixture_release(f, device);
}

static void devices_do_not_leak(fixture *f)
{
    expect_no_leak(f, "opening and closing the device", cycle_device, 64, 4);
}

const check_case leak_cases[] = {
    {CHECK_CASE(objects_do_not_leak), .ways = WAY_CALLBACKS},
    {CHECK_CASE(freed_memory_comes_back), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(host_memory_does_not_leak), .ways = WAY_BLOCKING},
    {CHECK_CASE(queues_do_not_leak), .ways = WAY_QUEUED},
    {CHECK_CASE(devices_do_not_leak), .ways = WAY_BLOCKING},
    {0},
};
