/* Checks devbuf's own declarations of other projects' interfaces against those projects' real headers. */
#include "../../core/support/dlpack_abi.h"
#include "../../libs/onnxruntime/ort_abi.h"
#include "../../libs/weights/dtype.c" /* NOLINT(bugprone-suspicious-include): its table is not exported */

#include <dlpack/dlpack.h>
#include <ggml.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <strings.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_FIELD(our_type, ours, their_type, theirs)                                                                 \
    SAME(offsetof(our_type, ours), offsetof(their_type, theirs));                                                      \
    SAME(sizeof((our_type *)0)->ours, sizeof((their_type *)0)->theirs)
#define DL_FIELD(ours, theirs) SAME_FIELD(dvb_dl_tensor, ours, DLManagedTensorVersioned, theirs)

SAME(sizeof(dvb_dl_tensor), sizeof(DLManagedTensorVersioned));
DL_FIELD(major, version.major);
DL_FIELD(minor, version.minor);
DL_FIELD(context, manager_ctx);
DL_FIELD(deleter, deleter);
DL_FIELD(flags, flags);
DL_FIELD(data, dl_tensor.data);
DL_FIELD(device_type, dl_tensor.device.device_type);
DL_FIELD(device_id, dl_tensor.device.device_id);
DL_FIELD(rank, dl_tensor.ndim);
DL_FIELD(type.code, dl_tensor.dtype.code);
DL_FIELD(type.bits, dl_tensor.dtype.bits);
DL_FIELD(type.lanes, dl_tensor.dtype.lanes);
DL_FIELD(shape, dl_tensor.shape);
DL_FIELD(strides, dl_tensor.strides);
DL_FIELD(byte_offset, dl_tensor.byte_offset);

SAME(DVB_DL_MAJOR, DLPACK_MAJOR_VERSION);
SAME(DEVBUF_TENSOR_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
SAME(DEVBUF_TENSOR_PADDED, DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
SAME(DVB_DL_CPU, kDLCPU);
SAME(DVB_DL_CUDA, kDLCUDA);
SAME(DVB_DL_CUDA_HOST, kDLCUDAHost);
SAME(DVB_DL_OPENCL, kDLOpenCL);
SAME(DVB_DL_CUDA_MANAGED, kDLCUDAManaged);
SAME(DVB_DL_F6_E2M3FN, kDLFloat6_e2m3fn); /* the types that PyTorch has are checked by giving them to it */
SAME(DVB_DL_F6_E3M2FN, kDLFloat6_e3m2fn);
SAME(DVB_DL_F4_E2M1FN, kDLFloat4_e2m1fn);

SAME_FIELD(dvb_ort_table, version, OrtAllocator, version);
SAME_FIELD(dvb_ort_table, alloc, OrtAllocator, Alloc);
SAME_FIELD(dvb_ort_table, free, OrtAllocator, Free);
SAME_FIELD(dvb_ort_table, info, OrtAllocator, Info);
SAME(sizeof(dvb_ort_table) >= sizeof(OrtAllocator), true);

int main(void)
{
    int checked = 0, wrong = 0;
    for (enum ggml_type id = 0; id < GGML_TYPE_COUNT; id++) {
        const dvb_dtype *ours = dvb_dtype_of_gguf(id);
        bool retired = ggml_blck_size(id) == 0;
        bool same = ours ? strcasecmp(ours->name, ggml_type_name(id)) == 0 &&
                               ours->block_length == ggml_blck_size(id) && ours->block_bytes == ggml_type_size(id)
                         : retired;
        if (!same)
            printf("type %d, %s, differs from ggml's\n", id, ggml_type_name(id));
        wrong += !same;
        checked += !retired;
    }
    printf("%d of ggml's %d types agree\n", checked - wrong, checked);
    return wrong > 0;
}
