/* What a file buffer promises about descriptors, the page cache and failures. */
#include "harness/jobs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE ((uint64_t)getpagesize())

enum { WRITABLE = DEVBUF_FILE_WRITABLE, DIRECT = DEVBUF_FILE_DIRECT };

static const char *a_seeded_file(uint64_t size)
{
    return a_file("data", some_bytes(size, 1), size);
}

static size_t open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static uint64_t cached_pages(int fd, uint64_t size)
{
    const uint64_t pages = (size + PAGE - 1) / PAGE;
    unsigned char *states = some_bytes(pages, 0);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    assert_true(mapping != MAP_FAILED && mincore(mapping, size, states) == 0);
    munmap(mapping, size);
    uint64_t count = 0;
    for (uint64_t i = 0; i < pages; i++)
        count += states[i] & 1;
    return count;
}

/* Skips the test on a file system that has no direct I/O, or that keeps every file in memory. */
static int a_cold_file(uint64_t size)
{
    const char *path = a_seeded_file(size);
    const int fd = a_descriptor(path, O_RDWR), direct = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    evict_file(fd);
    const bool bypasses_cache =
        direct >= 0 && pread(direct, some_bytes(PAGE, 0), PAGE, 0) > 0 && !cached_pages(fd, size);
    if (direct >= 0)
        close(direct);
    if (!bypasses_cache)
        skip();
    return fd;
}

static devbuf_status try_file_buffer(int fd, uint64_t offset, uint64_t size, uint32_t flags)
{
    devbuf_buffer *buffer = (devbuf_buffer *)the.device;
    const devbuf_status status = devbuf_buffer_from_file(the.device, fd, offset, size, flags, &buffer);
    assert_true((buffer != NULL) == (status == DEVBUF_OK));
    devbuf_buffer_release(buffer);
    return status;
}

TEST(the_callers_descriptor_is_left_alone_and_may_be_closed)
{
    const char *path = a_seeded_file(3 * PAGE);
    const size_t before = open_descriptors();
    const int fd = open(path, O_RDWR | O_CLOEXEC), flags = fcntl(fd, F_GETFL);
    assert_int_equal(lseek(fd, 42, SEEK_SET), 42);
    devbuf_buffer *buffer = a_file_buffer(the.device, fd, 0, 3 * PAGE, WRITABLE | DIRECT);
    assert_ok(devbuf_buffer_write(buffer, 0, some_bytes(3 * PAGE, 2), 3 * PAGE));
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 42);
    assert_int_equal(fcntl(fd, F_GETFL), flags);
    close(fd);
    assert_int_equal(unlink(path), 0);

    const size_t with_buffer = open_descriptors();
    devbuf_buffer *view = a_view(buffer, 0, PAGE);
    assert_int_equal(open_descriptors(), with_buffer);
    release_now(buffer);
    assert_buffer_has_seed(view, 2);
    release_now(view);
    assert_int_equal(open_descriptors(), before);
}

TEST(descriptors_that_cannot_serve_are_refused)
{
    const char *path = a_seeded_file(100);
    const int readable = a_descriptor(path, O_RDONLY), appending = a_descriptor(path, O_RDWR | O_APPEND);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    const size_t before = open_descriptors();
    assert_fails(try_file_buffer(-1, 0, 1, 0), DEVBUF_ERR_INVALID, "descriptor -1");
    assert_fails(try_file_buffer(ends[0], 0, 1, 0), DEVBUF_ERR_INVALID, "pipe");
    assert_fails(try_file_buffer(readable, 0, 1, WRITABLE), DEVBUF_ERR_INVALID, "not open for writing");
    assert_fails(try_file_buffer(appending, 0, 1, WRITABLE), DEVBUF_ERR_INVALID, "O_APPEND");
    assert_fails(try_file_buffer(readable, 0, 1, 4), DEVBUF_ERR_INVALID, "unknown flags");
    assert_fails(try_file_buffer(readable, 1, 100, DIRECT), DEVBUF_ERR_TRUNCATED, "ends after 100 bytes");
    assert_fails(try_file_buffer(readable, UINT64_MAX, 2, 0), DEVBUF_ERR_RANGE, "outside any file");
    assert_ok(try_file_buffer(appending, 0, 100, 0));
    assert_ok(try_file_buffer(readable, 100, 0, DIRECT));
    assert_int_equal(open_descriptors(), before);
    assert_fails(try_file_buffer(a_descriptor(the_folder(), O_RDONLY), 0, 1, 0), DEVBUF_ERR_INVALID, "directory");
    assert_fails(try_file_buffer(a_descriptor(path, O_WRONLY), 0, 1, 0), DEVBUF_ERR_INVALID, "not open for reading");
    close(ends[0]);
    close(ends[1]);
}

TEST(a_file_buffer_is_read_only_unless_asked_and_has_no_address)
{
    devbuf_buffer *buffer = a_file_buffer(the.device, a_descriptor(a_seeded_file(100), O_RDWR), 0, 100, 0);
    assert_fails(devbuf_buffer_write(buffer, 0, "x", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_fails(devbuf_buffer_fill(a_view(buffer, 1, 8), 0, 8, "x", 1), DEVBUF_ERR_DENIED, "read-only");
    assert_int_equal(devbuf_buffer_flags(buffer), DEVBUF_BUFFER_FILE | DEVBUF_BUFFER_READ_ONLY);
    assert_null(devbuf_buffer_host_pointer(buffer));
    assert_fails(devbuf_buffer_native(buffer, &(devbuf_native){.struct_size = sizeof(devbuf_native)}),
                 DEVBUF_ERR_UNSUPPORTED, "file");
    assert_int_equal(counters_of(the.device).live_bytes + counters_of(the.device).host_bytes, 0);
    assert_buffer_has_seed(buffer, 1);
}

TEST(overlap_is_judged_by_the_file_and_not_by_the_descriptor)
{
    const char *path = a_seeded_file(1000);
    const int fd = a_descriptor(path, O_RDWR);
    devbuf_buffer *low = a_file_buffer(the.device, fd, 0, 600, WRITABLE);
    devbuf_buffer *high = a_file_buffer(a_device("six"), a_descriptor(path, O_RDONLY), 500, 500, 0);
    assert_fails(devbuf_buffer_copy(low, 401, high, 0, 100), DEVBUF_ERR_INVALID, "overlap");
    assert_fails(devbuf_load(&(devbuf_file_range){.dst = low, .fd = fd, .file_offset = 99, .size = 100}, 1, NULL),
                 DEVBUF_ERR_INVALID, "overlap");
    assert_buffer_has_seed(low, 1);
    assert_ok(devbuf_buffer_copy(low, 400, high, 0, 100));
    assert_buffer_equals(low, 400, some_bytes(1000, 1) + 500, 100);
}

TEST(writing_extends_the_file_and_reading_past_its_end_fails_the_queue)
{
    for (uint32_t direct = 0; direct <= DIRECT; direct += DIRECT) {
        const int fd = a_descriptor(a_file(direct ? "direct" : "buffered", "", 0), O_RDWR);
        const uint64_t size = 2 * PAGE + 1;
        devbuf_buffer *buffer = a_file_buffer(the.device, fd, 7, MIB, WRITABLE | direct);
        unsigned char *got = some_bytes(size + 1, 0);
        assert_ok(devbuf_buffer_write(buffer, 0, some_bytes(size, 2), size));
        assert_int_equal(pread(fd, got, size + 1, 7), size);
        assert_memory_equal(got, some_bytes(size, 2), size);

        evict_file(fd);
        assert_fails(devbuf_buffer_read(got, buffer, MIB / 2, 1), DEVBUF_ERR_TRUNCATED,
                     some_text("ends after %d bytes", (int)size + 7));
        devbuf_queue *queue = a_queue(the.device);
        assert_ok(devbuf_queue_read(queue, got, buffer, 0, size + 1, NULL));
        assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_TRUNCATED, "ends after");
        assert_fails(devbuf_queue_check(queue), DEVBUF_ERR_TRUNCATED, "ends after");
    }
}

TEST(a_full_disk_fails_the_queue_and_names_the_file)
{
    devbuf_buffer *full = a_file_buffer(the.device, a_descriptor("/dev/full", O_WRONLY), 0, 8 * MIB, WRITABLE | DIRECT);
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_queue_fill(queue, full, 0, 8 * MIB, "x", 1, NULL));
    assert_fails(devbuf_queue_finish(queue, PATIENCE_NS), DEVBUF_ERR_IO, "cannot write /dev/full: No space left");
}

TEST(direct_reads_at_any_offset_leave_the_page_cache_empty)
{
    const uint64_t size = 5 * MIB + 100, offsets[] = {0, 1, 11392};
    const int fd = a_cold_file(size);
    devbuf_device *devices[] = {the.device, a_device("six")};
    for (size_t i = 0; i < COUNT_OF(offsets) * COUNT_OF(devices); i++) {
        const uint64_t offset = offsets[i / 2];
        devbuf_buffer *dst = a_blank_buffer(devices[i % 2], size - offset);
        devbuf_buffer *file = a_file_buffer(devices[i % 2], fd, offset, size - offset, DIRECT);
        assert_ok(devbuf_buffer_copy(dst, 0, file, 0, size - offset));
        assert_buffer_equals(dst, 0, some_bytes(size, 1) + offset, size - offset);
        assert_int_equal(cached_pages(fd, size), 0);
    }
    assert_buffer_has_seed(a_file_buffer(the.device, fd, 0, size, 0), 1);
    assert_true(cached_pages(fd, size) > 0);
}

static uint64_t bytes_read_from_disk(void)
{
    FILE *figures = fopen("/proc/self/io", "re");
    if (!figures)
        skip();
    char line[80];
    uint64_t bytes = 0;
    while (fgets(line, sizeof line, figures))
        if (strncmp(line, "read_bytes:", strlen("read_bytes:")) == 0)
            bytes = strtoull(line + strlen("read_bytes:"), NULL, 10);
    fclose(figures);
    return bytes;
}

TEST(direct_reads_take_what_the_page_cache_already_holds)
{
    const uint64_t size = 16 * MIB;
    const int fd = a_cold_file(size);
    assert_int_equal(pread(fd, some_bytes(size, 0), size, 0), size);
    devbuf_buffer *file = a_file_buffer(the.device, fd, 0, size, DIRECT);
    const uint64_t before = bytes_read_from_disk();
    assert_buffer_has_seed(file, 1);
    assert_true(bytes_read_from_disk() - before < size / 2);
}

TEST(a_direct_write_buffers_only_its_edges)
{
    const uint64_t size = 8 * MIB, offset = PAGE + 5, written = 5 * MIB;
    const int fd = a_cold_file(size);
    unsigned char *expected = some_bytes(size, 1);
    devbuf_buffer *file = a_file_buffer(the.device, fd, 0, size, WRITABLE | DIRECT);
    assert_ok(devbuf_buffer_copy(file, offset, a_buffer(a_device("six"), written, 2), 0, written));
    assert_in_range(cached_pages(fd, size), 1, 8);
    memcpy(expected + offset, some_bytes(written, 2), written);
    assert_buffer_equals(a_file_buffer(the.device, fd, 0, size, 0), 0, expected, size);
}

TEST(a_descriptor_with_o_direct_takes_unaligned_ranges)
{
    const uint64_t size = 3 * MIB + 7;
    a_cold_file(size);
    const int fd = a_descriptor(some_text("%s/data", the_folder()), O_RDWR | O_DIRECT);
    devbuf_buffer *dst = a_blank_buffer(the.device, size), *file = a_file_buffer(the.device, fd, 0, size, WRITABLE);
    const devbuf_file_range range = {.dst = dst, .dst_offset = 1, .fd = fd, .file_offset = 3, .size = size - 3};
    assert_ok(devbuf_load(&range, 1, NULL));
    assert_buffer_equals(dst, 1, some_bytes(size, 1) + 3, size - 3);
    assert_ok(devbuf_buffer_write(file, 5, "edge", 4));
    assert_buffer_equals(file, 5, "edge", 4);
}

typedef struct scattered_read {
    int fd;
    uint32_t flags;
    const unsigned char *expected;
    long refused_call; /* a system call that fails with ENOSYS, or 0 */
} scattered_read;

enum { BLOCKS = 300, BLOCK_PITCH = 32 * 1024 };

/* Makes one system call fail for this process, as an old kernel or a container's policy does. */
static bool refuse_system_call(long number)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog program = {.len = COUNT_OF(rules), .filter = rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* Reads blocks from all over the file, backwards, every other one unaligned. */
static devbuf_status read_scattered(void *argument)
{
    const scattered_read *plan = argument;
    const uint64_t block = 4 * KIB;
    devbuf_device *device = NULL;
    devbuf_queue *queue = NULL;
    devbuf_buffer *file = NULL, *dst = NULL;
    devbuf_copy copies[BLOCKS];
    REQUIRE(!plan->refused_call || refuse_system_call(plan->refused_call));
    TRY(devbuf_device_open(the.env, "cpu", &device));
    TRY(devbuf_queue_create(device, NULL, &queue));
    TRY(devbuf_buffer_from_file(device, plan->fd, 0, BLOCKS * BLOCK_PITCH, plan->flags, &file));
    TRY(devbuf_buffer_alloc_host(device, BLOCKS * block, 0, &dst));
    for (uint64_t i = 0; i < BLOCKS; i++)
        copies[i] = (devbuf_copy){.dst = dst,
                                  .dst_offset = i * block,
                                  .src = file,
                                  .src_offset = (BLOCKS - 1 - i) * BLOCK_PITCH + i % 2,
                                  .size = block};
    TRY(devbuf_queue_copy_batch(queue, copies, BLOCKS, NULL));
    TRY(devbuf_queue_finish(queue, PATIENCE_NS));
    const unsigned char *got = devbuf_buffer_host_pointer(dst);
    for (uint64_t i = 0; i < BLOCKS; i++)
        REQUIRE(memcmp(got + i * block, plan->expected + copies[i].src_offset, block) == 0);
    devbuf_buffer_release(dst);
    devbuf_buffer_release(file);
    devbuf_queue_release(queue);
    devbuf_device_release(device);
    return DEVBUF_OK;
}

TEST(scattered_cold_blocks_arrive_with_or_without_the_page_cache)
{
    const uint64_t size = BLOCKS * BLOCK_PITCH;
    scattered_read plan = {.fd = a_cold_file(size), .flags = DIRECT, .expected = some_bytes(size, 1)};
    assert_ok(read_scattered(&plan));
    assert_int_equal(cached_pages(plan.fd, size), 0);
    plan.flags = 0;
    assert_ok(read_scattered(&plan));
}

TEST(scattered_blocks_arrive_where_the_kernel_refuses_asynchronous_reads)
{
    const uint64_t size = BLOCKS * BLOCK_PITCH;
    const long calls[] = {SYS_io_setup, SYS_io_submit, SYS_io_getevents, SYS_mincore};
    scattered_read plan = {.fd = a_cold_file(size), .flags = DIRECT, .expected = some_bytes(size, 1)};
    if (prctl(PR_GET_SECCOMP) < 0)
        skip();
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        plan.refused_call = calls[i];
        run_in_child(read_scattered, &plan);
        assert_int_equal(cached_pages(plan.fd, size), 0);
    }
    plan.flags = 0;
    plan.refused_call = SYS_preadv2;
    run_in_child(read_scattered, &plan);
}

static devbuf_status read_scattered_as_nobody(void *plan)
{
    REQUIRE(setuid(65534) == 0);
    return read_scattered(plan);
}

/* The kernel tells such a process that every page is cached. */
TEST(reads_are_direct_for_a_user_who_may_only_read_the_file)
{
    const uint64_t size = BLOCKS * BLOCK_PITCH;
    if (geteuid() != 0)
        skip();
    const int owner = a_cold_file(size);
    assert_int_equal(fchmod(owner, 0644), 0);
    scattered_read plan = {.fd = a_descriptor(some_text("%s/data", the_folder()), O_RDONLY),
                           .flags = DIRECT,
                           .expected = some_bytes(size, 1)};
    run_in_child(read_scattered_as_nobody, &plan);
    assert_int_equal(cached_pages(owner, size), 0);
}

/* The reads are pending, and fill the 2 MiB bounce buffer to its last page, when the write needs room there too. */
TEST(a_batch_may_gather_a_write_behind_direct_reads)
{
    const uint64_t read_rows = 2 * MIB / PAGE - 1, write_rows = 400, width = 512;
    const int fd = a_cold_file(2 * MIB), swap_fd = a_descriptor(a_file("swap", "", 0), O_RDWR);
    devbuf_buffer *got = a_host_buffer(the.device, read_rows, 2);
    devbuf_buffer *sent = a_host_buffer(the.device, 2 * write_rows * width, 3);
    devbuf_buffer *swap = a_file_buffer(the.device, swap_fd, 0, write_rows * width, WRITABLE);
    const devbuf_rows_copy copies[] = {
        {.dst = got,
         .src = a_file_buffer(the.device, fd, 0, 2 * MIB, DIRECT),
         .rows = {.width = 1, .count = read_rows, .dst_pitch = 1, .src_pitch = PAGE}},
        {.dst = swap,
         .src = sent,
         .rows = {.width = width, .count = write_rows, .dst_pitch = width, .src_pitch = 2 * width}}};
    devbuf_queue *queue = a_queue(the.device);
    assert_ok(devbuf_queue_copy_rows_batch(queue, copies, COUNT_OF(copies), NULL));
    assert_finishes(queue);

    const unsigned char *file_bytes = some_bytes(2 * MIB, 1), *sent_bytes = devbuf_buffer_host_pointer(sent);
    for (uint64_t row = 0; row < read_rows; row++)
        assert_buffer_equals(got, row, file_bytes + row * PAGE, 1);
    for (uint64_t row = 0; row < write_rows; row++)
        assert_buffer_equals(swap, row * width, sent_bytes + 2 * row * width, width);
}

TEST(direct_is_only_a_hint_where_the_file_system_has_none)
{
    const int fd = memfd_create("in memory", MFD_CLOEXEC);
    devbuf_buffer *file = a_file_buffer(the.device, fd, 1, 3 * MIB, WRITABLE | DIRECT);
    close(fd);
    assert_ok(devbuf_buffer_write(file, 0, some_bytes(3 * MIB, 2), 3 * MIB));
    assert_buffer_has_seed(file, 2);
}

TEST(host_memory_does_not_grow_with_the_file)
{
    const uint64_t size = 256 * MIB;
    const int fd = a_descriptor(a_file("sparse", "", 0), O_RDWR);
    assert_int_equal(ftruncate(fd, (off_t)size + 1), 0);
    devbuf_buffer *file = a_file_buffer(the.device, fd, 1, size, DIRECT);
    devbuf_buffer *sink = a_file_buffer(the.device, a_descriptor("/dev/null", O_WRONLY), 0, size, WRITABLE);
    const uint64_t before_kib = process_figure("RssAnon");
    assert_ok(devbuf_buffer_copy(sink, 0, file, 0, size));
    assert_true(staging_of(file) <= STAGING_LIMIT / 2);
#if !defined(__SANITIZE_THREAD__)
    assert_true(process_figure("RssAnon") < before_kib + STAGING_LIMIT / KIB);
#else
    (void)before_kib;
#endif
}
