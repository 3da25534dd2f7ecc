/* Cases for the kinds of memory: aligned, empty, on the host, registered and wrapped. */
#include "cases.h"
#include "mirror.h"
#include "support/dlpack_abi.h"

#include <sys/mman.h>
#include <unistd.h>

static devbuf_native native_of(devbuf_buffer *buffer)
{
    devbuf_native native = {.struct_size = sizeof native};
    MUST(devbuf_buffer_native(buffer, &native));
    return native;
}

/* Checks the buffer's address on the device. If handles are not addresses, it checks the offset where allocations share
 * a handle, and otherwise the host pointer. Returns false if it has none of these, so that nothing could be checked. */
static bool expect_aligned(fixture *f, devbuf_buffer *buffer, uint64_t alignment)
{
    const bool has_address = f->info.abilities & DEVBUF_CAN_ADDRESS;
    if (!has_address && f->info.abilities & DEVBUF_CAN_SUBALLOCATE) {
        const uint64_t offset = native_of(buffer).offset;
        EXPECT(offset % alignment == 0, "the offset 0x%" PRIx64 " is no multiple of %" PRIu64, offset, alignment);
        return true;
    }
    const uint64_t address = has_address ? native_of(buffer).handle : (uintptr_t)devbuf_buffer_host_pointer(buffer);
    EXPECT(address % alignment == 0, "the address 0x%" PRIx64 " is no multiple of %" PRIu64, address, alignment);
    return has_address || address != 0;
}

static bool check_requested_alignment(fixture *f, uint64_t alignment)
{
    devbuf_buffer *buffer = NULL;
    devbuf_buffer_options options = {.struct_size = sizeof options, .alignment = alignment};
    check_doing("allocating with an alignment of %s", devbuf_size_format(alignment).text);
    fixture_check_allocation(f, devbuf_buffer_alloc(f->device, 1001, &options, &buffer), 1001);
    mirror_verify(f, mirror_of(f, fixture_hold(f, HELD_BUFFER, buffer)));
    return expect_aligned(f, buffer, alignment);
}

static void allocations_are_aligned(fixture *f)
{
    bool checked = true;
    for (uint64_t size = 1; size < 2000; size = 3 * size + 1)
        checked &= expect_aligned(f, fixture_buffer(f, f->device, size), f->info.alignment);
    checked &= check_requested_alignment(f, 8 * DVB_KIB);
    if (!checked)
        check_skip("the device shows no addresses: it has neither DEVBUF_CAN_ADDRESS nor host pointers");
    if (f->room >= 4 * DVB_MIB)
        check_requested_alignment(f, DVB_MIB);
}

/* Gives the address of new host memory straight from the backend, since the core would hide a misaligned one. The
 * memory is held, so that the next allocation lands elsewhere. */
static uintptr_t alloc_host_directly(fixture *f, uint64_t size)
{
    void *object = f->table->create(f->env);
    EXPECT(object, "create returned NULL");
    check_doing("alloc_host of %" PRIu64 " bytes", size);
    const devbuf_status status = f->table->memory->alloc_host(object, f->device, size, 0);
    if (status == DEVBUF_ERR_UNSUPPORTED || status == DEVBUF_ERR_NO_MEMORY) {
        f->table->destroy(f->env, object);
        check_skip("the backend declines to allocate %" PRIu64 " bytes of host memory", size);
    }
    check_status(status, DEVBUF_OK);
    devbuf_memory_info info = {.struct_size = sizeof info};
    MUST(f->table->memory->describe(fixture_hold(f, HELD_OBJECT, object), &info));
    EXPECT(info.host, "host memory has no host pointer");
    return (uintptr_t)info.host;
}

static void host_allocations_are_aligned(fixture *f)
{
    fixture_require_host_memory(f);
    for (uint64_t size = 1; size < DVB_MIB; size = 3 * size + 1) {
        const uintptr_t address = alloc_host_directly(f, size);
        EXPECT(address % f->info.alignment == 0, "alloc_host gave 0x%" PRIxPTR ", which is no multiple of %" PRIu64,
               address, f->info.alignment);
    }
}

static void zero_bytes_succeed(fixture *f)
{
    mirror empty = mirror_alloc(f, 0), m = mirror_alloc(f, 100);
    mirror_verify(f, empty);
    mirror_write(f, m, m.size, 0);
    mirror_fill(f, m, 1, 0, 4);
    mirror_copy(f, m, 1, empty, 0, 0);
    mirror_copy_rows(f, m, 0, m, 50, (devbuf_rows){.width = 8, .count = 0, .dst_pitch = 8, .src_pitch = 8});
    mirror_verify(f, m);
}

static void bad_arguments_change_nothing(fixture *f)
{
    mirror m = mirror_alloc(f, 1000);
    devbuf_buffer *buffer = m.buffer, *view = mirror_view(f, m, 100, 100).buffer;
    uint8_t *bytes = fixture_bytes(f, 1001);
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(buffer, 0, bytes, 1001));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(buffer, UINT64_MAX, bytes, 2));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(view, 99, bytes, 2));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_read(bytes, buffer, 4 * DVB_GIB, 1));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_fill(buffer, 996, 8, bytes, 4));
    MUST_GIVE(DEVBUF_ERR_INVALID, devbuf_buffer_fill(buffer, 0, 9, bytes, 3));
    MUST_GIVE(DEVBUF_ERR_INVALID, devbuf_buffer_copy(view, 0, buffer, 149, 50));
    strcpy(f->last_change, "calls that were refused");
    mirror_verify(f, m);
}

static void host_pointer_shows_the_bytes(fixture *f)
{
    mirror m = mirror_alloc(f, SMALL_SIZE);
    uint8_t *pointer = devbuf_buffer_host_pointer(m.buffer);
    if (!pointer)
        check_skip("the CPU cannot reach the device's memory");
    check_doing("using the buffer's host pointer");
    expect_same_bytes("looking through the host pointer after a write", pointer, m.model, 0, m.size);
    fixture_randomize(f, m.model, m.size);
    memcpy(pointer, m.model, m.size);
    strcpy(f->last_change, "a store through the host pointer");
    mirror_verify(f, m);
}

/* Copies both ways, and looks at the result through the host's pointer. */
static void exchange(fixture *f, mirror host, mirror device)
{
    mirror_copy(f, device, 7, host, 1, host.size / 2);
    mirror_copy(f, host, host.size / 2 + 1, device, device.size / 2, host.size / 3);
    if (f->queue)
        MUST(devbuf_queue_finish(f->queue, DEVBUF_FOREVER));
    const void *pointer = devbuf_buffer_host_pointer(host.buffer);
    EXPECT(pointer, "host memory has no host pointer");
    expect_same_bytes(f->last_change, pointer, host.model, 0, host.size);
    mirror_verify(f, device);
}

static void host_memory_carries_bytes(fixture *f)
{
    static const uint32_t requested[] = {0, DEVBUF_HOST_PORTABLE, DEVBUF_HOST_MAPPED, DEVBUF_HOST_WRITE_COMBINED};
    mirror device = mirror_alloc(f, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(requested); i++) {
        mirror host = mirror_alloc_host(f, SMALL_SIZE, requested[i]);
        uint32_t granted = devbuf_buffer_host_flags(host.buffer);
        EXPECT(!(granted & (DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_IO_MEMORY)), "new host memory has flags 0x%x", granted);
        if (granted & DEVBUF_HOST_MAPPED)
            EXPECT(native_of(host.buffer).handle, "mapped host memory has no device address");
        exchange(f, host, device);
        mirror_release(f, host);
    }
}

static devbuf_buffer *register_host(fixture *f, void *memory, uint64_t size, uint32_t flags, atomic_uint *releases)
{
    devbuf_buffer *buffer = NULL;
    check_doing("registering %" PRIu64 " bytes with flags 0x%x", size, flags);
    check_status(devbuf_buffer_register_host(f->device, memory, size, flags, releases ? fixture_count_release : NULL,
                                             releases, &buffer),
                 DEVBUF_OK);
    EXPECT(devbuf_buffer_host_pointer(buffer) == memory, "registered memory has another host pointer");
    return fixture_hold(f, HELD_BUFFER, buffer);
}

static void registered_memory_carries_bytes(fixture *f)
{
    uint8_t *memory = fixture_bytes(f, SMALL_SIZE + 3);
    mirror device = mirror_alloc(f, SMALL_SIZE), host = mirror_of(f, register_host(f, memory + 3, SMALL_SIZE, 0, NULL));
    exchange(f, host, device);

    uint8_t *constant = fixture_bytes(f, 1000);
    mirror read_only = {
        .buffer = register_host(f, constant, 1000, DEVBUF_HOST_READ_ONLY, NULL), .model = constant, .size = 1000};
    MUST_GIVE(DEVBUF_ERR_DENIED, devbuf_buffer_copy(read_only.buffer, 0, device.buffer, 0, 1000));
    mirror_copy(f, device, 1, read_only, 0, 1000);
    mirror_verify(f, device);
}

/* A tensor inside a mapped file has this shape. A driver that keeps a copy of it must never write that copy back. */
static void read_only_pages_are_never_written(fixture *f)
{
    const size_t size = 4 * (size_t)sysconf(_SC_PAGESIZE);
    if (!(f->info.abilities & DEVBUF_CAN_REGISTER_HOST))
        check_skip("the backend registers no host memory");
    const mirror device = mirror_alloc(f, SMALL_SIZE);
    uint8_t *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED, "out of host memory");
    fixture_randomize(f, pages, size);
    EXPECT(mprotect(pages, size, PROT_READ) == 0, "cannot make host memory read-only");
    for (size_t offset = 0; offset <= 64; offset += 32) {
        const mirror source = {.buffer = register_host(f, pages + offset, size - offset, DEVBUF_HOST_READ_ONLY, NULL),
                               .model = pages + offset,
                               .size = size - offset};
        mirror_copy(f, device, 0, source, 0, device.size);
        mirror_verify(f, device);
        fixture_release(f, source.buffer);
    }
    munmap(pages, size);
}

static void registration_covers_exact_bytes(fixture *f)
{
    static atomic_uint releases;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    mirror device = mirror_alloc(f, 3 * page);
    uint8_t *memory = fixture_bytes(f, 3 * page), *middle = memory + page;
    devbuf_buffer *first = register_host(f, middle, 80, 0, &releases), *overlapping = NULL;
    devbuf_buffer *second = register_host(f, middle + 80, 20, 0, &releases);
    MUST_GIVE(DEVBUF_ERR_EXISTS, devbuf_buffer_register_host(f->device, middle + 79, 2, 0, NULL, NULL, &overlapping));

    /* The core and the driver both meet a range that is only partly registered. */
    MUST(devbuf_buffer_write(device.buffer, 0, memory, device.size));
    memcpy(device.model, memory, device.size);
    strcpy(f->last_change, "a write from partly registered memory");
    mirror_verify(f, device);

    fixture_release(f, first);
    mirror_copy(f, device, 0, (mirror){.buffer = second, .model = middle + 80, .size = 20}, 0, 20);
    mirror_verify(f, device);
    fixture_release(f, second);
    EXPECT(releases == 2, "on_release ran %u times for two registrations", (unsigned)releases);
    register_host(f, memory, 3 * page, 0, NULL);
}

static void native_handles_follow_views(fixture *f)
{
    mirror m = mirror_alloc(f, SMALL_SIZE);
    if (!(f->info.abilities & DEVBUF_CAN_NATIVE)) {
        MUST_GIVE(DEVBUF_ERR_UNSUPPORTED,
                  devbuf_buffer_native(m.buffer, &(devbuf_native){.struct_size = sizeof(devbuf_native)}));
        check_skip("the device has no native handles");
    }
    devbuf_native whole = native_of(m.buffer), part = native_of(mirror_view(f, m, 1001, 100).buffer);
    devbuf_native other = native_of(fixture_buffer(f, f->device, 1));
    EXPECT(whole.kind == f->info.native_kind, "a handle has kind %u, its device %u", whole.kind, f->info.native_kind);
    EXPECT(part.handle + part.offset == whole.handle + whole.offset + 1001, "a view's handle ignores its offset");
    EXPECT(other.handle != whole.handle || other.offset != whole.offset, "two buffers have the same handle");
    if (!(f->info.abilities & DEVBUF_CAN_ADDRESS))
        return;
    EXPECT(part.handle == whole.handle + 1001, "a view's handle is not the address of its first byte");
    check_doing("using the buffer's native pointer");
    if (f->info.dlpack_device_type == DVB_DL_CPU)
        expect_same_bytes("looking through the native pointer", (void *)(uintptr_t)whole.handle, m.model, 0, m.size);
}

static void wrapped_memory_is_shared_and_not_freed(fixture *f)
{
    static atomic_uint releases;
    if (!(f->info.abilities & DEVBUF_CAN_WRAP) || !(f->info.abilities & DEVBUF_CAN_NATIVE))
        check_skip("the device cannot wrap native memory");
    mirror owner = mirror_alloc(f, SMALL_SIZE), wrapped = mirror_view(f, owner, 1024, 5000);
    devbuf_native native = native_of(wrapped.buffer);
    MUST(devbuf_buffer_wrap(f->device, &native, wrapped.size, fixture_count_release, &releases, &wrapped.buffer));
    fixture_hold(f, HELD_BUFFER, wrapped.buffer);
    mirror_verify(f, wrapped);
    mirror_write(f, wrapped, 3, 4001);
    fixture_release(f, wrapped.buffer);
    EXPECT(releases == 1, "on_release ran %u times", (unsigned)releases);

    mirror_alloc(f, SMALL_SIZE);
    strcpy(f->last_change, "writing through a wrapper and releasing it");
    mirror_verify(f, owner);
}

const check_case memory_cases[] = {
    {CHECK_CASE(allocations_are_aligned), .ways = WAY_BLOCKING},
    {CHECK_CASE(host_allocations_are_aligned), .ways = WAY_CALLBACKS},
    {CHECK_CASE(zero_bytes_succeed), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(bad_arguments_change_nothing), .ways = WAY_BLOCKING},
    {CHECK_CASE(host_pointer_shows_the_bytes), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(host_memory_carries_bytes), .ways = WAYS_OF_CORE},
    {CHECK_CASE(registered_memory_carries_bytes), .ways = WAYS_OF_CORE},
    {CHECK_CASE(read_only_pages_are_never_written), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(registration_covers_exact_bytes), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(native_handles_follow_views), .ways = WAY_THRESHOLDS_0},
    {CHECK_CASE(wrapped_memory_is_shared_and_not_freed), .ways = WAY_THRESHOLDS_0},
    {0},
};
