#include "shard.h"

#include "paths.h"
#include "safetensors.h"

devbuf_status dvb_read_shard(devbuf_weights *model, const char *path, dvb_format format, dvb_split *split)
{
    const dvb_model_file *file = NULL;
    devbuf_status status = dvb_model_add_file(model, path, &file);
    if (status == DEVBUF_ERR_NOT_FOUND && !dvb_path_exists(path))
        status = devbuf_fail(status, "this shard of the model is missing; was the download complete?");
    else if (status == DEVBUF_OK && file->format != format)
        status =
            devbuf_fail(DEVBUF_ERR_FORMAT, "this shard is not a %s file", format == DVB_GGUF ? "GGUF" : "safetensors");
    else if (status == DEVBUF_OK)
        status = format == DVB_GGUF ? dvb_read_gguf(model, file, split) : dvb_read_safetensors(model, file);
    return dvb_in_file(status, path);
}
