/* Cases for a device as a whole, and for bytes that come from other devices and from files. */
#include "cases.h"
#include "mirror.h"

#include <errno.h>
#include <unistd.h>

static void description_is_consistent(fixture *f)
{
    const devbuf_device_info *info = &f->info;
    EXPECT(dvb_is_power_of_two(info->alignment), "the alignment, %" PRIu64 ", is no power of two", info->alignment);
    EXPECT(!info->total_bytes || info->max_alloc_bytes <= info->total_bytes, "max_alloc_bytes is above total_bytes");
    EXPECT(!(info->abilities & DEVBUF_CAN_GROW) || info->page_size, "the device can grow but has no page_size");
    EXPECT(!(info->abilities & DEVBUF_CAN_NATIVE) || info->native_kind, "the device has handles but no native_kind");
    EXPECT(info->type <= DEVBUF_DEVICE_DISCRETE, "the type, %u, is none of DEVBUF_DEVICE_*", info->type);
    bool has_pointer = devbuf_buffer_host_pointer(fixture_buffer(f, f->device, 1)) != NULL;
    EXPECT(has_pointer || !(info->abilities & DEVBUF_CAN_HOST_POINTER),
           "the device claims host pointers, but a buffer has none");
}

static void counters_follow_memory(fixture *f)
{
    mirror m = mirror_alloc(f, 1000);
    mirror_read(f, m, 0, 300);
    devbuf_device_counters during = fixture_counters(f->device);
    EXPECT(during.live_bytes >= 1000 && during.allocations == 1 && during.bytes_written == 1000 &&
               during.bytes_read == 300,
           "after one allocation, 1000 bytes written and 300 read, the counters say %" PRIu64 ", %" PRIu64
           " and %" PRIu64,
           during.allocations, during.bytes_written, during.bytes_read);
    mirror_release(f, m);
    uint64_t live = fixture_counters(f->device).live_bytes;
    EXPECT(live == 0, "%" PRIu64 " bytes are live after the last release", live);
}

static void buffer_outlives_its_device(fixture *f)
{
    devbuf_device *other = fixture_device(f);
    mirror mine = mirror_alloc(f, SMALL_SIZE), orphan = mirror_of(f, fixture_buffer(f, other, SMALL_SIZE));
    fixture_release(f, other);
    mirror_write(f, orphan, 1, 100);
    mirror_verify(f, orphan);
    mirror_release(f, orphan);
    strcpy(f->last_change, "closing another open of the device");
    mirror_verify(f, mine);
}

static void copy_both_ways(fixture *f, devbuf_device *other)
{
    uint64_t size = fixture_large_size(f, 2), small = size < SMALL_SIZE ? size / 4 : 1001;
    mirror here = mirror_alloc(f, size), there = mirror_of(f, fixture_buffer(f, other, size));
    mirror_copy(f, there, 1, here, size - small, small);
    mirror_copy(f, here, 0, there, size / 64, size - size / 64);
    mirror_copy_rows(f, there, size / 2, here, 0,
                     (devbuf_rows){.width = small / 8, .count = 3, .dst_pitch = small / 4, .src_pitch = small / 2});
    mirror_verify(f, there);
    mirror_verify(f, here);
}

static void copy_reaches_another_device(fixture *f)
{
    copy_both_ways(f, fixture_device(f));
}

static void copy_reaches_another_backend(fixture *f)
{
    devbuf_device *other = NULL;
    if (!devbuf_find_callbacks(f->env, "cpu"))
        check_skip("the cpu plugin, which is the other side, is not installed");
    MUST(devbuf_device_open(f->env, "cpu?strict=on", &other));
    copy_both_ways(f, fixture_hold(f, HELD_DEVICE, other));
}

static void adopted_context_works(fixture *f)
{
    void *context = NULL, *native_device = NULL;
    check_doing("asking for the native context");
    devbuf_status status = devbuf_device_native(f->device, &context, &native_device);
    if (status == DEVBUF_ERR_UNSUPPORTED || !f->table->devices || !f->table->devices->adopt)
        check_skip("the device has no native context to adopt");
    check_status(status, DEVBUF_OK);

    devbuf_device *adopter = NULL;
    mirror mine = mirror_alloc(f, SMALL_SIZE);
    MUST(devbuf_device_adopt(f->env, f->spec, context, native_device, &adopter));
    mirror theirs = mirror_of(f, fixture_buffer(f, fixture_hold(f, HELD_DEVICE, adopter), SMALL_SIZE));
    mirror_copy(f, mine, 1, theirs, 2, 5000);
    mirror_release(f, theirs);
    fixture_release(f, adopter);
    strcpy(f->last_change, "closing a device that had adopted this one's context");
    mirror_verify(f, mine);
}

static void file_ranges_load(fixture *f)
{
    uint64_t size = fixture_large_size(f, 2), head = size / 64;
    mirror m = mirror_alloc(f, size);
    uint8_t *content = fixture_bytes(f, size);
    FILE *file = tmpfile();
    if (!file || fwrite(content, 1, size, file) != size || fflush(file) != 0)
        check_skip("cannot write a temporary file: %s", strerror(errno));

    const devbuf_file_range ranges[] = {
        {.dst = m.buffer, .dst_offset = head + 1, .fd = fileno(file), .file_offset = 0, .size = size - head - 1},
        {.dst = m.buffer, .dst_offset = 0, .fd = fileno(file), .file_offset = size - head, .size = head}};
    for (size_t i = 0; i < CLI_COUNT(ranges); i++)
        memcpy(m.model + ranges[i].dst_offset, content + ranges[i].file_offset, ranges[i].size);
    MUST(devbuf_load(ranges, CLI_COUNT(ranges), NULL));
    fclose(file);
    strcpy(f->last_change, "loading two ranges of a file");
    mirror_verify(f, m);
}

const check_case device_cases[] = {
    {CHECK_CASE(description_is_consistent), .ways = WAY_BLOCKING},
    {CHECK_CASE(counters_follow_memory), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(buffer_outlives_its_device), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(copy_reaches_another_device), .ways = WAY_BLOCKING | WAY_QUEUED},
    {CHECK_CASE(copy_reaches_another_backend), .ways = WAY_BLOCKING | WAY_QUEUED},
    {CHECK_CASE(adopted_context_works), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(file_ranges_load), .ways = WAY_BLOCKING},
    {0},
};
