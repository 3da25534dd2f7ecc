/* devbuf_weights_open: finds and reads all the files of the model that a path names. */
#include "index.h"
#include "paths.h"
#include "safetensors.h"
#include "shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static devbuf_status check_part(const dvb_split *split, uint32_t number, uint32_t parts)
{
    if (split->number == number - 1 && split->parts == parts)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT,
                       "its name says part %" PRIu32 " of %" PRIu32 ", and its header part %" PRIu64 " of %" PRIu64,
                       number, parts, split->number + 1, split->parts);
}

static devbuf_status check_total(const devbuf_weights *model, const dvb_split *split)
{
    if (split->tensors == 0 || split->tensors == model->count)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT, "split.tensors.count is %" PRIu64 ", and the parts have %zu tensors",
                       split->tensors, model->count);
}

/* Reads all parts of a model in order, given the path of any one, such as m-00002-of-00003.gguf. */
static devbuf_status read_parts(devbuf_weights *model, const char *any_part)
{
    char *path = strdup(any_part);
    if (!path)
        return dvb_fail_host_memory();
    dvb_format format = strcmp(strrchr(path, '.'), ".gguf") == 0 ? DVB_GGUF : DVB_SAFETENSORS;
    uint32_t parts = dvb_path_parts(path);
    dvb_split split = {0};
    devbuf_status status = DEVBUF_OK;
    for (uint32_t number = 1; number <= parts && status == DEVBUF_OK; number++) {
        dvb_path_set_part(path, number);
        status = dvb_read_shard(model, path, format, &split);
        if (status == DEVBUF_OK && format == DVB_GGUF)
            status = dvb_in_file(check_part(&split, number, parts), path);
    }
    if (status == DEVBUF_OK)
        status = dvb_in_file(check_total(model, &split), path);
    free(path);
    return status;
}

static devbuf_status check_split_name(const char *path, const dvb_split *split)
{
    if (dvb_path_parts(path) == split->parts)
        return DEVBUF_OK;
    return devbuf_fail(DEVBUF_ERR_FORMAT,
                       "this is one of %" PRIu64 " shards, and the others cannot be found unless its name "
                       "ends in -%05" PRIu64 "-of-%05" PRIu64 ".gguf",
                       split->parts, split->number + 1, split->parts);
}

static devbuf_status read_file(devbuf_weights *model, const char *path)
{
    const dvb_file *file = NULL;
    dvb_format format = DVB_SAFETENSORS;
    devbuf_status status = dvb_model_add_file(model, path, &file, &format);
    if (status != DEVBUF_OK)
        return dvb_in_file(status, path);
    if (format == DVB_INDEX)
        return dvb_read_index(model, file);
    if (format == DVB_SAFETENSORS)
        return dvb_in_file(dvb_read_safetensors(model, file), path);

    dvb_split split = {0};
    status = dvb_in_file(dvb_read_gguf(model, file, &split), path);
    if (status != DEVBUF_OK || split.parts <= 1)
        return status;
    /* The file may be any of the parts. Start again from the first, so that the tensors' order is always the same. */
    dvb_model_clear(model);
    status = dvb_in_file(check_split_name(path, &split), path);
    return status == DEVBUF_OK ? read_parts(model, path) : status;
}

static devbuf_status read_folder(devbuf_weights *model, const char *folder)
{
    char *path = NULL;
    devbuf_status status = dvb_in_file(dvb_path_of_model(folder, &path), folder);
    if (status != DEVBUF_OK)
        return status;
    /* Where shards have no index, their names tell how many there are. Opening only one would lose tensors. */
    status = dvb_path_parts(path) > 1 ? read_parts(model, path) : read_file(model, path);
    free(path);
    return status;
}

devbuf_status devbuf_weights_open(const char *path, devbuf_weights **out)
{
    if (out)
        *out = NULL;
    if (!path || !path[0] || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "opening weights: the path is empty or NULL, or the output is NULL");
    devbuf_weights *model = calloc(1, sizeof *model);
    if (!model)
        return dvb_fail_host_memory();
    atomic_init(&model->references, 1);

    struct stat about;
    bool is_folder = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    devbuf_status status = is_folder ? read_folder(model, path) : read_file(model, path);
    if (status == DEVBUF_OK)
        status = dvb_in_file(dvb_model_finish(model), path);
    if (status == DEVBUF_OK)
        *out = model;
    else
        devbuf_weights_release(model);
    return status;
}
