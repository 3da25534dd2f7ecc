/* Cases for the kinds of memory: aligned, empty, on the host, registered and wrapped. */
#include "mirror.h"

#include <unistd.h>

static devbuf_native native_of(devbuf_buffer *buffer)
{
    devbuf_native native = {sizeof native};
    MUST(devbuf_buffer_native(buffer, &native));
    return native;
}

static void expect_aligned(rig *r, devbuf_buffer *buffer, uint64_t alignment)
{
    uint64_t address = (uintptr_t)devbuf_buffer_host_pointer(buffer);
    if (r->info.native_kind == DEVBUF_NATIVE_POINTER || r->info.native_kind == DEVBUF_NATIVE_CUDA)
        address = native_of(buffer).handle;
    EXPECT(address % alignment == 0, "the address 0x%" PRIx64 " is no multiple of %" PRIu64, address, alignment);
}

static void allocations_are_aligned(rig *r)
{
    for (uint64_t size = 1; size < 2000; size = 3 * size + 1)
        expect_aligned(r, rig_buffer(r, r->device, size), r->info.alignment);

    devbuf_buffer *buffer = NULL;
    devbuf_buffer_options options = {sizeof options, .alignment = 8 * KIB};
    check_doing("allocating with an alignment of 8 KiB");
    rig_allocated(r, devbuf_buffer_alloc(r->device, 1001, &options, &buffer), 1001);
    mirror_verify(r, mirror_of(r, rig_hold(r, HELD_BUFFER, buffer)));
    expect_aligned(r, buffer, options.alignment);
}

static void zero_bytes_succeed(rig *r)
{
    mirror empty = mirror_alloc(r, 0), m = mirror_alloc(r, 100);
    mirror_verify(r, empty);
    mirror_write(r, m, m.size, 0);
    mirror_fill(r, m, 1, 0, 4);
    mirror_copy(r, m, 1, empty, 0, 0);
    mirror_copy_rows(r, m, 0, m, 50, (devbuf_rows){8, 0, 8, 8});
    mirror_verify(r, m);
}

static void bad_arguments_change_nothing(rig *r)
{
    mirror m = mirror_alloc(r, 1000);
    devbuf_buffer *buffer = m.buffer, *view = mirror_view(r, m, 100, 100).buffer;
    uint8_t *bytes = rig_bytes(r, 1001);
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(buffer, 0, bytes, 1001));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(buffer, UINT64_MAX, bytes, 2));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(view, 99, bytes, 2));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_read(bytes, buffer, 4 * GIB, 1));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_fill(buffer, 996, 8, bytes, 4));
    MUST_GIVE(DEVBUF_ERR_INVALID, devbuf_buffer_fill(buffer, 0, 9, bytes, 3));
    MUST_GIVE(DEVBUF_ERR_INVALID, devbuf_buffer_copy(view, 0, buffer, 149, 50));
    strcpy(r->last_change, "calls that were refused");
    mirror_verify(r, m);
}

static void host_pointer_shows_the_bytes(rig *r)
{
    mirror m = mirror_alloc(r, SMALL_SIZE);
    uint8_t *pointer = devbuf_buffer_host_pointer(m.buffer);
    if (!pointer)
        check_skip("the CPU cannot reach the device's memory");
    check_doing("using the buffer's host pointer");
    expect_same_bytes("looking through the host pointer after a write", pointer, m.model, 0, m.size);
    rig_randomize(r, m.model, m.size);
    memcpy(pointer, m.model, m.size);
    strcpy(r->last_change, "a store through the host pointer");
    mirror_verify(r, m);
}

/* Copies both ways, and looks at the result through the host's pointer. */
static void exchange(rig *r, mirror host, mirror device)
{
    mirror_copy(r, device, 7, host, 1, host.size / 2);
    mirror_copy(r, host, host.size / 2 + 1, device, device.size / 2, host.size / 3);
    if (r->queue)
        MUST(devbuf_queue_finish(r->queue, DEVBUF_FOREVER));
    const void *pointer = devbuf_buffer_host_pointer(host.buffer);
    EXPECT(pointer, "host memory has no host pointer");
    expect_same_bytes(r->last_change, pointer, host.model, 0, host.size);
    mirror_verify(r, device);
}

static void host_memory_carries_bytes(rig *r)
{
    static const uint32_t wishes[] = {0, DEVBUF_HOST_PORTABLE, DEVBUF_HOST_MAPPED, DEVBUF_HOST_WRITE_COMBINED};
    mirror device = mirror_alloc(r, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(wishes); i++) {
        mirror host = mirror_alloc_host(r, SMALL_SIZE, wishes[i]);
        uint32_t granted = devbuf_buffer_host_flags(host.buffer);
        EXPECT(!(granted & (DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_IO_MEMORY)), "new host memory has flags 0x%x", granted);
        if (granted & DEVBUF_HOST_MAPPED)
            EXPECT(native_of(host.buffer).handle, "mapped host memory has no device address");
        exchange(r, host, device);
        mirror_release(r, host);
    }
}

static devbuf_buffer *register_host(rig *r, void *memory, uint64_t size, uint32_t flags, atomic_uint *releases)
{
    devbuf_buffer *buffer = NULL;
    check_doing("registering %" PRIu64 " bytes with flags 0x%x", size, flags);
    check_status(devbuf_buffer_register_host(r->device, memory, size, flags, releases ? rig_count_release : NULL,
                                             releases, &buffer),
                 DEVBUF_OK);
    EXPECT(devbuf_buffer_host_pointer(buffer) == memory, "registered memory has another host pointer");
    return rig_hold(r, HELD_BUFFER, buffer);
}

static void registered_memory_carries_bytes(rig *r)
{
    uint8_t *memory = rig_bytes(r, SMALL_SIZE + 3);
    mirror device = mirror_alloc(r, SMALL_SIZE), host = mirror_of(r, register_host(r, memory + 3, SMALL_SIZE, 0, NULL));
    exchange(r, host, device);

    uint8_t *constant = rig_bytes(r, 1000);
    mirror read_only = {register_host(r, constant, 1000, DEVBUF_HOST_READ_ONLY, NULL), NULL, constant, 1000};
    MUST_GIVE(DEVBUF_ERR_DENIED, devbuf_buffer_copy(read_only.buffer, 0, device.buffer, 0, 1000));
    mirror_copy(r, device, 1, read_only, 0, 1000);
    mirror_verify(r, device);
}

static void registration_covers_exact_bytes(rig *r)
{
    static atomic_uint releases;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    mirror device = mirror_alloc(r, 3 * page);
    uint8_t *memory = rig_bytes(r, 3 * page), *middle = memory + page;
    devbuf_buffer *first = register_host(r, middle, 80, 0, &releases), *overlapping = NULL;
    devbuf_buffer *second = register_host(r, middle + 80, 20, 0, &releases);
    MUST_GIVE(DEVBUF_ERR_EXISTS, devbuf_buffer_register_host(r->device, middle + 79, 2, 0, NULL, NULL, &overlapping));

    /* The core and the driver both meet a range that is only partly registered. */
    MUST(devbuf_buffer_write(device.buffer, 0, memory, device.size));
    memcpy(device.model, memory, device.size);
    strcpy(r->last_change, "a write from partly registered memory");
    mirror_verify(r, device);

    rig_release(r, first);
    mirror_copy(r, device, 0, (mirror){second, NULL, middle + 80, 20}, 0, 20);
    mirror_verify(r, device);
    rig_release(r, second);
    EXPECT(releases == 2, "on_release ran %u times for two registrations", (unsigned)releases);
    register_host(r, memory, 3 * page, 0, NULL);
}

static void native_handles_follow_views(rig *r)
{
    mirror m = mirror_alloc(r, SMALL_SIZE);
    if (!(r->info.abilities & DEVBUF_CAN_NATIVE)) {
        MUST_GIVE(DEVBUF_ERR_UNSUPPORTED, devbuf_buffer_native(m.buffer, &(devbuf_native){sizeof(devbuf_native)}));
        return;
    }
    devbuf_native whole = native_of(m.buffer), part = native_of(mirror_view(r, m, 1001, 100).buffer);
    devbuf_native other = native_of(rig_buffer(r, r->device, 1));
    EXPECT(whole.kind == r->info.native_kind, "a handle has kind %u, its device %u", whole.kind, r->info.native_kind);
    EXPECT(part.handle + part.offset == whole.handle + whole.offset + 1001, "a view's handle ignores its offset");
    EXPECT(other.handle != whole.handle || other.offset != whole.offset, "two buffers have the same handle");
    check_doing("using the buffer's native pointer");
    if (whole.kind == DEVBUF_NATIVE_POINTER)
        expect_same_bytes("looking through the native pointer", (void *)(uintptr_t)whole.handle, m.model, 0, m.size);
}

static void wrapped_memory_is_shared_and_not_freed(rig *r)
{
    static atomic_uint releases;
    if (!(r->info.abilities & DEVBUF_CAN_WRAP) || !(r->info.abilities & DEVBUF_CAN_NATIVE))
        check_skip("the device cannot wrap native memory");
    mirror owner = mirror_alloc(r, SMALL_SIZE), wrapped = mirror_view(r, owner, 1024, 5000);
    devbuf_native native = native_of(wrapped.buffer);
    MUST(devbuf_buffer_wrap(r->device, &native, wrapped.size, rig_count_release, &releases, &wrapped.buffer));
    rig_hold(r, HELD_BUFFER, wrapped.buffer);
    mirror_verify(r, wrapped);
    mirror_write(r, wrapped, 3, 4001);
    rig_release(r, wrapped.buffer);
    EXPECT(releases == 1, "on_release ran %u times", (unsigned)releases);

    mirror_alloc(r, SMALL_SIZE);
    strcpy(r->last_change, "writing through a wrapper and releasing it");
    mirror_verify(r, owner);
}

const check_case memory_cases[] = {
    {"allocations_are_aligned", allocations_are_aligned, WAY_BLOCKING},
    {"zero_bytes_succeed", zero_bytes_succeed, WAY_THRESHOLDS_0 | WAY_QUEUED},
    {"bad_arguments_change_nothing", bad_arguments_change_nothing, WAY_BLOCKING},
    {"host_pointer_shows_the_bytes", host_pointer_shows_the_bytes, WAY_THRESHOLDS_0},
    {"host_memory_carries_bytes", host_memory_carries_bytes, WAYS_OF_CORE},
    {"registered_memory_carries_bytes", registered_memory_carries_bytes, WAYS_OF_CORE},
    {"registration_covers_exact_bytes", registration_covers_exact_bytes, WAY_THRESHOLDS_0},
    {"native_handles_follow_views", native_handles_follow_views, WAY_THRESHOLDS_0},
    {"wrapped_memory_is_shared_and_not_freed", wrapped_memory_is_shared_and_not_freed, WAY_THRESHOLDS_0},
    {0},
};
