/** @file
 * A condition inside CUDA kernels: a 32-bit counter that thread blocks signal and wait for.
 *
 * It is any aligned word of a device buffer, given its first value before the launch. What a thread wrote before a
 * signal or a set is visible to a thread of the same GPU that has seen the new value. Blocks need not run at the same
 * time, so wait only for one that has already started. Needs compute capability 7.0 or later. */
#ifndef DEVBUF_KERNEL_CONDITION_CUH
#define DEVBUF_KERNEL_CONDITION_CUH

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "devbuf's kernel conditions need compute capability 7.0 or later"
#endif

/* These are written in PTX so that no other header is needed, under NVRTC either. */

/** Reads the counter, with acquire order. */
static __device__ __forceinline__ unsigned devbuf_kernel_condition_value(const unsigned *condition)
{
    unsigned value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(condition) : "memory");
    return value;
}

/** Adds to the counter, with release order. It wraps at 32 bits, unchecked. */
static __device__ __forceinline__ void devbuf_kernel_condition_signal(unsigned *condition, unsigned delta)
{
    asm volatile("red.release.gpu.add.u32 [%0], %1;" : : "l"(condition), "r"(delta) : "memory");
}

/** Sets the counter, with release order. Nothing keeps it from going backwards. */
static __device__ __forceinline__ void devbuf_kernel_condition_set(unsigned *condition, unsigned value)
{
    asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(condition), "r"(value) : "memory");
}

/** Tells whether the counter is at least `value`. */
static __device__ __forceinline__ bool devbuf_kernel_condition_test(const unsigned *condition, unsigned value)
{
    return devbuf_kernel_condition_value(condition) >= value;
}

/** Spins, without limit, until the counter is at least `value`. */
static __device__ __forceinline__ void devbuf_kernel_condition_wait(const unsigned *condition, unsigned value)
{
    while (!devbuf_kernel_condition_test(condition, value))
        continue;
}

/** Tests at most `spins` times, and says whether it was met. */
static __device__ __forceinline__ bool devbuf_kernel_condition_wait_spins(const unsigned *condition, unsigned value,
                                                                          unsigned spins)
{
    for (; spins > 0; spins--)
        if (devbuf_kernel_condition_test(condition, value))
            return true;
    return false;
}

#endif
