/* Device memory that is exported as a file descriptor, and imported on another VkDevice. */
#include "fake.h"
#include "harness/fixture.h"

#include <devbuf/share.h>
#include <fcntl.h>
#include <unistd.h>

enum { SIZE = 100001 };

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static devbuf_buffer *a_shareable_buffer(devbuf_device *device, devbuf_shared *shared)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, SIZE, &options, &buffer));
    assert_ok(devbuf_buffer_write(keep(KEPT_BUFFER, buffer), 0, some_bytes(SIZE, 1), SIZE));
    *shared = (devbuf_shared){.struct_size = sizeof *shared};
    assert_ok(devbuf_buffer_export(buffer, 0, shared));
    return buffer;
}

TEST(an_import_shares_the_bytes_and_outlives_the_exporters_device)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_device *exporter = a_device("vulkan"), *importer = a_device("vulkan?budget=1KiB");
    devbuf_shared shared;
    devbuf_buffer *original = a_shareable_buffer(exporter, &shared), *imported = NULL;
    assert_ok(devbuf_buffer_import(importer, &shared, &imported));
    assert_int_equal(close(shared.fd), 0);
    assert_buffer_has_seed(keep(KEPT_BUFFER, imported), 1);
    assert_ok(devbuf_buffer_fill(original, 0, SIZE, "s", 1));
    release_now(original);
    release_now(exporter);
    assert_buffer_is_all(imported, 's');
}

TEST(memory_of_another_gpu_is_refused)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_shared shared;
    devbuf_buffer *imported = NULL;
    a_shareable_buffer(a_device("vulkan"), &shared);
    fake.uuid_change = 1;
    assert_fails(devbuf_buffer_import(a_device("vulkan"), &shared, &imported), DEVBUF_ERR_UNSUPPORTED, "another GPU");
    assert_int_equal(close(shared.fd), 0);
}

TEST(a_failed_import_leaves_no_descriptor_open)
{
    fake_reset(FAKE_DISCRETE);
    devbuf_device *device = a_device("vulkan");
    devbuf_shared shared;
    devbuf_buffer *imported = NULL;
    a_shareable_buffer(device, &shared);
    const int open_before = count_descriptors();
    for (int call = 1; call <= 3; call++) { /* creating the buffer, importing and binding */
        fake.calls_until_failure = call;
        const devbuf_status status = devbuf_buffer_import(device, &shared, &imported);
        assert_true(status == DEVBUF_OK || status == DEVBUF_ERR_NO_MEMORY);
        devbuf_buffer_release(imported);
        assert_int_equal(count_descriptors(), open_before);
        assert_true(fake.calls_until_failure <= 0);
    }
    assert_int_equal(close(shared.fd), 0);
}
