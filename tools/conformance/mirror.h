/* A mirror pairs device memory with a model: a host array of the bytes that it should hold. Each operation changes
 * both, and reaches the backend in the way that the step has chosen. */
#ifndef TOOLS_CONFORMANCE_MIRROR_H
#define TOOLS_CONFORMANCE_MIRROR_H

#include "fixture.h"

/* Three pages and a bit: room for every small size and offset, on the smallest device. */
#define SMALL_SIZE UINT64_C(12301)

typedef struct mirror {
    devbuf_buffer *buffer;
    void *object; /* in place of the buffer, with WAY_CALLBACKS */
    uint8_t *model;
    uint64_t size;
    uint64_t base; /* where the mirrored bytes start in the buffer or object */
} mirror;

/* Each starts out with random bytes. mirror_at mirrors only `size` bytes of `whole`, from `base`. */
mirror mirror_alloc(fixture *f, uint64_t size);
mirror mirror_alloc_host(fixture *f, uint64_t size, uint32_t flags);
mirror mirror_of(fixture *f, devbuf_buffer *buffer);
mirror mirror_at(fixture *f, mirror whole, uint64_t base, uint64_t size);

/* A view shares its parent's model. */
mirror mirror_view(fixture *f, mirror parent, uint64_t offset, uint64_t size);

/* Releases the device memory and the model; not for views. */
void mirror_release(fixture *f, mirror m);

/* Writes random bytes, and clears the source as soon as the write returns, which exposes one that returns early. */
void mirror_write(fixture *f, mirror m, uint64_t offset, uint64_t size);

/* Reads and compares, and checks that the host's bytes on both sides are left alone. mirror_verify reads it all. */
void mirror_read(fixture *f, mirror m, uint64_t offset, uint64_t size);
void mirror_verify(fixture *f, mirror m);

/* Not for WAY_CALLBACKS. With WAY_QUEUED they do not wait. */
void mirror_fill(fixture *f, mirror m, uint64_t offset, uint64_t size, size_t pattern_size);
void mirror_copy(fixture *f, mirror dst, uint64_t dst_offset, mirror src, uint64_t src_offset, uint64_t size);
void mirror_copy_rows(fixture *f, mirror dst, uint64_t dst_offset, mirror src, uint64_t src_offset, devbuf_rows rows);

/* Fails, naming the first byte that differs by its `offset` in the buffer. */
void expect_same_bytes(const char *context, const void *got, const void *expected, uint64_t offset, uint64_t size);

#endif
