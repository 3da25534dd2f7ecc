/* Buffers as cl_mem: wrapping, sub-buffers, host pointers, and copies within one cl_mem. */
#include "runtime.h"

#include <sys/mman.h>

static bool is_zero_copy(const runtime *rt)
{
    return info_of(rt->device).abilities & DEVBUF_CAN_HOST_POINTER;
}

static void assert_mem_equals(const runtime *rt, cl_mem mem, size_t offset, const void *expected, size_t size)
{
    unsigned char *got = make_bytes(size, 99);
    assert_cl(clEnqueueReadBuffer(rt->queue, mem, CL_TRUE, offset, size, got, 0, NULL, NULL));
    assert_memory_equal(got, expected, size);
    free(got);
}

static void put_text(unsigned char *at, const char *text)
{
    while (*text)
        *at++ = (unsigned char)*text++;
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void a_view_is_its_parents_cl_mem_and_an_offset(void **state)
{
    const runtime *rt = *state;
    devbuf_buffer *buffer = make_buffer(rt->device, 4096, 1), *view = NULL, *inner = NULL;
    assert_ok(devbuf_buffer_view(buffer, 1001, 3000, &view));
    assert_ok(devbuf_buffer_view(view, 2, 5, &inner));
    assert_int_equal(native_of(buffer).offset, 0);
    assert_int_equal(native_of(inner).offset, 1003);
    assert_ptr_equal(mem_of(inner), mem_of(buffer));
    assert_ok(devbuf_buffer_write(inner, 0, "inner", 5));
    assert_mem_equals(rt, mem_of(buffer), 1003, "inner", 5);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(view);
    devbuf_buffer_release(inner);
}

static void a_host_pointer_and_the_cl_mem_are_the_same_bytes(void **state)
{
    const runtime *rt = *state;
    for (uint64_t size = 6; size < 2000; size += 131) {
        devbuf_buffer *buffer = make_buffer(rt->device, size, 1);
        unsigned char *host = devbuf_buffer_host_pointer(buffer);
        assert_int_equal(host != NULL, is_zero_copy(rt));
        if (host) {
            assert_int_equal((uintptr_t)host % 256, 0);
            put_text(host + size - 3, "cpu");
            assert_mem_equals(rt, mem_of(buffer), size - 3, "cpu", 3);
            assert_cl(clEnqueueWriteBuffer(rt->queue, mem_of(buffer), CL_TRUE, 0, 3, "dma", 0, NULL, NULL));
            assert_cl(clFinish(rt->queue)); /* on Intel's runtime, a blocking write returns before its bytes land */
            assert_memory_equal(host, "dma", 3);
        }
        devbuf_buffer_release(buffer);
    }
}

/* Intel's runtime misplaces a sub-buffer if its parent starts inside a block of shared memory, and not at its base. */
static void a_sub_buffer_of_any_allocation_is_at_its_origin(void **state)
{
    enum { COUNT = 32, ORIGIN = 512 };
    const runtime *rt = *state;
    devbuf_buffer *buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        buffers[i] = make_buffer(rt->device, 2 * ORIGIN + 100 * i, i);
        assert_int_equal(native_of(buffers[i]).offset, 0);
        cl_mem sub = make_sub_buffer(mem_of(buffers[i]), ORIGIN, 8);
        assert_cl(clEnqueueWriteBuffer(rt->queue, sub, CL_TRUE, 0, 3, "sub", 0, NULL, NULL));
        assert_cl(clFinish(rt->queue));
        assert_cl(clReleaseMemObject(sub));
        assert_buffer_equals(buffers[i], ORIGIN, "sub", 3);
    }
    for (size_t i = 0; i < COUNT; i++)
        devbuf_buffer_release(buffers[i]);
}

static void a_retained_cl_mem_keeps_its_bytes(void **state)
{
    const runtime *rt = *state;
    devbuf_buffer *buffer = make_buffer(rt->device, MIB, 1);
    cl_mem mem = mem_of(buffer);
    assert_cl(clRetainMemObject(mem));
    devbuf_buffer_release(buffer);

    buffer = make_buffer(rt->device, MIB, 2);
    unsigned char *expected = make_bytes(MIB, 1);
    assert_mem_equals(rt, mem, 0, expected, MIB);
    assert_cl(clReleaseMemObject(mem));
    free(expected);
    devbuf_buffer_release(buffer);
}

static void wrapped_memory_is_used_at_its_offset_and_never_freed(void **state)
{
    const runtime *rt = *state;
    cl_mem mem = make_mem(rt->context, 256, 1);
    devbuf_native native = native_of_mem(mem, 13);
    devbuf_buffer *buffer = NULL;
    int releases = 0;
    assert_ok(devbuf_buffer_wrap(rt->device, &native, 200, count_call, &releases, &buffer));
    assert_ptr_equal(mem_of(buffer), mem);
    assert_int_equal(native_of(buffer).offset, 13);

    assert_ok(devbuf_buffer_write(buffer, 1, "write", 5));
    assert_ok(devbuf_buffer_fill(buffer, 16, 16, "pattern!", 8));
    assert_ok(devbuf_buffer_fill(buffer, 35, 8, "fill", 4));
    assert_ok(devbuf_buffer_copy(buffer, 195, buffer, 1, 5));
    devbuf_buffer_release(buffer);
    assert_int_equal(releases, 1);

    unsigned char *expected = make_bytes(256, 1);
    put_text(expected + 13 + 1, "write");
    put_text(expected + 13 + 16, "pattern!pattern!");
    put_text(expected + 13 + 35, "fillfill");
    put_text(expected + 13 + 195, "write");
    assert_mem_equals(rt, mem, 0, expected, 256);
    free(expected);
    assert_cl(clReleaseMemObject(mem));
}

static void wrapping_refuses_what_a_driver_might_let_through(void **state)
{
    const runtime *rt = *state;
    cl_context other = make_context(1, &rt->id);
    cl_mem mine = make_mem(rt->context, 256, 1), foreign = make_mem(other, 256, 1);
    const struct {
        devbuf_native native;
        uint64_t size;
        devbuf_status status;
        const char *text;
    } cases[] = {
        {.native = native_of_mem(foreign, 0), .size = 256, .status = DEVBUF_ERR_INVALID, .text = "another context"},
        {.native = native_of_mem(NULL, 0), .size = 256, .status = DEVBUF_ERR_INVALID, .text = ""},
        {.native = native_of_mem(mine, 1), .size = 256, .status = DEVBUF_ERR_RANGE, .text = "outside a cl_mem of 256"},
        {.native = native_of_mem(mine, UINT64_MAX), .size = 2, .status = DEVBUF_ERR_RANGE, .text = ""},
    };
    int releases = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        devbuf_buffer *buffer = NULL;
        assert_fails(devbuf_buffer_wrap(rt->device, &cases[i].native, cases[i].size, count_call, &releases, &buffer),
                     cases[i].status, cases[i].text);
    }
    assert_int_equal(releases, 0);
    assert_cl(clReleaseMemObject(mine));
    assert_cl(clReleaseMemObject(foreign));
    assert_cl(clReleaseContext(other));
}

static void a_sub_buffer_may_not_be_copied_onto_its_own_bytes(void **state)
{
    const runtime *rt = *state;
    cl_mem parent = make_mem(rt->context, 1024, 1), child = make_sub_buffer(parent, 256, 256);
    devbuf_buffer *whole = wrap_mem(rt->device, parent, 0, 1024), *part = wrap_mem(rt->device, child, 0, 256);
    assert_fails(devbuf_buffer_copy(whole, 1, part, 0, 256), DEVBUF_ERR_INVALID, "overlap");
    assert_buffer_has_seed(whole, 1);

    unsigned char *before = make_bytes(1024, 1);
    assert_ok(devbuf_buffer_copy(whole, 0, part, 0, 256));
    assert_buffer_equals(whole, 0, before + 256, 256);
    free(before);
    devbuf_buffer_release(whole);
    devbuf_buffer_release(part);
    assert_cl(clReleaseMemObject(child));
    assert_cl(clReleaseMemObject(parent));
}

/* Copies rows inside one buffer, at once or on the queue, and compares all of it with the same done on the host. */
static void check_inner_rows(const runtime *rt, devbuf_queue *queue, uint64_t dst, uint64_t src, devbuf_rows rows)
{
    uint64_t dst_end = dst + (rows.count - 1) * rows.dst_pitch, src_end = src + (rows.count - 1) * rows.src_pitch;
    uint64_t size = (dst_end > src_end ? dst_end : src_end) + rows.width;
    cl_mem mem = make_mem(rt->context, size, size);
    devbuf_buffer *buffer = wrap_mem(rt->device, mem, 0, size);
    unsigned char *expected = make_bytes(size, size);
    for (uint64_t row = 0; row < rows.count; row++)
        memcpy(expected + dst + row * rows.dst_pitch, expected + src + row * rows.src_pitch, rows.width);

    if (queue) {
        assert_ok(devbuf_queue_copy_rows(queue, buffer, dst, buffer, src, &rows, NULL));
        assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    } else {
        assert_ok(devbuf_buffer_copy_rows(buffer, dst, buffer, src, &rows));
    }
    assert_buffer_equals(buffer, 0, expected, size);
    free(expected);
    devbuf_buffer_release(buffer);
    assert_cl(clReleaseMemObject(mem));
}

static void rows_of_any_pitches_move_inside_one_cl_mem(void **state)
{
    const runtime *rt = *state;
    devbuf_queue *queues[] = {NULL, make_queue(rt->device)};
    for (size_t i = 0; i < 2; i++) {
        check_inner_rows(rt, queues[i], 0, 1500 * KIB,
                         (devbuf_rows){.width = 1000,
                                       .count = 1500,
                                       .dst_pitch = 1001,
                                       .src_pitch = 1010}); /* more than fits the scratch buffer */
        check_inner_rows(rt, queues[i], MIB, 0,
                         (devbuf_rows){.width = 300 * KIB, .count = 3, .dst_pitch = 301 * KIB, .src_pitch = 302 * KIB});
        uint64_t seed = 7;
        for (int round = 0; round < 60; round++) {
            uint64_t width = 1 + random_below(&seed, 40), count = 1 + random_below(&seed, 9);
            uint64_t pitch = 2 * width + random_below(&seed, 9), start = random_below(&seed, 200);
            uint64_t after = start + (count - 1) * pitch + width + random_below(&seed, 2 * pitch);
            check_inner_rows(rt, queues[i], start + width, start,
                             (devbuf_rows){.width = width, .count = count, .dst_pitch = pitch, .src_pitch = pitch});
            check_inner_rows(rt, queues[i], start, after,
                             (devbuf_rows){.width = width, .count = count, .dst_pitch = pitch, .src_pitch = pitch});
            check_inner_rows(
                rt, queues[i], after, start,
                (devbuf_rows){.width = width, .count = count, .dst_pitch = width + round % 3, .src_pitch = pitch});
        }
    }
    devbuf_queue_release(queues[1]);
}

static void a_fill_keeps_to_its_range_at_every_alignment(void **state)
{
    const runtime *rt = *state;
    enum { SIZE = 2048 };
    const unsigned char pattern[] = {1, 2, 3, 4, 5, 6, 7, 8};
    cl_mem mem = make_mem(rt->context, SIZE, 1);
    devbuf_buffer *buffer = wrap_mem(rt->device, mem, 0, SIZE);
    for (size_t width = 1; width <= 8; width *= 2)
        for (size_t offset = width; offset <= 256; offset *= 2)
            for (size_t size = 3 * width; size <= 768; size *= 2) {
                unsigned char *expected = make_bytes(SIZE, offset + size);
                assert_ok(devbuf_buffer_write(buffer, 0, expected, SIZE));
                assert_ok(devbuf_buffer_fill(buffer, offset, size, pattern, width));
                for (size_t i = 0; i < size; i++)
                    expected[offset + i] = pattern[i % width];
                assert_buffer_equals(buffer, 0, expected, SIZE);
                free(expected);
            }
    devbuf_buffer_release(buffer);
    assert_cl(clReleaseMemObject(mem));
}

static void host_memory_has_a_cl_mem_only_where_kernels_can_share_it(void **state)
{
    const runtime *rt = *state;
    devbuf_buffer *host = NULL;
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_alloc_host(rt->device, 100, DEVBUF_HOST_MAPPED | DEVBUF_HOST_WRITE_COMBINED, &host));
    assert_int_equal(devbuf_buffer_host_flags(host) & ~DEVBUF_HOST_PINNED, is_zero_copy(rt) ? DEVBUF_HOST_MAPPED : 0);
    put_text(devbuf_buffer_host_pointer(host), "host");
    if (is_zero_copy(rt))
        assert_mem_equals(rt, mem_of(host), native_of(host).offset, "host", 4);
    else
        assert_fails(devbuf_buffer_native(host, &native), DEVBUF_ERR_UNSUPPORTED, "");
    devbuf_buffer_release(host);
}

static void read_only_pages_are_registered_at_any_address(void **state)
{
    const runtime *rt = *state;
    enum { SIZE = 65536 }; /* Intel's runtime keeps a copy of unaligned memory of 8 KiB or more */
    unsigned char *pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    random_fill(pages, SIZE, 1);
    assert_int_equal(mprotect(pages, SIZE, PROT_READ), 0);

    for (size_t offset = 0; offset < 2; offset++) {
        devbuf_buffer *host = NULL, *dst = make_buffer(rt->device, SIZE, 2);
        assert_ok(devbuf_buffer_register_host(rt->device, pages + offset, SIZE - offset,
                                              DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_MAPPED, NULL, NULL, &host));
        uint32_t mapped = is_zero_copy(rt) && offset == 0 ? DEVBUF_HOST_MAPPED : 0;
        assert_int_equal(devbuf_buffer_host_flags(host), DEVBUF_HOST_READ_ONLY | mapped);
        assert_ok(devbuf_buffer_copy(dst, 0, host, 0, SIZE - offset));
        assert_buffer_equals(dst, 0, pages + offset, SIZE - offset);
        devbuf_buffer_release(host);
        devbuf_buffer_release(dst);
    }
    munmap(pages, SIZE);
}

static void the_table_checks_a_program_that_calls_it_directly(void **state)
{
    const runtime *rt = *state;
    const devbuf_callbacks *table = devbuf_find_callbacks(rt->env, "opencl");
    devbuf_device *cpu = open_device(rt->env, "cpu");
    void *obj = table->create(rt->env);
    char got[4];
    assert_ok(table->free(obj));
    assert_fails(table->memcpy_device_to_cpu(obj, got, 0, 1), DEVBUF_ERR_RANGE, "outside");
    assert_fails(table->malloc(obj, cpu, 8), DEVBUF_ERR_INVALID, "not an OpenCL device");
    assert_fails(table->malloc(obj, rt->device, UINT64_MAX), DEVBUF_ERR_NO_MEMORY, "free of");
    for (int round = 0; round < 2; round++) {
        assert_ok(table->malloc(obj, rt->device, 8));
        assert_fails(table->malloc(obj, rt->device, 8), DEVBUF_ERR_INVALID, "already");
        assert_ok(table->memcpy_cpu_to_device(obj, "four", 4, 4));
        assert_ok(table->memcpy_cpu_to_device(obj, NULL, 8, 0));
        assert_fails(table->memcpy_cpu_to_device(obj, "five!", 4, 5), DEVBUF_ERR_RANGE, "outside");
        assert_fails(table->memcpy_cpu_to_device(obj, NULL, 0, 1), DEVBUF_ERR_INVALID, "NULL");
        assert_fails(table->memcpy_device_to_cpu(obj, got, UINT64_MAX, 2), DEVBUF_ERR_RANGE, "outside");
        assert_ok(table->memcpy_device_to_cpu(obj, got, 4, 4));
        assert_memory_equal(got, "four", 4);
        assert_ok(table->free(obj));
    }
    assert_ok(table->destroy(rt->env, obj));
    devbuf_device_release(cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_is_its_parents_cl_mem_and_an_offset),
        cmocka_unit_test(a_host_pointer_and_the_cl_mem_are_the_same_bytes),
        cmocka_unit_test(a_sub_buffer_of_any_allocation_is_at_its_origin),
        cmocka_unit_test(a_retained_cl_mem_keeps_its_bytes),
        cmocka_unit_test(wrapped_memory_is_used_at_its_offset_and_never_freed),
        cmocka_unit_test(wrapping_refuses_what_a_driver_might_let_through),
        cmocka_unit_test(a_sub_buffer_may_not_be_copied_onto_its_own_bytes),
        cmocka_unit_test(rows_of_any_pitches_move_inside_one_cl_mem),
        cmocka_unit_test(a_fill_keeps_to_its_range_at_every_alignment),
        cmocka_unit_test(host_memory_has_a_cl_mem_only_where_kernels_can_share_it),
        cmocka_unit_test(read_only_pages_are_registered_at_any_address),
        cmocka_unit_test(the_table_checks_a_program_that_calls_it_directly),
    };
    return cmocka_run_group_tests(tests, runtime_start, runtime_stop);
}
