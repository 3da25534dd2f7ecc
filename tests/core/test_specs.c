/* Counting, describing and opening devices. */
#include "harness/fixture.h"

static void assert_refused(const char *spec, devbuf_status status, const char *text)
{
    devbuf_device *device = the.device;
    assert_fails(devbuf_device_open(the.env, spec, &device), status, text);
    assert_null(device);
}

static const char *option_of(const devbuf_device *device, const char *name)
{
    return devbuf_services_of(device)->option(device, name);
}

TEST(a_table_with_no_devices_group_has_one_plain_device)
{
    uint32_t count = 0;
    assert_ok(devbuf_device_count(the.env, "six", &count));
    assert_int_equal(count, 1);
    devbuf_device_info info = info_of(a_device("six"));
    assert_string_equal(info.spec, info_of(a_device("SIX:0")).spec);
    assert_true(info.name[0]);
    assert_int_equal(info.abilities, 0);
    assert_int_equal(info.native_kind, 0);
    assert_int_equal(__builtin_popcountll(info.alignment), 1);
    assert_refused("six:1", DEVBUF_ERR_NOT_FOUND, "six");
    assert_fails(devbuf_device_describe(the.env, "six", 1, &info), DEVBUF_ERR_NOT_FOUND, "six");
}

TEST(describing_opens_nothing_and_agrees_with_opening)
{
    mock *m = a_mock();
    assert_ok(mock_install(m, the.env, "mine"));
    uint32_t count = 0;
    devbuf_device_info described = {sizeof described};
    assert_ok(devbuf_device_count(the.env, "mine", &count));
    assert_ok(devbuf_device_describe(the.env, "mine", 1, &described));
    assert_int_equal(count, 2);
    assert_int_equal(mock_calls(m, MOCK_OPEN), 0);

    devbuf_device_info opened = info_of(a_device("mine:1?colour=red"));
    assert_string_equal(described.spec, "mine:1");
    assert_string_equal(opened.spec, "mine:1");
    assert_string_equal(described.name, "Mock device 1");
    size_t figures = offsetof(devbuf_device_info, total_bytes);
    assert_memory_equal((char *)&described + figures, (char *)&opened + figures, sizeof opened - figures);
    assert_fails(devbuf_device_describe(the.env, "mine", 2, &described), DEVBUF_ERR_NOT_FOUND, "mine");
}

static devbuf_status count_without_driver(devbuf_env *env, void *user, uint32_t *out)
{
    (void)user;
    *out = 5;
    return devbuf_backend_fail(env, DEVBUF_ERR_UNAVAILABLE, "no libdriver.so");
}

TEST(a_backend_with_no_driver_has_no_device_and_says_why)
{
    mock *m = a_mock();
    m->devices.count = count_without_driver;
    assert_ok(mock_install(m, the.env, "mine"));
    uint32_t count = 9;
    assert_fails(devbuf_device_count(the.env, "mine", &count), DEVBUF_ERR_UNAVAILABLE, "no libdriver.so");
    assert_int_equal(count, 0);
}

TEST(a_misspelt_backend_lists_the_right_ones)
{
    assert_refused("cdua:0", DEVBUF_ERR_NOT_FOUND, "cdua");
    assert_error_has("cpu");
    assert_error_has("six");
    assert_refused("cp", DEVBUF_ERR_NOT_FOUND, "cpu");
    assert_fails(devbuf_device_count(the.env, "cdua", &(uint32_t){0}), DEVBUF_ERR_NOT_FOUND, "cpu");
}

TEST(a_misspelt_option_lists_the_right_ones)
{
    assert_refused("mock?color=red", DEVBUF_ERR_INVALID, "color");
    const char *names[] = {"colour", "shape", "put_threshold", "get_threshold", "zero_copy"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_error_has(names[i]);
    assert_refused("six?colour=red", DEVBUF_ERR_INVALID, "put_threshold");
}

TEST(an_address_that_is_no_device_is_refused)
{
    const char *addresses[] = {"2", "-1", "1x", "one", "0.5", "4294967296", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        assert_refused(some_text("mock:%s", addresses[i]), DEVBUF_ERR_NOT_FOUND, addresses[i]);
}

TEST(a_spec_that_names_no_backend_is_refused)
{
    const char *specs[] = {"", ":0", "?zero_copy=off", some_text("%0100000d", 0)};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        devbuf_device *device = NULL;
        devbuf_status status = devbuf_device_open(the.env, specs[i], &device);
        assert_true(status == DEVBUF_ERR_INVALID || status == DEVBUF_ERR_NOT_FOUND);
    }
}

TEST(a_malformed_option_is_refused_by_name)
{
    assert_refused("mock?colour=%", DEVBUF_ERR_INVALID, "colour");
    assert_refused("mock?colour=%4", DEVBUF_ERR_INVALID, "colour");
    assert_refused("mock?colour=%zz", DEVBUF_ERR_INVALID, "colour");
    assert_refused("mock?colour=a%00b", DEVBUF_ERR_INVALID, "colour");
    assert_refused("mock?colour=red&colour=blue", DEVBUF_ERR_INVALID, "colour");
    assert_refused("mock?put_threshold=lots", DEVBUF_ERR_INVALID, "put_threshold");
    assert_refused("mock?get_threshold=", DEVBUF_ERR_INVALID, "get_threshold");
    assert_refused("mock?zero_copy=maybe", DEVBUF_ERR_INVALID, "zero_copy");
    assert_refused("mock?=red", DEVBUF_ERR_INVALID, "");
}

TEST(values_are_percent_decoded_once)
{
    devbuf_device *device = a_device("mock:1?colour=a%26b%3dc%20%2541+d&shape=x:y?z=1");
    assert_string_equal(option_of(device, "colour"), "a&b=c %41+d");
    assert_string_equal(option_of(device, "shape"), "x:y?z=1");
    assert_null(option_of(device, "zero_copy"));
    assert_string_equal(option_of(a_device("mock?colour=a:b"), "colour"), "a:b");
}

static devbuf_status open_anything(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    (void)info;
    *state = (void *)devbuf_services_of(device)->address(device);
    return DEVBUF_OK;
}

static void close_nothing(const devbuf_device *device)
{
    (void)device;
}

TEST(an_address_runs_from_the_first_colon_to_the_first_question_mark)
{
    mock *m = a_mock();
    m->devices.open = open_anything;
    m->devices.close = close_nothing;
    devbuf_device *device = a_device_of(m, ":host:7070/cuda:0?colour=red");
    assert_string_equal(devbuf_backend_state(device), "host:7070/cuda:0");
    assert_string_equal(devbuf_backend_state(a_device_of(m, "?colour=a:b")), "");
    assert_ptr_equal(devbuf_backend_user(device), m);
    assert_ptr_equal(devbuf_services_of(device)->env(device), the.env);
    assert_ptr_equal(devbuf_device_env(device), the.env);
}

TEST(typed_options_are_parsed_or_left_alone)
{
    const char *words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        devbuf_device *device = a_device(some_text("mock?colour=%s", words[i]));
        bool value = i % 2 == 0;
        assert_ok(devbuf_services_of(device)->option_switch(device, "shape", &value));
        assert_int_equal(value, i % 2 == 0);
        assert_ok(devbuf_services_of(device)->option_switch(device, "colour", &value));
        assert_int_equal(value, i % 2);
    }
    devbuf_device *device = a_device("mock?colour=1.5%20KiB");
    uint64_t size = 7;
    assert_ok(devbuf_services_of(device)->option_size(device, "shape", &size));
    assert_int_equal(size, 7);
    assert_ok(devbuf_services_of(device)->option_size(device, "colour", &size));
    assert_int_equal(size, 1536);
}

TEST(each_open_is_an_independent_device)
{
    devbuf_device *first = a_device("mock:0"), *second = a_device("mock:0");
    a_blank_buffer(first, 4096);
    assert_int_equal(counters_of(first).live_bytes, 4096);
    assert_int_equal(counters_of(second).live_bytes, 0);
}

TEST(close_runs_once_for_each_open_that_succeeded)
{
    mock *m = a_mock();
    assert_ok(mock_install(m, the.env, "mine"));
    mock_fail(m, MOCK_OPEN, 1, DEVBUF_ERR_UNAVAILABLE);
    assert_refused("mine:1", DEVBUF_ERR_UNAVAILABLE, MOCK_FAILURE_TEXT);
    assert_error_has("mine:1");
    assert_int_equal(mock_calls(m, MOCK_CLOSE), 0);
    release_now(a_device("mine"));
    assert_int_equal(mock_calls(m, MOCK_CLOSE), 1);
}

TEST(a_context_is_adopted_and_handed_out)
{
    mock *m = a_mock();
    assert_ok(mock_install(m, the.env, "mine"));
    devbuf_device *device = NULL;
    assert_fails(devbuf_device_adopt(the.env, "mine", &the, NULL, &device), DEVBUF_ERR_INVALID, "not a context");
    assert_ok(devbuf_device_adopt(the.env, "mine?colour=red", m, NULL, &device));
    assert_buffer_has_seed(a_buffer(keep(KEPT_DEVICE, device), 64, 1), 1);

    void *context = NULL, *native_device = NULL;
    assert_ok(devbuf_device_native(device, &context, NULL));
    assert_ok(devbuf_device_native(device, NULL, &native_device));
    assert_ptr_equal(context, m);
    assert_ptr_equal(native_device, devbuf_backend_state(device));
}

TEST(a_backend_with_no_contexts_says_so)
{
    devbuf_device *device = NULL;
    void *context = NULL;
    assert_fails(devbuf_device_adopt(the.env, "six", &the, NULL, &device), DEVBUF_ERR_UNSUPPORTED, "six");
    assert_fails(devbuf_device_native(a_device("six"), &context, NULL), DEVBUF_ERR_UNSUPPORTED, "six");
}
