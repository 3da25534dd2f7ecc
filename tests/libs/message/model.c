/* A reference model of matching, as a linear search through two arrays. Every transport must agree with it. */
#include "helpers.h"

enum { STEPS = 1500, TAGS = 24 };

typedef struct item {
    int32_t source, tag;
    uint64_t size; /* each message has a different size, which identifies it */
    devbuf_message *message;
} item;

typedef struct items {
    item at[STEPS];
    size_t count;
} items;

typedef struct model {
    devbuf_comm *comm;
    devbuf_buffer *src, *dst;
    items messages, receives;
} model;

static bool takes(const item *pattern, const item *message)
{
    return (pattern->source == DEVBUF_ANY_SOURCE || pattern->source == message->source) &&
           (pattern->tag == DEVBUF_ANY_TAG || pattern->tag == message->tag);
}

static item take(items *list, size_t index)
{
    item taken = list->at[index];
    memmove(&list->at[index], &list->at[index + 1], (--list->count - index) * sizeof taken);
    return taken;
}

static size_t first_message(const model *state, const item *pattern)
{
    size_t i = 0;
    while (i < state->messages.count && !takes(pattern, &state->messages.at[i]))
        i++;
    return i;
}

static void assert_describes(const devbuf_message_status *status, const item *message)
{
    assert_int_equal(status->source, message->source);
    assert_int_equal(status->tag, message->tag);
    assert_int_equal(status->size, message->size);
}

static void assert_paired(item receive, item message)
{
    devbuf_message_status status = {.struct_size = sizeof status};
    assert_ok(devbuf_message_wait(receive.message, PATIENCE_NS, &status));
    assert_describes(&status, &message);
    devbuf_message_release(receive.message);
    assert_ok(finish(message.message));
}

static void step_send(model *state, devbuf_comm *sender, item message)
{
    assert_ok(devbuf_comm_start_send(sender, devbuf_comm_rank(state->comm), message.tag, state->src, 0, message.size,
                                     NULL, &message.message));
    size_t i = 0;
    while (i < state->receives.count && !takes(&state->receives.at[i], &message))
        i++;
    if (i < state->receives.count)
        assert_paired(take(&state->receives, i), message);
    else
        state->messages.at[state->messages.count++] = message;
}

static void step_receive(model *state, item pattern)
{
    pattern.message = start_receive(state->comm, state->dst, pattern.source, pattern.tag);
    size_t i = first_message(state, &pattern);
    if (i < state->messages.count)
        assert_paired(pattern, take(&state->messages, i));
    else
        state->receives.at[state->receives.count++] = pattern;
}

static void step_probe(model *state, item pattern)
{
    devbuf_message_status status = {.struct_size = sizeof status};
    size_t i = first_message(state, &pattern);
    bool found = true;
    if (i < state->messages.count) {
        assert_ok(devbuf_comm_probe(state->comm, pattern.source, pattern.tag, PATIENCE_NS, &status));
        assert_describes(&status, &state->messages.at[i]);
    } else {
        assert_ok(devbuf_comm_try_probe(state->comm, pattern.source, pattern.tag, &found, &status));
        assert_false(found);
    }
}

static void step_cancel(model *state, size_t index)
{
    item receive = take(&state->receives, index);
    assert_ok(devbuf_message_cancel(receive.message));
    assert_fails(finish(receive.message), DEVBUF_ERR_CANCELLED, "cancelled");
}

void check_matching_against_model(devbuf_comm **senders, int count, devbuf_device *device, uint64_t seed)
{
    model *state = calloc(1, sizeof *state);
    assert_non_null(state);
    state->comm = senders[0];
    state->src = make_buffer(device, 2 * STEPS, 1);
    state->dst = make_buffer(device, 2 * STEPS, BLANK);
    for (uint64_t step = 0; step < STEPS; step++) {
        devbuf_comm *sender = senders[random_below(&seed, (uint64_t)count)];
        item message = {
            .source = devbuf_comm_rank(sender), .tag = (int32_t)random_below(&seed, TAGS), .size = 2 * step};
        item pattern = {.source = random_below(&seed, 3) ? message.source : DEVBUF_ANY_SOURCE,
                        .tag = random_below(&seed, 4) ? message.tag : DEVBUF_ANY_TAG};
        /* Phases of mostly sends and of mostly receives alternate, so that both kinds pile up. */
        uint64_t choice = random_below(&seed, 10), sends = step / 150 % 2 ? 1 : 6;
        if (choice < sends)
            step_send(state, sender, message);
        else if (choice < 8)
            step_receive(state, pattern);
        else if (choice == 9 && state->receives.count)
            step_cancel(state, random_below(&seed, state->receives.count));
        else
            step_probe(state, pattern);
    }
    while (state->receives.count)
        step_cancel(state, 0);
    while (state->messages.count)
        step_receive(state, (item){.source = DEVBUF_ANY_SOURCE, .tag = DEVBUF_ANY_TAG});
    devbuf_buffer_release(state->src);
    devbuf_buffer_release(state->dst);
    free(state);
}
