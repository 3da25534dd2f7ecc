/* Pinned and pageable host memory. */
#include "fixture.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

static devbuf_buffer *register_bytes(devbuf_device *device, void *memory, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_register_host(device, memory, size, flags, NULL, NULL, &buffer));
    return buffer;
}

/* Up and down, blocking and queued. */
static void assert_transfers_work(devbuf_device *device, unsigned char *host, uint64_t size)
{
    devbuf_buffer *buffer = make_buffer(device, size, 0);
    devbuf_queue *queue = make_queue(device);
    unsigned char *expected = make_bytes(size, 1);
    random_fill(host, size, 1);
    assert_ok(devbuf_buffer_write(buffer, 0, host, size));
    memset(host, 0, size);
    assert_ok(devbuf_queue_read(queue, host, buffer, 0, size, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_memory_equal(host, expected, size);

    random_fill(host, size, 2);
    random_fill(expected, size, 2);
    assert_ok(devbuf_queue_write(queue, buffer, 0, host, size, NULL));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    memset(host, 0, size);
    assert_ok(devbuf_buffer_read(host, buffer, 0, size));
    assert_memory_equal(host, expected, size);
    free(expected);
    devbuf_queue_release(queue);
    devbuf_buffer_release(buffer);
}

static void pageable_transfers_are_finished_when_they_return(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    unsigned char *host = make_bytes(20 * MIB + 1, 0);
    assert_transfers_work(device, host, 1);
    assert_transfers_work(device, host, 64 * KIB);
    assert_transfers_work(device, host, 20 * MIB + 1);
    free(host);
    devbuf_device_release(device);
}

static void only_large_pageable_transfers_are_staged(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = make_buffer(device, 4 * KIB, 0), *pinned = make_pinned(device, 32 * MIB, 1), *large = NULL;
    assert_ok(devbuf_buffer_alloc(device, 32 * MIB, NULL, &large));
    assert_ok(devbuf_buffer_write(large, 0, devbuf_buffer_host_pointer(pinned), 32 * MIB));
    assert_int_equal(counters_of(device).staging_bytes, 0);
    assert_buffer_has_seed(large, 1);
    assert_in_range(counters_of(device).staging_bytes, 1, 64 * MIB);
    devbuf_buffer_release(large);
    devbuf_buffer_release(pinned);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

static void partly_registered_memory_is_copied_whole(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    unsigned char *pages = aligned_alloc(PAGE, 3 * PAGE);
    devbuf_buffer *middle = register_bytes(device, pages + PAGE, PAGE, 0);
    assert_true(devbuf_buffer_host_flags(middle) & DEVBUF_HOST_PINNED);
    assert_transfers_work(device, pages, 3 * PAGE);
    assert_transfers_work(device, pages + PAGE + 1, PAGE + 7);
    devbuf_buffer_release(middle);
    devbuf_device_release(device);
    free(pages);
}

static void the_runtimes_own_registrations_are_respected(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *refused = NULL;
    unsigned char *pages = aligned_alloc(PAGE, 5 * PAGE);
    void *allocated = NULL;
    assert_cu(cuMemHostAlloc(&allocated, PAGE, 0));
    assert_cu(cuMemHostRegister(pages + 1001, 2 * PAGE, 0));
    assert_fails(devbuf_buffer_register_host(device, pages, 2000, 0, NULL, NULL, &refused), DEVBUF_ERR_EXISTS,
                 "already pinned");
    assert_fails(devbuf_buffer_register_host(device, allocated, PAGE, 0, NULL, NULL, &refused), DEVBUF_ERR_EXISTS,
                 "already pinned");
    assert_transfers_work(device, pages, 5 * PAGE);
    assert_transfers_work(device, pages + 1001, 4 * PAGE);
    devbuf_device_release(device);
    assert_cu(cuMemHostUnregister(pages + 1001));
    assert_cu(cuMemFreeHost(allocated));
    leave_runtime(0);
    free(pages);
}

static void neighbours_in_one_page_register_and_unregister_in_either_order(void **state)
{
    (void)state;
    devbuf_device *device = open_cuda("cuda:0");
    unsigned char *page = aligned_alloc(PAGE, PAGE);
    for (int first = 0; first < 2; first++) {
        devbuf_buffer *parts[] = {register_bytes(device, page, 80, 0), register_bytes(device, page + 80, 20, 0)};
        assert_true(devbuf_buffer_host_flags(parts[0]) & devbuf_buffer_host_flags(parts[1]) & DEVBUF_HOST_PINNED);
        assert_transfers_work(device, page, 100);
        devbuf_buffer_release(parts[first]);
        assert_transfers_work(device, page, 100);
        devbuf_buffer_release(parts[!first]);
    }
    devbuf_device_release(device);
    free(page);
}

static void assert_device_reaches(devbuf_buffer *mapped)
{
    uint32_t word = 0;
    assert_true(devbuf_buffer_host_flags(mapped) & DEVBUF_HOST_MAPPED);
    assert_cu(cuMemsetD32Async(address_of(mapped) + 8, 0xfeedbeef, 1, NULL));
    assert_cu(cuStreamSynchronize(NULL));
    memcpy(&word, (char *)devbuf_buffer_host_pointer(mapped) + 8, sizeof word);
    assert_int_equal(word, 0xfeedbeef);
    devbuf_buffer_release(mapped);
}

static void mapped_memory_has_the_address_that_the_device_uses(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = NULL;
    unsigned char *page = aligned_alloc(PAGE, PAGE);
    assert_device_reaches(register_bytes(device, page + 16, 100, DEVBUF_HOST_MAPPED));
    assert_ok(devbuf_buffer_alloc_host(device, 100, DEVBUF_HOST_MAPPED, &buffer));
    assert_device_reaches(buffer);

    uint32_t flags = DEVBUF_HOST_MAPPED | DEVBUF_HOST_WRITE_COMBINED | DEVBUF_HOST_PORTABLE;
    assert_ok(devbuf_buffer_alloc_host(device, 100, flags, &buffer));
    assert_int_equal(devbuf_buffer_host_flags(buffer), flags | DEVBUF_HOST_PINNED);
    assert_device_reaches(buffer);
    devbuf_device_release(device);
    leave_runtime(0);
    free(page);
}

static void a_mapping_that_the_device_lacks_is_not_reported(void **state)
{
    (void)state;
    if (has_controls())
        simulate(no_host_mapping, true);
    else
        spy_fail("cuMemHostGetDevicePointer", 1, CUDA_ERROR_INVALID_VALUE);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = NULL;
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_alloc_host(device, 100, DEVBUF_HOST_MAPPED, &buffer));
    assert_int_equal(devbuf_buffer_host_flags(buffer), DEVBUF_HOST_PINNED);
    assert_fails(devbuf_buffer_native(buffer, &native), DEVBUF_ERR_UNSUPPORTED, "");
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

/* Gives the flags that were granted. */
static uint32_t upload_read_only_pages(void)
{
    devbuf_device *device = open_cuda("cuda:0");
    void *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    random_fill(pages, 2 * PAGE, 4);
    assert_int_equal(mprotect(pages, 2 * PAGE, PROT_READ), 0);
    devbuf_buffer *host = register_bytes(device, pages, 2 * PAGE, DEVBUF_HOST_READ_ONLY);
    devbuf_buffer *buffer = make_buffer(device, 2 * PAGE, 0);
    uint32_t granted = devbuf_buffer_host_flags(host);
    assert_ok(devbuf_buffer_copy(buffer, 0, host, 0, 2 * PAGE));
    assert_buffer_has_seed(buffer, 4);
    assert_fails(devbuf_buffer_copy(host, 0, buffer, 0, 1), DEVBUF_ERR_DENIED, "");
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(host);
    devbuf_device_release(device);
    munmap(pages, 2 * PAGE);
    return granted;
}

static void read_only_pages_are_pinned_where_they_can_be_and_copied_anyway(void **state)
{
    (void)state;
    bool can_pin = gpu_attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
    assert_int_equal(upload_read_only_pages(), DEVBUF_HOST_READ_ONLY | (can_pin ? DEVBUF_HOST_PINNED : 0));
    spy_hide_attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
    assert_int_equal(upload_read_only_pages(), DEVBUF_HOST_READ_ONLY);
    spy_hide_attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
    assert_int_equal(upload_read_only_pages(), DEVBUF_HOST_READ_ONLY);
}

/* Only the simulator knows the total. */
static void assert_pinned_bytes(uint64_t expected)
{
    if (has_controls())
        assert_int_equal(fake_cuda_count().pinned_bytes, expected);
}

static void note_unregistrations(void *out)
{
    *(uint64_t *)out = spy_calls("cuMemHostUnregister");
}

static void exact_bytes_are_pinned_and_unpinned_before_the_owner_hears(void **state)
{
    (void)state;
    static char host[1000];
    uint64_t unregistrations_at_release = 0, size = 129 * MIB + 512 * KIB;
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_register_host(device, host + 3, 99, 0, note_unregistrations, &unregistrations_at_release,
                                          &buffer));
    assert_pinned_bytes(99);
    devbuf_buffer_release(buffer);
    assert_int_equal(unregistrations_at_release, 1);
    assert_pinned_bytes(0);

    assert_ok(devbuf_buffer_alloc_host(device, size, 0, &buffer));
    assert_pinned_bytes(size);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cuda_test(pageable_transfers_are_finished_when_they_return),
        cuda_test(only_large_pageable_transfers_are_staged),
        cuda_test(partly_registered_memory_is_copied_whole),
        cuda_test(the_runtimes_own_registrations_are_respected),
        cuda_test(neighbours_in_one_page_register_and_unregister_in_either_order),
        cuda_test(mapped_memory_has_the_address_that_the_device_uses),
        cuda_test(a_mapping_that_the_device_lacks_is_not_reported),
        cuda_test(read_only_pages_are_pinned_where_they_can_be_and_copied_anyway),
        cuda_test(exact_bytes_are_pinned_and_unpinned_before_the_owner_hears),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
