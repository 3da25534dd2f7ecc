/* Cases that move bytes, each in several ways. */
#include "cases.h"
#include "mirror.h"

#include <pthread.h>

/* Around the sizes of words, vectors, cache lines and pages, and touching both ends of the buffer. */
static const struct {
    uint64_t offset, size;
} spans[] = {
    {0, 1},
    {1, 1},
    {3, 2},
    {0, 3},
    {4, 4},
    {5, 7},
    {8, 8},
    {7, 17},
    {64, 63},
    {256, 64},
    {255, 65},
    {0, 256},
    {4095, 257},
    {1001, 1000},
    {17, 4095},
    {4096, 4096},
    {8191, 4097},
    {SMALL_SIZE - 1, 1},
    {1, SMALL_SIZE - 1},
};

static void round_trip(fixture *f)
{
    static const uint64_t sizes[] = {1, 2, 3, 8, 63, 256, 4096, 4097, 64 * DVB_KIB + 1, DVB_MIB};
    for (size_t i = 0; i < CLI_COUNT(sizes) && (i == 0 || sizes[i] <= f->room / 2); i++) {
        mirror m = mirror_alloc(f, sizes[i]);
        mirror_verify(f, m);
        mirror_release(f, m);
    }
}

static void write_changes_only_its_range(fixture *f)
{
    mirror m = mirror_alloc(f, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++) {
        mirror_write(f, m, spans[i].offset, spans[i].size);
        mirror_verify(f, m);
    }
}

static void read_gives_only_its_range(fixture *f)
{
    mirror m = mirror_alloc(f, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++)
        mirror_read(f, m, spans[i].offset, spans[i].size);
    mirror_verify(f, m);
}

static void large_transfers_are_exact(fixture *f)
{
    uint64_t size = fixture_large_size(f, 1), edge = size / 64;
    mirror m = mirror_alloc(f, size);
    mirror_read(f, m, edge + 1, size - 2 * edge - 1);
    mirror_write(f, m, edge, size - 2 * edge);
    mirror_verify(f, m);
    uint64_t staging = fixture_counters(f->device).staging_bytes;
    EXPECT(staging <= 64 * DVB_MIB, "staging holds %s", devbuf_size_format(staging).text);
}

static void buffers_do_not_alias(fixture *f)
{
    static const uint64_t sizes[] = {1, 255, 256, 257, 1000, 1000, 4096, 4097};
    mirror live[2 * CLI_COUNT(sizes)];
    for (size_t i = 0; i < CLI_COUNT(live); i++)
        live[i] = mirror_alloc(f, sizes[i / 2]);

    /* The later passes put new buffers into the holes of freed ones. */
    for (size_t pass = 0; pass < 3; pass++) {
        for (size_t i = pass; pass > 0 && i < CLI_COUNT(live); i += 2)
            mirror_release(f, live[i]);
        for (size_t i = pass; pass > 0 && i < CLI_COUNT(live); i += 2)
            live[i] = mirror_alloc(f, sizes[fixture_random(f, CLI_COUNT(sizes))]);
        strcpy(f->last_change, "allocating and writing other buffers");
        for (size_t i = 0; i < CLI_COUNT(live); i++)
            mirror_verify(f, live[i]);
    }
}

static void views_share_their_bytes(fixture *f)
{
    mirror whole = mirror_alloc(f, SMALL_SIZE);
    mirror outer = mirror_view(f, whole, 1001, 9000), inner = mirror_view(f, outer, 3, 4099);
    mirror_write(f, inner, 5, 4000);
    mirror_fill(f, inner, 1, 64, 4);
    mirror_copy(f, outer, 5000, inner, 2, 3001);
    mirror_verify(f, whole);

    fixture_release(f, whole.buffer);
    fixture_release(f, outer.buffer);
    mirror successor = mirror_alloc(f, SMALL_SIZE);
    mirror_verify(f, inner);
    mirror_verify(f, successor);
}

static void fill_repeats_its_pattern(fixture *f)
{
    static const uint64_t offsets[] = {0, 8, 1, 4102}, counts[] = {3, 1021, 67, 1};
    mirror m = mirror_alloc(f, SMALL_SIZE);
    for (size_t pattern_size = 1; pattern_size <= 8; pattern_size *= 2) {
        for (size_t i = 0; i < CLI_COUNT(offsets); i++) {
            mirror_fill(f, m, offsets[i], counts[i] * pattern_size, pattern_size);
            mirror_verify(f, m);
        }
    }
}

static void copy_moves_only_its_range(fixture *f)
{
    mirror source = mirror_alloc(f, SMALL_SIZE), destination = mirror_alloc(f, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++) {
        mirror_copy(f, destination, spans[i].offset, source, fixture_random(f, SMALL_SIZE - spans[i].size),
                    spans[i].size);
        mirror_verify(f, destination);
    }
    mirror_copy(f, source, 4001, source, 1, 4000);
    mirror_copy(f, source, 3, source, 9000, 999);
    mirror_verify(f, source);
}

static void large_fill_and_copy_are_exact(fixture *f)
{
    uint64_t size = fixture_large_size(f, 2), edge = size / 64;
    mirror source = mirror_alloc(f, size), destination = mirror_alloc(f, size);
    mirror_copy(f, destination, edge, source, 1, size - edge - 1);
    mirror_verify(f, destination);
    mirror_fill(f, source, edge / 8 * 8, (size - 2 * edge) / 8 * 8, 8);
    mirror_verify(f, source);
}

static void rows_leave_their_gaps_alone(fixture *f)
{
    static const devbuf_rows shapes[] = {{.width = 1, .count = 5, .dst_pitch = 3, .src_pitch = 2},
                                         {.width = 64, .count = 8, .dst_pitch = 256, .src_pitch = 128},
                                         {.width = 37, .count = 9, .dst_pitch = 37, .src_pitch = 101},
                                         {.width = 100, .count = 7, .dst_pitch = 1001, .src_pitch = 100},
                                         {.width = 999, .count = 1, .dst_pitch = 999, .src_pitch = 1000}};
    mirror first = mirror_alloc(f, SMALL_SIZE), second = mirror_alloc(f, SMALL_SIZE);
    mirror host = mirror_alloc_host(f, SMALL_SIZE, 0);
    const mirror pairs[][2] = {{second, first}, {first, host}, {host, second}};
    for (size_t pair = 0; pair < CLI_COUNT(pairs); pair++) {
        for (size_t i = 0; i < CLI_COUNT(shapes); i++) {
            mirror_copy_rows(f, pairs[pair][0], 1023 * i, pairs[pair][1], 4096 - 301 * i, shapes[i]);
            mirror_verify(f, pairs[pair][0]);
        }
    }
    mirror_copy_rows(f, first, 48, first, 0,
                     (devbuf_rows){.width = 48, .count = 6, .dst_pitch = 100, .src_pitch = 100});
    mirror_verify(f, first);
}

static void random_operation(fixture *f, mirror dst, mirror src)
{
    uint64_t size = 1 + fixture_random(f, UINT64_C(2) << fixture_random(f, 12));
    uint64_t to = fixture_random(f, dst.size - size + 1), from = fixture_random(f, src.size - size + 1);
    size_t pattern_size = (size_t)1 << fixture_random(f, 4);
    switch (fixture_random(f, 5)) {
    case 0:
        mirror_write(f, dst, to, size);
        break;
    case 1:
        mirror_read(f, src, from, size);
        break;
    case 2:
        mirror_fill(f, dst, to, size - size % pattern_size, pattern_size);
        break;
    case 3:
        mirror_copy(f, dst, to, src, from, size);
        break;
    default:
        mirror_copy_rows(f, dst, to, src, from,
                         (devbuf_rows){.width = size / 5, .count = 3, .dst_pitch = size / 3, .src_pitch = size / 4});
    }
}

static void random_operations_match_a_model(fixture *f)
{
    mirror whole = mirror_alloc(f, SMALL_SIZE);
    const mirror pieces[] = {mirror_view(f, whole, 1, 6000), mirror_view(f, whole, 6001, 6299),
                             mirror_alloc(f, SMALL_SIZE), mirror_alloc_host(f, SMALL_SIZE, 0)};
    const size_t count = CLI_COUNT(pieces);
    for (int i = 0; i < 100; i++) {
        size_t dst = fixture_random(f, count), src = (dst + 1 + fixture_random(f, count - 1)) % count;
        random_operation(f, pieces[dst], pieces[src]);
    }
    strcpy(f->last_change, "a run of random operations");
    for (size_t i = 0; i < count; i++)
        mirror_verify(f, pieces[i]);
    mirror_verify(f, whole);
}

typedef struct test_thread {
    fixture own; /* the case's device, with the thread's own queue, seed and held items */
    mirror part;
    pthread_t thread;
} test_thread;

static void *run_thread(void *argument)
{
    test_thread *self = argument;
    fixture *f = &self->own;
    for (int i = 0; i < 8; i++) {
        mirror mine = mirror_alloc(f, self->part.size);
        mirror_write(f, self->part, 0, self->part.size);
        mirror_verify(f, mine);
        mirror_copy(f, mine, 1, self->part, 0, self->part.size - 1);
        mirror_verify(f, mine);
        mirror_release(f, mine);
    }
    return NULL;
}

static void threads_share_a_device(fixture *f)
{
    enum { THREADS = 4, PART = 16001 };
    static test_thread threads[THREADS];

    /* Only this thread may skip the case, so it tries first whether the other threads' buffers will fit. */
    mirror shared = mirror_alloc(f, THREADS * PART);
    devbuf_buffer *trial[2 * THREADS];
    for (size_t i = 0; i < CLI_COUNT(trial); i++)
        trial[i] = fixture_buffer(f, f->device, PART);
    for (size_t i = 0; i < CLI_COUNT(trial); i++)
        fixture_release(f, trial[i]);

    for (size_t i = 0; i < THREADS; i++) {
        threads[i] = (test_thread){.own = *f, .part = mirror_view(f, shared, i * PART, PART)};
        threads[i].own.held_count = 0;
        threads[i].own.room = AMPLE_ROOM;
        threads[i].own.seed = fixture_random(f, UINT64_MAX);
        threads[i].own.queue = f->queue ? fixture_queue(f, f->device) : NULL;
    }
    check_doing("allocating, writing, copying and reading on %d threads", THREADS);
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i].thread, NULL, run_thread, &threads[i]) == 0, "cannot start a thread");
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i].thread, NULL);
    strcpy(f->last_change, "several threads wrote their own parts");
    mirror_verify(f, shared);
}

const check_case transfer_cases[] = {
    {CHECK_CASE(round_trip), .ways = WAYS_ALL},
    {CHECK_CASE(write_changes_only_its_range), .ways = WAYS_ALL},
    {CHECK_CASE(read_gives_only_its_range), .ways = WAYS_ALL},
    {CHECK_CASE(large_transfers_are_exact), .ways = WAYS_ALL},
    {CHECK_CASE(buffers_do_not_alias), .ways = WAY_CALLBACKS | WAY_BLOCKING},
    {CHECK_CASE(views_share_their_bytes), .ways = WAYS_OF_CORE},
    {CHECK_CASE(fill_repeats_its_pattern), .ways = WAYS_OF_CORE},
    {CHECK_CASE(copy_moves_only_its_range), .ways = WAYS_OF_CORE},
    {CHECK_CASE(large_fill_and_copy_are_exact), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(rows_leave_their_gaps_alone), .ways = WAYS_OF_CORE},
    {CHECK_CASE(random_operations_match_a_model), .ways = WAYS_OF_CORE},
    {CHECK_CASE(threads_share_a_device), .ways = WAYS_OF_CORE},
    {0},
};
