/* Cases for file buffers and for batches of rows. */
#include "cases.h"
#include "mirror.h"

#include <errno.h>

/* The buffer starts at an odd offset, as a tensor in a model's file does. */
static mirror mirror_file(fixture *f, uint64_t size, uint32_t flags)
{
    FILE *file = tmpfile();
    if (!file)
        check_skip("cannot make a temporary file: %s", strerror(errno));
    devbuf_buffer *buffer = NULL;
    MUST(devbuf_buffer_from_file(f->device, fileno(file), 11, size, DEVBUF_FILE_WRITABLE | flags, &buffer));
    fclose(file);
    return mirror_of(f, fixture_hold(f, HELD_BUFFER, buffer));
}

static void files_are_sources_and_destinations(fixture *f)
{
    const uint64_t size = fixture_large_size(f, 2);
    const devbuf_rows column = {.width = 13, .count = dvb_min(size, SMALL_SIZE) / 64, .dst_pitch = 13, .src_pitch = 50};
    const mirror memory = mirror_alloc(f, size);
    const mirror buffered = mirror_file(f, size, 0), direct = mirror_file(f, size, DEVBUF_FILE_DIRECT);
    mirror_copy(f, direct, 1, memory, 0, size - 2);
    mirror_copy(f, memory, 0, buffered, 3, size - 3);
    mirror_verify(f, memory);
    mirror_copy_rows(f, memory, 5, direct, 7, column);
    mirror_copy_rows(f, buffered, 1, memory, 2, column);
    mirror_verify(f, memory);
    mirror_verify(f, buffered);
    mirror_verify(f, direct);
}

/* Copies one block of each of `layers` layers for each entry, and puts the blocks in the opposite order. */
static void reverse_blocks(fixture *f, mirror dst, mirror src, uint64_t layers)
{
    enum { BLOCKS = 40, BLOCK = 72, LAYER = BLOCKS * BLOCK + 5 };
    devbuf_rows_copy copies[BLOCKS];
    for (uint64_t i = 0; i < BLOCKS; i++) {
        copies[i] =
            (devbuf_rows_copy){.dst = dst.buffer,
                               .dst_offset = (BLOCKS - 1 - i) * BLOCK,
                               .src = src.buffer,
                               .src_offset = i * BLOCK,
                               .rows = {.width = BLOCK, .count = layers, .dst_pitch = LAYER, .src_pitch = LAYER}};
        for (uint64_t layer = 0; layer < layers; layer++)
            memcpy(dst.model + copies[i].dst_offset + layer * LAYER, src.model + i * BLOCK + layer * LAYER, BLOCK);
    }
    MUST(devbuf_queue_copy_rows_batch(f->queue, copies, BLOCKS, NULL));
    snprintf(f->last_change, sizeof f->last_change, "a batch of %d copies of %" PRIu64 " rows", BLOCKS, layers);
    mirror_verify(f, dst);
}

static void batches_of_rows_reach_device_host_and_file(fixture *f)
{
    const mirror device = mirror_alloc(f, SMALL_SIZE);
    const mirror others[] = {mirror_alloc(f, SMALL_SIZE), mirror_alloc_host(f, SMALL_SIZE, 0),
                             mirror_file(f, SMALL_SIZE, 0)};
    for (uint64_t layers = 1; layers <= 4; layers += 3) {
        for (size_t i = 0; i < CLI_COUNT(others); i++) {
            reverse_blocks(f, device, others[i], layers);
            mirror_write(f, device, 0, SMALL_SIZE);
            reverse_blocks(f, others[i], device, layers);
        }
    }
}

const check_case batch_cases[] = {
    {CHECK_CASE(files_are_sources_and_destinations), .ways = WAY_THRESHOLDS_0 | WAY_QUEUED},
    {CHECK_CASE(batches_of_rows_reach_device_host_and_file), .ways = WAY_QUEUED},
    {0},
};
