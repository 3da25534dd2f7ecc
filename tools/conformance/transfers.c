/* Cases that move bytes, each in several ways. */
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

static void round_trip(rig *r)
{
    static const uint64_t sizes[] = {1, 2, 3, 8, 63, 256, 4096, 4097, 64 * KIB + 1, MIB};
    for (size_t i = 0; i < CLI_COUNT(sizes) && (i == 0 || sizes[i] <= r->room / 2); i++) {
        mirror m = mirror_alloc(r, sizes[i]);
        mirror_verify(r, m);
        mirror_release(r, m);
    }
}

static void write_changes_only_its_range(rig *r)
{
    mirror m = mirror_alloc(r, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++) {
        mirror_write(r, m, spans[i].offset, spans[i].size);
        mirror_verify(r, m);
    }
}

static void read_gives_only_its_range(rig *r)
{
    mirror m = mirror_alloc(r, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++)
        mirror_read(r, m, spans[i].offset, spans[i].size);
    mirror_verify(r, m);
}

static void large_transfers_are_exact(rig *r)
{
    uint64_t size = rig_large_size(r, 1), edge = size / 64;
    mirror m = mirror_alloc(r, size);
    mirror_read(r, m, edge + 1, size - 2 * edge - 1);
    mirror_write(r, m, edge, size - 2 * edge);
    mirror_verify(r, m);
    uint64_t staging = rig_counters(r->device).staging_bytes;
    EXPECT(staging <= 64 * MIB, "staging holds %s", devbuf_size_format(staging).text);
}

static void buffers_do_not_alias(rig *r)
{
    static const uint64_t sizes[] = {1, 255, 256, 257, 1000, 1000, 4096, 4097};
    mirror live[2 * CLI_COUNT(sizes)];
    for (size_t i = 0; i < CLI_COUNT(live); i++)
        live[i] = mirror_alloc(r, sizes[i / 2]);

    /* The later passes put new buffers into the holes of freed ones. */
    for (size_t pass = 0; pass < 3; pass++) {
        for (size_t i = pass; pass > 0 && i < CLI_COUNT(live); i += 2)
            mirror_release(r, live[i]);
        for (size_t i = pass; pass > 0 && i < CLI_COUNT(live); i += 2)
            live[i] = mirror_alloc(r, sizes[rig_random(r, CLI_COUNT(sizes))]);
        strcpy(r->last_change, "allocating and writing other buffers");
        for (size_t i = 0; i < CLI_COUNT(live); i++)
            mirror_verify(r, live[i]);
    }
}

static void views_share_their_bytes(rig *r)
{
    mirror whole = mirror_alloc(r, SMALL_SIZE);
    mirror outer = mirror_view(r, whole, 1001, 9000), inner = mirror_view(r, outer, 3, 4099);
    mirror_write(r, inner, 5, 4000);
    mirror_fill(r, inner, 1, 64, 4);
    mirror_copy(r, outer, 5000, inner, 2, 3001);
    mirror_verify(r, whole);

    rig_release(r, whole.buffer);
    rig_release(r, outer.buffer);
    mirror successor = mirror_alloc(r, SMALL_SIZE);
    mirror_verify(r, inner);
    mirror_verify(r, successor);
}

static void fill_repeats_its_pattern(rig *r)
{
    static const uint64_t offsets[] = {0, 8, 1, 4102}, counts[] = {3, 1021, 67, 1};
    mirror m = mirror_alloc(r, SMALL_SIZE);
    for (size_t pattern_size = 1; pattern_size <= 8; pattern_size *= 2) {
        for (size_t i = 0; i < CLI_COUNT(offsets); i++) {
            mirror_fill(r, m, offsets[i], counts[i] * pattern_size, pattern_size);
            mirror_verify(r, m);
        }
    }
}

static void copy_moves_only_its_range(rig *r)
{
    mirror source = mirror_alloc(r, SMALL_SIZE), destination = mirror_alloc(r, SMALL_SIZE);
    for (size_t i = 0; i < CLI_COUNT(spans); i++) {
        mirror_copy(r, destination, spans[i].offset, source, rig_random(r, SMALL_SIZE - spans[i].size), spans[i].size);
        mirror_verify(r, destination);
    }
    mirror_copy(r, source, 4001, source, 1, 4000);
    mirror_copy(r, source, 3, source, 9000, 999);
    mirror_verify(r, source);
}

static void large_fill_and_copy_are_exact(rig *r)
{
    uint64_t size = rig_large_size(r, 2), edge = size / 64;
    mirror source = mirror_alloc(r, size), destination = mirror_alloc(r, size);
    mirror_copy(r, destination, edge, source, 1, size - edge - 1);
    mirror_verify(r, destination);
    mirror_fill(r, source, edge / 8 * 8, (size - 2 * edge) / 8 * 8, 8);
    mirror_verify(r, source);
}

static void rows_leave_their_gaps_alone(rig *r)
{
    static const devbuf_rows shapes[] = {
        {1, 5, 3, 2}, {64, 8, 256, 128}, {37, 9, 37, 101}, {100, 7, 1001, 100}, {999, 1, 999, 1000}};
    mirror first = mirror_alloc(r, SMALL_SIZE), second = mirror_alloc(r, SMALL_SIZE);
    mirror host = mirror_alloc_host(r, SMALL_SIZE, 0);
    const mirror pairs[][2] = {{second, first}, {first, host}, {host, second}};
    for (size_t pair = 0; pair < CLI_COUNT(pairs); pair++) {
        for (size_t i = 0; i < CLI_COUNT(shapes); i++) {
            mirror_copy_rows(r, pairs[pair][0], 1023 * i, pairs[pair][1], 4096 - 301 * i, shapes[i]);
            mirror_verify(r, pairs[pair][0]);
        }
    }
    mirror_copy_rows(r, first, 48, first, 0, (devbuf_rows){48, 6, 100, 100});
    mirror_verify(r, first);
}

static void random_operation(rig *r, mirror dst, mirror src)
{
    uint64_t size = 1 + rig_random(r, UINT64_C(2) << rig_random(r, 12));
    uint64_t to = rig_random(r, dst.size - size + 1), from = rig_random(r, src.size - size + 1);
    size_t pattern_size = (size_t)1 << rig_random(r, 4);
    switch (rig_random(r, 5)) {
    case 0:
        mirror_write(r, dst, to, size);
        break;
    case 1:
        mirror_read(r, src, from, size);
        break;
    case 2:
        mirror_fill(r, dst, to, size - size % pattern_size, pattern_size);
        break;
    case 3:
        mirror_copy(r, dst, to, src, from, size);
        break;
    default:
        mirror_copy_rows(r, dst, to, src, from, (devbuf_rows){size / 5, 3, size / 3, size / 4});
    }
}

static void random_operations_match_a_model(rig *r)
{
    mirror whole = mirror_alloc(r, SMALL_SIZE);
    const mirror pieces[] = {mirror_view(r, whole, 1, 6000), mirror_view(r, whole, 6001, 6299),
                             mirror_alloc(r, SMALL_SIZE), mirror_alloc_host(r, SMALL_SIZE, 0)};
    const size_t count = CLI_COUNT(pieces);
    for (int i = 0; i < 100; i++) {
        size_t dst = rig_random(r, count), src = (dst + 1 + rig_random(r, count - 1)) % count;
        random_operation(r, pieces[dst], pieces[src]);
    }
    strcpy(r->last_change, "a run of random operations");
    for (size_t i = 0; i < count; i++)
        mirror_verify(r, pieces[i]);
    mirror_verify(r, whole);
}

typedef struct racer {
    rig own; /* the case's device, with the thread's own queue, seed and things */
    mirror part;
    pthread_t thread;
} racer;

static void *race(void *argument)
{
    racer *self = argument;
    rig *r = &self->own;
    for (int i = 0; i < 8; i++) {
        mirror mine = mirror_alloc(r, self->part.size);
        mirror_write(r, self->part, 0, self->part.size);
        mirror_verify(r, mine);
        mirror_copy(r, mine, 1, self->part, 0, self->part.size - 1);
        mirror_verify(r, mine);
        mirror_release(r, mine);
    }
    return NULL;
}

static void threads_share_a_device(rig *r)
{
    enum { THREADS = 4, PART = 16001 };
    static racer racers[THREADS];

    /* The threads cannot skip, so see here that their buffers will fit. */
    mirror shared = mirror_alloc(r, THREADS * PART);
    devbuf_buffer *trial[2 * THREADS];
    for (size_t i = 0; i < CLI_COUNT(trial); i++)
        trial[i] = rig_buffer(r, r->device, PART);
    for (size_t i = 0; i < CLI_COUNT(trial); i++)
        rig_release(r, trial[i]);

    for (size_t i = 0; i < THREADS; i++) {
        racers[i] = (racer){*r, mirror_view(r, shared, i * PART, PART)};
        racers[i].own.held_count = 0;
        racers[i].own.room = AMPLE_ROOM;
        racers[i].own.seed = rig_random(r, UINT64_MAX);
        racers[i].own.queue = r->queue ? rig_queue(r, r->device) : NULL;
    }
    check_doing("allocating, writing, copying and reading on %d threads", THREADS);
    for (size_t i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&racers[i].thread, NULL, race, &racers[i]) == 0, "cannot start a thread");
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(racers[i].thread, NULL);
    strcpy(r->last_change, "several threads wrote their own parts");
    mirror_verify(r, shared);
}

const check_case transfer_cases[] = {
    {"round_trip", round_trip, WAYS_ALL},
    {"write_changes_only_its_range", write_changes_only_its_range, WAYS_ALL},
    {"read_gives_only_its_range", read_gives_only_its_range, WAYS_ALL},
    {"large_transfers_are_exact", large_transfers_are_exact, WAYS_ALL},
    {"buffers_do_not_alias", buffers_do_not_alias, WAY_CALLBACKS | WAY_BLOCKING},
    {"views_share_their_bytes", views_share_their_bytes, WAYS_OF_CORE},
    {"fill_repeats_its_pattern", fill_repeats_its_pattern, WAYS_OF_CORE},
    {"copy_moves_only_its_range", copy_moves_only_its_range, WAYS_OF_CORE},
    {"large_fill_and_copy_are_exact", large_fill_and_copy_are_exact, WAY_THRESHOLDS_0 | WAY_QUEUED},
    {"rows_leave_their_gaps_alone", rows_leave_their_gaps_alone, WAYS_OF_CORE},
    {"random_operations_match_a_model", random_operations_match_a_model, WAYS_OF_CORE},
    {"threads_share_a_device", threads_share_a_device, WAYS_OF_CORE},
    {0},
};
