/* However many buffers or holes a device has, it leaves the process's mappings (vm.max_map_count) to the program. */
#include "harness/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

enum { COUNT = 1200, MAX_MAPPINGS = 100, PAGE = 64 << 10, RANGE_PAGES = 600, POISON_FREED = 0xFE };

static const char *const specs[] = {"cpu", "cpu?strict=on"};

/* Counts the mappings that hold at least one of these addresses. Others come and go, such as a sanitizer's own. */
static size_t count_mappings(const uintptr_t *addresses, size_t address_count)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    size_t count = 0;
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        const uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
        bool holds_one = false;
        for (size_t i = 0; i < address_count; i++)
            holds_one |= addresses[i] >= start && addresses[i] < end;
        count += holds_one;
    }
    fclose(maps);
    return count;
}

static void check_many_buffers(devbuf_device *device, uint64_t size, bool is_host)
{
    static devbuf_buffer *buffers[COUNT];
    uintptr_t kept[COUNT / 2];
    for (uint64_t i = 0; i < COUNT; i++) {
        assert_ok(is_host ? devbuf_buffer_alloc_host(device, size, 0, &buffers[i])
                          : devbuf_buffer_alloc(device, size, NULL, &buffers[i]));
        assert_ok(devbuf_buffer_write(buffers[i], 0, &i, sizeof i));
        assert_ok(devbuf_buffer_write(buffers[i], size - sizeof i, &i, sizeof i));
        kept[i / 2] = is_host ? (uintptr_t)devbuf_buffer_host_pointer(buffers[i]) : native_of(buffers[i]).handle;
        assert_int_equal(kept[i / 2] % (is_host ? 4096 : 256), 0);
    }
    for (size_t i = 0; i < COUNT; i += 2)
        devbuf_buffer_release(buffers[i]);
    const size_t mappings = count_mappings(kept, COUNT / 2);
    for (uint64_t i = 1; i < COUNT; i += 2) {
        assert_buffer_equals(buffers[i], 0, &i, sizeof i);
        assert_buffer_equals(buffers[i], size - sizeof i, &i, sizeof i);
        devbuf_buffer_release(buffers[i]);
    }
    assert_in_range(mappings, 1, MAX_MAPPINGS);
}

TEST(small_buffers_share_mappings)
{
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        check_many_buffers(a_device(specs[i]), 256, true);
        check_many_buffers(a_device(specs[i]), 5000, true);
        check_many_buffers(a_device(specs[i]), 130 * KIB, false);
    }
    check_many_buffers(a_device("cpu"), MIB + 8, true);
    check_many_buffers(a_device("cpu?capacity=2GiB"), MIB + 8, false);
}

TEST(freed_slots_of_a_strict_device_are_poisoned)
{
    devbuf_device *device = a_device("cpu?strict=on");
    devbuf_buffer *buffer = a_buffer(device, PAGE, 1);
    /* The slab stays mapped as the spare. */
    const unsigned char *bytes = (const unsigned char *)(uintptr_t)native_of(buffer).handle;
    release_now(buffer);
    assert_int_equal(bytes[0], POISON_FREED);
    assert_int_equal(bytes[PAGE - 1], POISON_FREED);
}

/* A range, and which of its pages are committed. Each of those starts with its own number. */
typedef struct range {
    const devbuf_callbacks *cpu;
    void *obj;
    unsigned char *bytes;
    bool is_committed[RANGE_PAGES];
} range;

static range reserve_range(const char *spec)
{
    range made = {.cpu = devbuf_find_callbacks(the.env, "cpu")};
    devbuf_memory_info info = {.struct_size = sizeof info};
    made.obj = made.cpu->create(the.env);
    assert_ok(made.cpu->ranges->reserve(made.obj, a_device(spec), (uint64_t)RANGE_PAGES * PAGE));
    assert_ok(made.cpu->memory->describe(made.obj, &info));
    made.bytes = (unsigned char *)(uintptr_t)info.native_handle;
    return made;
}

/* Commits or decommits up to `count` pages from `first`, for as long as they are in the same state. */
static void toggle(range *self, uint64_t first, uint64_t count)
{
    const bool commits = !self->is_committed[first];
    uint64_t end = first;
    for (; end < RANGE_PAGES && end < first + count && self->is_committed[end] != commits; end++)
        self->is_committed[end] = commits;
    const devbuf_range_ops *ops = self->cpu->ranges;
    assert_ok((commits ? ops->commit : ops->decommit)(self->obj, first * PAGE, (end - first) * PAGE));
    for (uint64_t page = first; commits && page < end; page++)
        memcpy(self->bytes + page * PAGE, &page, sizeof page);
}

/* Gives -1 where a read would fault. The kernel reads the byte, and reports that as an error. */
static int peek(const unsigned char *address)
{
    int ends[2];
    unsigned char byte = 0;
    assert_int_equal(pipe(ends), 0);
    const bool is_read = write(ends[1], address, 1) == 1 && read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return is_read ? byte : -1;
}

static bool is_resident(unsigned char *page)
{
    unsigned char state = 0;
    assert_int_equal(mincore(page, 1, &state), 0);
    return state & 1;
}

static void check_range(const range *self)
{
    uintptr_t pages[RANGE_PAGES];
    for (size_t page = 0; page < RANGE_PAGES; page++)
        pages[page] = (uintptr_t)self->bytes + page * PAGE;
    assert_in_range(count_mappings(pages, RANGE_PAGES), 1, 33);
    for (uint64_t page = 0; page < RANGE_PAGES; page++)
        if (self->is_committed[page])
            assert_memory_equal(self->bytes + page * PAGE, &page, sizeof page);
}

TEST(a_range_keeps_its_bytes_in_few_mappings_whatever_is_committed)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        range self = reserve_range(specs[seed % 2]);
        uint64_t random = seed;
        for (int step = 1; step <= 1500; step++) {
            toggle(&self, random_below(&random, RANGE_PAGES), 1 + random_below(&random, seed < 2 ? 2 : 20));
            if (step % 50 == 0)
                check_range(&self);
        }
        assert_ok(self.cpu->destroy(the.env, self.obj));
    }
}

TEST(runs_that_grow_together_become_one_mapping)
{
    range self = reserve_range("cpu");
    for (uint64_t page = 0; page + 2 < RANGE_PAGES; page += 3) {
        toggle(&self, page + 2, 1);
        toggle(&self, page, 2);
    }
    check_range(&self);
    assert_ok(self.cpu->destroy(the.env, self.obj));
}

TEST(every_hole_gives_its_memory_back_or_is_poisoned)
{
    for (size_t is_strict = 0; is_strict < 2; is_strict++) {
        range self = reserve_range(specs[is_strict]);
        toggle(&self, 0, RANGE_PAGES);
        for (uint64_t page = 1; page < RANGE_PAGES; page += 2)
            toggle(&self, page, 1);
        check_range(&self);
        assert_int_equal(peek(self.bytes + PAGE), -1);
        for (uint64_t page = 1; page < RANGE_PAGES; page += 2) {
            unsigned char *hole = self.bytes + page * PAGE;
            assert_true(is_strict ? peek(hole) == -1 || peek(hole) == POISON_FREED : !is_resident(hole));
        }
        for (uint64_t page = 0; page < RANGE_PAGES; page += 2)
            toggle(&self, page, 1);
        for (uint64_t page = 0; page < RANGE_PAGES; page++)
            assert_int_equal(peek(self.bytes + page * PAGE), -1);
        toggle(&self, 0, RANGE_PAGES);
        check_range(&self);
        assert_ok(self.cpu->destroy(the.env, self.obj));
    }
}
