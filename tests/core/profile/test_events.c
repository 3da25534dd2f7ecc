/* What the profile says about operations, waits and memory, on each backend. */
#include "fixture.h"
#include "support/units.h"

#include <devbuf/file.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const uint64_t LARGE = 16 * DVB_MIB;

static devbuf_device *start(void)
{
    devbuf_env *env = profiled_env("p.json");
    assert_ok(devbuf_env_load_plugins(env, NULL));
    devbuf_device *device = open_device(env, device_under_test());
    devbuf_env_release(env);
    return device;
}

static json_t *finish(devbuf_device *device)
{
    devbuf_device_release(device);
    json_t *events = load_trace("p.json");
    only_event(events, "devbuf_end", NULL);
    return events;
}

static bool is_backend(const char *name)
{
    return strncmp(device_under_test(), name, strlen(name)) == 0;
}

static devbuf_buffer *labelled(devbuf_device *device, uint64_t size, const char *label)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffer));
    devbuf_buffer_set_label(buffer, label);
    return buffer;
}

static devbuf_queue *named_queue(devbuf_device *device, const char *name)
{
    const devbuf_queue_options options = {.struct_size = sizeof options, .name = name};
    devbuf_queue *queue = NULL;
    assert_ok(devbuf_queue_create(device, &options, &queue));
    return queue;
}

static void blocking_calls_show_their_bytes_places_and_routes(void **state)
{
    (void)state;
    devbuf_device *device = start();
    const devbuf_device_info info = info_of(device);
    devbuf_buffer *small = labelled(device, 64, "small"), *large = labelled(device, LARGE, "large"), *file = NULL;
    unsigned char *bytes = make_bytes(LARGE, 1);
    assert_ok(devbuf_buffer_write(small, 0, bytes, 64));
    assert_ok(devbuf_buffer_write(large, 0, bytes, LARGE));
    const int fd = open("data", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, bytes, LARGE), LARGE);
    assert_ok(devbuf_buffer_from_file(device, fd, 0, LARGE, 0, &file));
    assert_ok(devbuf_buffer_copy(large, 0, file, 0, LARGE));
    const bool cpu_reaches = devbuf_buffer_host_pointer(large);
    close(fd);
    free(bytes);
    devbuf_buffer_release(small);
    devbuf_buffer_release(large);
    devbuf_buffer_release(file);

    const json_t *events = finish(device), *write = only_event(events, "write", "small");
    assert_true(number_of(write, "tid") == gettid() && number_of(args_of(write), "bytes") == 64);
    assert_string_equal(text_of(args_of(write), "route"), cpu_reaches && info.put_threshold > 64 ? "cpu" : "native");
    assert_string_equal(text_of(args_of(write), "from"), "host");
    assert_string_equal(text_of(args_of(write), "to"), info.spec);
    assert_string_equal(text_of(args_of(write), "clock"), "host");
    const json_t *load = args_of(only_event(events, "copy", "large"));
    assert_string_equal(text_of(load, "route"), cpu_reaches ? "file" : "staged");
    assert_string_equal(text_of(load, "from"), "file");
    assert_null(json_object_get(load, "pageable_bytes"));
    if (is_backend("cuda")) {
        assert_string_equal(text_of(args_of(only_event(events, "write", "large")), "route"), "staged");
        assert_contains(devbuf(0, "profile", "p.json")->out, "1 transfer of 16.0 MiB from host to cuda:0 went through");
    }
}

static devbuf_status sleep_20_ms(void *user, devbuf_status so_far)
{
    (void)user;
    usleep(20000);
    return so_far;
}

static bool has_arrow(const json_t *events, const json_t *from, double to_track)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *start = json_array_get(events, i);
        for (size_t j = i; has_text(start, "ph", "s") && slice_contains(from, start) && j < json_array_size(events);
             j++) {
            const json_t *end = json_array_get(events, j);
            if (has_text(end, "ph", "f") && number_of(end, "id") == number_of(start, "id") &&
                number_of(end, "tid") == to_track)
                return true;
        }
    }
    return false;
}

static void queues_show_held_time_clocks_and_arrows(void **state)
{
    (void)state;
    devbuf_device *device = start();
    devbuf_queue *first = named_queue(device, "first"), *second = named_queue(device, "second");
    devbuf_buffer *a = labelled(device, LARGE, "a"), *b = labelled(device, LARGE, "b");
    devbuf_env *other_env = profiled_env("");
    devbuf_condition *go = make_condition(other_env), *done = make_condition(other_env);
    devbuf_request filled;
    assert_ok(devbuf_queue_after(first, (devbuf_request){.condition = go, .value = 1}));
    assert_ok(devbuf_queue_fill(first, a, 0, LARGE, "x", 1, &filled));
    assert_ok(devbuf_queue_after(second, filled));
    assert_ok(devbuf_queue_copy(second, b, 0, a, 0, LARGE, NULL));
    assert_ok(devbuf_queue_signal(second, done, 1));
    assert_ok(devbuf_queue_after(first, (devbuf_request){.condition = done, .value = 1}));
    assert_ok(devbuf_queue_call_host(first, sleep_20_ms, NULL, NULL));
    assert_int_equal(devbuf_request_wait(filled, 30 * DVB_MILLISECOND), DEVBUF_ERR_TIMEOUT);
    assert_ok(devbuf_condition_signal(go, 1));
    assert_ok(devbuf_queue_finish(first, PATIENCE_NS));
    devbuf_buffer_release(a);
    devbuf_buffer_release(b);
    devbuf_queue_release(first);
    devbuf_queue_release(second);
    devbuf_condition_release(go);
    devbuf_condition_release(done);
    devbuf_env_release(other_env);

    const json_t *events = finish(device), *fill = only_event(events, "fill", "a");
    const json_t *copy = only_event(events, "copy", "b"), *call = only_event(events, "host call", NULL);
    const char *clock = is_backend("opencl") || is_backend("cuda") || is_backend("vulkan") ? "driver" : "host";
    assert_string_equal(text_of(args_of(copy), "clock"), clock);
    assert_true(number_of(args_of(fill), "held_us") >= 30000 && number_of(args_of(fill), "thread") == gettid());
    assert_true(number_of(copy, "ts") >= end_of(fill) && number_of(call, "ts") >= end_of(copy));
    assert_true(number_of(copy, "dur") > 16); /* Nothing copies at more than a terabyte a second. */
    assert_true(end_of(call) <= number_of(only_event(events, "devbuf_end", NULL), "ts"));
    assert_true(has_arrow(events, fill, number_of(copy, "tid")));
    assert_true(has_arrow(events, only_event(events, "signal", NULL), number_of(fill, "tid")));

    const json_t *queue = find_in(array_of(devbuf(0, "profile", "p.json", "--json")->json, "queues"), "name", "first");
    assert_true(number_of(queue, "steps") == 4 && number_of(queue, "busy_seconds") >= 0.02);
    assert_true(number_of(queue, "overlap_seconds") == 0);
}

/* Gives the profile of `count` signals on one queue, and of a wait on another for the signal numbered `awaited`. */
static json_t *profile_of_a_wait(uint64_t count, uint64_t awaited)
{
    devbuf_device *device = start();
    devbuf_queue *signaller = make_queue(device), *waiter = make_queue(device);
    devbuf_condition *condition = make_condition(devbuf_device_env(device));
    for (uint64_t i = 0; i < count; i++)
        assert_ok(devbuf_queue_signal(signaller, condition, 1));
    devbuf_queue_release(signaller);
    assert_ok(devbuf_queue_after(waiter, (devbuf_request){.condition = condition, .value = awaited}));
    devbuf_queue_release(waiter);
    devbuf_condition_release(condition);
    return finish(device);
}

/* The step whose slice an arrow starts in, or 0 if there is no arrow. */
static uint64_t step_with_arrow(const json_t *events)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *arrow = json_array_get(events, i);
        for (size_t j = 0; has_text(arrow, "ph", "s") && j < json_array_size(events); j++)
            if (slice_contains(json_array_get(events, j), arrow))
                return (uint64_t)number_of(args_of(json_array_get(events, j)), "step");
    }
    return 0;
}

static void an_arrow_starts_at_the_signal_that_met_the_wait_or_nowhere(void **state)
{
    (void)state;
    enum { MORE_THAN_ARE_REMEMBERED = 8200 };
    assert_int_equal(step_with_arrow(profile_of_a_wait(3, 2)), 2);
    if (is_backend("six")) { /* This is the same on every backend, and slow on some. */
        assert_int_equal(unlink("p.json"), 0);
        assert_in_range(step_with_arrow(profile_of_a_wait(MORE_THAN_ARE_REMEMBERED, 8)), 0, 8);
    }
}

static void steps_that_share_an_event_each_have_a_slice(void **state)
{
    (void)state;
    enum { STEPS = 300 };
    devbuf_device *device = start();
    devbuf_queue *queue = make_queue(device);
    devbuf_buffer *buffer = labelled(device, 4096, "b");
    for (int i = 0; i < STEPS; i++)
        assert_ok(devbuf_queue_fill(queue, buffer, 0, 256, "x", 1, NULL));
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
    assert_int_equal(count_events(finish(device), "fill", "b"), STEPS);
}

static void counters_follow_live_pending_and_reserved_memory(void **state)
{
    (void)state;
    devbuf_device *device = start();
    devbuf_queue *queue = make_queue(device);
    devbuf_env *other_env = profiled_env("");
    devbuf_condition *go = make_condition(other_env);
    devbuf_pool *pool = NULL;
    devbuf_buffer *block = NULL, *view = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    assert_ok(devbuf_pool_alloc(pool, DVB_MIB, queue, &block));
    assert_ok(devbuf_buffer_view(block, 0, 8, &view));
    devbuf_buffer_set_label(view, "block");
    assert_ok(devbuf_queue_after(queue, (devbuf_request){.condition = go, .value = 1}));
    devbuf_buffer_release(view);
    devbuf_buffer_release(block);
    assert_ok(devbuf_condition_signal(go, 1));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_ok(devbuf_pool_alloc(pool, 512, NULL, &block));
    devbuf_pool_release(pool);
    devbuf_buffer_release(block);
    devbuf_queue_release(queue);
    devbuf_condition_release(go);
    devbuf_env_release(other_env);

    const json_t *events = finish(device), *counters[8] = {0};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(events) && count < 8; i++)
        if (has_text(json_array_get(events, i), "ph", "C"))
            counters[count++] = args_of(json_array_get(events, i));
    assert_int_equal(count, 5);
    assert_true(number_of(counters[0], "live") == DVB_MIB && number_of(counters[0], "reserved") >= DVB_MIB);
    assert_true(number_of(counters[1], "live") == 0 && number_of(counters[1], "pending") == DVB_MIB);
    assert_true(number_of(counters[4], "reserved") == 0);
    const json_t *release = args_of(only_event(events, "release", "block"));
    assert_true(number_of(release, "bytes") == DVB_MIB && has_text(release, "kind", "device"));
    assert_int_equal(count_events(events, "release", NULL), 2);
}

static void committed_pages_count_as_memory(void **state)
{
    (void)state;
    devbuf_device *device = start();
    const uint64_t page = info_of(device).page_size;
    devbuf_buffer *cache = NULL;
    const devbuf_status status = devbuf_buffer_reserve(device, 64 * page, NULL, &cache);
    if (status == DEVBUF_ERR_UNSUPPORTED) {
        devbuf_device_release(device);
        skip();
    }
    assert_ok(status);
    devbuf_buffer_set_label(cache, "cache");
    assert_ok(devbuf_buffer_commit(cache, 0, 2 * page));
    assert_ok(devbuf_buffer_commit(cache, page, 2 * page));
    assert_ok(devbuf_buffer_decommit(cache, 0, 2 * page));
    devbuf_buffer_release(cache);

    const json_t *events = finish(device);
    const uint64_t live_pages[] = {2, 3, 1, 0};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (has_text(event, "ph", "C"))
            assert_true(count < 4 && number_of(args_of(event), "live") == live_pages[count++] * page);
    }
    assert_int_equal(count, 4);
    const json_t *labels = array_of(devbuf(0, "profile", "p.json", "--json")->json, "labels");
    assert_true(number_of(find_in(labels, "label", "cache"), "peak_bytes") == 3 * page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        profile_test(blocking_calls_show_their_bytes_places_and_routes),
        profile_test(queues_show_held_time_clocks_and_arrows),
        profile_test(an_arrow_starts_at_the_signal_that_met_the_wait_or_nowhere),
        profile_test(steps_that_share_an_event_each_have_a_slice),
        profile_test(counters_follow_live_pending_and_reserved_memory),
        profile_test(committed_pages_count_as_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
