/* devbuf/compat/morapi.h. */
#include "harness/fixture.h"

#include <devbuf/compat/morapi.h>

/* modules/morapi_backend.c, linked into this program. */
devbuf_status devbuf_plugin_v1(devbuf_env *env);

/* A backend with one object, which writes down its calls. */
static char calls[32];
static unsigned char storage[64];

static morapi_Result note(const void *obj, char call)
{
    calls[strlen(calls)] = call;
    return obj == storage ? DEVBUF_OK : DEVBUF_ERR_DRIVER;
}

static void *noting_create(morapi_Env *env)
{
    note(storage, 'c');
    return env == the.env ? storage : NULL;
}

static void *failing_create(morapi_Env *env)
{
    (void)env;
    return NULL;
}

static morapi_Result noting_destroy(morapi_Env *env, void *obj)
{
    return note(obj, env == the.env ? 'd' : '?');
}

static morapi_Result noting_malloc(void *obj, const morapi_Device *device, morapi_Size size)
{
    note(obj, device ? 'm' : '?');
    return size <= sizeof storage ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static morapi_Result noting_free(void *obj)
{
    return note(obj, 'f');
}

static morapi_Result noting_upload(void *obj, void *src, morapi_Size offset, morapi_Size size)
{
    memcpy(storage + offset, src, size);
    return note(obj, 'w');
}

static morapi_Result noting_download(void *obj, void *dst, morapi_Size offset, morapi_Size size)
{
    memcpy(dst, storage + offset, size);
    return note(obj, 'r');
}

static morapi_DeviceBufCB noting_table(void)
{
    memset(calls, 0, sizeof calls);
    return (morapi_DeviceBufCB){noting_create, noting_destroy, noting_malloc,
                                noting_free,   noting_upload,  noting_download};
}

static void assert_blocks_work(void)
{
    devbuf_device *device = a_device("blocks");
    devbuf_buffer *src = a_buffer(device, 5000, 1), *dst = a_buffer(device, 5003, 2), *refused = NULL;
    devbuf_queue *queue = a_queue(device);
    assert_ok(devbuf_queue_copy(queue, dst, 3, src, 0, 5000, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(a_view(dst, 3, 5000), 1);
    assert_fails(devbuf_buffer_alloc(device, 1024 * GIB, NULL, &refused), DEVBUF_ERR_NO_MEMORY,
                 "too large for a block");
}

TEST(a_backend_works_in_a_runtime)
{
    assert_ok(devbuf_plugin_v1(the.env));
    assert_blocks_work();
}

TEST(a_backend_works_in_a_c_plugin)
{
    assert_ok(devbuf_env_load_plugin(the.env, MODULE_DIR "/morapi-c.so"));
    assert_blocks_work();
}

#ifdef HAVE_CPP
TEST(a_backend_works_in_a_cpp_plugin)
{
    assert_ok(devbuf_env_load_plugin(the.env, MODULE_DIR "/morapi-cpp.so"));
    assert_blocks_work();
}
#endif

TEST(clear_empties_a_table)
{
    morapi_DeviceBufCB table = noting_table(), empty = {0};
    assert_ok(morapi_DeviceBufCB_clear(&table));
    assert_memory_equal(&table, &empty, sizeof table);
    assert_int_equal(morapi_DeviceBufCB_clear(NULL), DEVBUF_ERR_INVALID);
}

TEST(install_returns_a_copy_whose_callbacks_run_in_order)
{
    morapi_DeviceBufCB table = noting_table();
    const morapi_DeviceBufCB *copy = MORAPI_INSTALL_DEVICE_BUF(the.env, "noting", &table);
    assert_true(copy && copy != &table);
    assert_memory_equal(copy, &table, sizeof table);
    morapi_DeviceBufCB_clear(&table);

    devbuf_buffer *buffer = a_buffer(a_device("noting"), 64, 1);
    assert_buffer_has_seed(buffer, 1);
    release_now(buffer);
    assert_string_equal(calls, "cmwrfd");
}

TEST(two_tables_installed_from_one_file_stay_apart)
{
    morapi_DeviceBufCB working = noting_table(), failing = working;
    failing.create = failing_create;
    assert_non_null(morapi_installDeviceBufCB(the.env, "working", &working));
    assert_non_null(morapi_installDeviceBufCB(the.env, "failing", &failing));
    devbuf_buffer *buffer = NULL;
    assert_fails(devbuf_buffer_alloc(a_device("failing"), 8, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "create");
    assert_string_equal(calls, "");
    assert_buffer_has_seed(a_buffer(a_device("working"), 8, 1), 1);
}

TEST(a_failed_malloc_is_destroyed_but_not_freed)
{
    morapi_DeviceBufCB table = noting_table();
    assert_non_null(morapi_installDeviceBufCB(the.env, "noting", &table));
    devbuf_buffer *buffer = NULL;
    assert_fails(devbuf_buffer_alloc(a_device("noting"), 65, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "noting");
    assert_string_equal(calls, "cmd");
}

TEST(a_failed_install_gives_null_and_says_why)
{
    morapi_DeviceBufCB table = noting_table();
    assert_null(morapi_installDeviceBufCB(the.env, "six", &table));
    assert_error_has("six");
    assert_null(morapi_installDeviceBufCB(the.env, "noting", NULL));
    assert_error_has("NULL");
    assert_null(morapi_installDeviceBufCB(NULL, "noting", &table));
    table.memcpy_cpu_to_device = NULL;
    assert_null(morapi_installDeviceBufCB(the.env, "noting", &table));
    assert_error_has("memcpy_cpu_to_device");
}

TEST(the_installed_table_guards_direct_calls)
{
    morapi_DeviceBufCB table = noting_table();
    assert_non_null(morapi_installDeviceBufCB(the.env, "noting", &table));
    const devbuf_callbacks *direct = devbuf_find_callbacks(the.env, "noting");
    devbuf_device *device = a_device("noting");
    void *obj = direct->create(the.env);
    assert_ok(direct->free(obj));
    assert_fails(direct->memcpy_cpu_to_device(obj, "a", 0, 1), DEVBUF_ERR_RANGE, "outside");
    for (int round = 0; round < 2; round++) {
        assert_ok(direct->malloc(obj, device, 8));
        assert_fails(direct->memcpy_cpu_to_device(obj, "ab", 7, 2), DEVBUF_ERR_RANGE, "outside");
        assert_ok(direct->free(obj));
    }
    assert_ok(direct->destroy(the.env, obj));
    assert_string_equal(calls, "cmfmfd");
}
