#include "backlog.h"

#include "helpers.h"

enum { STEPS = 2000, LEAVES = 20, MAX_RANKS = 2 + LEAVES * MAX_ROUNDS };

/* There is one pending operation for each tag below `pending`. The message with tag t holds the number t. */
struct backlog {
    const workload *kind;
    devbuf_env *env;
    int32_t pending, rank_count;
    devbuf_comm *ranks[MAX_RANKS];
    devbuf_comm *sender, *receiver; /* the receiver is rank 0 */
    int32_t source;                 /* the sender's rank */
    devbuf_buffer *numbers, *dst;
    devbuf_message **receives;     /* by tag */
    devbuf_condition **conditions; /* by tag */
    devbuf_condition *counter;
    uint64_t random;
};

static int32_t random_tag(backlog *self)
{
    return (int32_t)random_below(&self->random, (uint64_t)self->pending);
}

static void send_number(backlog *self, int32_t tag, const devbuf_send_options *options)
{
    assert_ok(devbuf_comm_start_send(self->sender, 0, tag, self->numbers, (uint64_t)tag * sizeof tag, sizeof tag,
                                     options, NULL));
}

static void assert_received(backlog *self, int32_t tag)
{
    int32_t *number = devbuf_buffer_host_pointer(self->dst);
    assert_int_equal(*number, tag);
    *number = -1;
}

static int32_t receive_number(backlog *self, int32_t source, int32_t tag)
{
    devbuf_message_status status = {.struct_size = sizeof status};
    assert_ok(devbuf_comm_receive(self->receiver, self->dst, 0, sizeof tag, source, tag, &status));
    assert_received(self, status.tag);
    return status.tag;
}

/* Synchronous, because on MPI a small standard send is done at once. */
static void add_send(backlog *self, int32_t tag)
{
    send_number(self, tag, in_mode(DEVBUF_SEND_SYNCHRONOUS));
}

static void add_buffered_send(backlog *self, int32_t tag)
{
    send_number(self, tag, in_mode(DEVBUF_SEND_BUFFERED));
}

static void send_after(backlog *self, int32_t tag, devbuf_condition *condition, uint64_t value)
{
    devbuf_send_options options = {.struct_size = sizeof options, .after = {.condition = condition, .value = value}};
    send_number(self, tag, &options);
}

static void add_send_after_own_condition(backlog *self, int32_t tag)
{
    if (!self->conditions[tag])
        self->conditions[tag] = make_condition(self->env);
    send_after(self, tag, self->conditions[tag], devbuf_condition_value(self->conditions[tag]) + 1);
}

static void add_send_after_counter(backlog *self, int32_t tag)
{
    send_after(self, tag, self->counter, (uint64_t)tag + 1);
}

static void add_receive(backlog *self, int32_t tag)
{
    self->receives[tag] = start_receive(self->receiver, self->dst, self->source, tag);
}

static void add_barrier(backlog *self, int32_t tag)
{
    (void)tag;
    assert_ok(devbuf_comm_start_barrier(self->receiver, NULL));
}

static void receive_by_tag(backlog *self)
{
    self->kind->add(self, receive_number(self, self->source, random_tag(self)));
}

static void receive_with_wildcards(backlog *self)
{
    add_send(self, receive_number(self, DEVBUF_ANY_SOURCE, random_tag(self)));
    add_send(self, receive_number(self, self->source, DEVBUF_ANY_TAG));
}

static void probe_and_get_info(backlog *self)
{
    bool found = true;
    assert_ok(devbuf_comm_probe(self->receiver, self->source, random_tag(self), PATIENCE_NS, NULL));
    assert_ok(devbuf_comm_try_probe(self->receiver, self->source, self->pending + random_tag(self), &found, NULL));
    assert_false(found);
    assert_int_equal(buffered_bytes(self->sender), 0);
}

static void send_to_a_receive(backlog *self)
{
    int32_t tag = random_tag(self);
    assert_ok(devbuf_comm_send(self->sender, 0, tag, self->numbers, (uint64_t)tag * sizeof tag, sizeof tag, NULL));
    assert_ok(finish(self->receives[tag]));
    assert_received(self, tag);
    add_receive(self, tag);
}

static void cancel_a_receive(backlog *self)
{
    int32_t tag = random_tag(self);
    assert_ok(devbuf_message_cancel(self->receives[tag]));
    assert_int_equal(finish(self->receives[tag]), DEVBUF_ERR_CANCELLED);
    add_receive(self, tag);
}

static void meet_own_condition(backlog *self)
{
    int32_t tag = random_tag(self);
    assert_ok(devbuf_condition_signal(self->conditions[tag], 1));
    add_send_after_own_condition(self, receive_number(self, self->source, tag));
}

static void advance_counter(backlog *self)
{
    uint64_t value = devbuf_condition_value(self->counter), pending = (uint64_t)self->pending;
    assert_ok(devbuf_condition_signal(self->counter, 1));
    send_after(self, receive_number(self, self->source, (int32_t)(value % pending)), self->counter,
               value + 1 + pending);
}

static void pass_a_barrier(backlog *self)
{
    assert_ok(devbuf_comm_barrier(self->sender));
    add_barrier(self, 0);
}

static void release_another_rank(backlog *self)
{
    assert_true(self->rank_count > 2);
    devbuf_comm_release(self->ranks[--self->rank_count]);
}

const workload workloads[] = {
    {.name = "sends: receive, start_send", .add = add_send, .step = receive_by_tag, .steps = STEPS},
    {.name = "sends: receive with wildcards", .add = add_send, .step = receive_with_wildcards, .steps = STEPS},
    {.name = "sends: probe, try_probe, get_info", .add = add_send, .step = probe_and_get_info, .steps = STEPS},
    {.name = "buffered sends: receive, start_send", .add = add_buffered_send, .step = receive_by_tag, .steps = STEPS},
    {.name = "receives: send, wait, start_receive", .add = add_receive, .step = send_to_a_receive, .steps = STEPS},
    {.name = "receives: cancel, start_receive", .add = add_receive, .step = cancel_a_receive, .steps = STEPS},
    {.name = "deferred sends, a condition each",
     .add = add_send_after_own_condition,
     .step = meet_own_condition,
     .steps = STEPS / 20},
    {.name = "deferred sends, one condition",
     .add = add_send_after_counter,
     .step = advance_counter,
     .steps = STEPS / 20},
    {.name = "barriers: barrier, start_barrier",
     .add = add_barrier,
     .step = pass_a_barrier,
     .steps = STEPS,
     .needs_other_ranks = true},
    {.name = "receives: release of another rank",
     .add = add_receive,
     .step = release_another_rank,
     .steps = LEAVES,
     .needs_other_ranks = true},
    {0},
};

static void add_in_shuffled_order(backlog *self)
{
    int32_t *tags = calloc((size_t)self->pending, sizeof *tags);
    assert_non_null(tags);
    for (int32_t i = 0; i < self->pending; i++) {
        uint64_t other = random_below(&self->random, (uint64_t)i + 1);
        tags[i] = tags[other];
        tags[other] = i;
    }
    for (int32_t i = 0; i < self->pending; i++)
        self->kind->add(self, tags[i]);
    free(tags);
}

backlog *backlog_create(devbuf_env *env, const workload *kind, int32_t pending)
{
    backlog *self = malloc(sizeof *self);
    assert_non_null(self);
    *self = (backlog){.kind = kind,
                      .env = env,
                      .pending = pending,
                      .receives = calloc((size_t)pending, sizeof *self->receives),
                      .conditions = calloc((size_t)pending, sizeof *self->conditions),
                      .counter = make_condition(env)};
    assert_true(self->receives && self->conditions);
    devbuf_comm_options options = {.struct_size = sizeof options, .buffered_limit = GIB};
    self->rank_count = create_ranks(env, kind->step == release_another_rank ? MAX_RANKS : 2, &options, self->ranks);
    if (kind->needs_other_ranks && self->rank_count == 1) {
        backlog_destroy(self);
        return NULL;
    }
    self->source = self->rank_count > 1;
    self->sender = self->ranks[self->source];
    self->receiver = self->ranks[0];

    devbuf_device *device = open_device(env, "cpu");
    assert_ok(devbuf_buffer_alloc(device, (uint64_t)pending * sizeof(int32_t), NULL, &self->numbers));
    assert_ok(devbuf_buffer_alloc(device, sizeof(int32_t), NULL, &self->dst));
    devbuf_device_release(device);
    int32_t *numbers = devbuf_buffer_host_pointer(self->numbers);
    for (int32_t tag = 0; tag < pending; tag++)
        numbers[tag] = tag;
    add_in_shuffled_order(self);
    return self;
}

void backlog_run_round(backlog *self)
{
    for (int i = 0; i < self->kind->steps; i++)
        self->kind->step(self);
}

void backlog_destroy(backlog *self)
{
    for (int32_t i = 0; i < self->rank_count; i++)
        devbuf_comm_release(self->ranks[i]);
    for (int32_t tag = 0; tag < self->pending; tag++) {
        devbuf_message_release(self->receives[tag]);
        devbuf_condition_release(self->conditions[tag]);
    }
    devbuf_condition_release(self->counter);
    devbuf_buffer_release(self->numbers);
    devbuf_buffer_release(self->dst);
    free(self->receives);
    free(self->conditions);
    free(self);
}
