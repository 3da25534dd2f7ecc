/* Sharing between processes on cpu. Usage: bench_share blocks | round-trip */
#include "cores.h"
#include "other_process.h"
#include "support/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define SOURCE_BYTES (512 * DVB_MIB)
#define MOVED_BYTES (128 * DVB_MIB)

enum { MAX_IOVECS = 1024, ROUND_TRIPS = 5000, SEED = 1 };

/* Both sides of the comparison read the same bytes, which are in huge pages if the kernel gave them. */
static void export_source(void)
{
    export_random_bytes(SOURCE_BYTES, SEED);
}

typedef struct blocks {
    pid_t exporter;
    devbuf_queue *queue;
    devbuf_buffer *src, *dst;
    uint8_t *remote_bytes;
    size_t count;
    devbuf_copy *copies;
    struct iovec *local, *remote;
} blocks;

static void copy_as_a_batch(void *context)
{
    const blocks *b = context;
    must(devbuf_queue_copy_batch(b->queue, b->copies, b->count, NULL));
    must(devbuf_queue_finish(b->queue, DEVBUF_FOREVER));
}

static void copy_with_process_vm_readv(void *context)
{
    const blocks *b = context;
    for (size_t done = 0; done < b->count; done += MAX_IOVECS) {
        const size_t count = b->count - done < MAX_IOVECS ? b->count - done : MAX_IOVECS;
        require(process_vm_readv(b->exporter, b->local + done, count, b->remote + done, count, 0) ==
                (ssize_t)(count * b->local->iov_len));
    }
}

static void spoil_blocks(void *context)
{
    memset(devbuf_buffer_host_pointer(((blocks *)context)->dst), 0, MOVED_BYTES);
}

static void verify_blocks(void *context)
{
    const blocks *b = context;
    const uint8_t *src = devbuf_buffer_host_pointer(b->src);
    for (size_t i = 0; i < b->count; i++)
        require(memcmp(b->local[i].iov_base, src + b->copies[i].src_offset, b->copies[i].size) == 0);
}

static void compare_blocks(blocks *b, uint64_t size)
{
    b->count = MOVED_BYTES / size;
    b->copies = calloc(b->count, sizeof *b->copies);
    b->local = calloc(2 * b->count, sizeof *b->local);
    require(b->copies && b->local);
    b->remote = b->local + b->count;
    uint8_t *dst = devbuf_buffer_host_pointer(b->dst);
    /* An odd step visits each of a power of two of places once, so no two blocks are neighbours on either side. */
    for (uint64_t i = 0; i < b->count; i++) {
        const uint64_t from = i * 2654435761U % (SOURCE_BYTES / size) * size, to = i * 40503 % b->count * size;
        b->copies[i] = (devbuf_copy){.dst = b->dst, .dst_offset = to, .src = b->src, .src_offset = from, .size = size};
        b->local[i] = (struct iovec){.iov_base = dst + to, .iov_len = size};
        b->remote[i] = (struct iovec){.iov_base = b->remote_bytes + from, .iov_len = size};
    }
    char name[96];
    snprintf(name, sizeof name, "blocks of %s from another process / process_vm_readv", devbuf_size_format(size).text);
    bench_compare(&(bench_case){.name = name,
                                .ours = copy_as_a_batch,
                                .baseline = copy_with_process_vm_readv,
                                .before = spoil_blocks,
                                .after = verify_blocks,
                                .context = b,
                                .goal = TIMES_AS_FAST,
                                .target = 1.5});
    free(b->copies);
    free(b->local);
}

static int bench_blocks(void)
{
    blocks b = {.exporter = start_other(export_source)};
    devbuf_device *device = bench_open(bench_env(), "cpu");
    b.src = import_random_bytes(device, &b.remote_bytes);
    must(devbuf_buffer_alloc(device, MOVED_BYTES, NULL, &b.dst));
    must(devbuf_queue_create(device, NULL, &b.queue));
    puts("devbuf copies a batch on the environment's threads, and process_vm_readv runs on one.");
    for (uint64_t size = 4 * DVB_KIB; size <= DVB_MIB; size *= 4)
        compare_blocks(&b, size);
    stop_other(b.exporter);
    return 0;
}

typedef struct pair {
    devbuf_condition *own, *imported;
    uint64_t value;
} pair;

/* Each process keeps to the first or the second of the cores that it may use. */
static pair exchange_conditions(int place)
{
    cpu_set_t allowed, one;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CPU_ZERO(&one);
    for (int core = 0; place >= 0; core++)
        if (CPU_ISSET(core, &allowed) && place-- == 0)
            CPU_SET(core, &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);

    devbuf_env *env = bench_env();
    pair made = {0};
    devbuf_shared shared = {.struct_size = sizeof shared};
    must(devbuf_condition_create(env, 0, &made.own));
    must(devbuf_condition_export(made.own, &shared));
    must(devbuf_shared_send(socket_to_other, &shared, DEVBUF_FOREVER));
    shared = receive_shared();
    must(devbuf_condition_import(env, &shared, &made.imported));
    return made;
}

/* Echoes each byte. After a 'c', it answers a round of signals instead. */
static void answer(void)
{
    pair p = exchange_conditions(1);
    for (char byte; read(socket_to_other, &byte, 1) == 1;) {
        for (int i = 0; byte == 'c' && i < ROUND_TRIPS; i++) {
            must(devbuf_condition_wait(p.imported, ++p.value, DEVBUF_FOREVER));
            must(devbuf_condition_signal(p.own, 1));
        }
        require(byte == 'c' || write(socket_to_other, &byte, 1) == 1);
    }
}

static void ping_with_conditions(void *context)
{
    pair *p = context;
    require(write(socket_to_other, "c", 1) == 1);
    for (int i = 0; i < ROUND_TRIPS; i++) {
        must(devbuf_condition_signal(p->own, 1));
        must(devbuf_condition_wait(p->imported, ++p->value, DEVBUF_FOREVER));
    }
}

static void ping_with_a_socket(void *context)
{
    (void)context;
    for (int i = 0; i < ROUND_TRIPS; i++)
        require(write(socket_to_other, "s", 1) == 1 && read(socket_to_other, &(char){0}, 1) == 1);
}

static int bench_round_trip(void)
{
    if (bench_core_count() < 2)
        return BENCH_SKIPPED;
    const pid_t other = start_other(answer);
    pair p = exchange_conditions(0);
    bench_compare(&(bench_case){.name = "round trip on imported conditions / a Unix socket",
                                .ours = ping_with_conditions,
                                .baseline = ping_with_a_socket,
                                .context = &p,
                                .operations = ROUND_TRIPS,
                                .goal = TIMES_AS_FAST,
                                .target = 10});
    stop_other(other);
    return 0;
}

int main(int argc, char **argv)
{
    require(argc == 2);
    return strcmp(argv[1], "blocks") == 0 ? bench_blocks() : bench_round_trip();
}
