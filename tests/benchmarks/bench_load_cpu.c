/* Usage: bench_load_cpu CASE [COMMAND OF THE PEER...]
 * A model of 1 GiB into new cpu buffers, warm or cold, whole or a slice of it. Opening and allocation are timed too. */
#include "bench_model.h"
#include "peer.h"
#include "support/math.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DIRECT_DEPTH = 16, DIRECT_READ_BYTES = 2 << 20, PAGE_BYTES = 4096 };

typedef struct sides {
    devbuf_device *device;
    devbuf_queue *queue;
    devbuf_buffer *buffers[MODEL_TENSORS];
    uint64_t file_flags, file_bytes;
    bool is_cold;
    bench_peer peer;
    const char *package; /* the Python peer's last argument, which ends the row's name; otherwise "" */
    /* The bare direct reader's. */
    int direct_fd;
    unsigned char *file_copy;
    _Atomic uint64_t next_offset;
} sides;

static void load_whole(void *context)
{
    sides *run = context;
    load_model(MODEL_FILE, run->device, run->buffers, MODEL_TENSORS, run->file_flags);
}

static void map_and_touch(void *context)
{
    sides *run = context;
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(MODEL_FILE, &weights));
    must(devbuf_weights_attach(weights, run->device, NULL, MODEL_TENSORS, run->buffers));
    devbuf_weights_release(weights);
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        const volatile unsigned char *bytes = devbuf_buffer_host_pointer(run->buffers[i]);
        for (size_t offset = 0; offset < TENSOR_BYTES; offset += PAGE_BYTES)
            (void)bytes[offset];
    }
}

static void load_columns(void *context)
{
    sides *run = context;
    devbuf_weights *weights = NULL;
    must(devbuf_weights_open(MODEL_FILE, &weights));
    allocate_columns(run->device, run->buffers);
    devbuf_rows_copy copies[MODEL_TENSORS];
    for (size_t i = 0; i < MODEL_TENSORS; i++) {
        copies[i] = (devbuf_rows_copy){.dst = run->buffers[i]};
        must(devbuf_weights_file_buffer(weights, run->device, i, 0, &copies[i].src));
        must(devbuf_weights_slice(weights, i, 1, SLICE_START_BYTES / sizeof(float), SLICE_ROW_BYTES / sizeof(float),
                                  &copies[i].src_offset, &copies[i].rows));
    }
    must(devbuf_queue_copy_rows_batch(run->queue, copies, MODEL_TENSORS, NULL));
    must(devbuf_queue_finish(run->queue, DEVBUF_FOREVER));
    for (size_t i = 0; i < MODEL_TENSORS; i++)
        devbuf_buffer_release(copies[i].src);
    devbuf_weights_release(weights);
}

static void load_whole_in_peer(void *context)
{
    peer_ask(&((sides *)context)->peer, PEER_LOAD);
}

static void load_columns_in_peer(void *context)
{
    peer_ask(&((sides *)context)->peer, PEER_LOAD_COLUMNS);
}

static unsigned char *map_huge_pages(uint64_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static uint64_t copy_bytes(const sides *run)
{
    return dvb_round_up(run->file_bytes, DIRECT_READ_BYTES);
}

static void *read_pieces(void *context)
{
    sides *run = context;
    for (uint64_t offset; (offset = atomic_fetch_add(&run->next_offset, DIRECT_READ_BYTES)) < run->file_bytes;)
        require(pread(run->direct_fd, run->file_copy + offset, DIRECT_READ_BYTES, (off_t)offset) ==
                (ssize_t)dvb_min(DIRECT_READ_BYTES, run->file_bytes - offset));
    return NULL;
}

/* Reads the file as it lies, so unlike devbuf it leaves the tensors misaligned, and copies nothing. */
static void read_directly(void *context)
{
    sides *run = context;
    run->direct_fd = open(MODEL_FILE, O_RDONLY | O_DIRECT);
    require(run->direct_fd >= 0);
    run->file_copy = map_huge_pages(copy_bytes(run));
    run->next_offset = 0;
    pthread_t threads[DIRECT_DEPTH];
    for (size_t i = 0; i < DIRECT_DEPTH; i++)
        require(pthread_create(&threads[i], NULL, read_pieces, run) == 0);
    for (size_t i = 0; i < DIRECT_DEPTH; i++)
        pthread_join(threads[i], NULL);
    close(run->direct_fd);
}

static void prepare(void *context)
{
    const sides *run = context;
    require(!run->is_cold || evict_file(MODEL_FILE, run->file_bytes));
    /* On a virtual machine, memory that has been free for a while is slow to touch again. */
    const uint64_t size = copy_bytes(run) / 2 * 3;
    unsigned char *memory = map_huge_pages(size);
    for (uint64_t offset = 0; offset < size; offset += PAGE_BYTES)
        memory[offset] = 1;
    munmap(memory, size);
}

static void verify_and_free(void *context)
{
    sides *run = context;
    if (run->buffers[0]) {
        verify_and_release(run->buffers);
    } else if (run->file_copy) {
        unsigned char *expected = bench_bytes(TENSOR_BYTES, 0);
        for (uint64_t i = 0; i < MODEL_TENSORS; i++) {
            random_fill(expected, TENSOR_BYTES, i);
            require(memcmp(run->file_copy + run->file_bytes - (MODEL_TENSORS - i) * TENSOR_BYTES, expected,
                           TENSOR_BYTES) == 0);
        }
        free(expected);
        munmap(run->file_copy, copy_bytes(run));
        run->file_copy = NULL;
    } else {
        peer_ask(&run->peer, PEER_VERIFY_AND_FREE);
    }
}

typedef enum peer_kind { NO_PEER, PYTHON, RELEASE } peer_kind;

static const struct load_case {
    const char *word, *name;
    bench_fn *ours, *baseline;
    peer_kind peer;
    bool is_cold;
    uint64_t file_flags;
    double target;
} cases[] = {
    {.word = "warm",
     .name = "load 1 GiB, warm, against 0.1",
     .ours = load_whole,
     .baseline = load_whole_in_peer,
     .peer = RELEASE,
     .target = 0.9},
    {.word = "warm-direct",
     .name = "load 1 GiB, warm, with DEVBUF_FILE_DIRECT, against 0.1",
     .ours = load_whole,
     .baseline = load_whole_in_peer,
     .peer = RELEASE,
     .file_flags = DEVBUF_FILE_DIRECT,
     .target = 0.9},
    {.word = "columns",
     .name = "an eighth of the columns, warm, against 0.1's ranges",
     .ours = load_columns,
     .baseline = load_columns_in_peer,
     .peer = RELEASE,
     .target = 2.5},
    {.word = "cold",
     .name = "load 1 GiB, cold, direct, against 16 bare direct readers",
     .ours = load_whole,
     .baseline = read_directly,
     .is_cold = true,
     .file_flags = DEVBUF_FILE_DIRECT,
     .target = 0.85},
    {.word = "peer-warm",
     .name = "load 1 GiB, warm, against ",
     .ours = load_whole,
     .baseline = load_whole_in_peer,
     .peer = PYTHON,
     .target = 1},
    {.word = "peer-mapped",
     .name = "map 1 GiB and touch each page, warm, against ",
     .ours = map_and_touch,
     .baseline = load_whole_in_peer,
     .peer = PYTHON,
     .target = 1},
    {.word = "peer-cold",
     .name = "load 1 GiB, cold, direct, against ",
     .ours = load_whole,
     .baseline = load_whole_in_peer,
     .peer = PYTHON,
     .is_cold = true,
     .file_flags = DEVBUF_FILE_DIRECT,
     .target = 0.85},
};

/* Lets the peer time each of its settings, under the conditions of a round. It then keeps to the fastest. */
static void tune_peer(sides *run)
{
    do
        prepare(run);
    while (peer_try(&run->peer, PEER_TRY_SETTING));
}

static int measure(const struct load_case *test, sides *run)
{
    struct stat about;
    write_model(MODEL_FILE, MODEL_TENSORS, TENSOR_BYTES);
    require(stat(MODEL_FILE, &about) == 0);
    run->file_bytes = (uint64_t)about.st_size;
    if (run->is_cold && !evict_file(MODEL_FILE, run->file_bytes)) {
        puts("skipped: the file stays in memory; set TMPDIR to a folder on a disk");
        return BENCH_SKIPPED;
    }
    if (test->peer == PYTHON)
        tune_peer(run);
    devbuf_env *env = bench_env();
    run->device = bench_open(env, "cpu");
    must(devbuf_queue_create(run->device, NULL, &run->queue));
    char name[128];
    snprintf(name, sizeof name, "%s%s", test->name, run->package);
    bench_compare(&(bench_case){.name = name,
                                .ours = test->ours,
                                .baseline = test->baseline,
                                .before = prepare,
                                .after = verify_and_free,
                                .context = run,
                                .goal = TIMES_AS_FAST,
                                .target = test->target,
                                .rounds = 9});
    devbuf_queue_release(run->queue);
    devbuf_device_release(run->device);
    devbuf_env_release(env);
    return 0;
}

int main(int argc, char **argv)
{
    const struct load_case *test = cases, *end = cases + sizeof cases / sizeof *cases;
    while (argc > 1 && test < end && strcmp(test->word, argv[1]) != 0)
        test++;
    require(test < end && argc > (test->peer == NO_PEER ? 1 : 2));
    sides run = {.is_cold = test->is_cold,
                 .file_flags = test->file_flags,
                 .package = test->peer == PYTHON ? argv[argc - 1] : ""};
    if (test->peer == RELEASE && !peer_start_release(&run.peer, argv[2]))
        return BENCH_SKIPPED;
    require(test->peer != PYTHON || peer_start(&run.peer, argv + 2));
    const int result = measure(test, &run);
    if (test->peer != NO_PEER)
        peer_stop(&run.peer);
    return result;
}
