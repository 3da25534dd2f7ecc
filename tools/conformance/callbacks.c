/* Cases for the parts of the callbacks' contract that the core's calls do not show. */
#include "cases.h"
#include "mirror.h"

#include <sys/mman.h>
#include <unistd.h>

#define UNCHECKED_RANGES "the callbacks do not check ranges, which is allowed: the core does"

static void object_is_used_again(fixture *f)
{
    fixture_require_room(f, SMALL_SIZE);
    void *unused = f->table->create(f->env);
    EXPECT(unused, "create returned NULL");
    MUST(f->table->destroy(f->env, unused));

    static const uint64_t sizes[] = {SMALL_SIZE, 1, 4096};
    mirror m = {.object = fixture_object(f, 100)};
    for (size_t i = 0; i < CLI_COUNT(sizes); i++) {
        MUST(f->table->free(m.object));
        check_doing("malloc of %" PRIu64 " bytes, after a free of the same object", sizes[i]);
        check_status(f->table->malloc(m.object, f->device, sizes[i]), DEVBUF_OK);
        mirror_verify(f, mirror_at(f, m, 0, sizes[i]));
    }
}

/* The low 32 bits of these sizes are small, so a backend that keeps only those succeeds. */
static void impossible_allocation_fails(fixture *f)
{
    static const uint64_t sizes[] = {(UINT64_C(1) << 60) + 4096, (UINT64_C(1) << 63) + 4096};
    mirror m = {.object = fixture_object(f, 1)};
    MUST(f->table->free(m.object));
    for (size_t i = 0; i < CLI_COUNT(sizes); i++) {
        check_doing("malloc of %" PRIu64 " bytes", sizes[i]);
        EXPECT(f->table->malloc(m.object, f->device, sizes[i]) != DEVBUF_OK,
               "malloc of %s (%" PRIu64 " bytes) succeeded: an error is swallowed, or the size is cut to 32 bits",
               devbuf_size_format(sizes[i]).text, sizes[i]);
    }
    uint64_t size = fixture_fit(f, SMALL_SIZE, 1);
    check_doing("malloc of %" PRIu64 " bytes, after one that failed", size);
    check_status(f->table->malloc(m.object, f->device, size), DEVBUF_OK);
    mirror_verify(f, mirror_at(f, m, 0, size));
}

/* The core never passes a bad range, so a backend may refuse one or not check at all. It may not leave the copy undone
 * and return OK. The range here is one byte too long, which lands harmlessly in the padding of any allocator. */
static void bad_range_is_not_swallowed(fixture *f)
{
    enum { SIZE = 1001, TAIL = 8, START = SIZE - TAIL + 1 };
    mirror m = mirror_alloc(f, SIZE);
    uint8_t sent[TAIL], got[TAIL];
    for (size_t i = 0; i < TAIL; i++)
        sent[i] = (uint8_t)(i < TAIL - 1 ? ~m.model[START + i] : 0x5a);

    check_doing("writing and reading one byte past an object's end");
    bool wrote = f->table->memcpy_cpu_to_device(m.object, sent, START, TAIL) == DEVBUF_OK;
    if (wrote)
        memcpy(m.model + START, sent, TAIL - 1);
    snprintf(f->last_change, sizeof f->last_change, "a write past the end that gave %s", wrote ? "OK" : "an error");
    mirror_verify(f, m);

    memset(got, ~m.model[START], TAIL);
    got[TAIL - 1] = 0;
    bool read = f->table->memcpy_device_to_cpu(m.object, got, START, TAIL) == DEVBUF_OK;
    if (read)
        expect_same_bytes("a read past the end that gave OK", got, m.model + START, START, TAIL - 1);
    EXPECT(!wrote || !read || got[TAIL - 1] == sent[TAIL - 1], "copies past the end are cut short, and give OK");
    if (wrote || read)
        check_skip(UNCHECKED_RANGES);
}

/* The host's bytes start or end at an inaccessible page, and the source is read-only. */
static void copies_stay_inside_host_memory(fixture *f)
{
    enum { SIZE = 1003 };
    mirror m = mirror_alloc(f, SIZE);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED, "out of host memory");
    uint8_t *usable = pages + page, *places[] = {usable, usable + page - SIZE};

    for (size_t i = 0; i < CLI_COUNT(places); i++) {
        mprotect(usable, page, PROT_READ | PROT_WRITE);
        check_doing("reading %d bytes into host memory beside an inaccessible page", SIZE);
        check_status(f->table->memcpy_device_to_cpu(m.object, places[i], 0, SIZE), DEVBUF_OK);
        expect_same_bytes("reading into host memory beside an inaccessible page", places[i], m.model, 0, SIZE);

        fixture_randomize(f, m.model, SIZE);
        memcpy(places[i], m.model, SIZE);
        mprotect(usable, page, PROT_READ);
        check_doing("writing %d bytes from read-only host memory beside an inaccessible page", SIZE);
        check_status(f->table->memcpy_cpu_to_device(m.object, places[i], 0, SIZE), DEVBUF_OK);
        mirror_verify(f, m);
    }
    munmap(pages, 3 * page);
}

static void commit(fixture *f, void *object, uint64_t first_page, uint64_t pages)
{
    uint64_t page = f->info.page_size;
    check_doing("committing %" PRIu64 " pages from page %" PRIu64, pages, first_page);
    fixture_check_allocation(f, f->table->ranges->commit(object, first_page * page, pages * page), pages * page);
}

static void range_grows_and_shrinks(fixture *f)
{
    if (!(f->info.abilities & DEVBUF_CAN_GROW))
        check_skip("the device has no address ranges");
    uint64_t page = f->info.page_size, half = page < 8 * DVB_KIB ? page / 2 : 4 * DVB_KIB;
    mirror range = {.object = fixture_object(f, 1)};
    MUST(f->table->free(range.object));
    MUST(f->table->ranges->reserve(range.object, f->device, 64 * page));

    commit(f, range.object, 0, 1);
    mirror start = mirror_at(f, range, 0, half);
    commit(f, range.object, 1, 2);
    commit(f, range.object, 63, 1);
    mirror across_commits = mirror_at(f, range, page - half, 2 * half),
           end = mirror_at(f, range, 64 * page - half, half);

    /* Part of an earlier commit goes, and comes back. */
    MUST(f->table->ranges->decommit(range.object, 2 * page, page));
    commit(f, range.object, 2, 1);
    mirror again = mirror_at(f, range, 2 * page, half);
    strcpy(f->last_change, "committing and decommitting other pages");
    const mirror kept[] = {start, across_commits, end, again};
    for (size_t i = 0; i < CLI_COUNT(kept); i++)
        mirror_verify(f, kept[i]);
}

const check_case callback_cases[] = {
    {CHECK_CASE(object_is_used_again), .ways = WAY_CALLBACKS},
    {CHECK_CASE(impossible_allocation_fails), .ways = WAY_CALLBACKS},
    {CHECK_CASE(bad_range_is_not_swallowed), .ways = WAY_CALLBACKS, .skip_on_crash = UNCHECKED_RANGES},
    {CHECK_CASE(copies_stay_inside_host_memory), .ways = WAY_CALLBACKS},
    {CHECK_CASE(range_grows_and_shrinks), .ways = WAY_CALLBACKS},
    {0},
};
