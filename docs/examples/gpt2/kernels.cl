/* GPT-2's arithmetic, written to be read and not to be fast. All tensors are row-major, with a row for each token.
 * The host defines WIDTH, HEADS and EPSILON when it builds this file. */

#define HEAD_WIDTH (WIDTH / HEADS)

/* A devbuf buffer is a cl_mem and a byte offset into it. BUFFER declares those two parameters, and DATA joins them. */
#define BUFFER(type, name) __global type *name##_mem, ulong name##_offset
#define DATA(name) (name##_mem + name##_offset / sizeof *name##_mem)

/* Every kernel takes the number of work-items first. The launch rounds that up to whole work-groups, so the extra
 * work-items must do nothing. */

/* One work-item for each element of `out`. The first row is the token at `position`. */
__kernel void embed(ulong items, BUFFER(float, out), BUFFER(const uint, tokens), BUFFER(const float, token_embeddings),
                    BUFFER(const float, position_embeddings), uint position)
{
    const size_t i = get_global_id(0), row = position + i / WIDTH, column = i % WIDTH;
    if (i >= items)
        return;
    const size_t token = DATA(tokens)[row];
    DATA(out)[i] = DATA(token_embeddings)[token * WIDTH + column] + DATA(position_embeddings)[row * WIDTH + column];
}

/* One work-item for each row. */
__kernel void layer_norm(ulong items, BUFFER(float, out), BUFFER(const float, in), BUFFER(const float, weight),
                         BUFFER(const float, bias))
{
    const size_t row = get_global_id(0);
    if (row >= items)
        return;
    __global const float *x = DATA(in) + row * WIDTH;
    float mean = 0, variance = 0;
    for (uint k = 0; k < WIDTH; k++)
        mean += x[k] / WIDTH;
    for (uint k = 0; k < WIDTH; k++)
        variance += (x[k] - mean) * (x[k] - mean) / WIDTH;
    const float scale = 1 / sqrt(variance + EPSILON);
    for (uint k = 0; k < WIDTH; k++)
        DATA(out)[row * WIDTH + k] = (x[k] - mean) * scale * DATA(weight)[k] + DATA(bias)[k];
}

/* out = in x weight + bias, where `weight` has a row for each input. One work-item for each element of `out`. */
__kernel void linear(ulong items, BUFFER(float, out), BUFFER(const float, in), BUFFER(const float, weight),
                     BUFFER(const float, bias), uint inputs, uint outputs)
{
    const size_t i = get_global_id(0), row = i / outputs, column = i % outputs;
    if (i >= items)
        return;
    float sum = DATA(bias)[column];
    for (size_t k = 0; k < inputs; k++)
        sum += DATA(in)[row * inputs + k] * DATA(weight)[k * outputs + column];
    DATA(out)[i] = sum;
}

/* Causal self-attention. A row of `qkv` is a query, a key and a value. A row of `cache` is a key and a value, and the
 * cache already has this step's tokens, of which the first is at `position`. One work-item for each head of each row.
 */
__kernel void attention(ulong items, BUFFER(float, out), BUFFER(const float, qkv), BUFFER(const float, cache),
                        uint position)
{
    const size_t i = get_global_id(0), row = i / HEADS, head_start = i % HEADS * HEAD_WIDTH;
    if (i >= items)
        return;
    __global const float *query = DATA(qkv) + row * 3 * WIDTH + head_start;

    /* Online softmax: the sums are rescaled whenever a higher score appears, so the scores need not be stored. */
    float max_score = -INFINITY, weight_sum = 0, value_sum[HEAD_WIDTH] = {0};
    for (size_t seen = 0; seen <= position + row; seen++) {
        __global const float *key = DATA(cache) + seen * 2 * WIDTH + head_start, *value = key + WIDTH;
        float score = 0;
        for (uint k = 0; k < HEAD_WIDTH; k++)
            score += query[k] * key[k];
        score /= sqrt((float)HEAD_WIDTH);

        const float new_max = fmax(max_score, score), rescale = exp(max_score - new_max), weight = exp(score - new_max);
        for (uint k = 0; k < HEAD_WIDTH; k++)
            value_sum[k] = value_sum[k] * rescale + weight * value[k];
        weight_sum = weight_sum * rescale + weight;
        max_score = new_max;
    }
    for (uint k = 0; k < HEAD_WIDTH; k++)
        DATA(out)[row * WIDTH + head_start + k] = value_sum[k] / weight_sum;
}

/* The tanh approximation of GELU, in place. One work-item for each element. */
__kernel void gelu(ulong items, BUFFER(float, values))
{
    const size_t i = get_global_id(0);
    if (i >= items)
        return;
    const float x = DATA(values)[i];
    DATA(values)[i] = 0.5f * x * (1 + tanh(sqrt(2 / M_PI_F) * (x + 0.044715f * x * x * x)));
}

/* One work-item for each element. */
__kernel void add(ulong items, BUFFER(float, sum), BUFFER(const float, addend))
{
    const size_t i = get_global_id(0);
    if (i < items)
        DATA(sum)[i] += DATA(addend)[i];
}

/* Scores each token of the vocabulary as the one that follows `row` of `in`. One work-item for each token. */
__kernel void score_tokens(ulong items, BUFFER(float, logits), BUFFER(const float, in), BUFFER(const float, head),
                           uint row)
{
    const size_t token = get_global_id(0);
    if (token >= items)
        return;
    float sum = 0;
    for (size_t k = 0; k < WIDTH; k++)
        sum += DATA(in)[(size_t)row * WIDTH + k] * DATA(head)[token * WIDTH + k];
    DATA(logits)[token] = sum;
}

/* Stores the token with the highest score at `position` of the sequence. One work-item in all. */
__kernel void pick_token(ulong items, BUFFER(uint, tokens), BUFFER(const float, logits), uint vocab_size, uint position)
{
    if (get_global_id(0) >= items)
        return;
    uint best = 0;
    for (uint token = 1; token < vocab_size; token++)
        if (DATA(logits)[token] > DATA(logits)[best])
            best = token;
    DATA(tokens)[position] = best;
}
