/* Cases for reserved buffers, sleeping pools and the count of free memory. */
#include "cases.h"
#include "mirror.h"

enum { EDGE = 300 }; /* how many bytes are mirrored on each side of a page's edge */

/* Skips the case unless the device has ranges and room for that many pages. Gives the page size. */
static uint64_t require_pages(fixture *f, uint64_t count)
{
    if (!(f->info.abilities & DEVBUF_CAN_GROW))
        check_skip("the device has no address ranges");
    if (f->info.page_size < 2 * EDGE)
        check_skip("the device's pages are too small");
    fixture_require_room(f, count * f->info.page_size);
    return f->info.page_size;
}

static devbuf_buffer *reserve(fixture *f, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    MUST(devbuf_buffer_reserve(f->device, size, NULL, &buffer));
    return fixture_hold(f, HELD_BUFFER, buffer);
}

static void commit(fixture *f, devbuf_buffer *buffer, uint64_t offset, uint64_t size)
{
    check_doing("committing %" PRIu64 " bytes at offset %" PRIu64, size, offset);
    fixture_check_allocation(f, devbuf_buffer_commit(buffer, offset, size), size);
}

static mirror mirror_part(fixture *f, devbuf_buffer *buffer, uint64_t offset, uint64_t size)
{
    devbuf_buffer *view = NULL;
    MUST(devbuf_buffer_view(buffer, offset, size, &view));
    return mirror_of(f, fixture_hold(f, HELD_BUFFER, view));
}

static void reserved_buffer_grows_and_shrinks(fixture *f)
{
    const uint64_t page = require_pages(f, 4);
    devbuf_buffer *buffer = reserve(f, 64 * page);
    mirror edges[3];
    commit(f, buffer, 0, 1);
    for (size_t i = 0; i < CLI_COUNT(edges); i++) {
        commit(f, buffer, 0, (i + 1) * page + 1);
        edges[i] = mirror_part(f, buffer, (i + 1) * page - EDGE, 2 * EDGE);
    }
    mirror_copy(f, edges[0], 0, edges[2], 0, 2 * EDGE);
    mirror_fill(f, edges[1], 1, 2 * EDGE - 8, 8);
    for (size_t i = 0; i < CLI_COUNT(edges); i++)
        mirror_verify(f, edges[i]);

    MUST(devbuf_buffer_decommit(buffer, 2 * page, 62 * page));
    MUST_GIVE(DEVBUF_ERR_RANGE, devbuf_buffer_write(buffer, 2 * page - 1, "no", 2));
    commit(f, buffer, 3 * page, 1);
    const mirror again = mirror_part(f, buffer, 3 * page, EDGE);
    strcpy(f->last_change, "decommitting and committing other pages");
    mirror_verify(f, edges[0]);
    mirror_verify(f, again);
}

static void rows_cross_uncommitted_gaps(fixture *f)
{
    const uint64_t page = require_pages(f, 3);
    devbuf_buffer *buffer = reserve(f, 3 * page);
    commit(f, buffer, 0, 1);
    commit(f, buffer, 2 * page, 1);
    const mirror first = mirror_part(f, buffer, 0, EDGE), last = mirror_part(f, buffer, 2 * page, EDGE);
    const mirror gathered = mirror_alloc(f, 2 * EDGE);
    const devbuf_rows rows = {.width = EDGE, .count = 2, .dst_pitch = EDGE, .src_pitch = 2 * page};
    MUST(f->queue ? devbuf_queue_copy_rows(f->queue, gathered.buffer, 0, buffer, 0, &rows, NULL)
                  : devbuf_buffer_copy_rows(gathered.buffer, 0, buffer, 0, &rows));
    memcpy(gathered.model, first.model, EDGE);
    memcpy(gathered.model + EDGE, last.model, EDGE);
    strcpy(f->last_change, "copying two rows with an uncommitted page between them");
    mirror_verify(f, gathered);
}

static void decommit_waits_for_queued_work(fixture *f)
{
    const uint64_t page = require_pages(f, 2);
    devbuf_buffer *buffer = reserve(f, page);
    commit(f, buffer, 0, page);
    const mirror source = mirror_part(f, buffer, 0, EDGE), destination = mirror_alloc(f, EDGE);
    devbuf_condition *start = fixture_condition(f);
    MUST(devbuf_queue_after(f->queue, (devbuf_request){.condition = start, .value = 1}));
    mirror_copy(f, destination, 0, source, 0, EDGE);
    MUST(devbuf_buffer_decommit(buffer, 0, page));
    MUST(devbuf_condition_signal(start, 1));
    mirror_verify(f, destination);
}

static void pool_sleeps_and_wakes(fixture *f)
{
    const uint64_t page = require_pages(f, 4);
    devbuf_pool *pool = NULL;
    devbuf_buffer *blocks[3] = {0}, *backup = NULL;
    MUST(devbuf_pool_create(f->device, NULL, &pool));
    fixture_hold(f, HELD_POOL, pool);
    for (size_t i = 0; i < CLI_COUNT(blocks); i++) {
        const uint64_t size = i == 1 ? 2 * page : EDGE;
        fixture_check_allocation(f, devbuf_pool_alloc(pool, size, f->queue, &blocks[i]), size);
        fixture_hold(f, HELD_BUFFER, blocks[i]);
    }
    const mirror first = mirror_of(f, blocks[0]), last = mirror_of(f, blocks[2]);
    fixture_release(f, blocks[1]);
    mirror_fill(f, last, 0, EDGE / 2, 2);
    MUST(devbuf_buffer_alloc_host(f->device, 4 * page, 0, &backup));

    check_doing("putting a pool to sleep");
    const devbuf_status status = devbuf_pool_sleep(pool, fixture_hold(f, HELD_BUFFER, backup), DEVBUF_FOREVER);
    if (status == DEVBUF_ERR_UNSUPPORTED)
        check_skip("the pool could not reserve a range");
    check_status(status, DEVBUF_OK);
    EXPECT(fixture_counters(f->device).live_bytes == 0, "a sleeping pool still holds memory");
    MUST_GIVE(DEVBUF_ERR_UNAVAILABLE, devbuf_buffer_write(first.buffer, 0, "no", 2));
    MUST(devbuf_pool_wake(pool));
    strcpy(f->last_change, "a sleep and a wake");
    mirror_verify(f, first);
    mirror_verify(f, last);
}

/* Other programs may allocate at any time, so only the bounds can be checked. */
static void free_bytes_are_plausible(fixture *f)
{
    const uint64_t size = fixture_fit(f, DVB_MIB, 1), total = f->info.total_bytes;
    fixture_buffer(f, f->device, size);
    uint64_t free_bytes = 0;
    check_doing("counting the free memory");
    const devbuf_status status = devbuf_device_free_bytes(f->device, &free_bytes);
    if (status == DEVBUF_ERR_UNSUPPORTED)
        check_skip("the backend cannot tell how much memory is free");
    check_status(status, DEVBUF_OK);
    if (!total)
        check_skip("the device's total memory is unknown");
    EXPECT(free_bytes <= total - size,
           "%" PRIu64 " of %" PRIu64 " bytes are said to be free, with %" PRIu64 " allocated", free_bytes, total, size);
}

const check_case range_cases[] = {
    {CHECK_CASE(reserved_buffer_grows_and_shrinks), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(rows_cross_uncommitted_gaps), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(decommit_waits_for_queued_work), .ways = WAY_QUEUED},
    {CHECK_CASE(pool_sleeps_and_wakes), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(free_bytes_are_plausible), .ways = WAY_BLOCKING},
    {0},
};
