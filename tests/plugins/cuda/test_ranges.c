/* Pools that grow in place, and the physical allocations under them. */
#include "fixture.h"

#include <devbuf/backend.h>

#define PAGE (2 * MIB)

static devbuf_buffer *take_filled_block(devbuf_pool *pool, uint64_t size, uint64_t seed)
{
    devbuf_buffer *block = take_block(pool, size, NULL);
    unsigned char *bytes = make_bytes(size, seed);
    assert_ok(devbuf_buffer_write(block, 0, bytes, size));
    free(bytes);
    return block;
}

static uint64_t reserved_bytes(devbuf_pool *pool)
{
    devbuf_pool_stats stats = stats_of(pool);
    if (has_controls())
        assert_int_equal(stats.reserved_bytes, fake_cuda_count().device_bytes);
    return stats.reserved_bytes;
}

static void a_pool_grows_in_place_and_trims_pages_from_its_middle(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = NULL;
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    devbuf_buffer *first = take_filled_block(pool, 3 * MIB, 1), *middle = take_filled_block(pool, 10 * MIB, 2);
    devbuf_buffer *last = take_filled_block(pool, 3 * MIB, 3);
    assert_int_equal(address_of(middle), address_of(first) + 3 * MIB);
    assert_int_equal(address_of(last), address_of(middle) + 10 * MIB);
    assert_int_equal(reserved_bytes(pool), 16 * MIB);

    /* A runtime's own growing pool is like this one: its blocks span mappings in a range as large as the GPU. */
    devbuf_buffer *wrapped = NULL;
    assert_ok(wrap(device, address_of(middle), 10 * MIB, &wrapped));
    assert_buffer_has_seed(wrapped, 2);
    devbuf_buffer_release(wrapped);

    devbuf_buffer_release(middle);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(reserved_bytes(pool), 8 * MIB);
    middle = take_filled_block(pool, 10 * MIB, 4);
    assert_buffer_has_seed(first, 1);
    assert_buffer_has_seed(middle, 4);
    assert_buffer_has_seed(last, 3);
    devbuf_buffer_release(first);
    devbuf_buffer_release(middle);
    devbuf_buffer_release(last);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(reserved_bytes(pool), 0);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static void a_pool_uses_slabs_on_a_gpu_without_virtual_memory(void **state)
{
    (void)state;
    if (has_controls())
        simulate(no_virtual_memory, true);
    spy_hide_attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = NULL;
    assert_false(info_of(device).abilities & DEVBUF_CAN_GROW);
    assert_ok(devbuf_pool_create(device, NULL, &pool));
    devbuf_buffer *block = take_filled_block(pool, 3 * MIB, 1);
    assert_buffer_has_seed(block, 1);
    assert_true(reserved_bytes(pool) >= 3 * MIB);
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static void growth_that_cannot_fit_takes_no_memory(void **state)
{
    (void)state;
    if (has_controls())
        simulate(total_bytes, 32 * MIB);
    else if (gpu_attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED))
        skip();
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = make_pool(device, 0);
    devbuf_buffer *other = NULL, *block = NULL;
    const uint64_t size = info_of(device).total_bytes / 8 * 5;
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &other));
    assert_fails(devbuf_buffer_alloc(device, size, NULL, &block), DEVBUF_ERR_NO_MEMORY,
                 has_controls() ? "12.0 MiB free of 32.0 MiB (CUDA_ERROR_OUT_OF_MEMORY)" : " free of ");
    spy_reset();
    assert_fails(devbuf_pool_alloc(pool, size, NULL, &block), DEVBUF_ERR_NO_MEMORY, " free of ");
    assert_int_equal(spy_calls("cuMemCreate"), 0);
    assert_in_range(spy_calls(NULL), 1, 60);
    if (has_controls())
        assert_int_equal(fake_cuda_count().device_bytes, 20 * MIB);
    devbuf_buffer_release(other);
    devbuf_buffer_release(take_block(pool, size, NULL));
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static void growing_by_a_gibibyte_takes_few_calls(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = make_pool(device, 0);
    spy_reset();
    devbuf_buffer *block = take_block(pool, GIB, NULL);
    assert_in_range(spy_calls("cuMemCreate"), 1, 33);
    assert_int_equal(spy_calls("cuMemSetAccess"), 1);
    assert_in_range(spy_calls(NULL), 1, 80);
    assert_ok(devbuf_buffer_write(block, 32 * MIB - 3, "across", 6));
    assert_buffer_equals(block, 32 * MIB - 3, "across", 6);
    devbuf_buffer_release(block);
    assert_ok(devbuf_pool_trim(pool, 0));
    assert_int_equal(reserved_bytes(pool), 0);
    assert_int_equal(spy_calls("cuMemRelease"), spy_calls("cuMemCreate"));
    devbuf_pool_release(pool);
    devbuf_device_release(device);
}

static bool pool_memory_takes_rdma(void)
{
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_pool *pool = make_pool(device, 0);
    devbuf_buffer *block = take_block(pool, 4096, NULL);
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE;
    unsigned is_capable = 0;
    void *value = &is_capable;
    assert_int_equal(spy_calls("cuMemAlloc"), 0);
    assert_cu(cuPointerGetAttributes(1, &name, &value, address_of(block)));
    devbuf_buffer_release(block);
    devbuf_pool_release(pool);
    devbuf_device_release(device);
    leave_runtime(0);
    return is_capable;
}

static void pool_memory_takes_rdma_where_the_gpu_does(void **state)
{
    (void)state;
    assert_int_equal(pool_memory_takes_rdma(),
                     gpu_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
    if (has_controls()) {
        simulate(no_rdma, true);
        assert_false(pool_memory_takes_rdma());
    }
}

/* A range that the test drives through the plugin's table. */
typedef struct raw_range {
    devbuf_device *device;
    const devbuf_callbacks *table;
    void *obj;
} raw_range;

static raw_range reserve_range(uint64_t pages)
{
    raw_range range = {.device = open_cuda("cuda:0")};
    range.table = devbuf_find_callbacks(devbuf_device_env(range.device), "cuda");
    range.obj = range.table->create(devbuf_device_env(range.device));
    assert_ok(range.table->ranges->reserve(range.obj, range.device, pages * PAGE));
    return range;
}

static devbuf_status commit(const raw_range *range, uint64_t first_page, uint64_t pages)
{
    return range->table->ranges->commit(range->obj, first_page * PAGE, pages * PAGE);
}

static devbuf_status decommit(const raw_range *range, uint64_t first_page, uint64_t pages)
{
    return range->table->ranges->decommit(range->obj, first_page * PAGE, pages * PAGE);
}

static void free_range(const raw_range *range)
{
    assert_ok(range->table->destroy(devbuf_device_env(range->device), range->obj));
    devbuf_device_release(range->device);
}

static void mark_page(const raw_range *range, uint64_t page, uint64_t mark)
{
    assert_ok(range->table->memcpy_cpu_to_device(range->obj, &mark, page * PAGE, sizeof mark));
}

static uint64_t mark_of(const raw_range *range, uint64_t page)
{
    uint64_t mark = 0;
    assert_ok(range->table->memcpy_device_to_cpu(range->obj, &mark, page * PAGE, sizeof mark));
    return mark;
}

static void a_mapping_stays_until_its_last_page_is_decommitted(void **state)
{
    (void)state;
    raw_range range = reserve_range(17);
    assert_ok(commit(&range, 0, 17));
    assert_int_equal(spy_calls("cuMemCreate"), 2);
    assert_fails(commit(&range, 3, 1), DEVBUF_ERR_INVALID, "already committed");
    assert_fails(commit(&range, 17, 1), DEVBUF_ERR_RANGE, "outside");
    mark_page(&range, 7, 77);
    assert_ok(decommit(&range, 0, 7));
    assert_ok(decommit(&range, 8, 8));
    assert_ok(commit(&range, 2, 2));
    assert_ok(decommit(&range, 2, 2));
    assert_int_equal(spy_calls("cuMemCreate"), 2);
    assert_int_equal(spy_calls("cuMemUnmap"), 0);
    assert_int_equal(mark_of(&range, 7), 77);
    assert_ok(decommit(&range, 7, 1));
    assert_int_equal(spy_calls("cuMemRelease"), 1);
    free_range(&range);
}

static void a_commit_that_fails_at_any_call_changes_nothing(void **state)
{
    (void)state;
    static const char *const functions[] = {"cuMemCreate", "cuMemMap", "cuMemSetAccess"};
    raw_range range = reserve_range(40);
    /* Pages 18 and 19 keep a mapping in the middle of the commit under test. */
    assert_ok(commit(&range, 18, 3));
    assert_ok(decommit(&range, 18, 3));
    assert_ok(commit(&range, 18, 3));
    assert_ok(decommit(&range, 20, 1));
    assert_ok(decommit(&range, 18, 1));
    mark_page(&range, 19, 19);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        for (unsigned nth = 1;; nth++) {
            spy_reset();
            spy_fail(functions[i], nth, CUDA_ERROR_OUT_OF_MEMORY);
            devbuf_status status = commit(&range, 0, 19);
            if (spy_fail(NULL, 0, CUDA_SUCCESS)) {
                assert_int_equal(status, DEVBUF_OK);
                assert_true(nth > 1);
                break;
            }
            assert_int_equal(status, DEVBUF_ERR_NO_MEMORY);
            assert_int_equal(spy_calls("cuMemRelease"), spy_calls("cuMemCreate") - (i == 0));
            if (i == 0)
                assert_int_equal(spy_calls("cuMemMap"), 0);
        }
        mark_page(&range, 0, 1);
        mark_page(&range, 18, 1);
        assert_ok(decommit(&range, 0, 19));
    }
    assert_int_equal(mark_of(&range, 19), 19);
    free_range(&range);
}

static void a_mapping_that_the_driver_does_not_remove_is_used_again(void **state)
{
    (void)state;
    raw_range range = reserve_range(4);
    assert_ok(commit(&range, 0, 4));
    spy_fail("cuMemUnmap", 1, CUDA_ERROR_OPERATING_SYSTEM);
    assert_ok(decommit(&range, 0, 4));
    assert_ok(commit(&range, 0, 4));
    assert_int_equal(spy_calls("cuMemCreate"), 3);
    for (uint64_t page = 0; page < 4; page++) {
        mark_page(&range, page, page);
        assert_int_equal(mark_of(&range, page), page);
    }
    free_range(&range);
}

static void random_commits_and_decommits_keep_each_pages_bytes(void **state)
{
    (void)state;
    enum { PAGES = 96 };
    uint64_t marks[PAGES] = {0}, seed = 14; /* a mark of 0 means that the page is not committed */
    raw_range range = reserve_range(PAGES);
    for (uint64_t round = 1; round <= 300; round++) {
        const uint64_t first = random_below(&seed, PAGES), longest = 1 + random_below(&seed, 40);
        const bool was_committed = marks[first] != 0;
        uint64_t end = first;
        while (end < PAGES && end - first < longest && (marks[end] != 0) == was_committed)
            end++;
        for (uint64_t page = first; was_committed && page < end; page++)
            assert_int_equal(mark_of(&range, page), marks[page]);
        assert_ok((was_committed ? decommit : commit)(&range, first, end - first));
        for (uint64_t page = first; page < end; page++) {
            marks[page] = was_committed ? 0 : round * PAGES + page;
            if (marks[page])
                mark_page(&range, page, marks[page]);
        }
    }
    for (uint64_t page = 0; page < PAGES; page++)
        if (marks[page])
            assert_ok(decommit(&range, page, 1));
    assert_int_equal(spy_calls("cuMemRelease"), spy_calls("cuMemCreate"));
    free_range(&range);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(a_pool_grows_in_place_and_trims_pages_from_its_middle),
        cuda_test(a_pool_uses_slabs_on_a_gpu_without_virtual_memory),
        cuda_test(growth_that_cannot_fit_takes_no_memory),
        cuda_test(growing_by_a_gibibyte_takes_few_calls),
        cuda_test(pool_memory_takes_rdma_where_the_gpu_does),
        cuda_test(a_mapping_stays_until_its_last_page_is_decommitted),
        cuda_test(a_commit_that_fails_at_any_call_changes_nothing),
        cuda_test(a_mapping_that_the_driver_does_not_remove_is_used_again),
        cuda_test(random_commits_and_decommits_keep_each_pages_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
