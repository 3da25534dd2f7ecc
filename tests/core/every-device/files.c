/* File buffers and batches, beside a model of their bytes. */
#include "harness/model.h"

#include <fcntl.h>
#include <unistd.h>

static const uint32_t FILE_MODES[] = {DEVBUF_FILE_WRITABLE, DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT};

/* The buffer starts at `offset` of a new file, none of which is in the page cache. */
static modelled a_modelled_file(uint64_t offset, uint64_t size, uint32_t flags, uint64_t seed)
{
    const int fd = a_descriptor(a_file(some_text("file%d", (int)seed), "", 0), O_RDWR);
    unsigned char *bytes = some_bytes(size, seed);
    assert_int_equal(pwrite(fd, bytes, size, (off_t)offset), size);
    evict_file(fd);
    return (modelled){.buffer = a_file_buffer(the.device, fd, offset, size, flags), .bytes = bytes};
}

TEST(random_operations_on_files_match_a_model)
{
    for (size_t i = 0; i < COUNT_OF(FILE_MODES); i++) {
        const modelled subjects[] = {
            a_modelled_file(0, 70001, FILE_MODES[i], 10 + i), a_modelled_file(11392, 50000, FILE_MODES[i], 20 + i),
            model_of(a_buffer(the.device, 60000, 3), 3), model_of(a_host_buffer(the.device, 40000, 4), 4)};
        devbuf_queue *queues[] = {a_queue(the.device), a_queue(the.device)};
        assert_ok(take_random_walk(&(random_walk){.subjects = subjects,
                                                  .subject_count = COUNT_OF(subjects),
                                                  .queues = queues,
                                                  .queue_count = COUNT_OF(queues),
                                                  .seed = i,
                                                  .steps = 300}));
        for (size_t k = 0; k < COUNT_OF(subjects); k++)
            assert_matches(subjects[k]);
    }
}

TEST(large_transfers_reach_any_offset_of_a_file)
{
    const uint64_t size = 5 * MIB + 4104;
    for (size_t i = 0; i < COUNT_OF(FILE_MODES); i++) {
        devbuf_queue *queue = i ? a_queue(the.device) : NULL;
        const modelled in = a_modelled_file(11392, size, FILE_MODES[i], 10 + i);
        const modelled out = a_modelled_file(4095, size + 9, FILE_MODES[i], 20 + i);
        const modelled memory = model_of(a_buffer(the.device, size, 3), 3);
        assert_ok(model_copy(queue, memory, 0, in, 0, size));
        assert_ok(model_copy(queue, out, 2, memory, 0, size));
        assert_ok(model_fill(queue, in, 3, size - 8, "12345678", 8));
        assert_ok(model_copy(queue, out, 5, in, 1, 3 * MIB));
        const devbuf_rows column = {.width = 500, .count = 5000, .dst_pitch = 500, .src_pitch = 1001};
        assert_ok(model_copy_rows(queue, memory, 7, out, 100, column));
        if (queue)
            assert_finishes(queue);
        assert_matches(in);
        assert_matches(out);
        assert_matches(memory);
    }
}

/* Fills `dst` from left to right, in runs that have one source and one style of spacing. */
static size_t plan_random_batch(devbuf_rows_copy *copies, size_t room, modelled dst, const modelled *sources,
                                size_t source_count, uint64_t *seed)
{
    static const uint64_t max_widths[] = {8, 300, 5000};
    const uint64_t size = devbuf_buffer_size(dst.buffer);
    uint64_t to = 0, from = 0;
    size_t count = 0;
    while (count < room) {
        const modelled src = sources[random_below(seed, source_count)];
        const uint64_t max_width = max_widths[random_below(seed, COUNT_OF(max_widths))];
        const uint64_t dst_gap = random_below(seed, 2) * 9, has_rows = random_below(seed, 3) == 0;
        const bool src_is_scattered = random_below(seed, 2);
        for (uint64_t left = 1 + random_below(seed, 40); left > 0 && count < room; left--) {
            devbuf_rows rows = {.width = random_below(seed, max_width), .count = has_rows ? random_below(seed, 5) : 1};
            rows.dst_pitch = rows.width + dst_gap;
            rows.src_pitch = rows.width + random_below(seed, 2) * 100;
            if (to + rows.count * rows.dst_pitch > size)
                return count;
            if (src_is_scattered || from + rows.count * rows.src_pitch > size)
                from = random_below(seed, size - rows.count * rows.src_pitch);
            for (uint64_t row = 0; row < rows.count; row++)
                memcpy(dst.bytes + to + row * rows.dst_pitch, src.bytes + from + row * rows.src_pitch, rows.width);
            copies[count++] = (devbuf_rows_copy){
                .dst = dst.buffer, .dst_offset = to, .src = src.buffer, .src_offset = from, .rows = rows};
            to += rows.count * rows.dst_pitch;
            from += rows.count * rows.src_pitch;
        }
    }
    return count;
}

TEST(random_batches_between_any_places_match_a_model)
{
    enum { MAX_COPIES = 400 };
    const uint64_t size = 400 * KIB;
    const modelled places[] = {
        model_of(a_buffer(the.device, size, 1), 1),      model_of(a_buffer(the.device, size, 2), 2),
        model_of(a_host_buffer(the.device, size, 3), 3), model_of(a_buffer(a_device("six"), size, 4), 4),
        a_modelled_file(1, size, FILE_MODES[0], 5),      a_modelled_file(0, size, FILE_MODES[1], 6)};
    devbuf_rows_copy *copies = (void *)some_bytes(MAX_COPIES * sizeof *copies, 0);
    devbuf_queue *queue = a_queue(the.device);
    uint64_t seed = 1;
    for (size_t round = 0; round < 2 * COUNT_OF(places); round++) {
        modelled sources[COUNT_OF(places) - 1];
        for (size_t i = 0; i < COUNT_OF(sources); i++)
            sources[i] = places[(round + 1 + i) % COUNT_OF(places)];
        const modelled dst = places[round % COUNT_OF(places)];
        const size_t count = plan_random_batch(copies, MAX_COPIES, dst, sources, COUNT_OF(sources), &seed);
        assert_ok(devbuf_queue_copy_rows_batch(queue, copies, count, NULL));
    }
    assert_finishes(queue);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_matches(places[i]);
}

TEST(a_rows_batch_with_one_bad_entry_copies_nothing)
{
    devbuf_buffer *dst = a_buffer(the.device, 100, 1), *src = a_buffer(the.device, 100, 2);
    devbuf_queue *queue = a_queue(the.device);
    const devbuf_rows rows = {.width = 10, .count = 3, .dst_pitch = 20, .src_pitch = 10};
    const devbuf_rows_copy copies[] = {{.dst = dst, .src = src, .rows = rows},
                                       {.dst = dst, .dst_offset = 51, .src = src, .rows = rows}};
    assert_fails(devbuf_queue_copy_rows_batch(queue, copies, 2, NULL), DEVBUF_ERR_RANGE, "copy 1 of the batch");
    assert_fails(devbuf_queue_copy_rows_batch(queue, NULL, 2, NULL), DEVBUF_ERR_INVALID, "copies");
    assert_ok(devbuf_queue_copy_rows_batch(queue, NULL, 0, NULL));
    assert_finishes(queue);
    assert_buffer_has_seed(dst, 1);
}

TEST(queued_work_keeps_a_file_buffer_alive)
{
    const modelled file = a_modelled_file(5, 1000, FILE_MODES[0], 1);
    devbuf_buffer *dst = a_blank_buffer(the.device, 1000);
    devbuf_queue *queue = a_queue(the.device);
    devbuf_condition *hold = stall(queue);
    const devbuf_rows_copy copy = {
        .dst = dst, .src = file.buffer, .rows = {.width = 500, .count = 2, .dst_pitch = 500, .src_pitch = 500}};
    assert_ok(devbuf_queue_copy_rows_batch(queue, &copy, 1, NULL));
    release_now(file.buffer);
    unstall(hold);
    assert_finishes(queue);
    assert_buffer_has_seed(dst, 1);
}
