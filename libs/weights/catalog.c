#include "catalog.h"

#include "gguf_cursor.h"
#include "support/endian.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The sizes of entries with no text and no dimensions. They bound a count before anything is allocated for it. */
enum { MIN_FILE_BYTES = 8, MIN_TENSOR_BYTES = 48 };

/* A file that is known only by its path. As an index, it is never read for metadata. */
static dvb_model_file *add_file(devbuf_weights *model, const char *path)
{
    const size_t path_size = strlen(path) + 1;
    dvb_model_file *file = malloc(sizeof *file + path_size);
    if (!file)
        return NULL;
    *file = (dvb_model_file){.fd = -1, .format = DVB_INDEX};
    file->path = memcpy(file + 1, path, path_size);
    dvb_list_append(&model->files, &file->link);
    model->file_count++;
    return file;
}

static devbuf_status adopt_descriptor(devbuf_weights *model, int fd, uint64_t size, const dvb_model_file **out)
{
    dvb_model_file *file = add_file(model, "the holder's catalog");
    if (!file) {
        close(fd);
        return dvb_fail_host_memory();
    }
    file->fd = fd;
    const int needed = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW, seals = fcntl(fd, F_GET_SEALS);
    struct stat about;
    if (seals < 0 || (seals & needed) != needed || fstat(fd, &about) != 0 || (uint64_t)about.st_size != size)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "it is not sealed shared memory of the size that was announced");
    file->format = DVB_GGUF;
    file->size = size;
    file->modified = about.st_mtim;
    *out = file;
    return DEVBUF_OK;
}

/* Each tensor names its file by number. */
typedef struct table {
    dvb_gguf_cursor *from;
    const dvb_model_file **files;
    uint64_t file_count;
    uint32_t block_count;
} table;

static void read_files(devbuf_weights *model, table *reading)
{
    dvb_gguf_cursor *from = reading->from;
    reading->file_count = dvb_gguf_number(from, 8);
    if (!dvb_gguf_has_room(from, reading->file_count, MIN_FILE_BYTES))
        return;
    reading->files = calloc(reading->file_count + 1, sizeof *reading->files);
    if (!reading->files)
        from->status = dvb_fail_host_memory();
    for (uint64_t i = 0; i < reading->file_count && !from->status; i++) {
        dvb_gguf_name(from);
        if (!from->status && !(reading->files[i] = add_file(model, from->name)))
            from->status = dvb_fail_host_memory();
    }
}

static void read_type_and_shape(dvb_gguf_cursor *from, dvb_record *record)
{
    dvb_gguf_name(from);
    const uint32_t ggml_type = (uint32_t)dvb_gguf_number(from, 4);
    record->dtype = dvb_dtype_of_safetensors(from->name);
    if (!record->dtype)
        record->dtype = dvb_dtype_of_gguf(ggml_type);
    if (!record->dtype && !from->status)
        from->status = devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "this release does not know the type \"%.40s\"", from->name);
    record->rank = (uint32_t)dvb_gguf_number(from, 4);
    if (!from->status)
        from->status = dvb_check_rank(record->rank);
    for (uint32_t axis = 0; axis < record->rank && !from->status; axis++) {
        record->shape[axis] = (int64_t)dvb_gguf_number(from, 8);
        if (record->shape[axis] < 0)
            DVB_GGUF_REFUSE(from, "a tensor has a negative dimension");
    }
}

static void read_tensor(devbuf_weights *model, const table *reading, dvb_held_place *place)
{
    dvb_gguf_cursor *from = reading->from;
    dvb_record record = {.name = from->name};
    read_type_and_shape(from, &record);
    const uint64_t file = dvb_gguf_number(from, 4);
    record.offset = dvb_gguf_number(from, 8);
    place->block = (uint32_t)dvb_gguf_number(from, 4);
    place->offset = dvb_gguf_number(from, 8);
    dvb_gguf_name(from);
    if (!reading->files || file >= reading->file_count || place->block >= reading->block_count)
        DVB_GGUF_REFUSE(from, "a tensor lies in a file or a block that is not listed");
    else if (!from->status)
        from->status = dvb_in_tensor(dvb_model_add_tensor(model, reading->files[file], &record), record.name);
}

static void read_tensors(devbuf_weights *model, const table *reading)
{
    dvb_gguf_cursor *from = reading->from;
    const uint64_t count = dvb_gguf_number(from, 8);
    if (!dvb_gguf_has_room(from, count, MIN_TENSOR_BYTES))
        return;
    dvb_held_place *places = model->held->places = calloc(count + 1, sizeof *places);
    if (!places)
        from->status = dvb_fail_host_memory();
    for (uint64_t i = 0; i < count && !from->status; i++)
        read_tensor(model, reading, &places[i]);
}

devbuf_status dvb_read_catalog(devbuf_weights *model, const devbuf_shared *catalog, uint32_t *block_count)
{
    dvb_catalog_description described;
    memcpy(&described, catalog->description, sizeof described);
    const uint64_t size = dvb_load_le(described.size, sizeof described.size);
    const uint64_t table_offset = dvb_load_le(described.table_offset, sizeof described.table_offset);
    *block_count = (uint32_t)dvb_load_le(described.block_count, sizeof described.block_count);
    const dvb_model_file *file = NULL;
    devbuf_status status = adopt_descriptor(model, catalog->fd, size, &file);
    if (status != DEVBUF_OK)
        return status;
    if (*block_count > DVB_HOLD_MAX_BLOCKS)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "it has more than %d blocks", DVB_HOLD_MAX_BLOCKS);

    table reading = {.from = dvb_gguf_begin(file), .block_count = *block_count};
    if (!reading.from)
        return dvb_fail_host_memory();
    if (table_offset < reading.from->position)
        DVB_GGUF_REFUSE(reading.from, "its table lies inside its header");
    dvb_gguf_skip_values(reading.from, DVB_GGUF_U8, table_offset - reading.from->position, 0);
    read_files(model, &reading);
    read_tensors(model, &reading);
    free(reading.files);
    status = dvb_gguf_end(reading.from);
    if (status == DEVBUF_ERR_TRUNCATED)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "it ends before its table does");
    return status == DEVBUF_OK ? dvb_model_finish(model) : status;
}
