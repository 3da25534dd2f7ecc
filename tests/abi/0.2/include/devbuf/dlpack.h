/** @file
 * Handing buffers to other frameworks, and taking theirs, by DLPack 1.x. Nothing is copied.
 * This header needs no dlpack.h, and may be included beside one. */
#ifndef DEVBUF_DLPACK_H
#define DEVBUF_DLPACK_H

#include <devbuf/buffer.h>

/** The most dimensions that a tensor may have. */
#define DEVBUF_MAX_RANK 64

DEVBUF_BEGIN_DECLS

struct DLManagedTensorVersioned;

/** DLPack's DLDataType: float32 is {2, 32, 1}. */
typedef struct devbuf_dlpack_type {
    uint8_t code;   /**< A DLDataTypeCode. */
    uint8_t bits;   /**< In one lane. */
    uint16_t lanes; /**< 1, or the length of a vector type. */
} devbuf_dlpack_type;

/** Flags of a tensor, with DLPack's values. */
enum {
    DEVBUF_TENSOR_READ_ONLY = 1 << 0, /**< The consumer must not write it. */
    DEVBUF_TENSOR_PADDED = 1 << 2     /**< Elements narrower than a byte take a byte each. */
};

/** Where a tensor's elements lie in a buffer. */
typedef struct devbuf_tensor_layout {
    size_t struct_size;      /**< The size of this struct. */
    devbuf_dlpack_type type; /**< Of each element. */
    uint32_t rank;           /**< Up to DEVBUF_MAX_RANK; 0 is a scalar. */
    const int64_t *shape;    /**< Slowest-varying dimension first. */
    const int64_t *strides;  /**< In elements, of either sign; NULL means dense and row-major. */
    uint64_t offset;         /**< In bytes, of the element whose indices are all 0. */
    uint32_t flags;          /**< `DEVBUF_TENSOR_*` bits. */
} devbuf_tensor_layout;

/** Makes a tensor that holds `buffer` until its deleter runs, on any thread. Give the tensor to a consumer, or to
 * devbuf_dlpack_delete(). The layout is copied. Memory that the CPU can reach is kDLCPU, and other memory has its
 * device's `dlpack_device_type`; only a handle that is no address has a byte_offset. Wait for queued work on the buffer
 * first: a tensor carries no ordering.
 * @retval DEVBUF_ERR_RANGE An element is outside the buffer.
 * @retval DEVBUF_ERR_UNSUPPORTED DLPack cannot name the memory. */
DEVBUF_API devbuf_status devbuf_dlpack_export(devbuf_buffer *buffer, const devbuf_tensor_layout *layout,
                                              struct DLManagedTensorVersioned **out);

/** Makes a buffer of `device` that spans the tensor's elements, from the lowest address to the highest, and that calls
 * the tensor's deleter after its last use. `layout` may be NULL; its arrays are valid while the buffer lives.
 *
 * A CUDA or OpenCL tensor must be on `device`, or is INVALID. One in host memory is wrapped if it is writable and the
 * device's memory is the host's, and is otherwise registered as by devbuf_buffer_register_host.
 * After a failure, such as VERSION for another major version, the tensor is still the caller's. */
DEVBUF_API devbuf_status devbuf_dlpack_import(devbuf_device *device, struct DLManagedTensorVersioned *tensor,
                                              devbuf_tensor_layout *layout, devbuf_buffer **out);

/** Calls the deleter of a tensor that nobody took, of any version. Accepts NULL. */
DEVBUF_API void devbuf_dlpack_delete(struct DLManagedTensorVersioned *tensor);

DEVBUF_END_DECLS
#endif
