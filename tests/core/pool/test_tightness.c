/* How much a pool reserves for PyTorch's recorded allocations, and how it meets a small device. The argument is the
 * folder of the traces. */
#include "fixture.h"
#include "trace.h"

#include <stdio.h>

static const char *folder;

static void replay(devbuf_pool *pool, const trace *events)
{
    devbuf_buffer **slots = calloc(events->slot_count, sizeof *slots);
    assert_non_null(slots);
    for (size_t i = 0; i < events->event_count; i++) {
        const trace_event *event = &events->events[i];
        devbuf_buffer_release(slots[event->slot]);
        slots[event->slot] = event->is_release ? NULL : take(pool, event->size, NULL);
    }
    for (size_t i = 0; i < events->slot_count; i++)
        devbuf_buffer_release(slots[i]);
    free(slots);
}

static void check_trace(devbuf_env *env, const char *name, uint32_t flags, double most)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.trace", folder, name);
    trace events;
    assert_ok(trace_read(path, &events));
    devbuf_device *device = open_device(env, "cpu?capacity=64GiB");
    devbuf_pool *pool = make_pool(device, (devbuf_pool_options){.flags = flags});
    replay(pool, &events);
    const devbuf_pool_stats cold = stats_of(pool);
    assert_int_equal(cold.peak_live_bytes, events.peak_live_bytes);
    assert_int_equal(cold.peak_reserved_bytes, counters_of(device).peak_live_bytes);
    assert_int_equal(cold.backend_allocations, counters_of(device).allocations);
    replay(pool, &events);
    const uint64_t warm = stats_of(pool).backend_allocations - cold.backend_allocations;
    const double ratio = (double)cold.peak_reserved_bytes / (double)cold.peak_live_bytes;
    printf("%s on %s: %.3f, with %llu allocations cold and %llu warm\n", name, flags ? "slabs" : "one range", ratio,
           (unsigned long long)cold.backend_allocations, (unsigned long long)warm);
    assert_true(ratio <= most);
    assert_true(warm <= 10 && (!flags || cold.backend_allocations <= 150));
    devbuf_pool_release(pool);
    devbuf_device_release(device);
    trace_free(&events);
}

static void one_range_is_tight(void **state)
{
    check_trace(devbuf_device_env(*state), "resnet50", 0, 1.10);
    check_trace(devbuf_device_env(*state), "gpt2-decode", 0, 1.03);
    check_trace(devbuf_device_env(*state), "bert-varlen", 0, 1.03);
}

static void slabs_are_tight_and_few(void **state)
{
    check_trace(devbuf_device_env(*state), "resnet50", DEVBUF_POOL_SLABS, 1.25);
    check_trace(devbuf_device_env(*state), "gpt2-decode", DEVBUF_POOL_SLABS, 1.08);
    check_trace(devbuf_device_env(*state), "bert-varlen", DEVBUF_POOL_SLABS, 1.09);
}

static void a_small_device_is_used_to_its_last_bytes(void **state)
{
    for (uint32_t flags = 0; flags <= DEVBUF_POOL_SLABS; flags += DEVBUF_POOL_SLABS) {
        devbuf_device *device = open_device(devbuf_device_env(*state), "cpu?capacity=100KiB&fail_alloc=1");
        devbuf_pool *pool = make_pool(device, (devbuf_pool_options){.flags = flags});
        devbuf_buffer *first = take(pool, 64 * KIB, NULL), *second = take(pool, 36 * KIB, NULL), *refused = NULL;
        assert_fails(devbuf_pool_alloc(pool, 1, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "0 B free of 100.0 KiB");
        devbuf_buffer_release(first);
        devbuf_buffer_release(second);
        devbuf_buffer_release(take(pool, 100 * KIB, NULL));
        devbuf_pool_release(pool);
        devbuf_device_release(device);
    }
}

int main(int argc, char **argv)
{
    folder = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        pool_test(one_range_is_tight),
        pool_test(slabs_are_tight_and_few),
        pool_test(a_small_device_is_used_to_its_last_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
