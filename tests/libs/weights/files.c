#include "files.h"

#include "support/random.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char scratch_folder[4096];
static int earlier_folder;

static void need(bool holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    exit(1);
}

void enter_scratch_folder(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_folder, sizeof scratch_folder, "%s/devbuf-XXXXXX", parent ? parent : "/tmp");
    earlier_folder = open(".", O_RDONLY | O_CLOEXEC);
    need(mkdtemp(scratch_folder) && chdir(scratch_folder) == 0, scratch_folder);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

void leave_scratch_folder(void)
{
    need(fchdir(earlier_folder) == 0 && nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0,
         scratch_folder);
    close(earlier_folder);
}

FILE *begin_file(const char *path)
{
    remove(path); /* rewriting a file in place makes some file systems flush it */
    FILE *file = fopen(path, "wb");
    need(file != NULL, path);
    return file;
}

void end_file(FILE *file)
{
    need(!ferror(file) && fclose(file) == 0, "writing a file");
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = begin_file(path);
    fwrite(bytes, 1, size, file);
    end_file(file);
}

void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

uint64_t count_cached_pages(const char *path, uint64_t offset, uint64_t size)
{
    const uint64_t pages = (size - 1) / (uint64_t)getpagesize() + 1;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, (off_t)offset);
    unsigned char *is_cached = malloc(pages);
    need(mapped != MAP_FAILED && is_cached && mincore(mapped, size, is_cached) == 0, path);
    uint64_t count = 0;
    for (uint64_t i = 0; i < pages; i++)
        count += is_cached[i] & 1;
    free(is_cached);
    munmap(mapped, size);
    close(fd);
    return count;
}

bool evict_file(const char *path, uint64_t size)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    need(fd >= 0 && fsync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0 && close(fd) == 0, path);
    return count_cached_pages(path, 0, size) == 0;
}

void put_number(FILE *file, uint64_t value, size_t size)
{
    for (; size > 0; size--, value >>= 8)
        putc((int)(value & 0xff), file);
}

void put_zeros(FILE *file, uint64_t count)
{
    if (count > 0 && fseeko(file, (off_t)count - 1, SEEK_CUR) == 0)
        putc(0, file);
}

static void put_content(FILE *file, const sample *tensor)
{
    void *bytes = malloc(tensor->bytes + 1);
    need(bytes != NULL, tensor->name);
    random_fill(bytes, tensor->bytes, tensor->seed);
    fwrite(bytes, 1, tensor->bytes, file);
    free(bytes);
}

void write_safetensors(const char *path, const sample *tensors, size_t count)
{
    FILE *file = begin_file(path);
    put_number(file, 0, 8);
    fputs("{\"__metadata__\":{\"format\":\"pt\"}", file);
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++)
        end += tensors[i].bytes;
    /* Backwards, since the order of keys says nothing about that of the data. */
    for (size_t i = count; i-- > 0; end -= tensors[i].bytes) {
        fprintf(file, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[", tensors[i].name, tensors[i].dtype);
        for (uint32_t axis = 0; axis < tensors[i].rank; axis++)
            fprintf(file, "%s%" PRIu64, axis ? "," : "", tensors[i].shape[axis]);
        fprintf(file, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", end - tensors[i].bytes, end);
    }
    fputs(ftello(file) % 2 ? "} " : "}", file);
    uint64_t length = (uint64_t)ftello(file) - 8;
    for (size_t i = 0; i < count; i++)
        put_content(file, &tensors[i]);
    need(fseeko(file, 0, SEEK_SET) == 0, path);
    put_number(file, length, 8);
    end_file(file);
}

void write_safetensors_header(const char *path, const char *header, uint64_t data_bytes)
{
    FILE *file = begin_file(path);
    put_number(file, strlen(header), 8);
    fputs(header, file);
    put_zeros(file, data_bytes);
    end_file(file);
}

FILE *begin_gguf(const char *path, uint32_t version, uint64_t tensors, uint64_t entries)
{
    FILE *file = begin_file(path);
    fputs("GGUF", file);
    put_number(file, version, 4);
    put_number(file, tensors, 8);
    put_number(file, entries, 8);
    return file;
}

void put_gguf_string(FILE *file, const char *text)
{
    put_number(file, strlen(text), 8);
    fputs(text, file);
}

void put_gguf_key(FILE *file, const char *key, uint32_t type)
{
    put_gguf_string(file, key);
    put_number(file, type, 4);
}

void put_gguf_record(FILE *file, const sample *tensor, uint64_t offset)
{
    put_gguf_string(file, tensor->name);
    put_number(file, tensor->rank, 4);
    for (uint32_t axis = tensor->rank; axis-- > 0;)
        put_number(file, tensor->shape[axis], 8);
    put_number(file, tensor->ggml_type, 4);
    put_number(file, offset, 8);
}

enum { VALUE_TYPES = 13 };

static void put_a_value_of_each_type(FILE *file)
{
    static const size_t sizes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    for (uint32_t type = 0; type < VALUE_TYPES; type++) {
        put_gguf_key(file, (char[]){(char)('a' + type), '\0'}, type);
        put_number(file, 1, sizes[type]);
        if (type == GGUF_STRING)
            put_gguf_string(file, "text");
        if (type != GGUF_ARRAY)
            continue;
        put_number(file, GGUF_ARRAY, 4); /* [["a", "bc"], [7]] */
        put_number(file, 2, 8);
        put_number(file, GGUF_STRING, 4);
        put_number(file, 2, 8);
        put_gguf_string(file, "a");
        put_gguf_string(file, "bc");
        put_number(file, GGUF_U16, 4);
        put_number(file, 1, 8);
        put_number(file, 7, 2);
    }
}

static void put_gguf_number(FILE *file, const char *key, uint32_t type, uint64_t value)
{
    put_gguf_key(file, key, type);
    put_number(file, value, type == GGUF_U16 ? 2 : 4);
}

void write_gguf(const char *path, const sample *tensors, size_t count, gguf_form form)
{
    FILE *file =
        begin_gguf(path, form.version ? form.version : 3, count,
                   VALUE_TYPES + (form.alignment ? 1 : 0) + (form.parts ? 3 : 0) + (form.architecture ? 1 : 0));
    put_a_value_of_each_type(file);
    if (form.architecture) {
        put_gguf_key(file, "general.architecture", GGUF_STRING);
        put_gguf_string(file, form.architecture);
    }
    if (form.alignment)
        put_gguf_number(file, "general.alignment", GGUF_U32, form.alignment);
    if (form.parts) {
        put_gguf_number(file, "split.no", GGUF_U16, form.part);
        put_gguf_number(file, "split.count", GGUF_U16, form.parts);
        put_gguf_number(file, "split.tensors.count", GGUF_I32, form.total);
    }

    uint64_t alignment = form.alignment ? form.alignment : 32, offset = 0;
    for (size_t i = 0; i < count; i++) {
        put_gguf_record(file, &tensors[i], offset);
        offset += (tensors[i].bytes + alignment - 1) / alignment * alignment;
    }
    for (size_t i = 0; i < count + !form.unpadded_end; i++) {
        put_zeros(file, (alignment - (uint64_t)ftello(file) % alignment) % alignment);
        if (i < count)
            put_content(file, &tensors[i]);
    }
    end_file(file);
}

sample *make_samples(size_t count, uint64_t bytes)
{
    enum { NAME_SIZE = 64 };
    sample *tensors = malloc(count * (sizeof *tensors + NAME_SIZE));
    need(tensors != NULL, "making tensors");
    for (size_t i = 0; i < count; i++) {
        char *name = (char *)(tensors + count) + i * NAME_SIZE;
        snprintf(name, NAME_SIZE, "model.layers.%u.mlp.experts.%u.up_proj.weight", (unsigned)(i / 1000),
                 (unsigned)(i % 1000));
        tensors[i] = (sample){
            .name = name, .dtype = "F32", .ggml_type = 0, .rank = 1, .shape = {bytes / 4}, .bytes = bytes, .seed = i};
    }
    return tensors;
}
