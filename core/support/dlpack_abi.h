/* The layout and numbers of DLPack 1.x. Distributions still ship 0.x headers, which have no versioned tensor. */
#ifndef CORE_SUPPORT_DLPACK_ABI_H
#define CORE_SUPPORT_DLPACK_ABI_H

#include <devbuf/dlpack.h>

enum { DVB_DL_MAJOR = 1, DVB_DL_MINOR = 3 };

enum { DVB_DL_CPU = 1, DVB_DL_CUDA = 2, DVB_DL_CUDA_HOST = 3, DVB_DL_OPENCL = 4, DVB_DL_CUDA_MANAGED = 13 };

enum {
    DVB_DL_INT = 0,
    DVB_DL_UINT = 1,
    DVB_DL_FLOAT = 2,
    DVB_DL_BFLOAT = 4,
    DVB_DL_COMPLEX = 5,
    DVB_DL_BOOL = 6,
    DVB_DL_F8_E4M3FN = 10,
    DVB_DL_F8_E4M3FNUZ = 11,
    DVB_DL_F8_E5M2 = 12,
    DVB_DL_F8_E5M2FNUZ = 13,
    DVB_DL_F8_E8M0FNU = 14,
    DVB_DL_F6_E2M3FN = 15,
    DVB_DL_F6_E3M2FN = 16,
    DVB_DL_F4_E2M1FN = 17
};

/* DLManagedTensorVersioned, with its DLTensor laid flat. Only the first four fields are in every major version. */
typedef struct dvb_dl_tensor {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    devbuf_dlpack_type type;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dvb_dl_tensor;

#endif
