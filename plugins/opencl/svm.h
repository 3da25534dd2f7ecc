/* Fine-grain shared virtual memory (SVM), which is all that the plugin uses of OpenCL 2.0. Its two functions are looked
 * up at run time, so that the plugin also loads beside an OpenCL 1.2 library. */
#ifndef PLUGINS_OPENCL_SVM_H
#define PLUGINS_OPENCL_SVM_H

#include "context.h"
#include "discovery.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_svm_block {
    cl_context context; /* retained, since the device may be closed before the block is freed */
    void *base;         /* from clSVMAlloc, or NULL if `start` is from aligned_alloc */
    unsigned char *start;
} opencl_svm_block;

bool opencl_svm_is_available(void);

/* Tries whether the driver's blocks have this alignment. It need not grant more than 128 bytes. */
bool opencl_svm_is_aligned(cl_context context, cl_device_id device, uint64_t alignment);

/* Allocates `size` aligned bytes at `start`, such that a cl_mem that begins there shares their storage. A device that
 * is not a CPU must have passed opencl_svm_is_aligned. */
devbuf_status opencl_svm_alloc(const opencl_context *context, const opencl_traits *traits, uint64_t size,
                               uint64_t alignment, opencl_svm_block **out);

/* Frees a block. It has the form of a cl_mem's destructor callback, and ignores `mem`. */
void CL_CALLBACK opencl_svm_free(cl_mem mem, void *block);

#pragma GCC visibility pop
#endif
