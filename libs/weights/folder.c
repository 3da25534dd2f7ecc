#include "folder.h"

#include "candidates.h"
#include "index.h"
#include "model_files.h"
#include "paths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The stem that Hugging Face's libraries open by default. */
#define STANDARD_STEM "model"

/* The search of sub-folders only improves an error, so it is kept short. */
enum { MAX_SEARCH_DEPTH = 3, MAX_SEARCHED_FOLDERS = 256 };

/* Names for an error text: "a, b and c", or "a, b and 7 more" if they do not all fit. */
typedef struct name_list {
    char text[480], last[256];
    size_t count, left_out;
} name_list;

static void add_name(name_list *names, const char *name)
{
    const size_t used = strlen(names->text);
    if (names->count > 0 && used + strlen(names->last) + 2 < sizeof names->text)
        snprintf(names->text + used, sizeof names->text - used, "%s%s", used ? ", " : "", names->last);
    else if (names->count > 0)
        names->left_out++;
    snprintf(names->last, sizeof names->last, "%s", name);
    names->count++;
}

static devbuf_status fail_with_names(devbuf_status status, const char *before, name_list *names, const char *after)
{
    if (names->left_out > 0)
        snprintf(names->last, sizeof names->last, "%zu more", names->left_out + 1);
    return devbuf_fail(status, "%s%s%s%s%s", before, names->text, names->count > 1 ? " and " : "", names->last, after);
}

static devbuf_status read_candidate(devbuf_weights *model, const dvb_candidate *candidate)
{
    if (candidate->kind == DVB_CANDIDATE_SHARDS)
        return dvb_read_shard_set(model, candidate->path, candidate->format);
    return dvb_read_file(model, candidate->path);
}

/* NULL if it does not open. */
static devbuf_weights *try_candidate(const dvb_candidate *candidate)
{
    devbuf_weights *model = NULL;
    if (dvb_model_create(&model) == DEVBUF_OK && read_candidate(model, candidate) == DEVBUF_OK &&
        dvb_model_finish(model) == DEVBUF_OK)
        return model;
    devbuf_weights_release(model);
    return NULL;
}

static dvb_candidate *find(const dvb_candidates *list, const char *stem, dvb_candidate_kind kind)
{
    for (size_t i = 0; i < list->count; i++)
        if (!list->items[i].is_dropped && list->items[i].kind == kind && strcmp(list->items[i].stem, stem) == 0)
            return &list->items[i];
    return NULL;
}

/* NULL if it is broken. */
static dvb_index *try_index(const char *path)
{
    dvb_model_file *file = NULL;
    dvb_index *index = NULL;
    if (dvb_model_file_open(path, &file) != DEVBUF_OK)
        return NULL;
    dvb_index_parse(file, &index);
    dvb_model_file_close(file);
    return index;
}

static bool is_standard(const dvb_candidate *candidate)
{
    return strcmp(candidate->stem, STANDARD_STEM) == 0;
}

/* model.safetensors is preferred to its index. Under any other name, an index that opens is preferred to the file. */
static bool beats_single_file(const dvb_candidate *index)
{
    devbuf_weights *model = is_standard(index) ? NULL : try_candidate(index);
    const bool opens = model;
    devbuf_weights_release(model);
    return opens;
}

/* An index stands for the files that it names. It gives way where it adds nothing to the one file that it names, and
 * where it is stale: none of its files is there, but another form of the model is. */
static void apply_index(dvb_candidates *list, dvb_candidate *candidate)
{
    dvb_index *index = try_index(candidate->path);
    dvb_candidate *single = find(list, candidate->stem, DVB_CANDIDATE_FILE);
    if (single && beats_single_file(candidate))
        single->is_dropped = true;
    else if (!index)
        candidate->is_dropped = single != NULL;
    else if (!dvb_index_has_shard_beside(index, candidate->path))
        candidate->is_dropped = single || find(list, candidate->stem, DVB_CANDIDATE_SHARDS);
    else if (single && dvb_index_shard_count(index) == 1)
        candidate->is_dropped = dvb_index_has_shard(index, dvb_path_name(single->path));

    for (size_t i = 0; index && !candidate->is_dropped && i < list->count; i++) {
        dvb_candidate *other = &list->items[i];
        if (other->kind != DVB_CANDIDATE_INDEX && dvb_index_has_shard(index, dvb_path_name(other->path)))
            other->is_dropped = true;
    }
    dvb_index_free(index);
}

static bool has_every_tensor_of(const devbuf_weights *model, const devbuf_weights *other)
{
    size_t index = 0;
    for (size_t i = 0; i < other->count; i++)
        if (devbuf_weights_find(model, other->tensors[i]->name, &index) != DEVBUF_OK)
            return false;
    return true;
}

/* Saving a model as one file often leaves its old shards behind. They are ignored unless they make a whole model that
 * has a tensor which the one file lacks. */
static void drop_if_superseded(const dvb_candidates *list, dvb_candidate *sharded)
{
    const dvb_candidate *single = find(list, sharded->stem, DVB_CANDIDATE_FILE);
    if (!single)
        return;
    devbuf_weights *old = try_candidate(sharded), *current = old ? try_candidate(single) : NULL;
    sharded->is_dropped = !old || (current && has_every_tensor_of(current, old));
    devbuf_weights_release(old);
    devbuf_weights_release(current);
}

/* True for the index of "m.fp16" where the folder also has "m". */
static bool is_variant_of_another(const dvb_candidates *list, const dvb_candidate *candidate)
{
    const char *dot = strrchr(candidate->stem, '.');
    const size_t length = dot ? (size_t)(dot - candidate->stem) : 0;
    for (size_t i = 0; dot && i < list->count; i++)
        if (dvb_candidate_may_be_model(&list->items[i]) && strlen(list->items[i].stem) == length &&
            memcmp(list->items[i].stem, candidate->stem, length) == 0)
            return true;
    return false;
}

/* Only the candidates of the highest rank are considered. */
enum { RANK_NONE, RANK_OTHER, RANK_INDEXED, RANK_STANDARD };

static int rank_of(const dvb_candidates *list, const dvb_candidate *candidate)
{
    if (!dvb_candidate_may_be_model(candidate))
        return RANK_NONE;
    if (candidate->kind == DVB_CANDIDATE_SHARDS && find(list, candidate->stem, DVB_CANDIDATE_INDEX))
        return RANK_OTHER;
    if (is_standard(candidate) &&
        (find(list, STANDARD_STEM, DVB_CANDIDATE_FILE) || find(list, STANDARD_STEM, DVB_CANDIDATE_INDEX)))
        return RANK_STANDARD;
    const dvb_candidate *index = find(list, candidate->stem, DVB_CANDIDATE_INDEX);
    return index && !is_variant_of_another(list, index) ? RANK_INDEXED : RANK_OTHER;
}

/* Gives one of the best candidates, or NULL if there is none, and the names of them all. */
static const dvb_candidate *choose(dvb_candidates *list, name_list *best)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].kind == DVB_CANDIDATE_INDEX)
            apply_index(list, &list->items[i]);
    for (size_t i = 0; i < list->count; i++)
        if (dvb_candidate_may_be_model(&list->items[i]) && list->items[i].kind != DVB_CANDIDATE_FILE)
            drop_if_superseded(list, &list->items[i]);

    const dvb_candidate *chosen = NULL;
    int best_rank = RANK_OTHER;
    for (size_t i = 0; i < list->count; i++) {
        const int rank = rank_of(list, &list->items[i]);
        if (rank < best_rank)
            continue;
        if (rank > best_rank)
            *best = (name_list){0};
        best_rank = rank;
        chosen = &list->items[i];
        add_name(best, dvb_path_name(chosen->path));
    }
    return chosen;
}

typedef struct search {
    const char *top;
    unsigned folders_left;
    name_list found;
} search;

/* Collects the sub-folders of the list that hold a model. */
static void search_below(search *state, const dvb_candidates *list, int depth)
{
    for (size_t i = 0; i < list->count && state->folders_left > 0; i++) {
        if (list->items[i].kind != DVB_CANDIDATE_FOLDER)
            continue;
        state->folders_left--;
        dvb_candidates inside;
        bool has_model = false;
        dvb_candidates_list(list->items[i].path, &inside);
        for (size_t j = 0; j < inside.count; j++)
            has_model |= dvb_candidate_may_be_model(&inside.items[j]);
        const char *below_top = list->items[i].path + strlen(state->top);
        if (has_model)
            add_name(&state->found, below_top + (*below_top == '/'));
        else if (depth < MAX_SEARCH_DEPTH)
            search_below(state, &inside, depth + 1);
        dvb_candidates_deinit(&inside);
    }
}

static devbuf_status explain_no_model(devbuf_weights *model, const char *folder, const dvb_candidates *list)
{
    search below = {.top = folder, .folders_left = MAX_SEARCHED_FOLDERS};
    search_below(&below, list, 1);
    if (below.found.count > 0)
        return dvb_in_file(
            fail_with_names(DEVBUF_ERR_NOT_FOUND,
                            "no model lies in the folder itself; name a sub-folder that has one: ", &below.found, ""),
            folder);
    name_list companions = {0};
    for (size_t i = 0; i < list->count; i++) {
        /* Opening such a file gives an error that says what it is. If it does open, it is still not known as the model.
         */
        const devbuf_status status =
            list->items[i].kind == DVB_CANDIDATE_UNUSABLE ? dvb_read_file(model, list->items[i].path) : DEVBUF_OK;
        if (status != DEVBUF_OK)
            return status;
        if (list->items[i].kind == DVB_CANDIDATE_COMPANION || list->items[i].kind == DVB_CANDIDATE_UNUSABLE)
            add_name(&companions, dvb_path_name(list->items[i].path));
    }
    if (companions.count > 0)
        fail_with_names(DEVBUF_ERR_NOT_FOUND,
                        "the folder has no model, only files that go with one, as a vision projector does: ",
                        &companions, "; to load such a file, name it");
    else
        devbuf_fail(DEVBUF_ERR_NOT_FOUND, "the folder has no safetensors or GGUF file");
    return dvb_in_file(DEVBUF_ERR_NOT_FOUND, folder);
}

/* Adds to the last error what else could have been meant. */
static devbuf_status name_others(devbuf_status status, const dvb_candidates *list, const dvb_candidate *chosen)
{
    name_list others = {0};
    for (size_t i = 0; status != DEVBUF_OK && i < list->count; i++)
        if (&list->items[i] != chosen && dvb_candidate_may_be_model(&list->items[i]))
            add_name(&others, dvb_path_name(list->items[i].path));
    if (others.count == 0)
        return status;
    devbuf_fail(status, "%s (The folder also has ", devbuf_last_error());
    return fail_with_names(status, devbuf_last_error(), &others, ".)");
}

static devbuf_status read_own_model(devbuf_weights *model, const char *folder)
{
    dvb_candidates list;
    name_list best = {0};
    devbuf_status status = dvb_in_file(dvb_candidates_list(folder, &list), folder);
    const dvb_candidate *chosen = status == DEVBUF_OK ? choose(&list, &best) : NULL;
    if (best.count > 1)
        status = dvb_in_file(
            fail_with_names(DEVBUF_ERR_INVALID, "the folder has several models, such as ", &best, "; name one"),
            folder);
    else if (chosen)
        status = name_others(read_candidate(model, chosen), &list, chosen);
    else if (status == DEVBUF_OK)
        status = explain_no_model(model, folder, &list);
    dvb_candidates_deinit(&list);
    return status;
}

/* A repository in a Hugging Face cache has each revision in snapshots/, and the current one's name in refs/main.
 * Gives that revision's folder, to be freed, or NULL if this is no such repository. */
static char *current_snapshot(const char *folder)
{
    char *reference = dvb_path_join(folder, "refs/main"), name[128] = "snapshots/";
    char *revision = name + strlen(name);
    dvb_model_file *file = NULL;
    if (reference && dvb_model_file_open(reference, &file) == DEVBUF_OK) {
        dvb_model_file_read(revision, file, 0, (size_t)dvb_min(file->size, 64));
        dvb_model_file_close(file);
    }
    free(reference);
    revision[strspn(revision, "0123456789abcdef")] = '\0';
    char *snapshot = *revision ? dvb_path_join(folder, name) : NULL;
    if (snapshot && dvb_path_is_folder(snapshot))
        return snapshot;
    free(snapshot);
    return NULL;
}

devbuf_status dvb_read_folder(devbuf_weights *model, const char *folder)
{
    char *snapshot = current_snapshot(folder);
    const devbuf_status status = read_own_model(model, snapshot ? snapshot : folder);
    free(snapshot);
    return status;
}
