/* Runs once for each backend. */
#include "checks.h"

#include <unistd.h>

static const sample model[] = {
    {.name = "odd", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {3}, .bytes = 3, .seed = 1},
    {.name = "page", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {4096}, .bytes = 4096, .seed = 2},
    {.name = "neighbour", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {256}, .bytes = 256, .seed = 3},
    {.name = "empty", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {0}, .bytes = 0, .seed = 4},
    {.name = "large",
     .dtype = "I8",
     .ggml_type = 24,
     .rank = 1,
     .shape = {9 * MIB + 1},
     .bytes = 9 * MIB + 1,
     .seed = 5},
    {.name = "tail", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {77}, .bytes = 77, .seed = 6},
};
enum { TENSORS = COUNT(model) };

static devbuf_device *device;
static devbuf_weights *weights;
static devbuf_buffer *buffers[TENSORS];

static int open_both(void **state)
{
    enter_scratch(state);
    write_safetensors("m", model, TENSORS);
    weights = open_weights("m");
    device = open_test_device();
    memset(buffers, 0, sizeof buffers);
    return 0;
}

static int release_both(void **state)
{
    release_all(buffers, TENSORS);
    devbuf_weights_release(weights);
    devbuf_device_release(device);
    return leave_scratch(state);
}

static void assert_nothing_is_held(void)
{
    for (size_t i = 0; i < TENSORS; i++)
        assert_null(buffers[i]);
    assert_int_equal(counters_of(device).live_bytes, 0);
}

static void both_formats_load(void **state)
{
    (void)state;
    assert_model_holds("m", model, TENSORS);
    write_gguf("g", model, TENSORS, (gguf_form){0});
    assert_model_holds("g", model, TENSORS);
}

static void tensors_at_odd_file_offsets_are_aligned_on_the_device(void **state)
{
    (void)state;
    assert_int_equal(tensor_of(weights, 0).file_offset % 2, 1);
    for (uint64_t alignment = 8; alignment <= 65536; alignment *= 8192) {
        release_all(buffers, TENSORS);
        devbuf_weights_options options = {.struct_size = sizeof options, .alignment = alignment};
        assert_ok(devbuf_weights_load(weights, device, NULL, TENSORS, &options, buffers));
        for (size_t i = 0; i < TENSORS; i++) {
            assert_buffer_has_seed(buffers[i], model[i].seed);
            devbuf_native native = {.struct_size = sizeof native};
            if (devbuf_buffer_native(buffers[i], &native) != DEVBUF_OK)
                continue;
            uint64_t address = info_of(device).abilities & DEVBUF_CAN_ADDRESS ? native.handle : native.offset;
            if (devbuf_buffer_host_pointer(buffers[i]))
                address = (uintptr_t)devbuf_buffer_host_pointer(buffers[i]);
            assert_int_equal(address % (alignment < 256 ? 256 : alignment), 0);
        }
    }
}

static void some_tensors_take_only_their_own_memory_and_outlive_the_model(void **state)
{
    (void)state;
    const size_t chosen[] = {5, 1, 2, 5};
    assert_ok(devbuf_weights_load(weights, device, chosen, COUNT(chosen), NULL, buffers));
    devbuf_weights_release(weights);
    weights = NULL;
    for (size_t i = 0; i < COUNT(chosen); i++)
        assert_buffer_has_seed(buffers[i], model[chosen[i]].seed);
    assert_int_equal(counters_of(device).allocations, 1);
    assert_in_range(counters_of(device).live_bytes, 4096, 64 * KIB);
}

static void the_callers_buffers_are_written_only_at_their_start(void **state)
{
    (void)state;
    const size_t chosen[] = {5, 1};
    unsigned char *expected = make_bytes(4096, 7);
    buffers[0] = make_buffer(device, 4096, 7);
    assert_fails(devbuf_weights_load_into(weights, buffers, chosen, 2, NULL), DEVBUF_ERR_INVALID, "\"page\"");
    buffers[1] = make_buffer(device, 4095, 8);
    assert_fails(devbuf_weights_load_into(weights, buffers, chosen, 2, NULL), DEVBUF_ERR_RANGE, "\"page\"");
    assert_buffer_has_seed(buffers[0], 7);

    devbuf_buffer_release(buffers[1]);
    assert_ok(devbuf_buffer_alloc_host(device, 4096, 0, &buffers[1]));
    assert_ok(devbuf_weights_load_into(weights, buffers, chosen, 2, NULL));
    random_fill(expected, model[5].bytes, model[5].seed);
    assert_buffer_equals(buffers[0], 0, expected, 4096);
    assert_buffer_has_seed(buffers[1], model[1].seed);
    free(expected);
}

static void a_large_model_takes_a_few_allocations_and_gives_them_back_if_one_fails(void **state)
{
    (void)state;
    size_t repeats[40];
    devbuf_buffer *many[COUNT(repeats)];
    for (size_t i = 0; i < COUNT(repeats); i++)
        repeats[i] = 4;
    devbuf_device *small = open_device(devbuf_device_env(device), "cpu?fail_alloc=2");
    assert_int_equal(devbuf_weights_load(weights, small, repeats, COUNT(repeats), NULL, many), DEVBUF_ERR_NO_MEMORY);
    assert_int_equal(counters_of(small).allocations, 1);
    assert_in_range(counters_of(small).peak_live_bytes, 240 * MIB, 256 * MIB);
    assert_int_equal(counters_of(small).live_bytes, 0);
    assert_null(many[0]);
    devbuf_device_release(small);
}

static bool note_progress(void *user, uint64_t done, uint64_t total)
{
    uint64_t *last = user;
    last[0] = done;
    last[1] = total;
    return true;
}

static bool cancel(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return false;
}

static void progress_ends_at_the_sum_of_the_tensors(void **state)
{
    (void)state;
    uint64_t last[2] = {0}, sum = 0;
    devbuf_weights_options options = {.struct_size = sizeof options, .on_progress = note_progress, .user = last};
    assert_ok(devbuf_weights_load(weights, device, NULL, TENSORS, &options, buffers));
    for (size_t i = 0; i < TENSORS; i++)
        sum += model[i].bytes;
    assert_int_equal(last[0], sum);
    assert_int_equal(last[1], sum);
}

static void a_cancelled_or_failed_load_holds_nothing(void **state)
{
    (void)state;
    devbuf_weights_options options = {.struct_size = sizeof options, .on_progress = cancel};
    assert_fails(devbuf_weights_load(weights, device, NULL, TENSORS, &options, buffers), DEVBUF_ERR_CANCELLED, "");
    assert_nothing_is_held();
    assert_int_equal(truncate("m", MIB), 0);
    uint64_t allocations = counters_of(device).allocations;
    assert_fails(devbuf_weights_load(weights, device, NULL, TENSORS, NULL, buffers), DEVBUF_ERR_TRUNCATED,
                 "m: the file was truncated");
    assert_int_equal(counters_of(device).allocations, allocations);
    assert_nothing_is_held();
}

static void bad_arguments_take_no_memory(void **state)
{
    (void)state;
    size_t index = 0;
    devbuf_weights_options odd = {.struct_size = sizeof odd, .alignment = 48}, unsized = {0};
    assert_fails(devbuf_weights_find(weights, "absent", &index), DEVBUF_ERR_NOT_FOUND, "absent");
    assert_fails(devbuf_weights_load(weights, device, (size_t[]){0, TENSORS}, 2, NULL, buffers), DEVBUF_ERR_NOT_FOUND,
                 "no tensor 6");
    assert_fails(devbuf_weights_load(weights, device, NULL, 1, &odd, buffers), DEVBUF_ERR_INVALID, "alignment");
    assert_fails(devbuf_weights_load(weights, device, NULL, 1, &unsized, buffers), DEVBUF_ERR_INVALID, "struct_size");
    assert_fails(devbuf_weights_load(weights, NULL, NULL, 1, NULL, buffers), DEVBUF_ERR_INVALID, "NULL");
    assert_ok(devbuf_weights_load(weights, device, NULL, 0, NULL, NULL));
    assert_int_equal(counters_of(device).allocations, 0);
}

int main(void)
{
#define load_test(test) cmocka_unit_test_setup_teardown(test, open_both, release_both)
    const struct CMUnitTest tests[] = {
        load_test(both_formats_load),
        load_test(tensors_at_odd_file_offsets_are_aligned_on_the_device),
        load_test(some_tensors_take_only_their_own_memory_and_outlive_the_model),
        load_test(the_callers_buffers_are_written_only_at_their_start),
        load_test(a_large_model_takes_a_few_allocations_and_gives_them_back_if_one_fails),
        load_test(progress_ends_at_the_sum_of_the_tensors),
        load_test(a_cancelled_or_failed_load_holds_nothing),
        load_test(bad_arguments_take_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
