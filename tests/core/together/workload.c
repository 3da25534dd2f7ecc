#include "workload.h"

#include "share/peer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SIZE = WORKLOAD_REQUEST_SIZE,
    PIECES = 8,
    PIECE = SIZE / PIECES / 2, /* Each piece is two rows of this width. */
    LIMIT_IN_PAGES = 4,        /* too few for the resident block, the evictable one and a request's */
    BLOCK_PAGES = 2,
    CACHE_PAGES = 64,
    SLEEP_INTERVAL = 10
};

/* All that a request makes, so that it can stop anywhere. */
typedef struct request {
    uint64_t number;
    devbuf_queue *queue;
    devbuf_buffer *block, *shared, *imported, *backup;
    devbuf_condition *written, *followed;
} request;

workload a_workload(void)
{
    workload w = {.bytes = some_bytes(2 * SIZE, 7), .can_share_conditions = has_robust_futexes()};
    w.weights_fd = a_descriptor(a_file("weights", w.bytes, 2 * SIZE), O_RDONLY);
    w.swap_fd = a_descriptor(a_file("swapped", "", 0), O_RDWR);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, w.sockets), 0);
    keep_descriptor(w.sockets[0]);
    keep_descriptor(w.sockets[1]);
    return w;
}

static bool evict(void *user, devbuf_pool *pool, uint64_t size)
{
    (void)pool, (void)size;
    workload *w = user;
    if (!w->evictable)
        return false;
    devbuf_buffer_release(w->evictable);
    w->evictable = NULL;
    w->evictions++;
    return true;
}

static bool can_grow(const workload *w)
{
    return can(w->device, DEVBUF_CAN_GROW);
}

devbuf_status workload_start(workload *w, devbuf_device *device)
{
    w->device = device;
    w->page = can_grow(w) ? info_of(device).page_size : 64 * KIB;
    w->evictions = w->sleeps = 0;
    const devbuf_pool_options options = {.struct_size = sizeof options,
                                         .limit = LIMIT_IN_PAGES * w->page,
                                         .flags = DEVBUF_POOL_QUEUE_ORDERED,
                                         .on_pressure = evict,
                                         .user = w};
    TRY(devbuf_pool_create(device, &options, &w->pool));
    TRY(devbuf_queue_create(device, &(devbuf_queue_options){sizeof(devbuf_queue_options), .name = "reader"},
                            &w->reader));
    TRY(devbuf_buffer_from_file(device, w->weights_fd, 0, 2 * SIZE, 0, &w->weights));
    TRY(devbuf_buffer_from_file(device, w->swap_fd, 1, SIZE + options.limit, DEVBUF_FILE_WRITABLE, &w->swap));
    TRY((can_grow(w) ? devbuf_buffer_reserve : devbuf_buffer_alloc)(device, CACHE_PAGES * w->page, NULL, &w->cache));
    TRY(devbuf_pool_alloc(w->pool, SIZE, NULL, &w->resident));
    devbuf_buffer_set_label(w->resident, "resident");
    return devbuf_buffer_copy(w->resident, 0, w->weights, 0, SIZE);
}

void workload_stop(workload *w)
{
    devbuf_pool_release(w->pool);
    devbuf_buffer *const buffers[] = {w->weights, w->swap, w->cache, w->resident, w->evictable};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        devbuf_buffer_release(buffers[i]);
    devbuf_queue_release(w->reader);
    w->pool = NULL;
    w->weights = w->swap = w->cache = w->resident = w->evictable = NULL;
    w->reader = NULL;
}

bool workload_has_used_everything(const workload *w)
{
    return w->evictions > 0 && (w->sleeps > 0 || !can_grow(w));
}

/* ---- Sharing ---- */

/* Replaces the descriptor with one that has come through the socket. */
static devbuf_status pass_through_socket(const workload *w, devbuf_shared *shared)
{
    const devbuf_status status = devbuf_shared_send(w->sockets[0], shared, PATIENCE_NS);
    close(shared->fd);
    return status == DEVBUF_OK ? devbuf_shared_receive(w->sockets[1], PATIENCE_NS, shared) : status;
}

static devbuf_status share_buffer(const workload *w, request *r)
{
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_shared shared = {.struct_size = sizeof shared};
    TRY(can(w->device, DEVBUF_CAN_EXPORT) && r->number % 2
            ? devbuf_buffer_alloc(w->device, SIZE, &options, &r->shared)
            : devbuf_buffer_alloc_host(w->device, SIZE, DEVBUF_HOST_SHAREABLE, &r->shared));
    TRY(devbuf_buffer_export(r->shared, DEVBUF_EXPORT_READ_ONLY, &shared));
    TRY(pass_through_socket(w, &shared));
    const devbuf_status status = devbuf_buffer_import(w->device, &shared, &r->imported);
    close(shared.fd);
    return status;
}

static devbuf_status share_condition(const workload *w, request *r)
{
    devbuf_env *env = devbuf_device_env(w->device);
    devbuf_shared shared = {.struct_size = sizeof shared};
    TRY(devbuf_condition_create(env, 0, &r->written));
    if (!w->can_share_conditions) {
        r->followed = devbuf_condition_retain(r->written);
        return DEVBUF_OK;
    }
    TRY(devbuf_condition_export(r->written, &shared));
    TRY(pass_through_socket(w, &shared));
    const devbuf_status status = devbuf_condition_import(env, &shared, &r->followed);
    close(shared.fd);
    return status;
}

/* ---- A request ---- */

/* Each request has other bytes, so that those of an earlier one cannot pass for them. */
static uint64_t place_in_weights(const request *r)
{
    return r->number % SIZE;
}

static devbuf_status load_block(workload *w, request *r)
{
    if (!w->evictable)
        TRY(devbuf_pool_alloc(w->pool, BLOCK_PAGES * w->page, r->queue, &w->evictable));
    TRY(devbuf_queue_fill(r->queue, w->evictable, 0, SIZE, "old", 4, NULL));
    TRY(devbuf_pool_alloc(w->pool, BLOCK_PAGES * w->page, r->queue, &r->block));
    devbuf_buffer_set_label(r->block, "activation");
    devbuf_rows_copy pieces[PIECES];
    for (uint64_t i = 0; i < PIECES; i++) {
        const uint64_t offset = i * 3 % PIECES * PIECE;
        pieces[i] =
            (devbuf_rows_copy){.dst = r->block,
                               .dst_offset = offset,
                               .src = w->weights,
                               .src_offset = place_in_weights(r) + offset,
                               .rows = {.width = PIECE, .count = 2, .dst_pitch = SIZE / 2, .src_pitch = SIZE / 2}};
    }
    return devbuf_queue_copy_rows_batch(r->queue, pieces, PIECES, NULL);
}

/* The block and the pages are given back while their work is still queued. */
static devbuf_status swap_out_through_cache(workload *w, request *r)
{
    const uint64_t first_page = r->number % (CACHE_PAGES - 1), offset = (first_page + 1) * w->page - SIZE / 2;
    const devbuf_copy halves[] = {
        {.dst = w->cache, .dst_offset = offset + SIZE / 2, .src = r->block, .src_offset = SIZE / 2, .size = SIZE / 2},
        {.dst = w->cache, .dst_offset = offset, .src = r->block, .size = SIZE / 2}};
    if (can_grow(w))
        TRY(devbuf_buffer_commit(w->cache, offset, SIZE));
    TRY(devbuf_queue_copy_batch(r->queue, halves, COUNT_OF(halves), NULL));
    devbuf_buffer_release(r->block);
    r->block = NULL;
    TRY(devbuf_queue_copy(r->queue, w->swap, 0, w->cache, offset, SIZE, NULL));
    return can_grow(w) ? devbuf_buffer_decommit(w->cache, first_page * w->page, 2 * w->page) : DEVBUF_OK;
}

static devbuf_status sleep_and_wake(workload *w, request *r)
{
    TRY(devbuf_buffer_view(w->swap, SIZE, LIMIT_IN_PAGES * w->page, &r->backup));
    const devbuf_status status = devbuf_pool_sleep(w->pool, r->backup, PATIENCE_NS);
    if (status == DEVBUF_ERR_UNSUPPORTED) /* The device cannot grow, or a fault has made the pool take a slab. */
        return DEVBUF_OK;
    TRY(status);
    w->sleeps++;
    REQUIRE(devbuf_buffer_flags(w->resident) & DEVBUF_BUFFER_ASLEEP);
    return devbuf_pool_wake(w->pool);
}

static devbuf_status serve(workload *w, request *r)
{
    TRY(devbuf_queue_create(w->device, NULL, &r->queue));
    TRY(share_buffer(w, r));
    TRY(share_condition(w, r));
    TRY(devbuf_queue_after(w->reader, (devbuf_request){.condition = r->followed, .value = 1}));
    TRY(devbuf_queue_read(w->reader, w->got, r->imported, 0, SIZE, NULL));

    TRY(load_block(w, r));
    TRY(swap_out_through_cache(w, r));
    TRY(devbuf_queue_copy(r->queue, r->shared, 0, w->swap, 0, SIZE, NULL));
    TRY(devbuf_queue_signal(r->queue, r->written, 1));
    if (r->number % SLEEP_INTERVAL == 1)
        TRY(sleep_and_wake(w, r));

    TRY(devbuf_queue_finish(w->reader, PATIENCE_NS));
    REQUIRE(memcmp(w->got, w->bytes + place_in_weights(r), SIZE) == 0);
    TRY(devbuf_buffer_read(w->got, w->resident, 0, SIZE));
    REQUIRE(memcmp(w->got, w->bytes, SIZE) == 0);
    return DEVBUF_OK;
}

devbuf_status workload_serve(workload *w, uint64_t number)
{
    request r = {.number = number};
    const devbuf_status status = serve(w, &r);
    char error[1024];
    snprintf(error, sizeof error, "%s", devbuf_last_error());
    devbuf_buffer *const buffers[] = {r.block, r.shared, r.imported, r.backup};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        devbuf_buffer_release(buffers[i]);
    devbuf_queue_release(r.queue);
    devbuf_condition_release(r.written);
    devbuf_condition_release(r.followed);
    return status == DEVBUF_OK ? status : devbuf_fail(status, "%s", error);
}
