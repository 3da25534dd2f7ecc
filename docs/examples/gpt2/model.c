#include "model.h"

#include "util.h"

#include <devbuf/weights.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 96 };

typedef struct loader {
    devbuf_weights *weights;
    devbuf_device *device;
    bool stays_in_file, is_attached;
} loader;

/* A checkpoint of GPT2LMHeadModel has "transformer." in front of the names, and one of GPT2Model does not. */
static size_t find_tensor(const devbuf_weights *weights, const char *name)
{
    char prefixed[MAX_NAME + sizeof "transformer."];
    snprintf(prefixed, sizeof prefixed, "transformer.%s", name);
    size_t index;
    if (devbuf_weights_find(weights, name, &index) != DEVBUF_OK &&
        devbuf_weights_find(weights, prefixed, &index) != DEVBUF_OK)
        die("the model has no tensor \"%s\" or \"%s\"", name, prefixed);
    return index;
}

/* Loads a matrix or, if `rows` is 0, a vector. The shape is checked because the kernels check no bounds. */
static devbuf_buffer *load_tensor(const loader *from, const char *name, uint32_t rows, uint32_t columns)
{
    const size_t index = find_tensor(from->weights, name);
    devbuf_tensor_info info = DEVBUF_INIT(devbuf_tensor_info);
    must(devbuf_weights_get_tensor(from->weights, index, &info));
    if (strcmp(info.dtype, "F32") != 0)
        die("the tensor \"%s\" is %s; this example computes only with F32", info.name, info.dtype);
    if (rows == 0 && (info.rank != 1 || info.shape[0] != columns))
        die("the tensor \"%s\" does not have the shape [%u] that config.json implies", info.name, columns);
    if (rows > 0 && (info.rank != 2 || info.shape[0] != rows || info.shape[1] != columns))
        die("the tensor \"%s\" does not have the shape [%u, %u] that config.json implies", info.name, rows, columns);

    devbuf_buffer *buffer;
    if (from->stays_in_file)
        must(devbuf_weights_file_buffer(from->weights, from->device, index, 0, &buffer));
    else if (from->is_attached)
        must(devbuf_weights_attach(from->weights, from->device, &index, 1, &buffer));
    else
        must(devbuf_weights_load(from->weights, from->device, &index, 1, NULL, &buffer));
    if ((uintptr_t)devbuf_buffer_host_pointer(buffer) % sizeof(float))
        die("the tensor \"%s\" is not aligned in its file, so it cannot be attached; use --holder", info.name);
    return buffer;
}

/* Loads the weight and the bias of a module. For a layer normalisation, whose weight is a vector, `inputs` is 0. */
static gpt2_parameters load_parameters(const loader *from, const char *scope, const char *module, uint32_t inputs,
                                       uint32_t outputs)
{
    char name[MAX_NAME];
    gpt2_parameters parameters;
    snprintf(name, sizeof name, "%s%s.weight", scope, module);
    parameters.weight = load_tensor(from, name, inputs, outputs);
    snprintf(name, sizeof name, "%s%s.bias", scope, module);
    parameters.bias = load_tensor(from, name, 0, outputs);
    return parameters;
}

static gpt2_layer load_layer(const loader *from, const gpt2_config *config, uint32_t index)
{
    const uint32_t width = config->width, mlp_width = config->mlp_width;
    char scope[16];
    snprintf(scope, sizeof scope, "h.%u.", index);
    return (gpt2_layer){
        .attention_norm = load_parameters(from, scope, "ln_1", 0, width),
        .attention_in = load_parameters(from, scope, "attn.c_attn", width, 3 * width),
        .attention_out = load_parameters(from, scope, "attn.c_proj", width, width),
        .mlp_norm = load_parameters(from, scope, "ln_2", 0, width),
        .mlp_in = load_parameters(from, scope, "mlp.c_fc", width, mlp_width),
        .mlp_out = load_parameters(from, scope, "mlp.c_proj", mlp_width, width),
    };
}

gpt2_model model_load(const gpt2_source *source, const gpt2_config *config, devbuf_device *device)
{
    const uint64_t holder_timeout_ns = UINT64_C(60000000000);
    loader from = {.device = device, .is_attached = source->is_attached};
    if (source->holder)
        must(devbuf_weights_connect(source->holder, holder_timeout_ns, &from.weights));
    else
        must(devbuf_weights_open(source->folder, &from.weights));

    gpt2_model model = {.config = *config,
                        .is_streamed = source->is_streamed,
                        .layers = allocate(config->layers, sizeof *model.layers)};
    model.token_embeddings = load_tensor(&from, "wte.weight", config->vocab_size, config->width);
    model.position_embeddings = load_tensor(&from, "wpe.weight", config->max_positions, config->width);
    loader layers_from = from;
    layers_from.stays_in_file = source->is_streamed;
    for (uint32_t i = 0; i < config->layers; i++)
        model.layers[i] = load_layer(&layers_from, config, i);
    model.final_norm = load_parameters(&from, "", "ln_f", 0, config->width);
    model.head = config->has_tied_head ? devbuf_buffer_retain(model.token_embeddings)
                                       : load_tensor(&from, "lm_head.weight", config->vocab_size, config->width);

    devbuf_weights_release(from.weights);
    return model;
}

static void release_parameters(const gpt2_parameters *parameters)
{
    devbuf_buffer_release(parameters->weight);
    devbuf_buffer_release(parameters->bias);
}

void layer_release(const gpt2_layer *layer)
{
    for (int i = 0; i < LAYER_TENSORS; i++)
        devbuf_buffer_release(layer->tensors[i]);
}

void model_release(gpt2_model *model)
{
    devbuf_buffer_release(model->token_embeddings);
    devbuf_buffer_release(model->position_embeddings);
    for (uint32_t i = 0; i < model->config.layers; i++)
        layer_release(&model->layers[i]);
    free(model->layers);
    release_parameters(&model->final_norm);
    devbuf_buffer_release(model->head);
}
