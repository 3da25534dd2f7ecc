/* Computes relu(weight x input) with ggml, all on devbuf's memory, and prints the result's numbers.
 * Usage: ggml_graph FILE, where FILE has a matrix "weight" of any ggml type, and an F32 tensor "input". */
#include <devbuf/devbuf.h>
#include <devbuf/weights.h>
#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>

enum { WEIGHT, INPUT, PRODUCT, RESULT, TENSORS };

static void check(devbuf_status status)
{
    if (status == DEVBUF_OK)
        return;
    fprintf(stderr, "%s\n", devbuf_last_error());
    exit(1);
}

/* Loads a tensor, and describes it to ggml, whose dimensions run the other way. */
static struct ggml_tensor *load(struct ggml_context *context, devbuf_weights *weights, const char *name,
                                devbuf_device *device, devbuf_buffer **buffer)
{
    size_t index = 0;
    devbuf_tensor_info info = DEVBUF_INIT(devbuf_tensor_info);
    check(devbuf_weights_find(weights, name, &index));
    check(devbuf_weights_get_tensor(weights, index, &info));
    if (info.ggml_type < 0 || info.ggml_type >= GGML_TYPE_COUNT || info.rank > GGML_MAX_DIMS)
        check(devbuf_fail(DEVBUF_ERR_UNSUPPORTED, "ggml has no tensor like \"%s\"", name));
    check(devbuf_weights_load(weights, device, &index, 1, NULL, buffer));

    int64_t extents[GGML_MAX_DIMS] = {1, 1, 1, 1};
    for (uint32_t i = 0; i < info.rank; i++)
        extents[i] = info.shape[info.rank - 1 - i];
    return ggml_new_tensor(context, (enum ggml_type)info.ggml_type, GGML_MAX_DIMS, extents);
}

/* ggml borrows the memory, so the devbuf buffer must outlive what this returns. */
static ggml_backend_buffer_t place(struct ggml_tensor *tensor, devbuf_buffer *buffer)
{
    void *memory = devbuf_buffer_host_pointer(buffer);
    ggml_backend_buffer_t borrowed = ggml_backend_cpu_buffer_from_ptr(memory, devbuf_buffer_size(buffer));
    if (ggml_backend_tensor_alloc(borrowed, tensor, memory) != GGML_STATUS_SUCCESS)
        check(devbuf_fail(DEVBUF_ERR_DRIVER, "ggml refused the memory"));
    return borrowed;
}

static void compute(struct ggml_context *context, struct ggml_tensor *result)
{
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    ggml_backend_t backend = ggml_backend_cpu_init();
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
        check(devbuf_fail(DEVBUF_ERR_DRIVER, "ggml could not compute the graph"));
    ggml_backend_free(backend);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        check(devbuf_fail(DEVBUF_ERR_INVALID, "usage: ggml_graph FILE"));
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_weights *weights = NULL;
    check(devbuf_env_create(NULL, &env));
    check(devbuf_env_load_plugins(env, NULL));
    check(devbuf_device_open(env, "cpu", &device));
    check(devbuf_weights_open(argv[1], &weights));

    struct ggml_context *context = ggml_init((struct ggml_init_params){
        .mem_size = TENSORS * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true});
    struct ggml_tensor *tensors[TENSORS];
    devbuf_buffer *buffers[TENSORS];
    ggml_backend_buffer_t borrowed[TENSORS];
    tensors[WEIGHT] = load(context, weights, "weight", device, &buffers[WEIGHT]);
    tensors[INPUT] = load(context, weights, "input", device, &buffers[INPUT]);
    tensors[PRODUCT] = ggml_mul_mat(context, tensors[WEIGHT], tensors[INPUT]);
    tensors[RESULT] = ggml_relu(context, tensors[PRODUCT]);
    devbuf_buffer_options aligned = DEVBUF_INIT(devbuf_buffer_options);
    aligned.alignment = 64;
    for (int i = PRODUCT; i < TENSORS; i++)
        check(devbuf_buffer_alloc(device, ggml_nbytes(tensors[i]), &aligned, &buffers[i]));
    for (int i = 0; i < TENSORS; i++)
        borrowed[i] = place(tensors[i], buffers[i]);

    compute(context, tensors[RESULT]);
    const float *result = devbuf_buffer_host_pointer(buffers[RESULT]);
    for (int64_t i = 0; i < ggml_nelements(tensors[RESULT]); i++)
        printf("%.9g\n", result[i]);

    for (int i = 0; i < TENSORS; i++) {
        ggml_backend_buffer_free(borrowed[i]);
        devbuf_buffer_release(buffers[i]);
    }
    ggml_free(context);
    devbuf_weights_release(weights);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return 0;
}
