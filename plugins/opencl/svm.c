#include "svm.h"

#include "errors.h"

#include <dlfcn.h>
#include <stdlib.h>

/* The size of OpenCL's largest type. Every driver aligns SVM to this by default, and may refuse to do more. */
enum { DEFAULT_ALIGNMENT = 128 };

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

devbuf_status opencl_svm_alloc(const opencl_context *context, uint64_t size, uint64_t alignment, opencl_svm_block **out)
{
    const cl_svm_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER;
    opencl_svm_block *block = malloc(sizeof *block);
    if (!block)
        return opencl_no_host_memory(context->env);
    void *base = NULL;
    for (; !base && alignment > DEFAULT_ALIGNMENT; alignment /= 2)
        base = svm_alloc(context->handle, flags, size, (cl_uint)alignment);
    if (!base)
        base = svm_alloc(context->handle, flags, size, 0);
    if (!base) {
        free(block);
        devbuf_backend_fail(context->env, DEVBUF_ERR_NO_MEMORY, "clSVMAlloc gave no memory");
        return DEVBUF_ERR_NO_MEMORY;
    }
    clRetainContext(context->handle);
    *block = (opencl_svm_block){.context = context->handle, .base = base};
    *out = block;
    return DEVBUF_OK;
}

void CL_CALLBACK opencl_svm_free(cl_mem mem, void *block)
{
    (void)mem;
    opencl_svm_block *self = block;
    svm_free(self->context, self->base);
    clReleaseContext(self->context);
    free(self);
}
