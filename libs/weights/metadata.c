#include "metadata.h"

#include "json.h"
#include "value.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    const char *key; /* NULL once it is found to repeat an earlier one */
    const dvb_model_file *file;
    dvb_value value;
} entry;

struct dvb_metadata {
    pthread_mutex_t lock; /* held while reading; nothing changes once is_read is set */
    bool is_read;
    dvb_arena arena;
    entry *entries; /* in the order of the files */
    entry **by_key;
    size_t count, capacity;
};

dvb_metadata *dvb_metadata_create(void)
{
    dvb_metadata *metadata = calloc(1, sizeof *metadata);
    if (metadata)
        pthread_mutex_init(&metadata->lock, NULL);
    return metadata;
}

static void forget_entries(dvb_metadata *metadata)
{
    dvb_arena_deinit(&metadata->arena);
    free(metadata->entries);
    free(metadata->by_key);
    metadata->entries = NULL;
    metadata->by_key = NULL;
    metadata->count = metadata->capacity = 0;
}

void dvb_metadata_destroy(dvb_metadata *metadata)
{
    if (!metadata)
        return;
    forget_entries(metadata);
    pthread_mutex_destroy(&metadata->lock);
    free(metadata);
}

static devbuf_status append(dvb_metadata *metadata, const char *key, dvb_value value)
{
    if (metadata->count == metadata->capacity) {
        entry *entries = realloc(metadata->entries, (2 * metadata->capacity + 64) * sizeof *entries);
        if (!entries)
            return dvb_fail_host_memory();
        metadata->entries = entries;
        metadata->capacity = 2 * metadata->capacity + 64;
    }
    key = dvb_arena_text(&metadata->arena, key, strlen(key));
    if (!key || !value.data)
        return dvb_fail_host_memory();
    metadata->entries[metadata->count++] = (entry){.key = key, .value = value};
    return DEVBUF_OK;
}

static devbuf_status read_gguf(dvb_metadata *metadata, const dvb_model_file *file)
{
    dvb_gguf_cursor *from = dvb_gguf_begin(file);
    if (!from)
        return dvb_fail_host_memory();
    for (uint64_t i = 0; i < from->entry_count && !from->status; i++) {
        dvb_gguf_name(from);
        const dvb_value value = dvb_value_read(from, &metadata->arena, dvb_gguf_type(from));
        if (!from->status)
            from->status = append(metadata, from->name, value);
    }
    return dvb_gguf_end(from);
}

typedef struct json_reader {
    dvb_metadata *metadata;
    bool in_metadata;
} json_reader;

static devbuf_status visit_json(void *user, const dvb_json_value *value)
{
    json_reader *from = user;
    if (value->depth == 1)
        from->in_metadata = strcmp(value->key, "__metadata__") == 0;
    if (!from->in_metadata || value->token.kind != DVB_JSON_STRING)
        return DEVBUF_OK;
    const char *text = dvb_arena_text(&from->metadata->arena, value->token.text, value->token.length);
    return append(from->metadata, value->key,
                  (dvb_value){.type = DVB_GGUF_STRING, .length = value->token.length, .data = text});
}

static devbuf_status read_file(dvb_metadata *metadata, const dvb_model_file *file)
{
    dvb_model_file borrowed;
    devbuf_status status = dvb_model_file_borrow(file, &borrowed);
    if (status != DEVBUF_OK)
        return status;
    const size_t first = metadata->count;
    if (file->format == DVB_GGUF)
        status = read_gguf(metadata, &borrowed);
    else
        status = dvb_json_read_header(&borrowed, visit_json, &(json_reader){.metadata = metadata}, &(uint64_t){0});
    for (size_t i = first; i < metadata->count; i++)
        metadata->entries[i].file = file;
    return dvb_model_file_return(&borrowed, status);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp((*(entry *const *)a)->key, (*(entry *const *)b)->key);
}

static int compare_keys_then_places(const void *left, const void *right)
{
    const entry *a = *(entry *const *)left, *b = *(entry *const *)right;
    const int order = compare_keys(left, right);
    return order ? order : (a > b) - (a < b);
}

static void sort_by_key(dvb_metadata *metadata)
{
    for (size_t i = 0; i < metadata->count; i++)
        metadata->by_key[i] = &metadata->entries[i];
    qsort(metadata->by_key, metadata->count, sizeof *metadata->by_key, compare_keys_then_places);
}

/* Of several files, the first that has a key gives its value. Within one file, each format's reference reader is
 * followed: safetensors takes the last value, and GGUF refuses the file. */
static devbuf_status merge_repeats(dvb_metadata *metadata)
{
    entry *first = NULL;
    for (size_t i = 0; i < metadata->count; i++) {
        entry *next = metadata->by_key[i];
        if (!first || strcmp(first->key, next->key) != 0) {
            first = next;
            continue;
        }
        if (next->file == first->file && next->file->format == DVB_GGUF)
            return dvb_in_file(devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate key \"%.200s\"", next->key), next->file->path);
        if (next->file == first->file)
            first->value = next->value;
        next->key = NULL;
    }
    size_t kept = 0;
    for (size_t i = 0; i < metadata->count; i++)
        if (metadata->entries[i].key)
            metadata->entries[kept++] = metadata->entries[i];
    metadata->count = kept;
    return DEVBUF_OK;
}

static devbuf_status read_files(dvb_metadata *metadata, const dvb_list *files)
{
    devbuf_status status = DEVBUF_OK;
    DVB_LIST_FOR_EACH(file, files, dvb_model_file, link)
        if (status == DEVBUF_OK && file->format != DVB_INDEX)
            status = dvb_in_file(read_file(metadata, file), file->path);
    if (status != DEVBUF_OK)
        return status;
    metadata->by_key = calloc(metadata->count + 1, sizeof *metadata->by_key);
    if (!metadata->by_key)
        return dvb_fail_host_memory();
    sort_by_key(metadata);
    status = merge_repeats(metadata);
    if (status == DEVBUF_OK)
        sort_by_key(metadata);
    return status;
}

/* A failure is not remembered, so a later call tries again. */
static devbuf_status read_once(dvb_metadata *metadata, const dvb_list *files)
{
    pthread_mutex_lock(&metadata->lock);
    const devbuf_status status = metadata->is_read ? DEVBUF_OK : read_files(metadata, files);
    metadata->is_read = status == DEVBUF_OK;
    if (status != DEVBUF_OK)
        forget_entries(metadata);
    pthread_mutex_unlock(&metadata->lock);
    /* To a caller, NOT_FOUND means that there is no such key, so a file that has gone must not give that status. */
    return status == DEVBUF_ERR_NOT_FOUND ? devbuf_fail(DEVBUF_ERR_IO, "%s", devbuf_last_error()) : status;
}

devbuf_status dvb_metadata_key(dvb_metadata *metadata, const dvb_list *files, size_t index, const char **out)
{
    const devbuf_status status = read_once(metadata, files);
    if (status != DEVBUF_OK)
        return status;
    if (index >= metadata->count)
        return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no metadata key %zu: the model has %zu", index, metadata->count);
    *out = metadata->entries[index].key;
    return DEVBUF_OK;
}

devbuf_status dvb_metadata_value(dvb_metadata *metadata, const dvb_list *files, const char *key, devbuf_value *out)
{
    const devbuf_status status = read_once(metadata, files);
    if (status != DEVBUF_OK)
        return status;
    const entry *wanted = &(entry){.key = key};
    entry *const *found = bsearch(&wanted, metadata->by_key, metadata->count, sizeof *found, compare_keys);
    if (!found)
        return devbuf_fail(DEVBUF_ERR_NOT_FOUND, "no metadata key \"%.200s\" in the model", key);
    return dvb_value_export(&(*found)->value, out);
}
