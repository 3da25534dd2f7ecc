#include "save.h"

#include "arguments.h"
#include "buffer_list.h"
#include "progress.h"

/* The arguments of devbuf_weights_save. The strings belong to the caller's tuples. */
typedef struct contents {
    size_t count;
    devbuf_tensor_info *infos;
    const char **metadata;
} contents;

static void contents_deinit(contents *self)
{
    for (size_t i = 0; i < self->count; i++)
        free((void *)self->infos[i].shape);
    free(self->infos);
    free(self->metadata);
}

static bool parse_info(PyObject *entry, devbuf_tensor_info *out)
{
    PyObject *shape;
    int64_t dimensions[DEVBUF_MAX_RANK];
    if (!PyArg_ParseTuple(entry, "ssO", &out->name, &out->dtype, &shape))
        return false;
    const int rank = dvp_to_dimensions(shape, dimensions);
    if (rank < 0)
        return false;
    int64_t *copy = calloc((size_t)rank + 1, sizeof *copy);
    if (!copy) {
        PyErr_NoMemory();
        return false;
    }
    out->struct_size = sizeof *out;
    out->rank = (uint32_t)rank;
    out->shape = memcpy(copy, dimensions, (size_t)rank * sizeof *copy);
    return true;
}

static bool parse_contents(PyObject *entries, size_t count, PyObject *metadata, contents *out)
{
    const Py_ssize_t text_count = PyTuple_Size(metadata);
    out->infos = calloc(count + 1, sizeof *out->infos);
    out->metadata = calloc((size_t)text_count + 1, sizeof *out->metadata);
    if (!out->infos || !out->metadata) {
        PyErr_NoMemory();
        return false;
    }
    for (; out->count < count; out->count++) {
        PyObject *entry = PyTuple_GetItem(entries, (Py_ssize_t)out->count);
        if (!entry || !parse_info(entry, &out->infos[out->count]))
            return false;
    }
    for (Py_ssize_t i = 0; i < text_count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(metadata, i), "s", &out->metadata[i]))
            return false;
    return true;
}

static PyObject *save(PyObject *module, PyObject *args)
{
    DVP_BUFFER_LIST(list);
    __attribute__((cleanup(contents_deinit))) contents file = {0};
    const char *path;
    PyObject *entries, *metadata;
    dvp_progress progress = {0};
    if (!PyArg_ParseTuple(args, "yO!O&O!O", &path, &PyTuple_Type, &entries, dvp_to_buffer_list, &list, &PyTuple_Type,
                          &metadata, &progress.callback) ||
        !parse_contents(entries, list.count, metadata, &file))
        return NULL; /* NOLINT(clang-analyzer-unix.Malloc): the analyser does not see the cleanup attribute */
    devbuf_weights_options options = DEVBUF_INIT(devbuf_weights_options);
    dvp_progress_begin(&progress, &options);
    const devbuf_status status = devbuf_weights_save(path, file.infos, list.buffers, list.count,
                                                     file.metadata[0] ? file.metadata : NULL, &options);
    dvp_progress_end(&progress);
    return PyErr_Occurred() ? NULL : dvp_none_or_raise(status);
}

PyMethodDef dvp_save_functions[] = {{"save", save, METH_VARARGS, NULL}, {0}};
