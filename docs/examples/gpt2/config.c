#include "config.h"

#include "util.h"

#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above any real model's, and small enough that the size of no tensor overflows. */
enum { MAX_DIMENSION = 1 << 24 };

static json_t *parse_file(const char *folder)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF"; /* which some Windows editors add */
    char path[PATH_MAX + sizeof "/config.json"];
    snprintf(path, sizeof path, "%s/config.json", folder);
    char *text = read_text_file(path);
    json_error_t error;
    json_t *root = json_loads(text + (strncmp(text, byte_order_mark, 3) == 0 ? 3 : 0), 0, &error);
    free(text);
    if (!root)
        die("%s is not JSON: line %d: %s", path, error.line, error.text);
    return root;
}

/* Gives NULL for a key that is absent or null, either of which means its default. */
static const json_t *get(const json_t *root, const char *key)
{
    const json_t *value = json_object_get(root, key);
    return json_is_null(value) ? NULL : value;
}

static uint32_t get_integer(const json_t *root, const char *key, uint32_t min, uint32_t max)
{
    const json_t *value = get(root, key);
    if (!json_is_integer(value) || json_integer_value(value) < min || json_integer_value(value) > max)
        die("config.json: \"%s\" must be a whole number from %u to %u", key, min, max);
    return (uint32_t)json_integer_value(value);
}

static uint32_t get_dimension(const json_t *root, const char *key)
{
    return get_integer(root, key, 1, MAX_DIMENSION);
}

static bool get_boolean(const json_t *root, const char *key, bool fallback)
{
    const json_t *value = get(root, key);
    if (value && !json_is_boolean(value))
        die("config.json: \"%s\" must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

static const char *get_text(const json_t *root, const char *key, const char *fallback)
{
    const json_t *value = get(root, key);
    if (value && !json_is_string(value))
        die("config.json: \"%s\" must be a string", key);
    return value ? json_string_value(value) : fallback;
}

static float get_epsilon(const json_t *root)
{
    const json_t *value = get(root, "layer_norm_epsilon");
    const double epsilon = value ? json_number_value(value) : 1e-5;
    if (epsilon <= 0 || epsilon > 1)
        die("config.json: \"layer_norm_epsilon\" must be a number above 0 and at most 1");
    return (float)epsilon;
}

/* Refuses the variants of GPT-2 for which the kernels would give wrong tokens. */
static void check_architecture(const json_t *root)
{
    const char *type = get_text(root, "model_type", "gpt2");
    if (strcmp(type, "gpt2") != 0)
        die("config.json: \"model_type\" is \"%s\"; this example runs only \"gpt2\"", type);
    const char *activation = get_text(root, "activation_function", "gelu_new");
    if (strcmp(activation, "gelu_new") != 0 && strcmp(activation, "gelu_pytorch_tanh") != 0)
        die("config.json: \"activation_function\" is \"%s\"; this example has only \"gelu_new\"", activation);
    if (!get_boolean(root, "scale_attn_weights", true) || get_boolean(root, "scale_attn_by_inverse_layer_idx", false))
        die("config.json: this example needs \"scale_attn_weights\" true and \"scale_attn_by_inverse_layer_idx\" "
            "false");
}

gpt2_config config_read(const char *folder)
{
    json_t *root = parse_file(folder);
    check_architecture(root);
    gpt2_config config = {
        .vocab_size = get_dimension(root, "vocab_size"),
        .max_positions = get_dimension(root, "n_positions"),
        .layers = get_dimension(root, "n_layer"),
        .width = get_dimension(root, "n_embd"),
        .heads = get_dimension(root, "n_head"),
        .epsilon = get_epsilon(root),
        .eos_token = -1,
        .has_tied_head = get_boolean(root, "tie_word_embeddings", true),
    };
    config.mlp_width = get(root, "n_inner") ? get_dimension(root, "n_inner") : 4 * config.width;
    if (get(root, "eos_token_id"))
        config.eos_token = get_integer(root, "eos_token_id", 0, UINT32_MAX);
    if (config.width % config.heads != 0)
        die("config.json: \"n_embd\" (%u) must be a multiple of \"n_head\" (%u)", config.width, config.heads);
    json_decref(root);
    return config;
}
