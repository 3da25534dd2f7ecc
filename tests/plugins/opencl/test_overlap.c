/* Transfers between two different handles of the same bytes: sub-buffers, their parents, and the host memory under a
 * CL_MEM_USE_HOST_PTR buffer. Those that overlap must be refused with no byte changed, and all others must work. */
#include "runtime.h"

enum { SIZE = 4096, STEP = 256, ROUNDS = 400 };

/* A buffer that reaches from `origin` to the end of the same SIZE bytes as the other aliases. */
typedef struct alias {
    devbuf_buffer *buffer;
    uint64_t origin;
} alias;

typedef struct row_copy {
    const alias *dst, *src;
    uint64_t dst_start, src_start; /* counted from the start of all SIZE bytes */
    devbuf_rows rows;
} row_copy;

static alias wrap_sub_buffer(const runtime *rt, cl_mem parent, uint64_t origin, uint64_t offset)
{
    cl_mem mem = make_sub_buffer(parent, origin, SIZE - origin);
    devbuf_buffer *buffer = wrap_mem(rt->device, mem, offset, SIZE - origin - offset);
    assert_cl(clReleaseMemObject(mem));
    return (alias){.buffer = buffer, .origin = origin + offset};
}

static cl_mem make_mem_on(const runtime *rt, void *memory, size_t size)
{
    cl_int code;
    cl_mem mem = clCreateBuffer(rt->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, memory, &code);
    assert_cl(code);
    return mem;
}

static row_copy random_copy(const alias *aliases, size_t count, uint64_t *seed)
{
    const uint64_t width = 1 + random_below(seed, 24);
    row_copy copy = {.rows = {.width = width, .count = 1 + random_below(seed, 6)}};
    copy.dst = &aliases[random_below(seed, count)];
    copy.src = &aliases[random_below(seed, count)];
    copy.dst_start = SIZE / 2 + random_below(seed, 200);
    copy.src_start = SIZE / 2 + random_below(seed, 200);
    copy.rows.dst_pitch = width + random_below(seed, 100);
    copy.rows.src_pitch = width + random_below(seed, 100);
    return copy;
}

/* The reference, which goes byte by byte. It applies the copy to `bytes`, or gives false if the two sides overlap. */
static bool apply_unless_overlapping(const row_copy *copy, unsigned char *bytes)
{
    const devbuf_rows *rows = &copy->rows;
    bool is_source[SIZE] = {false};
    for (uint64_t row = 0; row < rows->count; row++)
        memset(is_source + copy->src_start + row * rows->src_pitch, true, rows->width);
    for (uint64_t row = 0; row < rows->count; row++)
        if (memchr(is_source + copy->dst_start + row * rows->dst_pitch, true, rows->width))
            return false;
    for (uint64_t row = 0; row < rows->count; row++)
        memcpy(bytes + copy->dst_start + row * rows->dst_pitch, bytes + copy->src_start + row * rows->src_pitch,
               rows->width);
    return true;
}

static devbuf_status run_copy(const runtime *rt, const row_copy *copy, bool is_queued)
{
    devbuf_buffer *dst = copy->dst->buffer, *src = copy->src->buffer;
    const uint64_t dst_offset = copy->dst_start - copy->dst->origin, src_offset = copy->src_start - copy->src->origin;
    if (!is_queued)
        return devbuf_buffer_copy_rows(dst, dst_offset, src, src_offset, &copy->rows);
    devbuf_queue *queue = make_queue(rt->device);
    devbuf_status status = devbuf_queue_copy_rows(queue, dst, dst_offset, src, src_offset, &copy->rows, NULL);
    if (status == DEVBUF_OK)
        status = devbuf_queue_finish(queue, PATIENCE_NS);
    devbuf_queue_release(queue);
    return status;
}

/* The first alias has all SIZE bytes. Releases the aliases. */
static void check_random_copies(const runtime *rt, const alias *aliases, size_t count)
{
    uint64_t seed = 8;
    int refused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        unsigned char *expected = make_bytes(SIZE, round);
        assert_ok(devbuf_buffer_write(aliases[0].buffer, 0, expected, SIZE));
        const row_copy copy = random_copy(aliases, count, &seed);
        const bool is_allowed = apply_unless_overlapping(&copy, expected);
        assert_int_equal(run_copy(rt, &copy, round % 2), is_allowed ? DEVBUF_OK : DEVBUF_ERR_INVALID);
        assert_buffer_equals(aliases[0].buffer, 0, expected, SIZE);
        refused += !is_allowed;
        free(expected);
    }
    assert_in_range(refused, ROUNDS / 5, ROUNDS * 4 / 5);
    while (count--)
        devbuf_buffer_release(aliases[count].buffer);
}

static void rows_between_sub_buffers_and_their_parent_are_refused_only_if_they_overlap(void **state)
{
    const runtime *rt = *state;
    devbuf_buffer *parent = make_buffer(rt->device, SIZE, 1);
    const alias aliases[] = {{.buffer = parent},
                             wrap_sub_buffer(rt, mem_of(parent), STEP, 0),
                             wrap_sub_buffer(rt, mem_of(parent), 3 * STEP, 7)};
    check_random_copies(rt, aliases, 3);
}

static void rows_between_buffers_on_the_same_host_memory_are_refused_only_if_they_overlap(void **state)
{
    const runtime *rt = *state;
    if (!(info_of(rt->device).abilities & DEVBUF_CAN_HOST_POINTER))
        skip(); /* the driver need not keep such buffers equal */
    _Alignas(STEP) static unsigned char memory[SIZE];
    cl_mem whole = make_mem_on(rt, memory, SIZE), tail = make_mem_on(rt, memory + STEP, SIZE - STEP);
    devbuf_buffer *registered = NULL;
    assert_ok(devbuf_buffer_register_host(rt->device, memory, SIZE, 0, NULL, NULL, &registered));
    const alias aliases[] = {{.buffer = registered},
                             {.buffer = wrap_mem(rt->device, whole, 0, SIZE)},
                             {.buffer = wrap_mem(rt->device, tail, 5, SIZE - STEP - 5), .origin = STEP + 5},
                             wrap_sub_buffer(rt, whole, 2 * STEP, 0)};
    check_random_copies(rt, aliases, 4);
    assert_cl(clReleaseMemObject(whole));
    assert_cl(clReleaseMemObject(tail));
}

static void a_sub_buffer_on_a_second_device_of_the_context_is_refused_at_enqueue(void **state)
{
    const runtime *rt = *state;
    const devbuf_rows rows = {.width = 8, .count = 2, .dst_pitch = STEP, .src_pitch = STEP};
    runtime twin = *rt;
    assert_ok(devbuf_device_adopt(rt->env, device_under_test(), rt->context, rt->id, &twin.device));
    devbuf_queue *queue = make_queue(rt->device);
    devbuf_buffer *parent = make_buffer(rt->device, SIZE, 1);
    devbuf_buffer *part = wrap_sub_buffer(&twin, mem_of(parent), STEP, 0).buffer;
    assert_fails(devbuf_buffer_copy_rows(part, 0, parent, 0, &rows), DEVBUF_ERR_INVALID, "overlap");
    assert_fails(devbuf_queue_copy_rows(queue, part, 0, parent, 0, &rows, NULL), DEVBUF_ERR_INVALID, "overlap");
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_has_seed(parent, 1);
    devbuf_buffer_release(part);
    devbuf_buffer_release(parent);
    devbuf_queue_release(queue);
    devbuf_device_release(twin.device);
}

static void a_sub_buffer_is_filled_and_copied_to_other_memory_at_its_origin(void **state)
{
    const runtime *rt = *state;
    const devbuf_rows rows = {.width = 4, .count = 3, .dst_pitch = 5, .src_pitch = 6};
    devbuf_buffer *parent = make_buffer(rt->device, SIZE, 1), *other = make_buffer(rt->device, SIZE, 1);
    devbuf_buffer *part = wrap_sub_buffer(rt, mem_of(parent), STEP, 0).buffer;
    assert_ok(devbuf_buffer_fill(part, 0, 16, "abcdefgh", 8));
    assert_ok(devbuf_buffer_fill(other, 0, 16, ".", 1));
    assert_ok(devbuf_buffer_copy_rows(other, 0, part, 0, &rows));
    assert_buffer_equals(parent, STEP, "abcdefghabcdefgh", 16);
    assert_buffer_equals(other, 0, "abcd.ghab.efgh..", 16);
    devbuf_buffer_release(part);
    devbuf_buffer_release(parent);
    devbuf_buffer_release(other);
}

static void a_write_or_read_may_not_overlap_the_host_memory_under_a_cl_mem(void **state)
{
    const runtime *rt = *state;
    _Alignas(STEP) static unsigned char memory[SIZE];
    random_fill(memory, SIZE, 1);
    cl_mem mem = make_mem_on(rt, memory, SIZE);
    devbuf_buffer *buffer = wrap_mem(rt->device, mem, 0, SIZE);
    assert_fails(devbuf_buffer_write(buffer, 0, memory + 99, 100), DEVBUF_ERR_INVALID, "overlap");
    assert_fails(devbuf_buffer_read(memory, buffer, 99, 100), DEVBUF_ERR_INVALID, "overlap");

    /* A device with memory of its own needs this read in order to bring the host's bytes up to date. */
    const bool is_in_place = info_of(rt->device).abilities & DEVBUF_CAN_HOST_POINTER;
    assert_int_equal(devbuf_buffer_read(memory + 99, buffer, 99, 100), is_in_place ? DEVBUF_ERR_INVALID : DEVBUF_OK);
    assert_buffer_has_seed(buffer, 1);

    assert_ok(devbuf_buffer_write(buffer, 0, memory + 100, 100));
    assert_buffer_equals(buffer, 0, memory + 100, 100);
    devbuf_buffer_release(buffer);
    assert_cl(clReleaseMemObject(mem));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_between_sub_buffers_and_their_parent_are_refused_only_if_they_overlap),
        cmocka_unit_test(rows_between_buffers_on_the_same_host_memory_are_refused_only_if_they_overlap),
        cmocka_unit_test(a_sub_buffer_on_a_second_device_of_the_context_is_refused_at_enqueue),
        cmocka_unit_test(a_sub_buffer_is_filled_and_copied_to_other_memory_at_its_origin),
        cmocka_unit_test(a_write_or_read_may_not_overlap_the_host_memory_under_a_cl_mem),
    };
    return cmocka_run_group_tests(tests, runtime_start, runtime_stop);
}
