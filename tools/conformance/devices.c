/* Cases for a device as a whole, and for bytes that come from other devices and from files. */
#include "mirror.h"

#include <errno.h>
#include <unistd.h>

static bool is_power_of_two(uint64_t value)
{
    return value && !(value & (value - 1));
}

static void description_is_consistent(rig *r)
{
    const devbuf_device_info *info = &r->info;
    EXPECT(is_power_of_two(info->alignment), "the alignment, %" PRIu64 ", is no power of two", info->alignment);
    EXPECT(!info->total_bytes || info->max_alloc_bytes <= info->total_bytes, "max_alloc_bytes is above total_bytes");
    EXPECT(!(info->abilities & DEVBUF_CAN_GROW) || info->page_size, "the device can grow but has no page_size");
    EXPECT(!(info->abilities & DEVBUF_CAN_NATIVE) || info->native_kind, "the device has handles but no native_kind");
    bool has_pointer = devbuf_buffer_host_pointer(rig_buffer(r, r->device, 1)) != NULL;
    EXPECT(has_pointer || !(info->abilities & DEVBUF_CAN_HOST_POINTER),
           "the device claims host pointers, but a buffer has none");
}

static void counters_follow_memory(rig *r)
{
    mirror m = mirror_alloc(r, 1000);
    mirror_read(r, m, 0, 300);
    devbuf_device_counters during = rig_counters(r->device);
    EXPECT(during.live_bytes >= 1000 && during.allocations == 1 && during.bytes_written == 1000 &&
               during.bytes_read == 300,
           "after one allocation, 1000 bytes written and 300 read, the counters say %" PRIu64 ", %" PRIu64
           " and %" PRIu64,
           during.allocations, during.bytes_written, during.bytes_read);
    mirror_release(r, m);
    uint64_t live = rig_counters(r->device).live_bytes;
    EXPECT(live == 0, "%" PRIu64 " bytes are live after the last release", live);
}

static void buffer_outlives_its_device(rig *r)
{
    devbuf_device *other = rig_device(r);
    mirror mine = mirror_alloc(r, SMALL_SIZE), orphan = mirror_of(r, rig_buffer(r, other, SMALL_SIZE));
    rig_release(r, other);
    mirror_write(r, orphan, 1, 100);
    mirror_verify(r, orphan);
    mirror_release(r, orphan);
    strcpy(r->last_change, "closing another open of the device");
    mirror_verify(r, mine);
}

static void copy_both_ways(rig *r, devbuf_device *other)
{
    uint64_t size = rig_large_size(r, 2), small = size < SMALL_SIZE ? size / 4 : 1001;
    mirror here = mirror_alloc(r, size), there = mirror_of(r, rig_buffer(r, other, size));
    mirror_copy(r, there, 1, here, size - small, small);
    mirror_copy(r, here, 0, there, size / 64, size - size / 64);
    mirror_copy_rows(r, there, size / 2, here, 0, (devbuf_rows){small / 8, 3, small / 4, small / 2});
    mirror_verify(r, there);
    mirror_verify(r, here);
}

static void copy_reaches_another_device(rig *r)
{
    copy_both_ways(r, rig_device(r));
}

static void copy_reaches_another_backend(rig *r)
{
    devbuf_device *other = NULL;
    if (!devbuf_find_callbacks(r->env, "cpu"))
        check_skip("the cpu plugin, which is the other side, is not installed");
    MUST(devbuf_device_open(r->env, "cpu?strict=on", &other));
    copy_both_ways(r, rig_hold(r, HELD_DEVICE, other));
}

static void adopted_context_works(rig *r)
{
    void *context = NULL, *native_device = NULL;
    check_doing("asking for the native context");
    devbuf_status status = devbuf_device_native(r->device, &context, &native_device);
    if (status == DEVBUF_ERR_UNSUPPORTED || !r->table->devices || !r->table->devices->adopt)
        check_skip("the device has no native context to adopt");
    check_status(status, DEVBUF_OK);

    devbuf_device *guest = NULL;
    mirror mine = mirror_alloc(r, SMALL_SIZE);
    MUST(devbuf_device_adopt(r->env, r->plan->spec, context, native_device, &guest));
    mirror theirs = mirror_of(r, rig_buffer(r, rig_hold(r, HELD_DEVICE, guest), SMALL_SIZE));
    mirror_copy(r, mine, 1, theirs, 2, 5000);
    mirror_release(r, theirs);
    rig_release(r, guest);
    strcpy(r->last_change, "closing a device that had adopted this one's context");
    mirror_verify(r, mine);
}

static void file_ranges_load(rig *r)
{
    uint64_t size = rig_large_size(r, 2), head = size / 64;
    mirror m = mirror_alloc(r, size);
    uint8_t *content = rig_bytes(r, size);
    FILE *file = tmpfile();
    if (!file || fwrite(content, 1, size, file) != size || fflush(file) != 0)
        check_skip("cannot write a temporary file: %s", strerror(errno));

    const devbuf_file_range ranges[] = {{m.buffer, head + 1, fileno(file), 0, size - head - 1},
                                        {m.buffer, 0, fileno(file), size - head, head}};
    for (size_t i = 0; i < CLI_COUNT(ranges); i++)
        memcpy(m.model + ranges[i].dst_offset, content + ranges[i].file_offset, ranges[i].size);
    MUST(devbuf_load(ranges, CLI_COUNT(ranges), NULL));
    fclose(file);
    strcpy(r->last_change, "loading two ranges of a file");
    mirror_verify(r, m);
}

const check_case device_cases[] = {
    {"description_is_consistent", description_is_consistent, WAY_BLOCKING},
    {"counters_follow_memory", counters_follow_memory, WAY_THRESHOLDS_0},
    {"buffer_outlives_its_device", buffer_outlives_its_device, WAY_THRESHOLDS_0},
    {"copy_reaches_another_device", copy_reaches_another_device, WAY_BLOCKING | WAY_QUEUED},
    {"copy_reaches_another_backend", copy_reaches_another_backend, WAY_BLOCKING | WAY_QUEUED},
    {"adopted_context_works", adopted_context_works, WAY_THRESHOLDS_0},
    {"file_ranges_load", file_ranges_load, WAY_BLOCKING},
    {0},
};
