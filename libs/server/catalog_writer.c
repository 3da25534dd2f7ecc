#include "catalog_writer.h"

#include "support/endian.h"
#include "weights/gguf_cursor.h"
#include "weights/hold_protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GGUF_VERSION = 3 };

/* The stream remembers a failed write, so only its end is checked. */
static void put_number(FILE *out, size_t size, uint64_t value)
{
    uint8_t bytes[sizeof value];
    dvb_store_le(bytes, size, value);
    fwrite(bytes, 1, size, out);
}

static void put_text(FILE *out, const char *text, uint64_t length)
{
    put_number(out, 8, length);
    fwrite(text, 1, length, out);
}

static void put_name(FILE *out, const char *name)
{
    put_text(out, name, strlen(name));
}

static devbuf_value element_of(const devbuf_value *array, uint64_t index)
{
    devbuf_value element = {.struct_size = sizeof element, .type = DEVBUF_VALUE_UINT};
    if (index < array->length)
        devbuf_value_element(array, index, &element);
    return element;
}

/* A devbuf_value does not tell a number's width, so the widest type gives the worker the same value. */
static void put_type(FILE *out, uint32_t type)
{
    static const uint32_t gguf_types[] = {[DEVBUF_VALUE_INT] = DVB_GGUF_I64,     [DEVBUF_VALUE_UINT] = DVB_GGUF_U64,
                                          [DEVBUF_VALUE_REAL] = DVB_GGUF_F64,    [DEVBUF_VALUE_BOOL] = DVB_GGUF_BOOL,
                                          [DEVBUF_VALUE_TEXT] = DVB_GGUF_STRING, [DEVBUF_VALUE_ARRAY] = DVB_GGUF_ARRAY};
    put_number(out, 4, gguf_types[type]);
}

// NOLINTNEXTLINE(misc-no-recursion): the model's reader has limited the nesting
static void put_value(FILE *out, const devbuf_value *value)
{
    uint64_t bits = (uint64_t)value->integer;
    if (value->type == DEVBUF_VALUE_TEXT) {
        put_text(out, value->text, value->length);
    } else if (value->type == DEVBUF_VALUE_ARRAY) {
        put_type(out, element_of(value, 0).type);
        put_number(out, 8, value->length);
        for (uint64_t i = 0; i < value->length; i++) {
            const devbuf_value element = element_of(value, i);
            put_value(out, &element);
        }
    } else {
        if (value->type == DEVBUF_VALUE_REAL)
            memcpy(&bits, &value->real, sizeof bits);
        put_number(out, value->type == DEVBUF_VALUE_BOOL ? 1 : 8, bits);
    }
}

static devbuf_status put_metadata(FILE *out, const devbuf_weights *weights)
{
    const char *key = NULL;
    size_t count = 0;
    devbuf_status status = DEVBUF_OK;
    while ((status = devbuf_weights_get_key(weights, count, &key)) == DEVBUF_OK)
        count++;
    if (status != DEVBUF_ERR_NOT_FOUND)
        return status;
    fputs("GGUF", out);
    put_number(out, 4, GGUF_VERSION);
    put_number(out, 8, 0);
    put_number(out, 8, count);
    for (size_t i = 0; i < count; i++) {
        devbuf_value value = {.struct_size = sizeof value};
        devbuf_weights_get_key(weights, i, &key);
        devbuf_weights_get_value(weights, key, &value);
        put_name(out, key);
        put_type(out, value.type);
        put_value(out, &value);
    }
    return DEVBUF_OK;
}

static devbuf_tensor_info tensor_of(const devbuf_weights *weights, size_t index)
{
    devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
    devbuf_weights_get_tensor(weights, index, &tensor);
    return tensor;
}

/* Tensors are numbered in the order of their files. */
static bool starts_a_file(const devbuf_weights *weights, size_t index)
{
    return index == 0 || tensor_of(weights, index).file != tensor_of(weights, index - 1).file;
}

static void put_table(FILE *out, const devbuf_weights *weights, const server_tensor_place *places)
{
    const size_t count = devbuf_weights_tensor_count(weights);
    uint64_t files = 0;
    for (size_t i = 0; i < count; i++)
        files += starts_a_file(weights, i);
    put_number(out, 8, files);
    for (size_t i = 0; i < count; i++)
        if (starts_a_file(weights, i))
            put_name(out, tensor_of(weights, i).file);

    put_number(out, 8, count);
    files = 0;
    for (size_t i = 0; i < count; i++) {
        const devbuf_tensor_info tensor = tensor_of(weights, i);
        files += starts_a_file(weights, i);
        put_name(out, tensor.dtype);
        put_number(out, 4, (uint32_t)tensor.ggml_type);
        put_number(out, 4, tensor.rank);
        for (uint32_t axis = 0; axis < tensor.rank; axis++)
            put_number(out, 8, (uint64_t)tensor.shape[axis]);
        put_number(out, 4, files - 1);
        put_number(out, 8, tensor.file_offset);
        put_number(out, 4, places[i].block);
        put_number(out, 8, places[i].offset);
        put_name(out, tensor.name);
    }
}

static devbuf_status fail_with_errno(void)
{
    return devbuf_fail(DEVBUF_ERR_IO, "cannot write the model's catalog: %s", strerror(errno));
}

static devbuf_status seal(FILE *stream, uint64_t table_offset, uint32_t block_count, devbuf_shared *out)
{
    const uint64_t size = (uint64_t)ftello(stream);
    if (size > DEVBUF_WEIGHTS_MAX_HEADER_BYTES)
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED,
                           "the model's metadata and list of tensors are past %d bytes together",
                           DEVBUF_WEIGHTS_MAX_HEADER_BYTES);
    if (fflush(stream) != 0 || ferror(stream) ||
        fcntl(fileno(stream), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        (out->fd = fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_with_errno();
    dvb_catalog_description described;
    dvb_store_le(described.size, sizeof described.size, size);
    dvb_store_le(described.table_offset, sizeof described.table_offset, table_offset);
    dvb_store_le(described.block_count, sizeof described.block_count, block_count);
    memcpy(out->description, &described, sizeof described);
    return DEVBUF_OK;
}

devbuf_status server_catalog_write(const devbuf_weights *weights, const server_tensor_place *places,
                                   uint32_t block_count, devbuf_shared *out)
{
    *out = (devbuf_shared){.struct_size = sizeof *out, .fd = -1};
    const int fd = memfd_create("devbuf-catalog", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (!stream) {
        const devbuf_status status = fail_with_errno();
        if (fd >= 0)
            close(fd);
        return status;
    }
    devbuf_status status = put_metadata(stream, weights);
    if (status == DEVBUF_OK) {
        const uint64_t table_offset = (uint64_t)ftello(stream);
        put_table(stream, weights, places);
        status = seal(stream, table_offset, block_count, out);
    }
    fclose(stream);
    return status;
}
