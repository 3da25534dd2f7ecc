/** @file
 * Buffers and conditions as file descriptors, for the other processes of this machine. This resembles Vulkan's
 * external memory and semaphores. It needs no ptrace, no /dev/shm and no common namespace; see docs/sharing.md.
 *
 * Sharing is chosen at allocation, with DEVBUF_BUFFER_SHAREABLE or DEVBUF_HOST_SHAREABLE. */
#ifndef DEVBUF_SHARE_H
#define DEVBUF_SHARE_H

#include <devbuf/buffer.h>
#include <devbuf/condition.h>

DEVBUF_BEGIN_DECLS

/** Flags of devbuf_buffer_export(). */
enum {
    /** Importers cannot write. This guards against mistakes, not against a hostile importer. It affects no other
     * export, and survives a re-export. */
    DEVBUF_EXPORT_READ_ONLY = 1 << 0
};

/** A descriptor, and plain versioned bytes that describe it. Set `struct_size` before a call fills one. The caller then
 * owns `fd`, which is close-on-exec; after a failure it is -1. */
typedef struct devbuf_shared {
    size_t struct_size;       /**< The size of this struct. */
    int fd;                   /**< The descriptor, which the caller closes. */
    uint8_t description[124]; /**< Opaque. Pass it on unchanged, with the descriptor. */
} devbuf_shared;

/** Gives a new descriptor for a shareable or imported buffer, or a view of one. Copies nothing and never blocks.
 *
 * The memory lives until its last buffer and descriptor in any process are gone, so the exporter may exit or crash.
 * Exporting a view gives the importer that view, but is no barrier around it. Queued work is not waited for.
 * Fails with INVALID if the memory is not shareable, and with IO if the descriptor table is full. */
DEVBUF_API devbuf_status devbuf_buffer_export(devbuf_buffer *buffer, uint32_t flags, devbuf_shared *out);

/** Makes a buffer of exported memory, with the exporter's alignment. `shared->fd` stays open; the buffer keeps a
 * duplicate. Copies between two imports of the same bytes are refused as overlapping.
 *
 * Device memory imports on the same physical device and backend, and is otherwise UNSUPPORTED. Host memory, and the cpu
 * backend's, imports anywhere: as device memory on cpu, and elsewhere as a host buffer, pinned and mapped if the device
 * can. Fails with FORMAT for a damaged description or a descriptor that does not match it, VERSION for a description of
 * another version, INVALID for a condition or a closed descriptor, and IO if the descriptor table is full. */
DEVBUF_API devbuf_status devbuf_buffer_import(devbuf_device *device, const devbuf_shared *shared, devbuf_buffer **out);

/** Gives a new descriptor for a condition. A queue's own condition is INVALID here; let devbuf_queue_signal advance one
 * of the program's instead. An imported condition may be passed on. The first export starts a thread, which sleeps
 * until the condition's last release. In a forked child, a shared condition acts as an inherited device does: signals
 * and unmet waits give DEVICE_LOST, and failing or releasing it does nothing. */
DEVBUF_API devbuf_status devbuf_condition_export(devbuf_condition *condition, devbuf_shared *out);

/** Makes a condition that follows an exported one, and fails as devbuf_buffer_import does. `shared->fd` stays open.
 *
 * Only the exporter signals: here that is INVALID, and failing it does nothing. Importers test, wait, ask for
 * notifications and queue work after it. If the exporter fails the condition, unmet waits get that status and text. If
 * it releases the condition or dies, even while children that it forked live, they get UNAVAILABLE within a second; its
 * device work may still be running then. Met values stay met. */
DEVBUF_API devbuf_status devbuf_condition_import(devbuf_env *env, const devbuf_shared *shared, devbuf_condition **out);

/** Sends a descriptor and its description over a connected Unix socket of any type, blocking or not. Blocks until the
 * socket has taken them. The sender's descriptor stays open.
 * @retval DEVBUF_ERR_TIMEOUT Nothing was sent in time.
 * @retval DEVBUF_ERR_UNAVAILABLE The other end is closed. */
DEVBUF_API devbuf_status devbuf_shared_send(int socket, const devbuf_shared *shared, uint64_t timeout_ns);

/** Blocks until what devbuf_shared_send() sent has arrived. The caller closes `out->fd`. A datagram socket never tells
 * its receiver that the other end is closed, so give that one a timeout.
 * @retval DEVBUF_ERR_TIMEOUT Nothing came in time.
 * @retval DEVBUF_ERR_UNAVAILABLE The other end is closed.
 * @retval DEVBUF_ERR_FORMAT Something else arrived.
 * @retval DEVBUF_ERR_IO The descriptor table is full. The message stays in the socket. */
DEVBUF_API devbuf_status devbuf_shared_receive(int socket, uint64_t timeout_ns, devbuf_shared *out);

DEVBUF_END_DECLS
#endif
