/* How a batch is planned as a whole, and how few calls a backend then gets. */
#include "harness/fixture.h"
#include "transfer/batch.h"
#include "transfer/check.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct batch {
    devbuf_copy *copies;
    dvb_transfer *transfers;
    size_t copy_count, count; /* before and after merging */
} batch;

/* `count` copies of `rows.width` bytes, at the two pitches. */
static batch a_batch(devbuf_buffer *dst, devbuf_buffer *src, devbuf_rows rows)
{
    batch made = {.copies = (void *)some_bytes(rows.count * sizeof(devbuf_copy), 0),
                  .transfers = (void *)some_bytes(rows.count * sizeof(dvb_transfer), 0),
                  .copy_count = rows.count};
    for (size_t i = 0; i < rows.count; i++) {
        made.copies[i] = (devbuf_copy){.dst = dst,
                                       .dst_offset = i * rows.dst_pitch,
                                       .src = src,
                                       .src_offset = i * rows.src_pitch,
                                       .size = rows.width};
        assert_ok(dvb_check_copy(&made.copies[i], &made.transfers[made.count]));
        made.count = dvb_transfer_append(made.transfers, made.count, &made.transfers[made.count]);
    }
    return made;
}

static devbuf_rows spaced(uint64_t count, uint64_t width, uint64_t dst_pitch, uint64_t src_pitch)
{
    return (devbuf_rows){.width = width, .count = count, .dst_pitch = dst_pitch, .src_pitch = src_pitch};
}

/* Each chunk as its route, its number of transfers and its KiB. */
static const char *chunks_of(batch list)
{
    static const char *const names[] = {[DVB_ROUTE_NATIVE] = "native",
                                        [DVB_ROUTE_CPU] = "cpu",
                                        [DVB_ROUTE_COPIES] = "copies",
                                        [DVB_ROUTE_FILE] = "file",
                                        [DVB_ROUTE_STAGED] = "staged"};
    dvb_chunk_cursor cursor = {.next = list.transfers, .end = list.transfers + list.count};
    const char *text = "";
    for (dvb_chunk chunk; dvb_plan_next_chunk(&cursor, &chunk);)
        text = some_text("%s%s%s %zu %d", text, *text ? ", " : "", names[chunk.route.kind], chunk.count,
                         (int)(chunk.bytes / KIB));
    return text;
}

static devbuf_buffer *a_sparse_file(devbuf_device *device, uint64_t offset, uint64_t size, uint32_t flags)
{
    const int fd = a_descriptor(a_file("sparse", "", 0), O_RDWR);
    assert_int_equal(ftruncate(fd, (off_t)(offset + size)), 0);
    return a_file_buffer(device, fd, offset, size, flags);
}

TEST(threads_and_streaming_follow_the_total_and_not_the_piece)
{
    devbuf_device *cpu = a_device("cpu");
    devbuf_buffer *dst = a_blank_buffer(cpu, 32 * MIB), *src = a_blank_buffer(cpu, 32 * MIB);
    const batch blocks = a_batch(dst, src, spaced(4096, 4 * KIB, 8 * KIB, 8 * KIB));
    const dvb_batch_plan few = dvb_plan_batch(blocks.transfers, 1000), more = dvb_plan_batch(blocks.transfers, 1024),
                         all = dvb_plan_batch(blocks.transfers, 4096);
    assert_true(few.threads == 1 && !few.uses_streaming_stores);
    assert_true(more.threads == 2 && !more.uses_streaming_stores);
    assert_true(all.threads == 8 && all.uses_streaming_stores && !all.waits_for_disk);
    assert_int_equal(all.bytes, 16 * MIB);
}

TEST(small_transfers_share_a_chunk_and_large_ones_are_cut)
{
    devbuf_buffer *dst = a_blank_buffer(a_device("six"), 16 * MIB), *src = a_blank_buffer(a_device("six"), 16 * MIB);
    assert_string_equal(chunks_of(a_batch(dst, src, spaced(600, 4 * KIB, 8 * KIB, 8 * KIB))),
                        "staged 512 2048, staged 88 352");
    assert_string_equal(chunks_of(a_batch(dst, src, spaced(2, 3 * MIB, 4 * MIB, 4 * MIB))),
                        "staged 1 2048, staged 1 1024, staged 1 2048, staged 1 1024");
    assert_string_equal(chunks_of(a_batch(dst, a_host_buffer(the.device, 3 * MIB, 0), spaced(2, 3 * MIB, 4 * MIB, 0))),
                        "copies 1 3072, copies 1 3072");
}

TEST(host_pieces_are_gathered_only_if_that_saves_operations)
{
    devbuf_buffer *device = a_blank_buffer(a_device("six"), MIB), *host = a_host_buffer(the.device, MIB, 0);
    assert_string_equal(chunks_of(a_batch(device, host, spaced(16, KIB, KIB, 2 * KIB))), "staged 16 16");
    assert_string_equal(chunks_of(a_batch(host, device, spaced(16, KIB, 2 * KIB, KIB))), "staged 16 16");
    assert_string_equal(chunks_of(a_batch(device, host, spaced(15, KIB, KIB, 2 * KIB))), "copies 15 15");
    assert_string_equal(chunks_of(a_batch(device, host, spaced(16, KIB, 2 * KIB, KIB))), "copies 16 16");
    assert_string_equal(chunks_of(a_batch(device, host, spaced(16, 32 * KIB, 32 * KIB, 64 * KIB))), "copies 16 512");
}

TEST(evenly_spaced_reads_of_a_file_become_rows)
{
    const batch column = a_batch(a_blank_buffer(the.device, MIB), a_sparse_file(the.device, 0, 4 * MIB, 0),
                                 spaced(1000, 512, 512, 4096));
    assert_int_equal(column.count, 1);
    assert_true(column.transfers->rows == 1000 && column.transfers->src.pitch == 4096);
}

TEST(a_direct_file_is_cut_at_its_pages_and_gets_threads_that_wait)
{
    devbuf_device *six = a_device("six");
    const batch whole = a_batch(a_blank_buffer(six, 5 * MIB), a_sparse_file(six, 3 * KIB, 5 * MIB, DEVBUF_FILE_DIRECT),
                                spaced(1, 5 * MIB, 0, 0));
    if (!dvb_file_is_direct(whole.transfers->src.file))
        skip();
    assert_string_equal(chunks_of(whole), "staged 1 2045, staged 1 2048, staged 1 1027");
    assert_true(dvb_plan_batch(whole.transfers, 1).waits_for_disk);
}

/* With a false page size, the file system gets unaligned direct requests, and really refuses them. */
TEST(direct_io_that_is_refused_after_the_open_falls_back_to_the_page_cache)
{
    devbuf_buffer *buffer = a_sparse_file(the.device, 1, 9999, DEVBUF_FILE_WRITABLE | DEVBUF_FILE_DIRECT);
    dvb_file *file = buffer->memory->file;
    file->page_size = 1;
    assert_ok(devbuf_buffer_write(buffer, 0, some_bytes(9999, 1), 9999));
    if (!file->refuses_direct)
        skip();
    file->refuses_direct = false;
    assert_buffer_has_seed(buffer, 1);
    assert_true(file->refuses_direct);
}

static void run_batch(devbuf_device *device, batch list)
{
    devbuf_queue *queue = a_queue(device);
    assert_ok(devbuf_queue_copy_batch(queue, list.copies, list.copy_count, NULL));
    assert_finishes(queue);
}

TEST(a_thousand_pieces_that_are_neighbours_on_a_device_are_one_upload)
{
    mock *m = a_mock();
    m->streams.submit_batch = NULL;
    devbuf_device *device = a_device_of(m, "");
    devbuf_buffer *dst = a_blank_buffer(device, MIB);
    devbuf_buffer *sources[] = {
        a_host_buffer(device, MIB, 1), a_buffer(a_device("six"), MIB, 1),
        a_file_buffer(device, a_descriptor(a_file("f", some_bytes(MIB, 1), MIB), O_RDONLY), 0, MIB, 0)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        assert_ok(devbuf_buffer_fill(dst, 0, MIB, "", 1));
        run_batch(device, a_batch(dst, sources[i], spaced(1000, 100, 100, 1000)));
        assert_int_equal(mock_calls(m, MOCK_UPLOAD) + mock_calls(m, MOCK_SUBMIT), i + 1);
        assert_int_equal(counters_of(device).bytes_written, (i + 1) * 100000);
        assert_buffer_equals(dst, 99900, some_bytes(MIB, 1) + 999000, 100);
    }
}

static struct {
    const devbuf_callbacks *table;
    devbuf_status answer;
    size_t calls;
} batches;

static devbuf_status write_each(const devbuf_device *device, const devbuf_op *const *ops, size_t count)
{
    batches.calls++;
    if (batches.answer != DEVBUF_OK)
        return devbuf_backend_fail(device, batches.answer, "no batch today");
    for (size_t i = 0; i < count && batches.answer == DEVBUF_OK; i++)
        batches.answer =
            batches.table->memcpy_cpu_to_device(ops[i]->dst, ops[i]->host, ops[i]->dst_offset, ops[i]->size);
    return batches.answer;
}

TEST(scattered_pieces_are_one_call_of_run_batch_which_may_decline_or_fail)
{
    mock *m = a_mock();
    m->table.run_batch = write_each;
    batches.table = &m->table;
    devbuf_device *device = a_device_of(m, "");
    const devbuf_status answers[] = {DEVBUF_OK, DEVBUF_ERR_UNSUPPORTED, DEVBUF_ERR_DRIVER};
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        batches.answer = answers[i];
        devbuf_buffer *dst = a_blank_buffer(device, 20000);
        const batch pieces = a_batch(dst, a_buffer(a_device("six"), 10000, i), spaced(100, 100, 200, 100));
        devbuf_queue *queue = a_queue(device);
        assert_ok(devbuf_queue_copy_batch(queue, pieces.copies, pieces.copy_count, NULL));
        if (answers[i] == DEVBUF_ERR_DRIVER) {
            assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), answers[i], "batch of 100 copies: no batch today");
        } else {
            assert_finishes(queue);
            assert_buffer_equals(dst, 19800, some_bytes(10000, i) + 9900, 100);
        }
        assert_int_equal(batches.calls, i + 1);
    }
    assert_int_equal(counters_of(device).bytes_written, 20000);
}

TEST(a_large_batch_of_odd_pieces_is_exact_with_streaming_stores)
{
    devbuf_device *cpu = a_device("cpu");
    const uint64_t size = 20 * MIB, widths[] = {2047, 4099, 300 * KIB + 1};
    devbuf_buffer *src = a_buffer(cpu, size, 1);
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const devbuf_rows rows = spaced(size / (widths[i] + 7), widths[i], widths[i] + 7, widths[i] + 3);
        devbuf_buffer *dst = a_buffer(cpu, size, 2);
        unsigned char *expected = some_bytes(size, 2);
        const unsigned char *from = devbuf_buffer_host_pointer(src);
        for (uint64_t row = 0; row < rows.count; row++)
            memcpy(expected + row * rows.dst_pitch, from + row * rows.src_pitch, rows.width);
        run_batch(cpu, a_batch(dst, src, rows));
        assert_buffer_equals(dst, 0, expected, size);
    }
}
