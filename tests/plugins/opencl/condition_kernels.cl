#include <devbuf/kernel/condition.cl>

enum { GROUP_SIZE = 16 };

/* The words of `state`. The last starts a list with each tile's running total. */
enum { NEXT_TICKET, TILES_DONE, SPINS, TOTALS };

/* Lets the second group start, and then gives it time to overtake the first, as it would if it did not wait. */
static void delay_first_group(volatile __global uint *state)
{
    if (devbuf_kernel_condition_wait_spins(&state[NEXT_TICKET], 2, state[SPINS]))
        devbuf_kernel_condition_wait_spins(&state[TILES_DONE], 1, state[SPINS] / 16);
}

/* Sums in place, in one pass. A group takes the tile of its ticket, so the group before it has already started. */
__kernel void prefix_sum(__global uint *data, ulong data_offset, volatile __global uint *state, ulong state_offset)
{
    __local uint tile[GROUP_SIZE], ticket, carry;
    size_t me = get_local_id(0);
    state += state_offset / 4;
    if (me == 0)
        ticket = atomic_inc(&state[NEXT_TICKET]);
    barrier(CLK_LOCAL_MEM_FENCE);

    data += data_offset / 4 + ticket * GROUP_SIZE;
    tile[me] = data[me];
    barrier(CLK_LOCAL_MEM_FENCE);

    if (me == 0) {
        for (int i = 1; i < GROUP_SIZE; i++)
            tile[i] += tile[i - 1];
        if (ticket == 0)
            delay_first_group(state);
        devbuf_kernel_condition_wait(&state[TILES_DONE], ticket);
        carry = ticket == 0 ? 0 : state[TOTALS + ticket - 1];
        state[TOTALS + ticket] = carry + tile[GROUP_SIZE - 1];
        if (ticket % 2)
            devbuf_kernel_condition_signal(&state[TILES_DONE], 1);
        else
            devbuf_kernel_condition_set(&state[TILES_DONE], ticket + 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    data[me] = carry + tile[me];
}

/* Word 0 is the condition, and the words after it take what each call gives. */
__kernel void try_each_call(__global uint *words, ulong offset)
{
    if (get_global_id(0) != 0)
        return;
    __global uint *condition = words + offset / 4, *out = condition + 1;
    *out++ = devbuf_kernel_condition_value(condition);
    devbuf_kernel_condition_signal(condition, 2);
    *out++ = devbuf_kernel_condition_value(condition);
    *out++ = devbuf_kernel_condition_test(condition, 6);
    *out++ = devbuf_kernel_condition_test(condition, 7);
    *out++ = devbuf_kernel_condition_test(condition, 8);
    *out++ = devbuf_kernel_condition_wait_spins(condition, 7, 1);
    *out++ = devbuf_kernel_condition_wait_spins(condition, 8, 100);
    devbuf_kernel_condition_set(condition, 0x80000000u);
    devbuf_kernel_condition_wait(condition, 8);
    *out++ = devbuf_kernel_condition_test(condition, 0xffffffffu);
}

__kernel void signal_from_every_item(__global uint *words, ulong offset)
{
    devbuf_kernel_condition_signal(words + offset / 4, 3);
}
