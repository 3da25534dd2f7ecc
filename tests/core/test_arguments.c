/* What every public call does with NULL, and with structs of other releases. */
#include "harness/fixture.h"

#define assert_invalid(call) assert_fails((devbuf_fail(DEVBUF_OK, "none"), call), DEVBUF_ERR_INVALID, "NULL")

/* The output starts as garbage, and must end as NULL. */
#define assert_makes_nothing(type, function, ...)                                                                      \
    do {                                                                                                               \
        type *made = (void *)&the;                                                                                     \
        assert_invalid(function(__VA_ARGS__, &made));                                                                  \
        assert_null(made);                                                                                             \
    } while (0)

TEST(retaining_and_releasing_null_does_nothing)
{
    devbuf_env_release(NULL);
    devbuf_device_release(NULL);
    devbuf_buffer_release(NULL);
    devbuf_queue_release(NULL);
    devbuf_condition_release(NULL);
    assert_null(devbuf_env_retain(NULL));
    assert_null(devbuf_device_retain(NULL));
    assert_null(devbuf_buffer_retain(NULL));
    assert_null(devbuf_queue_retain(NULL));
    assert_null(devbuf_condition_retain(NULL));
}

TEST(each_retain_needs_its_own_release)
{
    devbuf_buffer *buffer = a_buffer(the.device, 64, 1);
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *condition = a_condition();
    assert_ptr_equal(devbuf_env_retain(the.env), the.env);
    assert_ptr_equal(devbuf_device_retain(the.device), the.device);
    assert_ptr_equal(devbuf_buffer_retain(buffer), buffer);
    assert_ptr_equal(devbuf_queue_retain(queue), queue);
    assert_ptr_equal(devbuf_condition_retain(condition), condition);
    devbuf_env_release(the.env);
    devbuf_device_release(the.device);
    devbuf_buffer_release(buffer);
    devbuf_queue_release(queue);
    devbuf_condition_release(condition);

    assert_ok(devbuf_queue_signal(queue, condition, 1));
    assert_ok(devbuf_condition_wait(condition, 1, PATIENCE_NS));
    assert_buffer_has_seed(buffer, 1);
}

TEST(a_null_input_makes_nothing)
{
    char bytes[8];
    assert_makes_nothing(devbuf_device, devbuf_device_open, NULL, "cpu");
    assert_makes_nothing(devbuf_device, devbuf_device_open, the.env, NULL);
    assert_makes_nothing(devbuf_device, devbuf_device_adopt, NULL, "mock", bytes, NULL);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_alloc, NULL, 8, NULL);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_alloc_host, NULL, 8, 0);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_register_host, NULL, bytes, 8, 0, NULL, NULL);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_register_host, the.device, NULL, 8, 0, NULL, NULL);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_wrap, the.device, NULL, 8, NULL, NULL);
    assert_makes_nothing(devbuf_buffer, devbuf_buffer_view, NULL, 0, 0);
    assert_makes_nothing(devbuf_queue, devbuf_queue_create, NULL, NULL);
    assert_makes_nothing(devbuf_queue, devbuf_queue_adopt, NULL, NULL);
    assert_makes_nothing(devbuf_condition, devbuf_condition_create, NULL, 0);
}

TEST(a_null_output_is_refused)
{
    char bytes[8];
    devbuf_buffer *buffer = a_blank_buffer(the.device, 8);
    assert_invalid(devbuf_env_create(NULL, NULL));
    assert_invalid(devbuf_env_get_backend(the.env, 0, NULL));
    assert_invalid(devbuf_device_count(the.env, "cpu", NULL));
    assert_invalid(devbuf_device_describe(the.env, "cpu", 0, NULL));
    assert_invalid(devbuf_device_open(the.env, "cpu", NULL));
    assert_invalid(devbuf_device_get_info(the.device, NULL));
    assert_invalid(devbuf_device_get_counters(the.device, NULL));
    assert_invalid(devbuf_buffer_alloc(the.device, 8, NULL, NULL));
    assert_invalid(devbuf_buffer_alloc_host(the.device, 8, 0, NULL));
    assert_invalid(devbuf_buffer_register_host(the.device, bytes, 8, 0, NULL, NULL, NULL));
    assert_invalid(devbuf_buffer_view(buffer, 0, 8, NULL));
    assert_invalid(devbuf_buffer_native(buffer, NULL));
    assert_invalid(devbuf_queue_create(the.device, NULL, NULL));
    assert_invalid(devbuf_condition_create(the.env, 0, NULL));
    assert_invalid(devbuf_condition_test(a_condition(), 0, NULL));
    assert_invalid(devbuf_request_test((devbuf_request){0}, NULL));
}

TEST(a_transfer_with_a_null_side_is_refused)
{
    char bytes[8] = "";
    devbuf_buffer *buffer = a_buffer(the.device, 16, 1);
    assert_invalid(devbuf_buffer_write(NULL, 0, bytes, 8));
    assert_invalid(devbuf_buffer_write(buffer, 0, NULL, 8));
    assert_invalid(devbuf_buffer_read(NULL, buffer, 0, 8));
    assert_invalid(devbuf_buffer_read(bytes, NULL, 0, 8));
    assert_invalid(devbuf_buffer_fill(NULL, 0, 8, bytes, 1));
    assert_invalid(devbuf_buffer_fill(buffer, 0, 8, NULL, 1));
    assert_invalid(devbuf_buffer_copy(NULL, 0, buffer, 0, 8));
    assert_invalid(devbuf_buffer_copy(buffer, 0, NULL, 0, 8));
    assert_invalid(devbuf_buffer_copy_rows(buffer, 0, buffer, 8, NULL));
    assert_invalid(devbuf_load(NULL, 1, NULL));
    assert_buffer_has_seed(buffer, 1);
}

TEST(null_is_refused_by_a_queue_and_does_not_fail_it)
{
    char bytes[8] = "";
    devbuf_buffer *buffer = a_buffer(the.device, 16, 1);
    devbuf_queue *queue = a_queue(the.device);
    assert_invalid(devbuf_queue_write(NULL, buffer, 0, bytes, 8, NULL));
    assert_invalid(devbuf_queue_write(queue, NULL, 0, bytes, 8, NULL));
    assert_invalid(devbuf_queue_read(queue, NULL, buffer, 0, 8, NULL));
    assert_invalid(devbuf_queue_fill(queue, buffer, 0, 8, NULL, 1, NULL));
    assert_invalid(devbuf_queue_copy(queue, buffer, 0, NULL, 0, 8, NULL));
    assert_invalid(devbuf_queue_copy_rows(queue, buffer, 0, buffer, 8, NULL, NULL));
    assert_invalid(devbuf_queue_copy_batch(queue, NULL, 1, NULL));
    assert_invalid(devbuf_queue_copy_batch(NULL, NULL, 0, NULL));
    assert_invalid(devbuf_queue_after(NULL, (devbuf_request){0}));
    assert_invalid(devbuf_queue_signal(queue, NULL, 1));
    assert_invalid(devbuf_queue_call(queue, NULL, NULL, NULL));
    assert_invalid(devbuf_queue_uses(queue, NULL));
    assert_invalid(devbuf_queue_mark(NULL, NULL));
    assert_invalid(devbuf_queue_finish(NULL, 0));
    assert_finishes(queue);
    assert_buffer_has_seed(buffer, 1);
}

TEST(null_is_refused_by_the_registry_and_by_conditions)
{
    assert_invalid(devbuf_env_load_plugin(the.env, NULL));
    assert_invalid(devbuf_env_load_plugins(NULL, NULL));
    assert_invalid(devbuf_install(the.env, "name", NULL));
    assert_invalid(devbuf_device_count(the.env, NULL, &(uint32_t){0}));
    assert_invalid(devbuf_condition_signal(NULL, 1));
    assert_invalid(devbuf_condition_set(NULL, 1));
    assert_null(devbuf_find_callbacks(the.env, NULL));
    assert_null(devbuf_find_callbacks(NULL, "cpu"));
}

TEST(a_forgotten_struct_size_is_named)
{
    devbuf_env *env = NULL;
    devbuf_buffer *buffer = NULL;
    devbuf_queue *queue = NULL;
    const char *hint = "struct_size";
    assert_fails(devbuf_env_create(&(devbuf_env_options){.max_helper_threads = 1}, &env), DEVBUF_ERR_INVALID, hint);
    assert_fails(devbuf_buffer_alloc(the.device, 8, &(devbuf_buffer_options){.alignment = 512}, &buffer),
                 DEVBUF_ERR_INVALID, hint);
    assert_fails(devbuf_queue_create(the.device, &(devbuf_queue_options){.priority = 1}, &queue), DEVBUF_ERR_INVALID,
                 hint);
    assert_fails(devbuf_device_get_info(the.device, &(devbuf_device_info){0}), DEVBUF_ERR_INVALID, hint);
    assert_fails(devbuf_device_get_counters(the.device, &(devbuf_device_counters){0}), DEVBUF_ERR_INVALID, hint);
}

TEST(an_older_output_is_filled_only_as_far_as_it_goes)
{
    a_blank_buffer(the.device, 4096);
    devbuf_device_counters older = {offsetof(devbuf_device_counters, host_bytes), .host_bytes = 77, .bytes_read = 77};
    assert_ok(devbuf_device_get_counters(the.device, &older));
    assert_int_equal(older.struct_size, offsetof(devbuf_device_counters, host_bytes));
    assert_int_equal(older.live_bytes, 4096);
    assert_int_equal(older.host_bytes, 77);
    assert_int_equal(older.bytes_read, 77);
}

TEST(options_of_other_releases_are_read_as_far_as_both_go)
{
    struct {
        devbuf_buffer_options known;
        uint64_t later;
    } newer = {{sizeof newer, 65536}, 1};
    devbuf_buffer_options older = {offsetof(devbuf_buffer_options, alignment), .alignment = 3};
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(the.device, 8, &older, &buffer));
    devbuf_buffer_release(buffer);
    assert_ok(devbuf_buffer_alloc(the.device, 8, &newer.known, &buffer));
    assert_int_equal(native_of(keep(KEPT_BUFFER, buffer)).handle % 65536, 0);
}
