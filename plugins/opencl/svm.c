#include "svm.h"

#include "errors.h"
#include "support/math.h"
#include "support/units.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

static const cl_svm_mem_flags FLAGS = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;

/* The last platform that refused to align a block. It is not asked again, because PoCL leaks memory at each refusal. */
static _Atomic(cl_platform_id) refusing_platform;

static __typeof__(clSVMAlloc) *svm_alloc;
static __typeof__(clSVMFree) *svm_free;

/* The default scope is the one that linked calls use, so a preloaded library such as Oclgrind gets these calls too. */
static void look_up(void)
{
    *(void **)&svm_alloc = dlsym(RTLD_DEFAULT, "clSVMAlloc");
    *(void **)&svm_free = dlsym(RTLD_DEFAULT, "clSVMFree");
}

bool opencl_svm_is_available(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_up);
    return svm_alloc && svm_free;
}

/* For a driver that takes no alignment. Small blocks come from a heap, where one in two is aligned by chance, so this
 * holds on to those that are not while it asks again. Large blocks all start alike, and get only one try. */
static void *allocate_by_trial(cl_context context, uint64_t size, cl_uint alignment)
{
    enum { MAX_TRIES = 32, MAX_HEAP_BLOCK = 64 << 10, DEFAULT_ALIGNMENT = 128 };
    void *blocks[MAX_TRIES], *chosen = NULL;
    size_t count = 0;
    while (count < (size <= MAX_HEAP_BLOCK ? MAX_TRIES : 1) && (!chosen || (uintptr_t)chosen % alignment != 0)) {
        /* With equal sizes, every block could miss the alignment in the same way. */
        blocks[count] = svm_alloc(context, FLAGS, size + count % 2 * DEFAULT_ALIGNMENT, 0);
        if (!blocks[count])
            break;
        chosen = blocks[count++];
    }
    for (size_t i = 0; i + 1 < count; i++)
        svm_free(context, blocks[i]);
    return chosen;
}

static void *allocate(cl_context context, cl_device_id device, uint64_t size, cl_uint alignment)
{
    cl_platform_id platform = NULL;
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    if (platform && platform == refusing_platform)
        return allocate_by_trial(context, size, alignment);
    void *base = svm_alloc(context, FLAGS, size, alignment);
    if (base)
        return base;

    /* clSVMAlloc gives no reason for a failure. If a tiny block is granted, the reason was the size. */
    void *tiny = svm_alloc(context, FLAGS, alignment, alignment);
    if (tiny) {
        svm_free(context, tiny);
        return NULL;
    }
    base = allocate_by_trial(context, size, alignment);
    if (base)
        refusing_platform = platform;
    return base;
}

bool opencl_svm_is_aligned(cl_context context, cl_device_id device, uint64_t alignment)
{
    /* Small and large blocks often come from different allocators. */
    const uint64_t sizes[] = {alignment, DVB_MIB};
    bool is_aligned = true;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes && is_aligned; i++) {
        void *base = allocate(context, device, sizes[i], (cl_uint)alignment);
        is_aligned = base && (uintptr_t)base % alignment == 0;
        if (base)
            svm_free(context, base);
    }
    return is_aligned;
}

/* Programs rely on an aligned host pointer and on an offset of 0, so the cl_mem has to begin at an aligned byte. OpenCL
 * promises shared storage only at a block's base, but a CPU works in place on any aligned memory. */
static devbuf_status choose_start(devbuf_env *env, const opencl_traits *traits, uint64_t size, uint64_t alignment,
                                  opencl_svm_block *block)
{
    const uint64_t padding = -(uintptr_t)block->base & (alignment - 1);
    if (padding && !traits->is_cpu)
        return devbuf_backend_fail(env, DEVBUF_ERR_DRIVER,
                                   "clSVMAlloc gave misaligned memory; open the device with zero_copy=off");
    if (!padding || !traits->has_system_svm) {
        block->start = (unsigned char *)block->base + padding;
        return DEVBUF_OK;
    }
    /* Intel's runtime misplaces the sub-buffers of a cl_mem inside a block. There, ordinary memory is SVM too. */
    svm_free(block->context, block->base);
    block->base = NULL;
    block->start = aligned_alloc(alignment, dvb_round_up(size, alignment));
    return block->start ? DEVBUF_OK : opencl_no_host_memory(env);
}

devbuf_status opencl_svm_alloc(const opencl_context *context, const opencl_traits *traits, uint64_t size,
                               uint64_t alignment, opencl_svm_block **out)
{
    opencl_svm_block *block = malloc(sizeof *block);
    if (!block)
        return opencl_no_host_memory(context->env);
    clRetainContext(context->handle);
    *block =
        (opencl_svm_block){.context = context->handle,
                           .base = allocate(context->handle, context->device, size + alignment, (cl_uint)alignment)};
    const devbuf_status status =
        block->base ? choose_start(context->env, traits, size, alignment, block)
                    : devbuf_backend_fail(context->env, DEVBUF_ERR_NO_MEMORY, "clSVMAlloc gave no memory");
    if (status == DEVBUF_OK)
        *out = block;
    else
        opencl_svm_free(NULL, block);
    return status;
}

void CL_CALLBACK opencl_svm_free(cl_mem mem, void *block)
{
    (void)mem;
    opencl_svm_block *self = block;
    if (self->base)
        svm_free(self->context, self->base);
    else
        free(self->start);
    clReleaseContext(self->context);
    free(self);
}
