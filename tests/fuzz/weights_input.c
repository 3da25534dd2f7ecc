#include "weights_input.h"

#include "libs/weights/files.h"
#include "support/six.h"

#include <devbuf/devbuf.h>
#include <devbuf/weights.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define insist(condition)                                                                                              \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, devbuf_last_error()), abort()))

static char folder[] = "/tmp/devbuf-fuzz-XXXXXX", input_path[64], shard_path[64];
static int input;
static devbuf_device *device;

static void remove_files(void)
{
    remove(input_path);
    remove(shard_path);
    remove(folder);
}

static void set_up(void)
{
    insist(mkdtemp(folder) && atexit(remove_files) == 0);
    snprintf(input_path, sizeof input_path, "%s/input", folder);
    snprintf(shard_path, sizeof shard_path, "%s/shard", folder);
    write_safetensors(shard_path,
                      &(sample){.name = "a", .dtype = "U8", .ggml_type = 0, .rank = 1, .shape = {3}, .bytes = 3}, 1);
    input = open(input_path, O_RDWR | O_CREAT, 0600);

    devbuf_env *env = NULL;
    devbuf_callbacks six = six_callbacks();
    devbuf_env_options options = {.struct_size = sizeof options, .max_helper_threads = DEVBUF_NO_HELPER_THREADS};
    insist(devbuf_env_create(&options, &env) == DEVBUF_OK && devbuf_install(env, "six", &six) == DEVBUF_OK &&
           devbuf_device_open(env, "six", &device) == DEVBUF_OK);
    devbuf_env_release(env);
}

static void check_tensor(const devbuf_weights *weights, size_t index)
{
    devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
    devbuf_buffer *buffer = NULL;
    size_t found = 0;
    insist(devbuf_weights_get_tensor(weights, index, &tensor) == DEVBUF_OK);
    insist(devbuf_weights_find(weights, tensor.name, &found) == DEVBUF_OK && found == index);
    insist(devbuf_weights_load(weights, device, &index, 1, NULL, &buffer) == DEVBUF_OK);
    if (tensor.bytes > 0 && strcmp(tensor.file, input_path) == 0) {
        char *got = malloc(tensor.bytes), *expected = malloc(tensor.bytes);
        insist(devbuf_buffer_read(got, buffer, 0, tensor.bytes) == DEVBUF_OK);
        insist(pread(input, expected, tensor.bytes, (off_t)tensor.file_offset) == (ssize_t)tensor.bytes);
        insist(memcmp(got, expected, tensor.bytes) == 0);
        free(got);
        free(expected);
    }
    for (uint32_t axis = 0; axis < tensor.rank; axis++) {
        const uint64_t length = (uint64_t)tensor.shape[axis];
        uint64_t offset = 0;
        devbuf_rows rows;
        if (devbuf_weights_slice(weights, index, axis, length / 2, length - length / 2, &offset, &rows) == DEVBUF_OK &&
            rows.count > 0)
            insist(offset + (rows.count - 1) * rows.src_pitch + rows.width == tensor.bytes);
    }
    devbuf_buffer_release(buffer);
}

/* Touches every byte that a value points to, so that the sanitizer sees a wrong pointer or length. */
static void check_value(const devbuf_value *value)
{
    insist(value->type >= DEVBUF_VALUE_INT && value->type <= DEVBUF_VALUE_ARRAY);
    if (value->type == DEVBUF_VALUE_TEXT)
        insist(memrchr(value->text, 0, value->length + 1) == value->text + value->length);
    devbuf_value element = {.struct_size = sizeof element};
    uint64_t count = 0;
    for (; devbuf_value_element(value, count, &element) == DEVBUF_OK; count++)
        check_value(&element);
    insist(count == (value->type == DEVBUF_VALUE_ARRAY ? value->length : 0));
}

/* The metadata of a model that has opened must be readable, unless a GGUF file repeats a key. */
static void check_metadata(const devbuf_weights *weights)
{
    const char *key = NULL;
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; (status = devbuf_weights_get_key(weights, i, &key)) == DEVBUF_OK; i++) {
        devbuf_value value = {.struct_size = sizeof value};
        insist(devbuf_weights_get_value(weights, key, &value) == DEVBUF_OK);
        check_value(&value);
    }
    insist(status == DEVBUF_ERR_NOT_FOUND || strstr(devbuf_last_error(), "duplicate key"));
}

void fuzz_weights_file(const void *prefix, size_t prefix_size, const uint8_t *data, size_t size)
{
    if (!device)
        set_up();
    insist(pwrite(input, prefix, prefix_size, 0) == (ssize_t)prefix_size);
    insist(pwrite(input, data, size, (off_t)prefix_size) == (ssize_t)size);
    insist(ftruncate(input, (off_t)(prefix_size + size)) == 0);

    devbuf_weights *weights = NULL;
    devbuf_fail(DEVBUF_OK, "%s", "");
    if (devbuf_weights_open(input_path, &weights) != DEVBUF_OK)
        insist(!weights && strstr(devbuf_last_error(), ": "));
    else
        check_metadata(weights);
    for (size_t i = 0; i < devbuf_weights_tensor_count(weights); i++)
        check_tensor(weights, i);
    devbuf_weights_release(weights);
}
