#include "model_files.h"

#include "index.h"
#include "paths.h"
#include "safetensors.h"
#include "shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* `position` counts from 0, as the header's number does. */
static devbuf_status check_part(const dvb_split *split, uint32_t position, uint32_t parts)
{
    if (split->number == position && split->parts == parts)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT,
                       "its name says part %" PRIu32 " of %" PRIu32 ", and its header part %" PRIu64 " of %" PRIu64,
                       position + 1, parts, split->number + 1, split->parts);
}

static devbuf_status check_total(const devbuf_weights *model, const dvb_split *split)
{
    if (split->tensors == 0 || split->tensors == model->count)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "split.tensors.count is %" PRIu64 ", and the parts have %zu tensors",
                       split->tensors, model->count);
}

/* Finds the first and last number of a set. "Of N" may mean 1 to N, 0 to N - 1, or 0 to N. */
static devbuf_status find_numbers(const dvb_shard_name *name, uint32_t *first, uint32_t *last)
{
    char *zero = dvb_shard_path(name, 0), *total = dvb_shard_path(name, name->total);
    const bool has_paths = zero && total;
    if (has_paths) {
        *first = dvb_path_exists(zero) ? 0 : 1;
        *last = *first == 0 && !dvb_path_exists(total) ? name->total - 1 : name->total;
        /* Some models have a further shard past their stated total. */
        *last = (uint32_t)dvb_max(*last, name->number);
    }
    free(zero);
    free(total);
    return has_paths ? DEVBUF_OK : dvb_fail_host_memory();
}

devbuf_status dvb_read_shard_set(devbuf_weights *model, const char *any_shard, dvb_format format)
{
    dvb_shard_name name;
    if (!dvb_shard_name_parse(any_shard, &name))
        return dvb_in_file(devbuf_fail(DEVBUF_ERR_FORMAT, "its name has no shard number"), any_shard);
    uint32_t first = 0, last = 0;
    dvb_split split = {0};
    devbuf_status status = find_numbers(&name, &first, &last);
    for (uint32_t number = first; number <= last && status == DEVBUF_OK; number++) {
        char *path = dvb_shard_path(&name, number);
        if (!path)
            return dvb_fail_host_memory();
        status = dvb_read_shard(model, path, format, &split);
        if (status == DEVBUF_OK && format == DVB_GGUF && (last > first || split.parts > 1))
            status = dvb_in_file(check_part(&split, number - first, last - first + 1), path);
        free(path);
    }
    return status == DEVBUF_OK ? dvb_in_file(check_total(model, &split), any_shard) : status;
}

static bool is_named_as_part(const char *path, const dvb_split *split)
{
    dvb_shard_name name;
    return dvb_shard_name_parse(path, &name) &&
           (name.total == split->parts || (name.total == split->parts - 1 && name.number == split->number));
}

/* The file may be any of the parts. This starts again from the first, so that the tensors' order is always the same. */
static devbuf_status read_split_gguf(devbuf_weights *model, const char *path, const dvb_split *split)
{
    dvb_model_clear(model);
    char *part = strdup(path);
    if (!part)
        return dvb_fail_host_memory();
    int links = 0;
    while (!is_named_as_part(part, split) && links++ < DVB_MAX_LINKS && dvb_path_follow_link(&part))
        continue;
    devbuf_status status = DEVBUF_OK;
    if (is_named_as_part(part, split))
        status = dvb_read_shard_set(model, part, DVB_GGUF);
    else
        status = dvb_in_file(devbuf_fail(DEVBUF_ERR_FORMAT,
                                         "this is one of %" PRIu64 " shards, and the others cannot be found unless its "
                                         "name ends in -%05" PRIu64 "-of-%05" PRIu64 ".gguf",
                                         split->parts, split->number + 1, split->parts),
                             path);
    free(part);
    return status;
}

/* A piece of a file that was cut up looks truncated, or like no model at all, though nothing is missing. */
static devbuf_status explain_failure(devbuf_status status, const char *path)
{
    const char *name = dvb_path_name(path);
    const int whole = (int)dvb_path_piece_of(name);
    if (whole > 0 && (status == DEVBUF_ERR_TRUNCATED || status == DEVBUF_ERR_FORMAT))
        devbuf_fail(status,
                    "by its name, this is one piece of %.*s; join the pieces in order with `cat`, and open that", whole,
                    name);
    return dvb_in_file(status, path);
}

devbuf_status dvb_read_file(devbuf_weights *model, const char *path)
{
    const dvb_model_file *file = NULL;
    dvb_split split = {0};
    devbuf_status status = dvb_model_add_file(model, path, &file);
    if (status == DEVBUF_OK && file->format == DVB_INDEX)
        return dvb_read_index(model, file);
    if (status == DEVBUF_OK)
        status = file->format == DVB_GGUF ? dvb_read_gguf(model, file, &split) : dvb_read_safetensors(model, file);
    if (status != DEVBUF_OK)
        return explain_failure(status, path);
    return split.parts > 1 ? read_split_gguf(model, path, &split) : DEVBUF_OK;
}
