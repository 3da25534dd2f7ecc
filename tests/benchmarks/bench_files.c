/* Reading files, beside bare readers. The argument is "model", "blocks", "columns" or "ranges".
 *
 * The file is made in the current folder, which must be on a disk. "Cold" means evicted from the page cache; a virtual
 * machine's host may still cache it. Destinations are allocated and touched before the timing, on both sides. */
#include "measure.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEADER = 11392, TENSORS = 128, MAX_DEPTH = 64 }; /* The header leaves the tensors unaligned, as real ones do. */

typedef struct bench {
    int fd, direct_fd;
    uint64_t file_size;
    devbuf_device *device;
    devbuf_queue *queue;
    devbuf_buffer *dst, *file, *direct_file;
    bool is_cold, is_whole;
    devbuf_copy *copies;
    devbuf_file_range *ranges;
    size_t count;
    aio_context_t aio;
} bench;

/* Each word of the file holds its own offset. */
static void make_file(bench *self, uint64_t size)
{
    char path[] = "bench-files-XXXXXX";
    self->fd = mkstemp(path);
    self->direct_fd = open(path, O_RDONLY | O_DIRECT);
    require(self->fd >= 0 && unlink(path) == 0);
    if (self->direct_fd < 0)
        exit(BENCH_SKIPPED);
    uint64_t *words = (uint64_t *)bench_bytes(MIB, 0);
    for (self->file_size = 0; self->file_size < size; self->file_size += MIB) {
        for (uint64_t i = 0; i < MIB / 8; i++)
            words[i] = self->file_size + 8 * i;
        require(write(self->fd, words, MIB) == (ssize_t)MIB);
    }
    require(fsync(self->fd) == 0);
    free(words);
    must(devbuf_buffer_from_file(self->device, self->fd, 0, self->file_size, 0, &self->file));
    must(devbuf_buffer_from_file(self->device, self->fd, 0, self->file_size, DEVBUF_FILE_DIRECT, &self->direct_file));
}

/* Lists pieces that fill the destination in order. With a pitch of 0, they come from random blocks of the file. */
static void list_pieces(bench *self, size_t count, uint64_t size, uint64_t pitch)
{
    self->count = count;
    self->copies = realloc(self->copies, count * sizeof *self->copies);
    self->ranges = realloc(self->ranges, count * sizeof *self->ranges);
    require(self->copies && self->ranges);
    for (uint64_t i = 0, seed = 1; i < count; i++) {
        const uint64_t from = pitch ? HEADER + i * pitch : random_below(&seed, self->file_size / size) * size;
        self->copies[i] = (devbuf_copy){
            .dst = self->dst, .dst_offset = i * size, .src = self->direct_file, .src_offset = from, .size = size};
        self->ranges[i] = (devbuf_file_range){
            .dst = self->dst, .dst_offset = i * size, .fd = self->fd, .file_offset = from, .size = size};
    }
}

static void prepare(void *context)
{
    bench *self = context;
    must(devbuf_buffer_fill(self->dst, 0, devbuf_buffer_size(self->dst), "?", 1));
    if (self->is_cold)
        require(posix_fadvise(self->fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    self->is_whole = false;
}

static void verify_piece(const bench *self, uint64_t at, uint64_t file_offset, uint64_t size)
{
    static uint64_t words[MIB / 8];
    for (uint64_t done = 0; done < size; done += MIB) {
        const uint64_t part = size - done < MIB ? size - done : MIB;
        must(devbuf_buffer_read(words, self->dst, at + done, part));
        uint64_t wrong = 0;
        for (uint64_t i = 0; i < part / 8; i++)
            wrong |= words[i] ^ (file_offset + done + 8 * i);
        require(wrong == 0);
    }
}

/* Where reading back a piece is an operation on a device, it checks a sample. */
static void verify(void *context)
{
    const bench *self = context;
    const size_t step = devbuf_buffer_host_pointer(self->dst) ? 1 : 97;
    if (self->is_whole)
        verify_piece(self, 0, 0, devbuf_buffer_size(self->dst));
    for (size_t i = 0; i < self->count && !self->is_whole; i += step)
        verify_piece(self, self->ranges[i].dst_offset, self->ranges[i].file_offset, self->ranges[i].size);
}

static void run_batch(void *context)
{
    bench *self = context;
    must(devbuf_queue_copy_batch(self->queue, self->copies, self->count, NULL));
    must(devbuf_queue_finish(self->queue, DEVBUF_FOREVER));
}

static void load_ranges(void *context)
{
    bench *self = context;
    must(devbuf_load(self->ranges, self->count, NULL));
}

static void load_whole(void *context)
{
    bench *self = context;
    must(devbuf_load(&(devbuf_file_range){.dst = self->dst, .fd = self->fd, .size = devbuf_buffer_size(self->dst)}, 1,
                     NULL));
    self->is_whole = true;
}

/* Keeps `depth` direct reads in flight until `count` are done. Without ranges, it reads the file from its start. */
static void read_bare(bench *self, const devbuf_file_range *ranges, size_t count, uint64_t size, long depth)
{
    uint8_t *dst = devbuf_buffer_host_pointer(self->dst);
    struct iocb blocks[MAX_DEPTH], *list[MAX_DEPTH];
    struct io_event events[MAX_DEPTH];
    long in_flight = 0;
    for (size_t next = 0; next < count || in_flight;) {
        long added = 0;
        for (; next < count && in_flight + added < depth; next++, added++) {
            blocks[added] = (struct iocb){.aio_fildes = (uint32_t)self->direct_fd,
                                          .aio_buf = (uintptr_t)(dst + next * size),
                                          .aio_nbytes = size,
                                          .aio_offset = (int64_t)(ranges ? ranges[next].file_offset : next * size)};
            list[added] = &blocks[added];
        }
        require(syscall(SYS_io_submit, self->aio, added, list) == added);
        const long ended = syscall(SYS_io_getevents, self->aio, 1L, depth, events, NULL);
        require(ended > 0);
        for (long i = 0; i < ended; i++)
            require(events[i].res == (int64_t)size);
        in_flight += added - ended;
    }
}

static void read_bare_whole(void *context)
{
    bench *self = context;
    read_bare(self, NULL, devbuf_buffer_size(self->dst) / MIB, MIB, 16);
    self->is_whole = true;
}

static void read_bare_blocks(void *context)
{
    bench *self = context;
    read_bare(self, self->ranges, self->count, self->ranges->size, MAX_DEPTH);
}

typedef struct row_reader {
    const bench *of;
    size_t first, end;
} row_reader;

static void *pread_rows(void *argument)
{
    const row_reader *reader = argument;
    uint8_t *dst = devbuf_buffer_host_pointer(reader->of->dst);
    for (const devbuf_file_range *row = reader->of->ranges + reader->first; row < reader->of->ranges + reader->end;
         row++)
        require(pread(row->fd, dst + row->dst_offset, row->size, (off_t)row->file_offset) == (ssize_t)row->size);
    return NULL;
}

static void pread_rows_on_two_threads(void *context)
{
    const bench *self = context;
    pthread_t other;
    require(pthread_create(&other, NULL, pread_rows, &(row_reader){.of = self, .end = self->count / 2}) == 0);
    pread_rows(&(row_reader){.of = self, .first = self->count / 2, .end = self->count});
    pthread_join(other, NULL);
}

static void copy_column(void *context)
{
    const bench *self = context;
    const devbuf_rows rows = {.width = 512, .count = self->count, .dst_pitch = 512, .src_pitch = 4 * KIB};
    must(devbuf_buffer_copy_rows(self->dst, 0, self->file, HEADER, &rows));
}

static void compare(bench *self, const char *name, bench_fn *ours, bench_fn *baseline, bench_goal goal, double target)
{
    bench_compare(&(bench_case){.name = name,
                                .ours = ours,
                                .baseline = baseline,
                                .before = prepare,
                                .after = verify,
                                .context = self,
                                .goal = goal,
                                .target = target,
                                .rounds = 9});
}

static void start(bench *self, devbuf_env *env, const char *spec, uint64_t file_size, uint64_t dst_size)
{
    self->device = bench_open(env, spec);
    must(devbuf_queue_create(self->device, NULL, &self->queue));
    const devbuf_buffer_options page_aligned = {.struct_size = sizeof page_aligned, .alignment = 4 * KIB};
    must(devbuf_buffer_alloc(self->device, dst_size, &page_aligned, &self->dst));
    make_file(self, file_size);
    require(syscall(SYS_io_setup, (long)MAX_DEPTH, &self->aio) == 0);
}

static void compare_model(bench *self, devbuf_env *env)
{
    start(self, env, "cpu", GIB + MIB, GIB);
    list_pieces(self, TENSORS, GIB / TENSORS - 4 * KIB, GIB / TENSORS);
    compare(self, "1 GiB warm, with DIRECT / without", run_batch, load_ranges, TIMES_AS_FAST, 0.9);
    self->is_cold = true;
    compare(self, "1 GiB cold, unaligned, direct / bare aligned at depth 16", run_batch, read_bare_whole, TIMES_AS_FAST,
            0.85);
}

static void compare_blocks(bench *self, devbuf_env *env)
{
    start(self, env, "cpu", 256 * MIB, 64 * MIB);
    self->is_cold = true;
    list_pieces(self, 64 * MIB / (4 * KIB), 4 * KIB, 0);
    compare(self, "scattered cold 4 KiB, direct / bare at depth 64", run_batch, read_bare_blocks, TIMES_AS_FAST, 0.8);
    compare(self, "the same with devbuf_load / a pread each, two threads", load_ranges, pread_rows_on_two_threads,
            TIMES_AS_FAST, 1);
    list_pieces(self, 64 * MIB / (64 * KIB), 64 * KIB, 0);
    compare(self, "scattered cold 64 KiB, direct / bare at depth 64", run_batch, read_bare_blocks, TIMES_AS_FAST, 0.8);
}

static void compare_columns(bench *self, devbuf_env *env)
{
    start(self, env, "cpu", GIB + MIB, GIB / 8);
    list_pieces(self, GIB / (4 * KIB), 512, 4 * KIB);
    compare(self, "an eighth of the columns / a pread each, two threads", copy_column, pread_rows_on_two_threads,
            TIMES_AS_FAST, 2.5);
}

static void compare_ranges(bench *self, devbuf_env *env)
{
    enum { RANGES = 100000, PITCH = 1024 };
    start(self, env, "opencl?zero_copy=off", RANGES * PITCH + HEADER, RANGES * PITCH);
    list_pieces(self, RANGES, PITCH / 4, PITCH);
    compare(self, "100,000 short ranges onto opencl / the whole file", load_ranges, load_whole, TIMES_AS_LONG, 2);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(bench *self, devbuf_env *env);
    } parts[] = {{.name = "model", .run = compare_model},
                 {.name = "blocks", .run = compare_blocks},
                 {.name = "columns", .run = compare_columns},
                 {.name = "ranges", .run = compare_ranges}};
    devbuf_env *env = bench_env();
    bench self = {0};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (argc == 2 && strcmp(argv[1], parts[i].name) == 0)
            parts[i].run(&self, env);
    require(self.device != NULL);
    free(self.copies);
    free(self.ranges);
    devbuf_buffer_release(self.dst);
    devbuf_buffer_release(self.file);
    devbuf_buffer_release(self.direct_file);
    devbuf_queue_release(self.queue);
    devbuf_device_release(self.device);
    devbuf_env_release(env);
    return 0;
}
