/* A prefix sum in one pass: each block waits for the total of the block before it. */
#include <devbuf/kernel/condition.cuh>

/* Blocks start in any order, so each takes a ticket and waits only for lower ones, which are already running.
 * `sums` has a word for each thread, and `state` three zeroed words: the tickets, the turn, and the blocks done. */
extern "C" __global__ void scan(unsigned *sums, unsigned *state)
{
    __shared__ unsigned ticket, partial[256];
    if (threadIdx.x == 0)
        ticket = atomicAdd(&state[0], 1);
    __syncthreads();
    unsigned *own = sums + ticket * blockDim.x;
    partial[threadIdx.x] = own[threadIdx.x];
    for (unsigned step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        unsigned earlier = threadIdx.x >= step ? partial[threadIdx.x - step] : 0;
        __syncthreads();
        partial[threadIdx.x] += earlier;
    }

    if (threadIdx.x == 0)
        devbuf_kernel_condition_wait(&state[1], ticket);
    __syncthreads();
    own[threadIdx.x] = partial[threadIdx.x] + (ticket ? own[-1] : 0);
    __syncthreads();
    if (threadIdx.x == 0) {
        devbuf_kernel_condition_set(&state[1], ticket + 1);
        devbuf_kernel_condition_signal(&state[2], 1);
    }
}

/* For one thread. */
extern "C" __global__ void probe(unsigned *answers, unsigned *condition)
{
    devbuf_kernel_condition_set(condition, 5);
    devbuf_kernel_condition_signal(condition, 2);
    answers[0] = devbuf_kernel_condition_value(condition);
    answers[1] = devbuf_kernel_condition_test(condition, 7);
    answers[2] = devbuf_kernel_condition_test(condition, 8);
    answers[3] = devbuf_kernel_condition_wait_spins(condition, 6, 1);
    answers[4] = devbuf_kernel_condition_wait_spins(condition, 8, 1000);
}
