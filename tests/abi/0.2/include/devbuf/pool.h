/** @file
 * A caching allocator for device memory or pinned host memory: TLSF, with stream-ordered reuse. */
#ifndef DEVBUF_POOL_H
#define DEVBUF_POOL_H

#include <devbuf/buffer.h>

DEVBUF_BEGIN_DECLS

/** Flags of a pool. DEBUG and KEEP exclude each other. */
enum {
    DEVBUF_POOL_HOST = 1 << 0,  /**< Blocks are host memory, as from devbuf_buffer_alloc_host. */
    DEVBUF_POOL_SLABS = 1 << 1, /**< Use slabs even where one range could grow. */
    DEVBUF_POOL_DEBUG = 1 << 2, /**< No reuse: each block is its own allocation, poisoned when new and when freed. */

    /** Reuse a released block on its own queue at once, even where the CPU can reach it or the queue has an unmet wait.
     * The caller then touches a block that it allocated with a queue only through devbuf's transfers, or in that
     * queue's order. A transfer from elsewhere may wait for all that was on the queue when the block was allocated. */
    DEVBUF_POOL_QUEUE_ORDERED = 1 << 3,

    /** Give no memory back before the pool ends or sleeps, not even on a trim: a captured graph goes on using released
     * blocks. */
    DEVBUF_POOL_KEEP = 1 << 4
};

/** Called on the allocating thread, with no lock held, when `size` bytes cannot be found even after reclaiming and
 * trimming. Release what can be spared and return true to try again, or return false to fail. It is not called for a
 * size above the limit. */
typedef bool devbuf_pool_pressure_fn(void *user, devbuf_pool *pool, uint64_t size);

/** Options of devbuf_pool_create(). */
typedef struct devbuf_pool_options {
    size_t struct_size;                   /**< The size of this struct. */
    uint64_t limit;                       /**< The most bytes ever reserved; 0 means no limit. */
    uint64_t alignment;                   /**< A power of two, up to 2 MiB; the least is 256, or the device's own. */
    uint32_t flags;                       /**< `DEVBUF_POOL_*` bits. */
    uint32_t host_flags;                  /**< With DEVBUF_POOL_HOST: `DEVBUF_HOST_*` bits, but not SHAREABLE. */
    devbuf_pool_pressure_fn *on_pressure; /**< Called when memory has run out, unless it is NULL. */
    void *user;                           /**< Passed to `on_pressure`. */
    const char *trace_file;               /**< A file to record allocations and releases in, for `devbuf replay`. */
} devbuf_pool_options;

/** What a pool holds. */
typedef struct devbuf_pool_stats {
    size_t struct_size;           /**< The size of this struct. */
    uint64_t live_bytes;          /**< In live blocks, as asked for. */
    uint64_t peak_live_bytes;     /**< The most that live_bytes has been. */
    uint64_t reserved_bytes;      /**< Held from the backend. */
    uint64_t peak_reserved_bytes; /**< The most that reserved_bytes has been. */
    uint64_t largest_free_block;  /**< In bytes; may be up to 3% low when there are very many of about that size. */
    uint64_t live_blocks;         /**< Blocks that are allocated and not released. */
    uint64_t pending_bytes;       /**< Released, but not yet known to be out of use by queues. */
    uint64_t backend_allocations; /**< Slabs taken, or steps of growth. */
} devbuf_pool_stats;

/** Makes a pool, which takes no memory yet. Where it can grow one range, it does reserve addresses: twice the limit or
 * twice the device's memory, whichever is less. If it cannot have those, it uses slabs.
 *
 * Fails with INVALID for options that break their rules, and with IO if the trace cannot be created. */
DEVBUF_API devbuf_status devbuf_pool_create(devbuf_device *device, const devbuf_pool_options *options,
                                            devbuf_pool **out);

/** Adds a reference. */
DEVBUF_API devbuf_pool *devbuf_pool_retain(devbuf_pool *pool);

/** Removes a reference, and never waits for queued work. Live blocks stay valid after the last one, and the pool ends
 * once they are released and out of use. A pool that sleeps lets go of its backup. */
DEVBUF_API void devbuf_pool_release(devbuf_pool *pool);

/** Gives an ordinary buffer, which devbuf_buffer_release gives back. Both take amortised constant time while the pool
 * has a free block that fits; growing calls the backend.
 *
 * With no queue, all earlier uses of the block have finished. A queue implies devbuf_queue_uses, and the block's
 * earlier uses may still be running on that queue; devbuf's operations from elsewhere wait for them.
 *
 * It blocks only when memory has run out, and then only for released blocks whose work will finish with no help from
 * the program. It never hangs: when in doubt, it fails. NO_MEMORY comes with the bytes asked, live and reserved, and
 * the largest free block. UNAVAILABLE while the pool sleeps, and INVALID for a queue of another environment. */
DEVBUF_API devbuf_status devbuf_pool_alloc(devbuf_pool *pool, uint64_t size, devbuf_queue *queue, devbuf_buffer **out);

/** For free(pointer) hooks: borrows the live block that starts at `address`, which is its native address, or its
 * host pointer in a host pool. NOT_FOUND if there is none; UNSUPPORTED where memory has no addresses. The first call
 * builds an index, and later ones take constant time. */
DEVBUF_API devbuf_status devbuf_pool_find(devbuf_pool *pool, uint64_t address, devbuf_buffer **out);

/** Gives free memory back to the backend until at most `keep_bytes` are reserved, or none is left to give. Does not
 * wait for queued work. Gives DEVBUF_ERR_IO if a line of the trace could not be written. */
DEVBUF_API devbuf_status devbuf_pool_trim(devbuf_pool *pool, uint64_t keep_bytes);

/** Waits for queued uses (declared ones count up to now), copies the live blocks into `backup`, and gives all memory
 * back. Every buffer, handle and address stays valid, so a pool that has slabs is UNSUPPORTED. `backup` is any writable
 * buffer from elsewhere (host, file, remote) of at least reserved_bytes, or the call gives RANGE. The pool holds it
 * until the wake, and nothing else may write it meanwhile. NULL discards the bytes. The timeout is for the wait only.
 *
 * From this call until the wake returns, allocations and operations on the blocks are refused with UNAVAILABLE, and
 * releases work. No blocking call may race this one, and no host pointer, kernel or DLPack tensor may touch the blocks
 * meanwhile. INVALID inside a queued call, or if the pool sleeps already. After TIMEOUT or any other failure, a pool
 * that was awake is still awake and whole. */
DEVBUF_API devbuf_status devbuf_pool_sleep(devbuf_pool *pool, devbuf_buffer *backup, uint64_t timeout_ns);

/** Undoes a sleep, and is finished when it returns. Blocks that were released meanwhile get no memory, unless the pool
 * has DEVBUF_POOL_KEEP. When short of memory, it waits as devbuf_buffer_commit does. After a failure the pool still
 * sleeps, with nothing lost, and the call can be repeated. It does nothing to a pool that is awake. */
DEVBUF_API devbuf_status devbuf_pool_wake(devbuf_pool *pool);

/** Reads the pool's statistics, after taking back released blocks that are out of use. Waits for no queued work. */
DEVBUF_API devbuf_status devbuf_pool_get_stats(devbuf_pool *pool, devbuf_pool_stats *out);

DEVBUF_END_DECLS
#endif
