#include "index.h"

#include "json.h"
#include "paths.h"
#include "shard.h"

#include <stdlib.h>
#include <string.h>

typedef struct entry {
    char *name;
    const char *shard; /* freed with `name`, whose allocation it shares */
    bool found;
} entry;

typedef struct dvb_index {
    bool present;
    bool is_open;   /* the parser is inside it */
    entry *entries; /* sorted by name once all are read */
    size_t count, capacity;
    const char **shards; /* sorted, each once; they point into the entries */
    size_t shard_count;
} weight_map;

/* Only the name is checked, and not where it leads: in a Hugging Face cache, every shard is a symbolic link out of the
 * folder. */
static bool stays_in_folder(const char *name)
{
    for (const char *dots = name; (dots = strstr(dots, "..")); dots++)
        if ((dots == name || dots[-1] == '/') && (dots[2] == '\0' || dots[2] == '/'))
            return false;
    return name[0] != '/';
}

static devbuf_status append(weight_map *map, const char *name, const char *shard)
{
    if (!shard || !shard[0])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its shard is not a file name");
    if (!stays_in_folder(shard))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "its shard \"%.200s\" is outside the index's folder", shard);
    if (map->count == DEVBUF_WEIGHTS_MAX_TENSORS)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the tensor count is past the limit of %d", DEVBUF_WEIGHTS_MAX_TENSORS);
    if (map->count == map->capacity) {
        entry *entries = realloc(map->entries, (2 * map->capacity + 256) * sizeof *entries);
        if (!entries)
            return dvb_fail_host_memory();
        map->entries = entries;
        map->capacity = 2 * map->capacity + 256;
    }
    while (strncmp(shard, "./", 2) == 0)
        shard += 2;
    size_t name_size = strlen(name) + 1, shard_size = strlen(shard) + 1;
    char *both = malloc(name_size + shard_size);
    if (!both)
        return dvb_fail_host_memory();
    map->entries[map->count++] =
        (entry){.name = memcpy(both, name, name_size), .shard = memcpy(both + name_size, shard, shard_size)};
    return DEVBUF_OK;
}

/* Everything outside "weight_map" is skipped. */
static devbuf_status visit(void *user, const dvb_json_value *value)
{
    weight_map *map = user;
    if (value->depth > 1)
        return map->is_open ? dvb_in_tensor(append(map, value->key, dvb_json_string(value)), value->key) : DEVBUF_OK;
    map->is_open = strcmp(value->key, "weight_map") == 0;
    if (!map->is_open)
        return DEVBUF_OK;
    if (map->present)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate \"weight_map\"");
    map->present = true;
    if (value->token.kind != DVB_JSON_OBJECT)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "an object expected as the \"weight_map\"");
    return DEVBUF_OK;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static devbuf_status read_map(weight_map *map, const dvb_model_file *file)
{
    devbuf_status status = dvb_json_read(file, 0, file->size, visit, map);
    if (status != DEVBUF_OK)
        return status;
    if (map->count == 0)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "this JSON is not an index of shards: %s",
                           map->present ? "its \"weight_map\" is empty" : "it has no \"weight_map\"");

    qsort(map->entries, map->count, sizeof *map->entries, compare_entries);
    for (size_t i = 1; i < map->count; i++)
        if (compare_entries(&map->entries[i - 1], &map->entries[i]) == 0)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "duplicate tensor name \"%.200s\"", map->entries[i].name);
    return DEVBUF_OK;
}

/* Compares the shard's tensors, which are those from `first` on, with the index. A tensor that the index puts in
 * another shard is a stale copy, and is dropped. One that the index does not list is kept. */
static void match_tensors(devbuf_weights *model, size_t first, const weight_map *map, const char *shard)
{
    size_t kept = first;
    for (size_t i = first; i < model->count; i++) {
        dvb_tensor *tensor = model->tensors[i];
        entry wanted = {.name = (char *)tensor->name};
        entry *listed = bsearch(&wanted, map->entries, map->count, sizeof wanted, compare_entries);
        if (listed && strcmp(listed->shard, shard) != 0) {
            free(tensor);
            continue;
        }
        if (listed)
            listed->found = true;
        model->tensors[kept++] = tensor;
    }
    model->count = kept;
}

static devbuf_status read_shard(devbuf_weights *model, const weight_map *map, const char *index_path, const char *shard)
{
    char *path = dvb_path_beside(index_path, shard);
    if (!path)
        return dvb_fail_host_memory();
    size_t first = model->count;
    devbuf_status status = dvb_read_shard(model, path, DVB_SAFETENSORS, NULL);
    match_tensors(model, first, map, shard);
    free(path);
    return status;
}

static devbuf_status list_shards(weight_map *map)
{
    map->shards = calloc(map->count + 1, sizeof *map->shards);
    if (!map->shards)
        return dvb_fail_host_memory();
    for (size_t i = 0; i < map->count; i++)
        map->shards[i] = map->entries[i].shard;
    qsort(map->shards, map->count, sizeof *map->shards, compare_texts);
    for (size_t i = 0; i < map->count; i++)
        if (i == 0 || strcmp(map->shards[map->shard_count - 1], map->shards[i]) != 0)
            map->shards[map->shard_count++] = map->shards[i];
    return DEVBUF_OK;
}

static devbuf_status check_all_found(const weight_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        if (!map->entries[i].found)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "the index puts tensor \"%.200s\" in %.200s, which does not have it",
                               map->entries[i].name, map->entries[i].shard);
    return DEVBUF_OK;
}

devbuf_status dvb_index_parse(const dvb_model_file *file, dvb_index **out)
{
    weight_map *map = *out = calloc(1, sizeof *map);
    if (!map)
        return dvb_fail_host_memory();
    devbuf_status status = read_map(map, file);
    if (status == DEVBUF_OK)
        status = list_shards(map);
    if (status != DEVBUF_OK) {
        dvb_index_free(map);
        *out = NULL;
    }
    return status;
}

void dvb_index_free(dvb_index *index)
{
    if (!index)
        return;
    for (size_t i = 0; i < index->count; i++)
        free(index->entries[i].name);
    free(index->entries);
    free(index->shards);
    free(index);
}

size_t dvb_index_shard_count(const dvb_index *index)
{
    return index->shard_count;
}

bool dvb_index_has_shard(const dvb_index *index, const char *name)
{
    return bsearch(&name, index->shards, index->shard_count, sizeof name, compare_texts) != NULL;
}

bool dvb_index_has_shard_beside(const dvb_index *index, const char *index_path)
{
    bool is_found = false;
    for (size_t i = 0; i < index->shard_count && !is_found; i++) {
        char *path = dvb_path_beside(index_path, index->shards[i]);
        /* Without memory for the path, go on to the reading of the shard, which reports that. */
        is_found = !path || dvb_path_exists(path);
        free(path);
    }
    return is_found;
}

/* Gives the path, to be freed, that the shards lie beside: `path`, or one to which it leads through symbolic links. */
static devbuf_status find_shards(const weight_map *map, const char *path, char **out)
{
    *out = strdup(path);
    if (!*out)
        return dvb_fail_host_memory();
    for (int links = 0; !dvb_index_has_shard_beside(map, *out); links++)
        if (links == DVB_MAX_LINKS || !dvb_path_follow_link(out))
            return devbuf_fail(DEVBUF_ERR_NOT_FOUND,
                               "every shard that this index names, such as %.200s, is missing; either the index is "
                               "left from another version of the model, or they were not downloaded",
                               map->shards[0]);
    return DEVBUF_OK;
}

devbuf_status dvb_read_index(devbuf_weights *model, const dvb_model_file *file)
{
    weight_map *map = NULL;
    char *home = NULL;
    devbuf_status status = dvb_index_parse(file, &map);
    if (status != DEVBUF_OK)
        return dvb_in_file(status, file->path);
    status = dvb_in_file(find_shards(map, file->path, &home), file->path);
    for (size_t i = 0; status == DEVBUF_OK && i < map->shard_count; i++)
        status = read_shard(model, map, home, map->shards[i]);
    if (status == DEVBUF_OK)
        status = dvb_in_file(check_all_found(map), file->path);
    free(home);
    dvb_index_free(map);
    return status;
}
