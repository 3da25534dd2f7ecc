/* Writes weight files, sound or broken, for tests, benchmarks and fuzzing seeds. Any failure ends the program. */
#ifndef TESTS_WEIGHTS_FILES_H
#define TESTS_WEIGHTS_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* A tensor whose content is random_fill's bytes for `seed`. */
typedef struct sample {
    const char *name; /* for safetensors, as it stands between the quotes */
    const char *dtype;
    uint32_t ggml_type;
    uint32_t rank;
    uint64_t shape[5]; /* slowest first */
    uint64_t bytes, seed;
} sample;

enum { GGUF_U16 = 2, GGUF_U32 = 4, GGUF_I32, GGUF_F32, GGUF_BOOL, GGUF_STRING, GGUF_ARRAY, GGUF_U64 };

typedef struct gguf_form {
    uint32_t version;   /* 0 means 3 */
    uint32_t alignment; /* 0: not stated, so 32 */
    bool unpadded_end;
    uint32_t part, parts, total; /* the split keys, where there are parts; `part` counts from 0 */
    const char *architecture;    /* NULL: not stated */
} gguf_form;

/* Makes a new temporary folder the current one. The second removes it, and goes back. */
void enter_scratch_folder(void);
void leave_scratch_folder(void);

FILE *begin_file(const char *path);
void end_file(FILE *file);
void write_file(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);

/* How many of the pages with these bytes are in the page cache. `offset` is a multiple of the page size. */
uint64_t count_cached_pages(const char *path, uint64_t offset, uint64_t size);

/* Writes the file out, and drops it from the page cache. False if the file system keeps it, as tmpfs does. */
bool evict_file(const char *path, uint64_t size);

void put_number(FILE *file, uint64_t value, size_t size);
void put_zeros(FILE *file, uint64_t count);

/* The header's length is odd, so no tensor is aligned in the file. */
void write_safetensors(const char *path, const sample *tensors, size_t count);
/* Any header, and zeros for data. */
void write_safetensors_header(const char *path, const char *header, uint64_t data_bytes);

/* Has metadata of every type, with a vocabulary and nested arrays. */
void write_gguf(const char *path, const sample *tensors, size_t count, gguf_form form);

/* The pieces of a GGUF file. A key is followed by its value. */
FILE *begin_gguf(const char *path, uint32_t version, uint64_t tensors, uint64_t entries);
void put_gguf_string(FILE *file, const char *text);
void put_gguf_key(FILE *file, const char *key, uint32_t type);
void put_gguf_record(FILE *file, const sample *tensor, uint64_t offset);

/* `count` F32 vectors of `bytes` each, named as a large model's are. One free releases them. */
sample *make_samples(size_t count, uint64_t bytes);

#endif
