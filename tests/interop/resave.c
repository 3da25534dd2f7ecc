/* Usage: resave SPEC SOURCE DESTINATION
 * Loads a safetensors model onto a device, and saves it from there with its metadata. The tensors are given in reverse,
 * so that the narrowest types come first. */
#include <devbuf/devbuf.h>
#include <devbuf/weights.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TENSORS = 256, MAX_KEYS = 16 };

static void must(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    fprintf(stderr, "resave: %s\n", devbuf_last_error());
    exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_weights *weights = NULL;
    must(devbuf_env_create(NULL, &env));
    must(devbuf_env_load_plugins(env, NULL));
    must(devbuf_device_open(env, argv[1], &device));
    must(devbuf_weights_open(argv[2], &weights));

    const size_t count = devbuf_weights_tensor_count(weights);
    if (count > MAX_TENSORS)
        must(devbuf_fail(DEVBUF_ERR_RANGE, "the model has too many tensors for this test"));
    devbuf_tensor_info infos[MAX_TENSORS];
    devbuf_buffer *buffers[MAX_TENSORS];
    for (size_t i = 0; i < count; i++) {
        const size_t index = count - 1 - i;
        infos[i].struct_size = sizeof *infos;
        must(devbuf_weights_get_tensor(weights, index, &infos[i]));
        must(devbuf_weights_load(weights, device, &index, 1, NULL, &buffers[i]));
    }
    const char *metadata[2 * MAX_KEYS + 1] = {0};
    for (size_t i = 0; i < MAX_KEYS && devbuf_weights_get_key(weights, i, &metadata[2 * i]) == DEVBUF_OK; i++) {
        devbuf_value value = {.struct_size = sizeof value};
        must(devbuf_weights_get_value(weights, metadata[2 * i], &value));
        metadata[2 * i + 1] = value.text;
    }
    must(devbuf_weights_save(argv[3], infos, buffers, count, metadata, NULL));

    for (size_t i = 0; i < count; i++)
        devbuf_buffer_release(buffers[i]);
    devbuf_weights_release(weights);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
