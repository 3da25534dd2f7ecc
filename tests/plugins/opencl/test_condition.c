/* devbuf/kernel/condition.cl in real kernels. The argument is the OpenCL C version to build for. */
#include "runtime.h"

static const char *language_option;

static int start(void **state)
{
    runtime_start(state);
    runtime *rt = *state;
    rt->program = build_program(rt->context, "condition_kernels.cl", language_option);
    return 0;
}

/* Gives `amount`, or a small number under Oclgrind. That runs one work-group at a time and slowly, so more work could
 * not provoke a race there. */
static uint32_t race_size(const runtime *rt, uint32_t amount)
{
    return strstr(info_of(rt->device).name, "Oclgrind") ? 16 : amount;
}

static void run(const runtime *rt, const char *name, devbuf_buffer *const *buffers, size_t items)
{
    devbuf_queue *queue = adopt_queue(rt->device, rt->queue);
    assert_cl(launch(rt->queue, make_kernel(rt->program, name, buffers), items));
    assert_ok(devbuf_queue_finish(queue, PATIENCE_NS));
    devbuf_queue_release(queue);
}

static devbuf_buffer *make_words(devbuf_device *device, uint64_t count, uint32_t value)
{
    devbuf_buffer *whole = make_buffer(device, 4 + count * 4, 1), *words = NULL;
    assert_ok(devbuf_buffer_view(whole, 4, count * 4, &words));
    assert_ok(devbuf_buffer_fill(words, 0, count * 4, &value, 4));
    devbuf_buffer_release(whole);
    return words;
}

static void a_prefix_sum_chains_across_work_groups(void **state)
{
    /* The groups are few, because each one's wait can take a whole time slice when the driver's threads share a core.
     */
    enum { GROUPS = 128, ITEMS = GROUPS * GROUP_SIZE };
    const runtime *rt = *state;
    devbuf_buffer *data = make_buffer(rt->device, ITEMS * 4, 1), *chain = make_words(rt->device, 3 + GROUPS, 0);
    assert_ok(devbuf_buffer_write(chain, 8, &(uint32_t){race_size(rt, 100000000)}, 4));
    run(rt, "prefix_sum", (devbuf_buffer *[]){data, chain, NULL}, ITEMS);

    uint32_t *sums = (uint32_t *)make_bytes(ITEMS * 4, 1);
    for (size_t i = 1; i < ITEMS; i++)
        sums[i] += sums[i - 1];
    assert_buffer_equals(data, 0, sums, ITEMS * 4);
    assert_buffer_equals(chain, 0, (uint32_t[]){GROUPS, GROUPS}, 8);
    free(sums);
    devbuf_buffer_release(data);
    devbuf_buffer_release(chain);
}

static void it_is_met_at_or_above_the_value_and_a_bounded_wait_gives_up(void **state)
{
    const runtime *rt = *state;
    const uint32_t expected[] = {0x80000000U, 5, 7, true, true, false, true, false, false};
    devbuf_buffer *words = make_words(rt->device, sizeof expected / 4, 5);
    run(rt, "try_each_call", (devbuf_buffer *[]){words, NULL}, GROUP_SIZE);
    assert_buffer_equals(words, 0, expected, sizeof expected);
    devbuf_buffer_release(words);
}

static void no_signal_is_lost(void **state)
{
    const runtime *rt = *state;
    const size_t items = race_size(rt, 65536) * GROUP_SIZE;
    devbuf_buffer *word = make_words(rt->device, 1, 10);
    run(rt, "signal_from_every_item", (devbuf_buffer *[]){word, NULL}, items);
    assert_buffer_equals(word, 0, &(uint32_t){10 + 3 * items}, 4);
    devbuf_buffer_release(word);
}

int main(int argc, char **argv)
{
    language_option = argc > 1 ? argv[1] : "";
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_sum_chains_across_work_groups),
        cmocka_unit_test(it_is_met_at_or_above_the_value_and_a_bounded_wait_gives_up),
        cmocka_unit_test(no_signal_is_lost),
    };
    return cmocka_run_group_tests(tests, start, runtime_stop);
}
