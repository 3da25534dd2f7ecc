/* Sizes and offsets that do not fit in 32 bits, with little real memory. */
#include "harness/model.h"
#include "support/six.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define TAIL (64 * KIB)
#define HUGE_SIZE (4 * GIB + TAIL)

/* A backend that stores nothing. Byte N of each object is byte N % PERIOD of `stripes`, and an upload of anything
 * else fails. The period is prime, so an offset that is cut short or off by a chunk gives other bytes. */
enum { PERIOD = 65521 };
static unsigned char stripes[PERIOD];
static _Atomic uint64_t uploaded_bytes;

static devbuf_status stripes_malloc(void *obj, const devbuf_device *device, uint64_t size)
{
    return obj && device && size ? DEVBUF_OK : DEVBUF_ERR_INVALID;
}

static uint64_t piece_at(uint64_t offset, uint64_t size)
{
    return size < PERIOD - offset % PERIOD ? size : PERIOD - offset % PERIOD;
}

static devbuf_status stripes_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    (void)obj;
    for (uint64_t done = 0, piece = 0; done < size; done += piece) {
        piece = piece_at(offset + done, size - done);
        REQUIRE(memcmp((const char *)src + done, stripes + (offset + done) % PERIOD, piece) == 0);
    }
    uploaded_bytes += size;
    return DEVBUF_OK;
}

static devbuf_status stripes_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    (void)obj;
    for (uint64_t done = 0, piece = 0; done < size; done += piece) {
        piece = piece_at(offset + done, size - done);
        memcpy((char *)dst + done, stripes + (offset + done) % PERIOD, piece);
    }
    return DEVBUF_OK;
}

static devbuf_buffer *a_striped_buffer(void)
{
    devbuf_callbacks table = six_callbacks();
    table.malloc = stripes_malloc;
    table.memcpy_cpu_to_device = stripes_upload;
    table.memcpy_device_to_cpu = stripes_download;
    if (!devbuf_find_callbacks(the.env, "stripes"))
        assert_ok(devbuf_install(the.env, "stripes", &table));
    uploaded_bytes = 0;
    return a_blank_buffer(a_device("stripes"), HUGE_SIZE + PERIOD);
}

TEST(a_staged_copy_moves_more_than_4_gib)
{
    random_fill(stripes, PERIOD, 1);
    devbuf_buffer *src = a_striped_buffer(), *dst = a_striped_buffer();
    devbuf_queue *queue = a_queue(devbuf_buffer_device(dst));
    assert_ok(devbuf_queue_copy(queue, dst, PERIOD, src, 0, HUGE_SIZE, NULL));
    assert_ok(devbuf_queue_finish(queue, DEVBUF_FOREVER));
    assert_int_equal(uploaded_bytes, HUGE_SIZE);
    assert_int_equal(counters_of(devbuf_buffer_device(src)).bytes_read, HUGE_SIZE);
    assert_in_range(staging_of(src) + staging_of(dst), 1, STAGING_LIMIT - 1);
}

TEST(a_fill_by_uploads_covers_more_than_4_gib)
{
    memset(stripes, 'f', PERIOD);
    assert_ok(devbuf_buffer_fill(a_striped_buffer(), 1, HUGE_SIZE, "ffff", 4));
    assert_int_equal(uploaded_bytes, HUGE_SIZE);
}

static int a_sparse_file(uint64_t size)
{
    int fd = memfd_create("sparse", 0);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    return fd;
}

TEST(a_load_reads_more_than_4_gib_and_from_past_it)
{
    int fd = a_sparse_file(HUGE_SIZE + 8);
    assert_int_equal(pwrite(fd, "12345678", 8, HUGE_SIZE), 8);
    memset(stripes, 0, PERIOD);
    devbuf_file_range ranges[] = {{a_striped_buffer(), 0, fd, 0, HUGE_SIZE},
                                  {a_blank_buffer(the.device, 8), 0, fd, HUGE_SIZE, 8}};
    assert_ok(devbuf_load(ranges, COUNT_OF(ranges), NULL));
    close(fd);
    assert_int_equal(uploaded_bytes, HUGE_SIZE);
    assert_in_range(staging_of(ranges[0].dst), 1, STAGING_LIMIT - 1);
    assert_buffer_equals(ranges[1].dst, 0, "12345678", 8);
}

static unsigned char *map(void *where, uint64_t size, int flags, int fd)
{
    void *pages = mmap(where, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    assert_true(pages != MAP_FAILED);
    return pages;
}

TEST(one_write_moves_more_than_4_gib)
{
    /* Up to their tails, the source is the zero page and the destination is one tile, mapped again and again. */
    const uint64_t tile = 16 * MIB;
    unsigned char *src = map(NULL, HUGE_SIZE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    unsigned char *dst = map(NULL, HUGE_SIZE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    madvise(src, HUGE_SIZE, MADV_HUGEPAGE);
    int fd = a_sparse_file(tile);
    for (uint64_t offset = 0; offset < 4 * GIB; offset += tile)
        map(dst + offset, tile, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd);
    close(fd);
    memset(dst, 'x', tile);
    random_fill(src + 4 * GIB, TAIL, 1);

    devbuf_buffer *buffer = NULL;
    devbuf_native native = {sizeof native, DEVBUF_NATIVE_POINTER, (uintptr_t)dst};
    assert_ok(devbuf_buffer_wrap(a_device("cpu"), &native, HUGE_SIZE, NULL, NULL, &buffer));
    assert_ok(devbuf_buffer_write(keep(KEPT_BUFFER, buffer), 0, src, HUGE_SIZE));
    assert_buffer_is_all(a_view(buffer, 4 * GIB - tile, tile), 0);
    assert_buffer_has_seed(a_view(buffer, 4 * GIB, TAIL), 1);
    munmap(src, HUGE_SIZE);
    munmap(dst, HUGE_SIZE);
}

static void work_past_4_gib(devbuf_device *device, devbuf_queue *queue, devbuf_buffer *huge)
{
    modelled head = model_of(a_view(huge, 0, TAIL), 1), tail = model_of(a_view(huge, 4 * GIB, TAIL), 2);
    modelled small = model_of(a_buffer(device, TAIL, 3), 3);
    assert_ok(devbuf_buffer_write(huge, 0, head.bytes, TAIL));
    assert_ok(devbuf_buffer_write(huge, 4 * GIB, tail.bytes, TAIL));
    assert_ok(model_fill(queue, tail, 8, 800, "12345678", 8));
    assert_ok(model_copy(queue, tail, 1001, head, 1001, 1000));
    assert_ok(model_copy(queue, small, 0, tail, 500, 2000));
    devbuf_rows rows = {100, 2, 4 * GIB + 5000, 100};
    assert_ok(queue ? devbuf_queue_copy_rows(queue, huge, 0, small.buffer, 0, &rows, NULL)
                    : devbuf_buffer_copy_rows(huge, 0, small.buffer, 0, &rows));
    memcpy(head.bytes, small.bytes, 100);
    memcpy(tail.bytes + 5000, small.bytes + 100, 100);
    if (queue)
        assert_finishes(queue);
    assert_matches(head);
    assert_matches(tail);
    assert_matches(small);
}

TEST(offsets_and_pitches_reach_past_4_gib)
{
    mock *roomy = a_mock();
    roomy->capacity = 8 * GIB;
    devbuf_device *devices[] = {a_device("six"), a_device("cpu?capacity=8GiB&zero_copy=off"), a_device_of(roomy, "")};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        devbuf_buffer *huge = a_blank_buffer(devices[i], HUGE_SIZE);
        work_past_4_gib(devices[i], NULL, huge);
        work_past_4_gib(devices[i], a_queue(devices[i]), huge);
    }
}
