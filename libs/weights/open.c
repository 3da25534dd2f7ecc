/* devbuf_weights_open: finds and reads all the files of the model that a path names. */
#include "folder.h"
#include "model_files.h"
#include "paths.h"
#include "support/limits.h"

/* Reading such a model through the page cache would push out its own first part, and much else, before a restart could
 * gain from it. This is judged once, because loading into host memory lowers what is available. */
static bool exceeds_page_cache(const devbuf_weights *model)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->count; i++)
        bytes += model->tensors[i]->bytes;
    return bytes > dvb_memory_available("") / 2;
}

devbuf_status devbuf_weights_open(const char *path, devbuf_weights **out)
{
    if (out)
        *out = NULL;
    if (!path || !path[0] || !out)
        return devbuf_fail(DEVBUF_ERR_INVALID, "opening weights: the path is empty or NULL, or the output is NULL");
    devbuf_weights *model = NULL;
    devbuf_status status = dvb_model_create(&model);
    if (status == DEVBUF_OK)
        status = dvb_path_is_folder(path) ? dvb_read_folder(model, path) : dvb_read_file(model, path);
    if (status == DEVBUF_OK)
        status = dvb_in_file(dvb_model_finish(model), path);
    if (status != DEVBUF_OK) {
        devbuf_weights_release(model);
        return status;
    }
    model->exceeds_page_cache = exceeds_page_cache(model);
    *out = model;
    return DEVBUF_OK;
}
