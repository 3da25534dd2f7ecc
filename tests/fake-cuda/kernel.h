/* The two kernels that the simulator knows, by name: `hold` and `fault`. */
#ifndef TESTS_FAKE_CUDA_KERNEL_H
#define TESTS_FAKE_CUDA_KERNEL_H

#include "control.h"

#pragma GCC visibility push(hidden)

/* A held kernel runs until the word at `flag` has reached `ticket`. */
void launch_hold(CUstream stream, const _Atomic uint32_t *flag, uint32_t ticket);

/* Whether any held kernel is running, and a wait until none is. */
bool is_holding(void);
void wait_for_resume(void);

/* For a wait of one's own: sleeps a moment, and aborts if a deadline from deadlock_deadline has passed. */
uint64_t deadlock_deadline(void);
void nap_before(uint64_t deadline);

/* Forgets a held kernel's command, which has left its stream. */
void end_hold(void);

#pragma GCC visibility pop
#endif
