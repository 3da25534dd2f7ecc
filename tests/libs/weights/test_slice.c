/* File buffers of tensors, and slices. Runs once for each backend. */
#include "checks.h"

static const sample model[] = {
    {.name = "cube", .dtype = "F16", .ggml_type = 1, .rank = 3, .shape = {5, 7, 33}, .bytes = 2310, .seed = 1},
    {.name = "blocks", .dtype = "Q4_0", .ggml_type = 2, .rank = 2, .shape = {6, 128}, .bytes = 432, .seed = 2},
    {.name = "none", .dtype = "F32", .ggml_type = 0, .rank = 2, .shape = {4, 0}, .bytes = 0, .seed = 3},
};

/* Copies a slice through a queue, and compares it with one that is picked out of the tensor block by block. */
static void check_slice(devbuf_weights *weights, devbuf_queue *queue, size_t index, uint64_t block_length,
                        uint32_t axis, uint64_t start, uint64_t count)
{
    const sample *tensor = &model[index];
    uint64_t elements = 1, inner = 1, size = 0;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        elements *= tensor->shape[i];
        inner *= i > axis ? tensor->shape[i] : 1;
    }
    const uint64_t block_bytes = tensor->bytes * block_length / elements;
    unsigned char *bytes = make_bytes(tensor->bytes, tensor->seed);
    for (uint64_t element = 0; element < elements; element += block_length) {
        const uint64_t entry = element / inner % tensor->shape[axis];
        if (entry >= start && entry < start + count) {
            memmove(bytes + size, bytes + element / block_length * block_bytes, block_bytes);
            size += block_bytes;
        }
    }

    uint64_t offset = 0;
    devbuf_rows rows;
    devbuf_buffer *in_file = NULL, *slice = make_buffer(devbuf_queue_device(queue), size, 0);
    assert_ok(devbuf_weights_slice(weights, index, axis, start, count, &offset, &rows));
    assert_int_equal(rows.width * rows.count, size);
    assert_ok(devbuf_weights_file_buffer(weights, devbuf_queue_device(queue), index, start % 2 ? DEVBUF_FILE_DIRECT : 0,
                                         &in_file));
    assert_ok(devbuf_queue_copy_rows(queue, slice, 0, in_file, offset, &rows, NULL));
    devbuf_buffer_release(in_file);
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    assert_buffer_equals(slice, 0, bytes, size);
    devbuf_buffer_release(slice);
    free(bytes);
}

static void a_slice_of_any_dimension_has_its_elements(void **state)
{
    (void)state;
    write_gguf("m", model, COUNT(model), (gguf_form){0});
    devbuf_weights *weights = open_weights("m");
    devbuf_device *device = open_test_device();
    devbuf_queue *queue = make_queue(device);
    for (uint32_t axis = 0; axis < 3; axis++)
        for (uint64_t start = 0; start < 5; start++)
            for (uint64_t count = 0; start + count <= model[0].shape[axis]; count += 1 + count / 2)
                check_slice(weights, queue, 0, 1, axis, start, count);
    check_slice(weights, queue, 1, 32, 0, 1, 3);
    check_slice(weights, queue, 1, 32, 1, 32, 64);
    check_slice(weights, queue, 1, 32, 1, 0, 128);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
}

static void a_slice_may_not_cut_a_block_or_a_byte_or_leave_its_dimension(void **state)
{
    (void)state;
    uint64_t offset = 0;
    devbuf_rows rows;
    write_gguf("m", model, COUNT(model), (gguf_form){0});
    devbuf_weights *weights = open_weights("m");
    assert_fails(devbuf_weights_slice(weights, 1, 1, 16, 32, &offset, &rows), DEVBUF_ERR_INVALID, "cut a block");
    assert_fails(devbuf_weights_slice(weights, 1, 1, 32, 48, &offset, &rows), DEVBUF_ERR_INVALID, "cut a block");
    assert_fails(devbuf_weights_slice(weights, 0, 3, 0, 1, &offset, &rows), DEVBUF_ERR_INVALID, "no dimension 3");
    assert_fails(devbuf_weights_slice(weights, 0, 0, 2, UINT64_MAX, &offset, &rows), DEVBUF_ERR_RANGE, "which has 5");
    assert_fails(devbuf_weights_slice(weights, 3, 0, 0, 1, &offset, &rows), DEVBUF_ERR_NOT_FOUND, "no tensor 3");
    assert_ok(devbuf_weights_slice(weights, 2, 0, 1, 2, &offset, &rows));
    assert_int_equal(rows.width * rows.count, 0);
    devbuf_weights_release(weights);

    write_safetensors("m", &(sample){.name = "nibbles", .dtype = "F4", .rank = 2, .shape = {6, 3}, .bytes = 9}, 1);
    weights = open_weights("m");
    assert_fails(devbuf_weights_slice(weights, 0, 0, 1, 2, &offset, &rows), DEVBUF_ERR_INVALID, "cut a byte");
    assert_fails(devbuf_weights_slice(weights, 0, 1, 0, 2, &offset, &rows), DEVBUF_ERR_INVALID, "cut a byte");
    assert_ok(devbuf_weights_slice(weights, 0, 0, 2, 4, &offset, &rows));
    assert_true(offset == 3 && rows.width == 6 && rows.count == 1);
    assert_ok(devbuf_weights_slice(weights, 0, 1, 0, 3, &offset, &rows));
    assert_true(offset == 0 && rows.width == 9 && rows.count == 1);
    devbuf_weights_release(weights);
}

static void file_buffers_share_descriptors_are_read_only_and_outlive_the_model(void **state)
{
    (void)state;
    enum { TENSORS = 200 };
    sample *tensors = make_samples(TENSORS, 12);
    write_safetensors("m", tensors, TENSORS);
    free(tensors);
    devbuf_device *device = open_test_device();
    const int before = count_open_files();
    devbuf_weights *weights = open_weights("m");
    devbuf_buffer *buffers[TENSORS];
    assert_fails(devbuf_weights_file_buffer(weights, device, 0, DEVBUF_FILE_WRITABLE, buffers), DEVBUF_ERR_INVALID,
                 "flags");
    for (size_t i = 0; i < TENSORS; i++)
        assert_ok(devbuf_weights_file_buffer(weights, device, i, 0, &buffers[i]));
    assert_in_range(count_open_files() - before, 2, 3);
    devbuf_weights_release(weights);
    for (size_t i = 0; i < TENSORS; i++)
        assert_buffer_has_seed(buffers[i], i);
    assert_fails(devbuf_buffer_write(buffers[0], 0, "x", 1), DEVBUF_ERR_DENIED, "");
    release_all(buffers, TENSORS);
    assert_int_equal(count_open_files(), before);
    devbuf_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_slice_of_any_dimension_has_its_elements),
        scratch_test(a_slice_may_not_cut_a_block_or_a_byte_or_leave_its_dimension),
        scratch_test(file_buffers_share_descriptors_are_read_only_and_outlive_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
