/** @file
 * Queues, which are streams: work that runs in order, while the caller goes on.
 *
 * Enqueueing checks its arguments as the blocking transfers of buffer.h do, and never waits for the device. Only
 * devbuf_queue_finish(), devbuf_queue_native() and the last devbuf_queue_release() block. Buffers may be on any device
 * of the queue's environment (another's is INVALID), and may be released at once. Host pointers stay in use until the
 * request is done or has failed; patterns, rows and lists are copied. Any `out` request may be NULL. It borrows the
 * queue's condition, and is zeroed if the call fails.
 *
 * A failure of the work itself comes through its request. The queue then skips what it has not yet started, fails every
 * later request and every condition that it was to signal, and refuses new work with that first error. */
#ifndef DEVBUF_QUEUE_H
#define DEVBUF_QUEUE_H

#include <devbuf/buffer.h>
#include <devbuf/condition.h>

DEVBUF_BEGIN_DECLS

/** Options of devbuf_queue_create(). */
typedef struct devbuf_queue_options {
    size_t struct_size; /**< The size of this struct. */
    int32_t priority;   /**< A hint: above 0 is more urgent, below 0 less. */
    const char *name;   /**< The name of its track in the profile, or NULL. */
} devbuf_queue_options;

/** One entry of devbuf_queue_copy_batch(). */
typedef struct devbuf_copy {
    devbuf_buffer *dst;  /**< The buffer to write. */
    uint64_t dst_offset; /**< Where the bytes go in it. */
    devbuf_buffer *src;  /**< The buffer to read. */
    uint64_t src_offset; /**< Where the bytes start in it. */
    uint64_t size;       /**< The number of bytes. */
} devbuf_copy;

/** One entry of devbuf_queue_copy_rows_batch(). */
typedef struct devbuf_rows_copy {
    devbuf_buffer *dst;  /**< The buffer to write. */
    uint64_t dst_offset; /**< Where the first row goes in it. */
    devbuf_buffer *src;  /**< The buffer to read. */
    uint64_t src_offset; /**< Where the first row starts in it. */
    devbuf_rows rows;    /**< The rows' width, count and pitches. */
} devbuf_rows_copy;

/** Launches the runtime's kernels, on the queue's thread; see devbuf_queue_call. If `so_far` is not OK, the queue has
 * failed: the function must then launch nothing, and only free what `user` holds. An error that it returns fails the
 * queue, and devbuf_fail gives that error a text. It may enqueue and release, but must not wait for its own queue. */
typedef devbuf_status devbuf_queue_fn(void *user, void *native_stream, devbuf_status so_far);

/** As devbuf_queue_fn, for work on the CPU; see devbuf_queue_call_host(). */
typedef devbuf_status devbuf_host_fn(void *user, devbuf_status so_far);

/** Makes a queue, with a stream of its own where the device has streams. The queue's threads start on first need, and
 * sleep while the queue is idle. */
DEVBUF_API devbuf_status devbuf_queue_create(devbuf_device *device, const devbuf_queue_options *options,
                                             devbuf_queue **out);

/** Makes a queue on the runtime's CUstream (NULL is the legacy stream), in-order cl_command_queue or
 * devbuf_vulkan_queue. The stream stays the runtime's, and must outlive the queue. While a CUDA stream is capturing a
 * graph, new work is refused with UNSUPPORTED.
 * @retval DEVBUF_ERR_UNSUPPORTED The backend cannot adopt streams. */
DEVBUF_API devbuf_status devbuf_queue_adopt(devbuf_device *device, void *native_stream, devbuf_queue **out);

/** Adds a reference. */
DEVBUF_API devbuf_queue *devbuf_queue_retain(devbuf_queue *queue);

/** Removes a reference. The last release blocks: it cancels everything from the first wait that is unmet at that
 * moment, and waits for the rest. Inside one of the queue's own calls it returns at once, and the queue ends
 * afterwards.
 *
 * Do not make it while the stream is capturing a graph: it could not wait for the runtime's earlier kernels then, and
 * their buffers would count as out of use. */
DEVBUF_API void devbuf_queue_release(devbuf_queue *queue);

/** Borrows the queue's device. */
DEVBUF_API devbuf_device *devbuf_queue_device(const devbuf_queue *queue);

/** Tells whether the queue would take work now, without enqueueing any: OK, UNSUPPORTED while its stream is capturing a
 * graph, or the failure of the queue or its device. Never waits for the device. */
DEVBUF_API devbuf_status devbuf_queue_check(devbuf_queue *queue);

/** Enqueues a devbuf_buffer_write(). `src` is read when the work runs, and must stay valid until it is done. */
DEVBUF_API devbuf_status devbuf_queue_write(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, const void *src,
                                            uint64_t size, devbuf_request *out);

/** Enqueues a devbuf_buffer_read(). `dst` must stay valid until the work is done. */
DEVBUF_API devbuf_status devbuf_queue_read(devbuf_queue *queue, void *dst, devbuf_buffer *src, uint64_t offset,
                                           uint64_t size, devbuf_request *out);

/** Enqueues a devbuf_buffer_fill(). */
DEVBUF_API devbuf_status devbuf_queue_fill(devbuf_queue *queue, devbuf_buffer *dst, uint64_t offset, uint64_t size,
                                           const void *pattern, size_t pattern_size, devbuf_request *out);

/** Enqueues a devbuf_buffer_copy(). */
DEVBUF_API devbuf_status devbuf_queue_copy(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset,
                                           devbuf_buffer *src, uint64_t src_offset, uint64_t size, devbuf_request *out);

/** Enqueues a devbuf_buffer_copy_rows(). */
DEVBUF_API devbuf_status devbuf_queue_copy_rows(devbuf_queue *queue, devbuf_buffer *dst, uint64_t dst_offset,
                                                devbuf_buffer *src, uint64_t src_offset, const devbuf_rows *rows,
                                                devbuf_request *out);

/** Enqueues many copies as one step of the queue; if one is refused, none runs. They may run in any order, so none may
 * write bytes that another reads or writes. */
DEVBUF_API devbuf_status devbuf_queue_copy_batch(devbuf_queue *queue, const devbuf_copy *copies, size_t count,
                                                 devbuf_request *out);

/** A batch, as devbuf_queue_copy_batch, of strided copies: one entry can move one KV block of every layer. */
DEVBUF_API devbuf_status devbuf_queue_copy_rows_batch(devbuf_queue *queue, const devbuf_rows_copy *copies, size_t count,
                                                      devbuf_request *out);

/** Holds later work until the request is met: any condition, of any device, signalled yet or not. If the condition
 * fails, so does the queue. The queue keeps a reference to the condition. */
DEVBUF_API devbuf_status devbuf_queue_after(devbuf_queue *queue, devbuf_request request);

/** Adds `delta` to the condition once all earlier work has finished. The queue keeps a reference until then.
 * @retval DEVBUF_ERR_INVALID The condition is a queue's or an imported one. */
DEVBUF_API devbuf_status devbuf_queue_signal(devbuf_queue *queue, devbuf_condition *condition, uint64_t delta);

/** Gives a request for all work so far, including what the runtime launched on the native stream. */
DEVBUF_API devbuf_status devbuf_queue_mark(devbuf_queue *queue, devbuf_request *out);

/** Blocks until all work so far has finished, including what the runtime launched on the native stream. Gives the
 * queue's failure if it has one.
 * @retval DEVBUF_ERR_TIMEOUT The work is not done yet, and goes on.
 * @retval DEVBUF_ERR_INVALID It was called inside one of the queue's own calls. */
DEVBUF_API devbuf_status devbuf_queue_finish(devbuf_queue *queue, uint64_t timeout_ns);

/** Runs `fn` on the queue's thread, to launch kernels on the native stream. The request covers what it launches. It
 * runs exactly once, unless this call fails.
 *
 * When `fn` runs, earlier work and devbuf_queue_after waits are on the stream, but MAY NOT HAVE FINISHED. Its kernels
 * follow them; its own code on the CPU does not. To read results or touch memory, use devbuf_queue_call_host. Only
 * where there is no stream, as on `cpu`, has earlier work finished, and native_stream is then NULL. */
DEVBUF_API devbuf_status devbuf_queue_call(devbuf_queue *queue, devbuf_queue_fn *fn, void *user, devbuf_request *out);

/** Runs `fn` on the queue's thread, for work on the CPU. Unlike with devbuf_queue_call, all earlier work and waits HAVE
 * FINISHED by then, on every backend, and later work starts only after it returns. It runs exactly once, unless this
 * call fails. */
DEVBUF_API devbuf_status devbuf_queue_call_host(devbuf_queue *queue, devbuf_host_fn *fn, void *user,
                                                devbuf_request *out);

/** Borrows the native stream. Blocks until all earlier work is on it, so that a kernel launched before the next enqueue
 * follows that work. Fails as devbuf_queue_finish() does, and with UNSUPPORTED where there is no native stream. */
DEVBUF_API devbuf_status devbuf_queue_native(devbuf_queue *queue, uint64_t timeout_ns, void **out);

/** Says that the runtime's own work on this queue, up to the buffer's last release, may use the buffer. Its memory
 * is then not freed or reused under that work. devbuf's own operations need no such notice. */
DEVBUF_API devbuf_status devbuf_queue_uses(devbuf_queue *queue, devbuf_buffer *buffer);

DEVBUF_END_DECLS
#endif
