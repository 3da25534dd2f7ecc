/* Exporting and importing memory. Each import is on a device of its own, as another process's would be. */
#include "cases.h"
#include "fixture.h"

#include <unistd.h>

static devbuf_buffer *shareable_buffer(fixture *f, uint64_t size)
{
    if (!(f->info.abilities & DEVBUF_CAN_EXPORT))
        check_skip("the device cannot share its memory");
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_buffer *buffer = NULL;
    fixture_check_allocation(f, devbuf_buffer_alloc(f->device, size, &options, &buffer), size);
    return fixture_hold(f, HELD_BUFFER, buffer);
}

static devbuf_buffer *import_of(fixture *f, devbuf_buffer *buffer, uint32_t flags)
{
    devbuf_shared shared = {.struct_size = sizeof shared};
    devbuf_buffer *imported = NULL;
    MUST(devbuf_buffer_export(buffer, flags, &shared));
    MUST(devbuf_buffer_import(fixture_device(f), &shared, &imported));
    close(shared.fd);
    return fixture_hold(f, HELD_BUFFER, imported);
}

static void expect_bytes(fixture *f, devbuf_buffer *buffer, const uint8_t *expected, const char *fault)
{
    const uint64_t size = devbuf_buffer_size(buffer);
    uint8_t *got = fixture_bytes(f, size);
    MUST(devbuf_buffer_read(got, buffer, 0, size));
    if (memcmp(got, expected, size) != 0)
        check_fail("%s", fault);
    fixture_release(f, got);
}

static void check_sharing(fixture *f, devbuf_buffer *buffer)
{
    const uint64_t size = devbuf_buffer_size(buffer);
    uint8_t *bytes = fixture_bytes(f, size);
    MUST(devbuf_buffer_write(buffer, 0, bytes, size));
    devbuf_buffer *imported = import_of(f, buffer, 0);
    expect_bytes(f, imported, bytes, "the import lacks the exporter's bytes");
    fixture_randomize(f, bytes, size);
    MUST(devbuf_buffer_write(imported, 0, bytes, size));
    expect_bytes(f, buffer, bytes, "a write to the import did not reach the exporter, so it is a copy");

    /* New memory would take the place of the exporter's, if that were freed. */
    fixture_release(f, buffer);
    MUST(devbuf_buffer_fill(fixture_buffer(f, f->device, size), 0, size, "", 1));
    expect_bytes(f, imported, bytes, "the import changed when its exporter was released");
}

static void device_memory_is_shared(fixture *f)
{
    check_sharing(f, shareable_buffer(f, fixture_fit(f, 3 * DVB_MIB + 17, 2)));
}

static void host_memory_is_shared(fixture *f)
{
    devbuf_buffer *buffer = NULL;
    MUST(devbuf_buffer_alloc_host(f->device, fixture_fit(f, DVB_MIB + 17, 2), DEVBUF_HOST_SHAREABLE, &buffer));
    check_sharing(f, fixture_hold(f, HELD_BUFFER, buffer));
}

static void read_only_export_of_a_view(fixture *f)
{
    const uint64_t size = fixture_fit(f, DVB_MIB, 2), offset = size / 3;
    devbuf_buffer *buffer = shareable_buffer(f, size), *view = NULL;
    MUST(devbuf_buffer_view(buffer, offset, size - offset, &view));
    devbuf_buffer *imported = import_of(f, fixture_hold(f, HELD_BUFFER, view), DEVBUF_EXPORT_READ_ONLY);
    uint8_t *bytes = fixture_bytes(f, size);
    MUST(devbuf_buffer_write(buffer, 0, bytes, size));
    if (devbuf_buffer_write(imported, 0, bytes, 1) != DEVBUF_ERR_DENIED)
        check_fail("a write to a read-only import was not refused");
    expect_bytes(f, imported, bytes + offset, "the import lacks the view's bytes");
    expect_bytes(f, import_of(f, imported, 0), bytes + offset, "an export of the import lacks the view's bytes");
}

const check_case sharing_cases[] = {
    {CHECK_CASE(device_memory_is_shared), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(host_memory_is_shared), .ways = WAY_BLOCKING},
    {CHECK_CASE(read_only_export_of_a_view), .ways = WAY_THRESHOLDS_0},
    {0},
};
