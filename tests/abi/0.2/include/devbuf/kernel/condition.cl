/** @file
 * A condition inside OpenCL C kernels: a 32-bit counter that work-groups signal and wait for.
 *
 * It is any aligned word of a read-write buffer, given its first value before the launch. What a work-item wrote
 * before a signal or a set is visible to one that has seen the new value. Before OpenCL C 2.0, declare such data
 * volatile too. Work-groups need not run at the same time, so wait only for one that has already started. */
#ifndef DEVBUF_KERNEL_CONDITION_CL
#define DEVBUF_KERNEL_CONDITION_CL

#if __OPENCL_C_VERSION__ == 200 || (defined(__opencl_c_atomic_order_acq_rel) && defined(__opencl_c_atomic_scope_device))

/** Reads the counter, with acquire order. */
static inline uint devbuf_kernel_condition_value(volatile __global uint *condition)
{
    return atomic_load_explicit((volatile __global atomic_uint *)condition, memory_order_acquire, memory_scope_device);
}

/** Adds to the counter, with release order. It wraps at 32 bits, unchecked. */
static inline void devbuf_kernel_condition_signal(volatile __global uint *condition, uint delta)
{
    atomic_fetch_add_explicit((volatile __global atomic_uint *)condition, delta, memory_order_release,
                              memory_scope_device);
}

/** Sets the counter, with release order. Nothing keeps it from going backwards. */
static inline void devbuf_kernel_condition_set(volatile __global uint *condition, uint value)
{
    atomic_store_explicit((volatile __global atomic_uint *)condition, value, memory_order_release, memory_scope_device);
}

#else

/* The atomics of 1.2 order nothing by themselves, and NVIDIA's mem_fence reaches no further than the work-group. */
#ifdef __NV_CL_C_VERSION
#define DEVBUF_KERNEL_FENCE_() __asm__ volatile("membar.gl;" ::: "memory")
#else
#define DEVBUF_KERNEL_FENCE_() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

static inline uint devbuf_kernel_condition_value(volatile __global uint *condition)
{
    uint value = atomic_or(condition, 0u);
    DEVBUF_KERNEL_FENCE_();
    return value;
}

static inline void devbuf_kernel_condition_signal(volatile __global uint *condition, uint delta)
{
    DEVBUF_KERNEL_FENCE_();
    atomic_add(condition, delta);
}

static inline void devbuf_kernel_condition_set(volatile __global uint *condition, uint value)
{
    DEVBUF_KERNEL_FENCE_();
    atomic_xchg(condition, value);
}

#undef DEVBUF_KERNEL_FENCE_

#endif

/** Tells whether the counter is at least `value`. */
static inline bool devbuf_kernel_condition_test(volatile __global uint *condition, uint value)
{
    return devbuf_kernel_condition_value(condition) >= value;
}

/** Spins, without limit, until the counter is at least `value`. */
static inline void devbuf_kernel_condition_wait(volatile __global uint *condition, uint value)
{
    while (!devbuf_kernel_condition_test(condition, value))
        continue;
}

/** Tests at most `spins` times, and says whether it was met. */
static inline bool devbuf_kernel_condition_wait_spins(volatile __global uint *condition, uint value, uint spins)
{
    for (; spins > 0; spins--)
        if (devbuf_kernel_condition_test(condition, value))
            return true;
    return false;
}

#endif
