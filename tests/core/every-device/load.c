/* Loading ranges of files. */
#include "harness/model.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct source {
    int fd;
    const unsigned char *bytes;
} source;

static source a_source(uint64_t size, uint64_t seed)
{
    const unsigned char *bytes = some_bytes(size, seed);
    return (source){a_descriptor(a_file(some_text("file%d", (int)seed), bytes, size), O_RDWR), bytes};
}

static devbuf_file_range expect_load(modelled dst, uint64_t dst_offset, source file, uint64_t offset, uint64_t size)
{
    memcpy(dst.bytes + dst_offset, file.bytes + offset, size);
    return (devbuf_file_range){dst.buffer, dst_offset, file.fd, offset, size};
}

typedef struct progress {
    uint64_t calls, done, total, cancel_at_call;
    pthread_t thread;
    bool is_sound;
} progress;

static bool note_progress(void *user, uint64_t done, uint64_t total)
{
    progress *self = user;
    self->is_sound &= done <= total && (self->calls == 0 || (done > self->done && total == self->total)) &&
                      pthread_equal(self->thread, pthread_self());
    self->done = done;
    self->total = total;
    return ++self->calls != self->cancel_at_call;
}

static devbuf_status load_watched(const devbuf_file_range *ranges, size_t count, progress *watch)
{
    watch->thread = pthread_self();
    watch->is_sound = true;
    return devbuf_load(ranges, count, &(devbuf_load_options){sizeof(devbuf_load_options), note_progress, watch});
}

TEST(ranges_of_several_files_reach_several_kinds_of_buffer)
{
    source big = a_source(9 * MIB + 3, 1), small = a_source(1000, 2);
    modelled ours = model_of(a_buffer(the.device, 10 * MIB, 3), 3),
             host = model_of(a_host_buffer(the.device, 999, 4), 4);
    modelled other = model_of(a_buffer(a_device("six"), 999, 5), 5);
    modelled view = {a_view(ours.buffer, 10 * MIB - 999, 998), ours.bytes + 10 * MIB - 999};
    devbuf_file_range ranges[] = {expect_load(view, 1, small, 3, 997), expect_load(ours, 7, big, 1, 9 * MIB + 2),
                                  expect_load(host, 5, big, 77, 900), expect_load(other, 0, small, 0, 998),
                                  expect_load(host, 999, small, 1000, 0)};
    progress watch = {0};
    assert_int_equal(lseek(big.fd, 42, SEEK_SET), 42);
    assert_ok(load_watched(ranges, COUNT_OF(ranges), &watch));
    assert_matches(ours);
    assert_matches(host);
    assert_matches(other);
    assert_int_equal(lseek(big.fd, 0, SEEK_CUR), 42);
    assert_true(watch.is_sound);
    assert_int_equal(watch.total, 997 + 9 * MIB + 2 + 900 + 998);
    assert_int_equal(watch.done, watch.total);
}

TEST(many_small_ranges_load_whether_or_not_they_touch)
{
    enum { RANGES = 1500, ROOM = 200 };
    source file = a_source(RANGES * ROOM, 1);
    modelled dst = model_of(a_buffer(the.device, RANGES * ROOM, 2), 2);
    devbuf_file_range *ranges = (void *)some_bytes(RANGES * sizeof *ranges, 0);
    uint64_t seed = 1, to = 0, from = 0;
    for (size_t i = 0; i < RANGES; i++) {
        uint64_t size = random_below(&seed, ROOM / 2);
        to += random_below(&seed, 2) * random_below(&seed, ROOM / 2);
        from = random_below(&seed, 4) ? from : random_below(&seed, i * ROOM + 1);
        ranges[i] = expect_load(dst, to, file, from, size);
        to += size;
        from += size;
    }
    assert_ok(devbuf_load(ranges, RANGES, NULL));
    assert_matches(dst);
}

TEST(loading_nothing_reports_that_it_is_done)
{
    progress watch = {.done = 1};
    assert_ok(load_watched(NULL, 0, &watch));
    assert_int_equal(watch.calls, 1);
    assert_int_equal(watch.done, 0);
}

TEST(a_bad_last_range_is_found_before_the_first_is_loaded)
{
    source file = a_source(100, 1);
    devbuf_buffer *dst = a_buffer(the.device, 200, 2);
    devbuf_buffer *read_only = a_registration(the.device, some_bytes(8, 3), 8, DEVBUF_HOST_READ_ONLY);
    const struct {
        devbuf_file_range range;
        devbuf_status status;
    } cases[] = {{{dst, 191, file.fd, 0, 10}, DEVBUF_ERR_RANGE},
                 {{dst, UINT64_MAX, file.fd, 0, 10}, DEVBUF_ERR_RANGE},
                 {{dst, 100, file.fd, 91, 10}, DEVBUF_ERR_TRUNCATED},
                 {{dst, 100, file.fd, UINT64_MAX - 4, 10}, DEVBUF_ERR_TRUNCATED},
                 {{read_only, 0, file.fd, 0, 8}, DEVBUF_ERR_DENIED},
                 {{NULL, 0, file.fd, 0, 8}, DEVBUF_ERR_INVALID},
                 {{dst, 100, -1, 0, 8}, DEVBUF_ERR_INVALID}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        devbuf_file_range ranges[] = {{dst, 0, file.fd, 0, 100}, cases[i].range};
        assert_fails(devbuf_load(ranges, 2, NULL), cases[i].status, "");
        assert_buffer_has_seed(dst, 2);
    }
}

TEST(a_file_that_cannot_be_read_gives_the_systems_reason)
{
    int fd = a_descriptor(the_folder(), O_RDONLY);
    assert_fails(devbuf_load(&(devbuf_file_range){a_blank_buffer(the.device, 8), 0, fd, 0, 8}, 1, NULL), DEVBUF_ERR_IO,
                 "Is a directory");
}

TEST(a_cancelled_load_reports_no_more_and_leaves_the_device_usable)
{
    source file = a_source(MIB, 1);
    devbuf_buffer *dst = a_blank_buffer(the.device, 64 * MIB);
    devbuf_file_range ranges[64];
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        ranges[i] = (devbuf_file_range){dst, i * MIB, file.fd, 0, MIB};
    progress watch = {.cancel_at_call = 1};
    assert_fails(load_watched(ranges, COUNT_OF(ranges), &watch), DEVBUF_ERR_CANCELLED, "");
    assert_int_equal(watch.calls, 1);
    assert_ok(devbuf_load(&ranges[63], 1, NULL));
    assert_buffer_equals(dst, 63 * MIB, file.bytes, MIB);
}
