/* Fine-grain shared virtual memory (SVM), which is all that the plugin uses of OpenCL 2.0. Its two functions are looked
 * up at run time, so that the plugin also loads beside an OpenCL 1.2 library. */
#ifndef PLUGINS_OPENCL_SVM_H
#define PLUGINS_OPENCL_SVM_H

#include "context.h"

#pragma GCC visibility push(hidden)

typedef struct opencl_svm_block {
    cl_context context; /* retained, since the device may be closed before the block is freed */
    unsigned char *base;
} opencl_svm_block;

bool opencl_svm_is_available(void);

/* Allocates `size` bytes. They are aligned to `alignment` if possible; a driver need not grant more than 128. */
devbuf_status opencl_svm_alloc(const opencl_context *context, uint64_t size, uint64_t alignment,
                               opencl_svm_block **out);

/* Frees a block. It has the form of a cl_mem's destructor callback, and ignores `mem`. */
void CL_CALLBACK opencl_svm_free(cl_mem mem, void *block);

#pragma GCC visibility pop
#endif
