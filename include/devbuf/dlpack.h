/* Handing buffers to other frameworks, and taking theirs, by DLPack 1.x. Nothing is copied.
 * This header needs no dlpack.h, and may be included beside one. */
#ifndef DEVBUF_DLPACK_H
#define DEVBUF_DLPACK_H

#include <devbuf/buffer.h>

#define DEVBUF_MAX_RANK 64

DEVBUF_BEGIN_DECLS

struct DLManagedTensorVersioned;

/* DLPack's DLDataType: float32 is {2, 32, 1}. */
typedef struct devbuf_dlpack_type {
    uint8_t code, bits;
    uint16_t lanes;
} devbuf_dlpack_type;

enum {
    DEVBUF_TENSOR_READ_ONLY = 1 << 0,
    DEVBUF_TENSOR_PADDED = 1 << 2 /* elements narrower than a byte take a byte each */
};

/* Where a tensor's elements lie in a buffer. */
typedef struct devbuf_tensor_layout {
    size_t struct_size;
    devbuf_dlpack_type type;
    uint32_t rank;          /* up to DEVBUF_MAX_RANK; 0 is a scalar */
    const int64_t *shape;   /* slowest-varying dimension first */
    const int64_t *strides; /* in elements, of either sign; NULL means dense and row-major */
    uint64_t offset;        /* in bytes, of the element whose indices are all 0 */
    uint32_t flags;         /* DEVBUF_TENSOR_* */
} devbuf_tensor_layout;

/* Makes a tensor that holds `buffer` until its deleter runs, on any thread. The layout is copied. Memory that the CPU
 * can reach is kDLCPU, and other memory kDLCUDA or kDLOpenCL; only the last has a byte_offset. Wait for queued work
 * on the buffer first: a tensor carries no ordering.
 * Fails with RANGE if an element is outside the buffer, and with UNSUPPORTED for memory that DLPack cannot name. */
DEVBUF_API devbuf_status devbuf_dlpack_export(devbuf_buffer *buffer, const devbuf_tensor_layout *layout,
                                              struct DLManagedTensorVersioned **out);

/* Makes a buffer of `device` that spans the tensor's elements, from the lowest address to the highest, and that calls
 * the tensor's deleter after its last use. `layout` may be NULL; its arrays are valid while the buffer lives.
 *
 * A CUDA or OpenCL tensor must be on `device`. One in host memory is wrapped if it is writable and the device's memory
 * is the host's, and is otherwise registered as by devbuf_buffer_register_host.
 * After a failure, such as VERSION for another major version, the tensor is still the caller's. */
DEVBUF_API devbuf_status devbuf_dlpack_import(devbuf_device *device, struct DLManagedTensorVersioned *tensor,
                                              devbuf_tensor_layout *layout, devbuf_buffer **out);

/* Calls the deleter of a tensor that nobody took, of any version. Accepts NULL. */
DEVBUF_API void devbuf_dlpack_delete(struct DLManagedTensorVersioned *tensor);

DEVBUF_END_DECLS
#endif
