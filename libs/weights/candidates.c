#include "candidates.h"

#include "gguf.h"
#include "paths.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *pattern;
    dvb_candidate_kind kind;
    dvb_format format;
} names[] = {
    {.pattern = "*.safetensors", .kind = DVB_CANDIDATE_FILE, .format = DVB_SAFETENSORS},
    {.pattern = "*.gguf", .kind = DVB_CANDIDATE_FILE, .format = DVB_GGUF},
    {.pattern = "*.safetensors.index.json", .kind = DVB_CANDIDATE_INDEX, .format = DVB_INDEX},
    {.pattern = "*.safetensors.index.*.json", .kind = DVB_CANDIDATE_INDEX, .format = DVB_INDEX},
    {.pattern = "pytorch_model*.bin", .kind = DVB_CANDIDATE_UNUSABLE},
    {.pattern = "*.pt", .kind = DVB_CANDIDATE_UNUSABLE},
    {.pattern = "*.pth", .kind = DVB_CANDIDATE_UNUSABLE},
    {.pattern = "*.ckpt", .kind = DVB_CANDIDATE_UNUSABLE},
};

/* The header decides. The name does only where the header says nothing, as in a file that is still being downloaded. */
static bool is_companion(const char *path)
{
    dvb_model_file *file = NULL;
    dvb_gguf_word architecture = {0}, type = {0}, has_text_encoder = {0};
    if (dvb_model_file_open(path, &file) == DEVBUF_OK && dvb_model_file_identify(file) == DEVBUF_OK &&
        file->format == DVB_GGUF) {
        dvb_gguf_find_word(file, "general.architecture", &architecture);
        dvb_gguf_find_word(file, "general.type", &type);
        if (strcmp(architecture.text, "clip") == 0)
            dvb_gguf_find_word(file, "clip.has_text_encoder", &has_text_encoder);
    }
    if (file)
        dvb_model_file_close(file);
    if (strcmp(type.text, "mmproj") == 0 || strcmp(type.text, "imatrix") == 0)
        return true;
    /* A projector is the vision half of CLIP. A file with both halves is a model of its own. */
    return *architecture.text ? strcmp(architecture.text, "clip") == 0 && strcmp(has_text_encoder.text, "true") != 0
                              : strcasestr(dvb_path_name(path), "mmproj") != NULL;
}

/* Sets the kind and format from the name. False if it is of no interest. */
static bool classify(dvb_candidate *candidate)
{
    const char *name = dvb_path_name(candidate->path);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (fnmatch(names[i].pattern, name, 0) != 0)
            continue;
        const bool is_shard = names[i].kind == DVB_CANDIDATE_FILE && dvb_shard_name_parse(name, &(dvb_shard_name){0});
        candidate->kind = is_shard ? DVB_CANDIDATE_SHARDS : names[i].kind;
        candidate->format = names[i].format;
        return true;
    }
    candidate->kind = DVB_CANDIDATE_UNUSABLE;
    return dvb_path_piece_of(name) > 0;
}

static void erase(char *start, size_t length)
{
    memmove(start, start + length, strlen(start + length) + 1);
}

static char *stem_of(const char *name)
{
    static const char *const endings[] = {".safetensors", ".index", ".json"};
    char *stem = strdup(name);
    dvb_shard_name shard;
    if (stem && dvb_shard_name_parse(name, &shard)) {
        const size_t start =
            shard.number_start - (shard.number_start > 0 && strchr("-_.", name[shard.number_start - 1]));
        erase(stem + start, shard.total_end - start);
    }
    for (size_t i = 0; stem && i < sizeof endings / sizeof *endings; i++)
        for (char *found; (found = strstr(stem, endings[i]));)
            erase(found, strlen(endings[i]));
    return stem;
}

/* The set that this shard belongs to, if it has been listed. */
static dvb_candidate *find_set(const dvb_candidates *list, const dvb_shard_name *shard, dvb_shard_name *highest)
{
    for (size_t i = list->count; i-- > 0;)
        if (list->items[i].kind == DVB_CANDIDATE_SHARDS && dvb_shard_name_parse(list->items[i].path, highest) &&
            dvb_shard_names_match(shard, highest))
            return &list->items[i];
    return NULL;
}

/* Takes over `path`. */
static devbuf_status add(dvb_candidates *list, char *path)
{
    dvb_candidate candidate = {.kind = DVB_CANDIDATE_FOLDER, .path = path};
    if (!dvb_path_is_folder(path) && !classify(&candidate)) {
        free(path);
        return DEVBUF_OK;
    }
    dvb_shard_name shard, highest;
    const bool is_shard = candidate.kind == DVB_CANDIDATE_SHARDS && dvb_shard_name_parse(path, &shard);
    dvb_candidate *set = is_shard ? find_set(list, &shard, &highest) : NULL;
    if (set) {
        if (shard.number > highest.number) {
            candidate.path = set->path;
            set->path = path;
        }
        free(candidate.path);
        return DEVBUF_OK;
    }
    if (candidate.format == DVB_GGUF && !is_shard && is_companion(path))
        candidate.kind = DVB_CANDIDATE_COMPANION;
    candidate.stem = stem_of(dvb_path_name(path));
    list->items[list->count++] = candidate;
    return candidate.stem ? DEVBUF_OK : dvb_fail_host_memory();
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

devbuf_status dvb_candidates_list(const char *folder, dvb_candidates *out)
{
    *out = (dvb_candidates){0};
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return dvb_fail_errno("list the folder");
    out->items = calloc((size_t)count + 1, sizeof *out->items);
    devbuf_status status = out->items ? DEVBUF_OK : dvb_fail_host_memory();
    for (int i = 0; i < count; i++) {
        if (status == DEVBUF_OK) {
            char *path = dvb_path_join(folder, entries[i]->d_name);
            status = path ? add(out, path) : dvb_fail_host_memory();
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

void dvb_candidates_deinit(dvb_candidates *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].stem);
    }
    free(list->items);
}
