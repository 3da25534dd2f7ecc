/* The optional groups of the faulty plugin. Its streams do their work only when an event is polled. */
#include "faulty.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Terminal codes, markup, a line end, a byte that is no UTF-8, a line separator, and one harmless accent. */
#define HOSTILE_NAME "\033]0;title\007\"<b>&\n\xc2\x9b\xff\xe2\x80\xa8 caf\xc3\xa9"

enum { PAGE = 1 << 16, TOTAL_BYTES = 256 << 20, ALIGNMENT = 8 };

static devbuf_status count(devbuf_env *env, void *user, uint32_t *out)
{
    (void)user;
    *out = 1;
    return has_fault("no_driver") ? devbuf_backend_fail(env, DEVBUF_ERR_UNAVAILABLE, "%s", HOSTILE_NAME) : DEVBUF_OK;
}

/* The "custom_" variants have a kind of handle that the core does not know, and memory that the CPU cannot reach. */
static uint32_t handle_kind(void)
{
    const bool is_custom =
        has_fault("custom_handles") || has_fault("custom_addresses") || has_fault("custom_addresses_misaligned");
    return is_custom ? DEVBUF_NATIVE_FIRST_CUSTOM : DEVBUF_NATIVE_POINTER;
}

static devbuf_status describe(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env, (void)user, (void)index;
    snprintf(info->name, sizeof info->name, "%s", HOSTILE_NAME);
    info->alignment = has_fault("misaligned") || has_fault("custom_addresses_misaligned") ? 4096 : ALIGNMENT;
    info->total_bytes = TOTAL_BYTES;
    info->type = has_fault("type_unheard_of") ? 99 : DEVBUF_DEVICE_CPU;
    info->page_size = PAGE;
    info->native_kind = handle_kind();
    if (handle_kind() == DEVBUF_NATIVE_POINTER)
        info->abilities |= DEVBUF_CAN_HOST_POINTER;
    else if (!has_fault("custom_handles"))
        info->abilities |= DEVBUF_CAN_ADDRESS;
    return DEVBUF_OK;
}

static devbuf_status open_device(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    (void)device;
    *state = malloc(64);
    return describe(NULL, NULL, 0, info);
}

static void close_device(const devbuf_device *device)
{
    if (!has_fault("device_leaks"))
        free(devbuf_backend_state(device));
}

static devbuf_status describe_memory(void *obj, devbuf_memory_info *info)
{
    const object *o = obj;
    if (o->host) {
        info->host = o->host;
        return DEVBUF_OK;
    }
    if (handle_kind() == DEVBUF_NATIVE_POINTER)
        info->host = o->bytes + (has_fault("host_pointer_wrong") ? 8 : 0);
    info->native_kind = handle_kind();
    info->native_handle = (uintptr_t)o->bytes + (has_fault("handle_wrong") ? 8 : 0);
    return DEVBUF_OK;
}

static devbuf_status wrap(void *obj, const devbuf_device *device, const devbuf_native *native, uint64_t size)
{
    (void)device;
    *(object *)obj = (object){
        .bytes = (unsigned char *)(uintptr_t)native->handle, .size = size, .is_borrowed = !has_fault("wrap_frees")};
    return DEVBUF_OK;
}

static devbuf_status alloc_host(void *obj, const devbuf_device *device, uint64_t size, uint32_t flags)
{
    (void)device, (void)flags;
    unsigned char *bytes = malloc(size + ALIGNMENT);
    if (!bytes)
        return DEVBUF_ERR_NO_MEMORY;
    *(object *)obj =
        (object){.bytes = bytes, .host = bytes + (has_fault("host_memory_misaligned") ? ALIGNMENT / 2 : 0)};
    return DEVBUF_OK;
}

static devbuf_status register_host(void *obj, const devbuf_device *device, void *memory, uint64_t size, uint32_t flags)
{
    (void)device, (void)size, (void)flags;
    volatile unsigned char *first = memory;
    if (has_fault("registered_memory_written_back"))
        *first = *first;
    *(object *)obj = (object){.host = memory, .is_borrowed = true};
    return DEVBUF_OK;
}

static void perform(const devbuf_op *op)
{
    unsigned char *dst = op->dst ? ((object *)op->dst)->bytes + op->dst_offset : op->host;
    if (op->kind == DEVBUF_OP_FILL) {
        for (uint64_t i = 0; i < op->size; i++)
            dst[i] = op->pattern[has_fault("fill_one_byte") ? 0 : i % op->pattern_size];
        return;
    }
    const unsigned char *src = op->src ? ((object *)op->src)->bytes + op->src_offset : op->host;
    if (op->kind == DEVBUF_OP_COPY && has_fault("copy_offset_ignored"))
        src -= op->src_offset;
    uint64_t size = op->size - (op->kind == DEVBUF_OP_COPY_PEER && has_fault("peer_copy_short"));
    uint64_t rows = op->kind >= DEVBUF_OP_WRITE_ROWS ? op->rows : 1;
    for (uint64_t row = 0; row < rows; row++)
        memmove(dst + row * (has_fault("pitch_ignored") ? size : op->dst_pitch), src + row * op->src_pitch, size);
}

static devbuf_status run(const devbuf_device *device, const devbuf_op *op)
{
    (void)device;
    perform(op);
    return DEVBUF_OK;
}

typedef struct stream {
    bool has_followed;
    char state[256]; /* Leaking a stream must cost as much as it does with a real driver. */
} stream;

/* The waiting work of all streams is in one list, in the order of its submitting. That order also satisfies every
 * `follow`. The "host_bytes_" faults put a copy of a write's host bytes in `staged`. */
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t waiting_count;
static struct {
    devbuf_op op;
    void *staged;
} waiting[256];

static void drain(void)
{
    for (size_t i = 0; i < waiting_count; i++) {
        perform(&waiting[i].op);
        free(waiting[i].staged);
    }
    waiting_count = 0;
}

static devbuf_status create_stream(const devbuf_device *device, int32_t priority, void **out)
{
    (void)device, (void)priority;
    *out = calloc(1, sizeof(stream));
    return *out ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static void destroy_stream(void *s)
{
    if (!has_fault("stream_leaks"))
        free(s);
}

static bool takes_host_bytes_early(const stream *s, const devbuf_op *op)
{
    return op->kind == DEVBUF_OP_WRITE &&
           (has_fault("host_bytes_taken_at_submit") || (has_fault("host_bytes_taken_if_pinned") && op->host_obj) ||
            (has_fault("host_bytes_taken_if_pageable") && !op->host_obj) ||
            (has_fault("host_bytes_taken_before_follow") && s->has_followed));
}

static devbuf_status submit(void *handle, const devbuf_op *op, bool may_block)
{
    (void)may_block;
    pthread_mutex_lock(&waiting_lock);
    if (waiting_count == sizeof waiting / sizeof *waiting)
        drain();
    void *staged = takes_host_bytes_early(handle, op) ? malloc(op->size) : NULL;
    waiting[waiting_count].op = *op;
    if (staged)
        waiting[waiting_count].op.host = memcpy(staged, op->host, op->size);
    waiting[waiting_count++].staged = staged;
    pthread_mutex_unlock(&waiting_lock);
    return DEVBUF_OK;
}

static devbuf_status follow(void *handle, void *event)
{
    (void)event;
    ((stream *)handle)->has_followed = true;
    return DEVBUF_OK;
}

static devbuf_status record(void *s, void **event)
{
    *event = s;
    return DEVBUF_OK;
}

/* Bytes that are taken too early are wrong only while an earlier read has yet to bring them. So a read takes a while,
 * or a busy machine could finish each one before the write after it is submitted. */
static void delay_last_read(void)
{
    const bool delays = has_fault("host_bytes_taken_at_submit") || has_fault("host_bytes_taken_if_pinned") ||
                        has_fault("host_bytes_taken_if_pageable") || has_fault("host_bytes_taken_before_follow");
    for (int i = 0; delays && i < 100 && waiting_count && waiting[waiting_count - 1].op.kind == DEVBUF_OP_READ; i++) {
        pthread_mutex_unlock(&waiting_lock);
        usleep(1000);
        pthread_mutex_lock(&waiting_lock);
    }
}

static devbuf_status poll_event(void *event, uint64_t patience_ns)
{
    (void)event, (void)patience_ns;
    pthread_mutex_lock(&waiting_lock);
    delay_last_read();
    if (!has_fault("event_too_early"))
        drain();
    pthread_mutex_unlock(&waiting_lock);
    return DEVBUF_OK;
}

static void release_event(void *event)
{
    (void)event;
}

static devbuf_status reserve(void *obj, const devbuf_device *device, uint64_t size)
{
    (void)device;
    void *pages = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return DEVBUF_ERR_NO_MEMORY;
    *(object *)obj = (object){.bytes = pages, .size = size, .is_mapped = true};
    return DEVBUF_OK;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    return mprotect(((object *)obj)->bytes + offset, size, PROT_READ | PROT_WRITE) ? DEVBUF_ERR_NO_MEMORY : DEVBUF_OK;
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    unsigned char *first = ((object *)obj)->bytes + (has_fault("decommit_offset_ignored") ? 0 : offset);
    return madvise(first, size, MADV_DONTNEED) ? DEVBUF_ERR_DRIVER : DEVBUF_OK;
}

void add_groups(devbuf_callbacks *callbacks)
{
    static const devbuf_device_ops devices = {.struct_size = sizeof devices,
                                              .options = NULL,
                                              .count = count,
                                              .describe = describe,
                                              .open = open_device,
                                              .close = close_device};
    static const devbuf_memory_ops memory = {.struct_size = sizeof memory,
                                             .describe = describe_memory,
                                             .wrap = wrap,
                                             .alloc_host = alloc_host,
                                             .register_host = register_host};
    static const devbuf_stream_ops streams = {.struct_size = sizeof streams,
                                              .create = create_stream,
                                              .destroy = destroy_stream,
                                              .submit = submit,
                                              .record = record,
                                              .poll = poll_event,
                                              .release_event = release_event};
    static const devbuf_range_ops ranges = {
        .struct_size = sizeof ranges, .reserve = reserve, .commit = commit, .decommit = decommit};
    callbacks->devices = &devices;
    callbacks->memory = &memory;
    callbacks->streams = &streams;
    callbacks->ranges = &ranges;
    callbacks->run = run;
    if (has_fault("host_bytes_taken_before_follow") || has_fault("follows")) {
        static devbuf_stream_ops following;
        following = streams;
        following.follow = follow;
        callbacks->streams = &following;
        callbacks->flags = DEVBUF_BACKEND_THREAD_SAFE; /* the core uses `follow` only then */
    }
}
