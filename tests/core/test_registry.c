/* Installing tables, and finding them. */
#include "harness/jobs.h"
#include "support/six.h"

static void assert_backend_works(devbuf_env *env, const char *name)
{
    devbuf_device *device = keep(KEPT_DEVICE, open_device(env, name));
    devbuf_buffer *buffer = a_buffer(device, 100, 1);
    devbuf_queue *queue = a_queue(device);
    assert_buffer_has_seed(buffer, 1);
    assert_ok(devbuf_queue_fill(queue, buffer, 0, 100, "x", 1, NULL));
    assert_finishes(queue);
    assert_buffer_is_all(buffer, 'x');
}

static void count_release(void *count)
{
    ++*(int *)count;
}

TEST(a_new_environment_is_empty)
{
    devbuf_env *env = an_empty_env();
    devbuf_device *device = NULL;
    assert_int_equal(devbuf_env_backend_count(env), 0);
    assert_int_equal(devbuf_env_failed_plugin_count(env), 0);
    assert_fails(devbuf_device_open(env, "cpu", &device), DEVBUF_ERR_NOT_FOUND, "cpu");
    assert_fails(devbuf_env_get_backend(env, 0, &(devbuf_backend_info){sizeof(devbuf_backend_info)}),
                 DEVBUF_ERR_NOT_FOUND, "");
    assert_fails(devbuf_env_get_failed_plugin(env, 0, &(devbuf_failed_plugin){sizeof(devbuf_failed_plugin)}),
                 DEVBUF_ERR_NOT_FOUND, "");
}

TEST(clearing_a_table_leaves_only_its_size)
{
    devbuf_callbacks table, expected = {sizeof expected};
    memset(&table, 0xff, sizeof table);
    assert_ok(devbuf_callbacks_clear(&table));
    assert_memory_equal(&table, &expected, sizeof table);
    assert_int_equal(devbuf_callbacks_clear(NULL), DEVBUF_ERR_INVALID);
}

TEST(install_copies_the_name_the_table_and_its_groups)
{
    devbuf_env *env = an_empty_env();
    mock *m = a_mock();
    char name[] = "mine";
    assert_ok(mock_install(m, env, name));
    name[0] = 'n';
    m->table.malloc = NULL;
    m->devices.open = NULL;
    m->memory.describe = NULL;
    m->streams.submit = NULL;
    m->ranges.commit = NULL;

    const devbuf_callbacks *copy = devbuf_find_callbacks(env, "mine");
    assert_true(copy && copy->malloc && copy->user == m && copy->ranges->commit);
    assert_backend_works(env, "mine");
}

TEST(backends_are_listed_in_order_and_never_move)
{
    devbuf_env *env = an_empty_env();
    devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_install(env, "b100", &six));
    const devbuf_callbacks *first = devbuf_find_callbacks(env, "b100");
    for (int i = 99; i > 0; i--)
        assert_ok(devbuf_install(env, some_text("b%d", i), &six));

    assert_ptr_equal(devbuf_find_callbacks(env, "b100"), first);
    assert_int_equal(devbuf_env_backend_count(env), 100);
    for (int i = 0; i < 100; i++) {
        devbuf_backend_info info = {sizeof info, .plugin = "garbage"};
        assert_ok(devbuf_env_get_backend(env, i, &info));
        assert_string_equal(info.name, some_text("b%d", 100 - i));
        assert_null(info.plugin);
    }
}

TEST(each_missing_callback_is_named)
{
    devbuf_env *env = an_empty_env();
    devbuf_callbacks table = six_callbacks();
    table.destroy = NULL;
    table.memcpy_device_to_cpu = NULL;
    assert_fails(devbuf_install(env, "mine", &table), DEVBUF_ERR_INVALID, "destroy");
    assert_error_has("memcpy_device_to_cpu");
    assert_null(strstr(devbuf_last_error(), "memcpy_cpu_to_device"));

    devbuf_callbacks_clear(&table);
    const char *names[] = {"create", "destroy", "malloc", "free", "memcpy_cpu_to_device", "memcpy_device_to_cpu"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_fails(devbuf_install(env, "mine", &table), DEVBUF_ERR_INVALID, names[i]);
    assert_int_equal(devbuf_env_backend_count(env), 0);
}

TEST(each_missing_callback_of_a_group_is_named)
{
#define SLOT(member)                                                                                                   \
    {                                                                                                                  \
#member, offsetof(mock, member)                                                                                \
    }
    const struct {
        const char *name;
        size_t offset;
    } slots[] = {SLOT(devices.count),   SLOT(devices.describe), SLOT(devices.open),    SLOT(devices.close),
                 SLOT(memory.describe), SLOT(streams.create),   SLOT(streams.destroy), SLOT(streams.submit),
                 SLOT(streams.record),  SLOT(streams.poll),     SLOT(ranges.reserve),  SLOT(streams.release_event),
                 SLOT(ranges.commit),   SLOT(ranges.decommit)};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        mock *m = a_mock();
        memset((char *)m + slots[i].offset, 0, sizeof(void (*)(void)));
        assert_fails(mock_install(m, the.env, "partial"), DEVBUF_ERR_INVALID, slots[i].name);
    }
}

TEST(a_taken_name_is_refused_in_any_letter_case)
{
    devbuf_env *env = an_empty_env();
    int releases = 0;
    devbuf_callbacks first = six_callbacks(), second = six_callbacks();
    second.user = &releases;
    second.release_user = count_release;
    assert_ok(devbuf_install(env, "Mine", &first));
    assert_fails(devbuf_install(env, "mINE", &second), DEVBUF_ERR_EXISTS, "");
    assert_null(devbuf_find_callbacks(env, "MINE")->user);
    release_now(env);
    assert_int_equal(releases, 0);
}

TEST(a_name_is_what_a_spec_can_hold)
{
    devbuf_env *env = an_empty_env();
    devbuf_callbacks six = six_callbacks();
    const char *refused[] = {"", "a:b", "a?b", "a b", "a/b", "caf\xc3\xa9", "a\n", NULL, some_text("%064d", 0)};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(devbuf_install(env, refused[i], &six), DEVBUF_ERR_INVALID, "");
    const char *taken[] = {"a", "My_gpu-2.0", some_text("%063d", 0)};
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        assert_ok(devbuf_install(env, taken[i], &six));
        assert_backend_works(env, taken[i]);
    }
}

TEST(a_missing_backend_lists_the_installed_ones)
{
    assert_null(devbuf_find_callbacks(the.env, "cdua"));
    assert_error_has("cdua");
    assert_error_has("cpu");
    assert_error_has("mock-serial");
}

TEST(a_table_that_ends_after_the_six_callbacks_is_read_no_further)
{
    size_t size = offsetof(devbuf_callbacks, flags);
    devbuf_callbacks table, six = six_callbacks();
    memset(&table, 0xff, sizeof table);
    memcpy(&table, &six, size);
    table.struct_size = size;
    assert_ok(devbuf_install(the.env, "older", &table));
    assert_null(devbuf_find_callbacks(the.env, "older")->streams);
    assert_backend_works(the.env, "older");

    table.struct_size = offsetof(devbuf_callbacks, memcpy_device_to_cpu);
    assert_fails(devbuf_install(the.env, "short", &table), DEVBUF_ERR_INVALID, "memcpy_device_to_cpu");
    table.struct_size = 0;
    assert_fails(devbuf_install(the.env, "unsized", &table), DEVBUF_ERR_INVALID, "struct_size");
}

TEST(older_groups_lack_their_later_slots)
{
    mock *m = a_mock();
    m->memory.struct_size = offsetof(devbuf_memory_ops, wrap);
    m->streams.struct_size = offsetof(devbuf_stream_ops, adopt);
    assert_ok(mock_install(m, the.env, "older"));
    assert_backend_works(the.env, "older");
    a_host_buffer(a_device("older"), 64, 1);
    assert_int_equal(mock_calls(m, MOCK_ALLOC_HOST), 0);
    assert_int_equal(mock_calls(m, MOCK_CHECK), 0);
}

TEST(a_table_from_a_later_release_works)
{
    struct {
        devbuf_callbacks known;
        unsigned char later[256];
    } newer = {six_callbacks()};
    memset(newer.later, 0xff, sizeof newer.later);
    newer.known.struct_size = sizeof newer;
    newer.known.flags = UINT64_C(1) << 40;
    assert_ok(devbuf_install(the.env, "newer", &newer.known));
    assert_int_equal(devbuf_find_callbacks(the.env, "newer")->struct_size, sizeof(devbuf_callbacks));
    assert_backend_works(the.env, "newer");
}

TEST(environments_share_nothing)
{
    devbuf_env *first = an_empty_env(), *second = an_empty_env();
    devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_install(first, "mine", &six));
    assert_null(devbuf_find_callbacks(second, "mine"));
    assert_ok(devbuf_install(second, "mine", &six));
    release_now(first);
    assert_backend_works(second, "mine");
}

TEST(a_backends_state_is_released_once_after_the_last_buffer)
{
    devbuf_env *env = an_empty_env();
    int releases = 0;
    devbuf_callbacks table = six_callbacks();
    table.user = &releases;
    table.release_user = count_release;
    assert_ok(devbuf_install(env, "mine", &table));
    devbuf_device *device = open_device(env, "mine");
    devbuf_buffer *buffer = make_buffer(device, 64, 1);
    release_now(env);
    devbuf_device_release(device);
    assert_int_equal(releases, 0);
    devbuf_buffer_release(buffer);
    assert_int_equal(releases, 1);
}

typedef struct racer {
    devbuf_env *env;
    int wins;
} racer;

static devbuf_status race_for_names(void *argument)
{
    racer *self = argument;
    devbuf_callbacks six = six_callbacks();
    for (int i = 0; i < 200; i++) {
        char name[16];
        snprintf(name, sizeof name, "name%d", i);
        devbuf_status status = devbuf_install(self->env, name, &six);
        REQUIRE(status == DEVBUF_OK || status == DEVBUF_ERR_EXISTS);
        REQUIRE(devbuf_find_callbacks(self->env, name));
        self->wins += status == DEVBUF_OK;
    }
    return DEVBUF_OK;
}

TEST(racing_installs_give_each_name_once)
{
    devbuf_env *env = an_empty_env();
    racer racers[] = {{env}, {env}, {env}};
    run_jobs(race_for_names, racers, sizeof(racer), COUNT_OF(racers));
    assert_int_equal(racers[0].wins + racers[1].wins + racers[2].wins, 200);
    assert_int_equal(devbuf_env_backend_count(env), 200);
}
