/* The mock's objects, and its blocking operations. */
#include "mock_internal.h"

#include <stdlib.h>
#include <sys/mman.h>

static bool is_host(const mock_object *object)
{
    return object->maker == MOCK_ALLOC_HOST || object->maker == MOCK_REGISTER_HOST;
}

static void *create_object(devbuf_env *env)
{
    (void)env;
    return calloc(1, sizeof(mock_object));
}

static devbuf_status destroy_object(devbuf_env *env, void *obj)
{
    (void)env;
    mock_object *object = obj;
    if (!object->device) {
        free(object);
        return DEVBUF_OK;
    }
    mock_lock();
    mock_expect(object->device->mock, false, "an object was destroyed before its free");
    mock_unlock();
    return DEVBUF_ERR_INVALID;
}

static void *map_pages(uint64_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* Takes `bytes` if the caller brings its own. */
static devbuf_status fill_object(mock_object *object, const devbuf_device *device, mock_slot maker, void *bytes,
                                 uint64_t size)
{
    mock_device *owner = devbuf_backend_state(device);
    mock *m = owner->mock;
    devbuf_status status = mock_enter(m, maker);
    if (status != DEVBUF_OK)
        return status;

    mock_lock();
    mock_expect(m, size > 0 && !object->device, "an allocation was empty, or its object was not");
    uint64_t charge = maker == MOCK_MALLOC ? size : 0;
    if (!bytes && charge <= m->capacity - m->used_bytes && size <= UINT64_C(1) << 40)
        bytes = map_pages(size, maker == MOCK_RESERVE ? PROT_NONE : PROT_READ | PROT_WRITE);
    if (bytes) {
        *object = (mock_object){m->objects, owner, maker, bytes, size, charge};
        m->objects = object;
        m->used_bytes += charge;
        owner->children++;
    }
    mock_unlock();
    return bytes ? DEVBUF_OK : mock_report(m, DEVBUF_ERR_NO_MEMORY);
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    return fill_object(obj, device, MOCK_MALLOC, NULL, size);
}

static devbuf_status wrap(void *obj, const devbuf_device *device, const devbuf_native *native, uint64_t size)
{
    devbuf_status status =
        fill_object(obj, device, MOCK_WRAP, (char *)(uintptr_t)native->handle + native->offset, size);
    ((mock_object *)obj)->native_offset = native->offset;
    return status;
}

static devbuf_status register_host(void *obj, const devbuf_device *device, void *memory, uint64_t size, uint32_t flags)
{
    devbuf_status status = fill_object(obj, device, memory ? MOCK_REGISTER_HOST : MOCK_ALLOC_HOST, memory, size);
    ((mock_object *)obj)->host_flags = flags | DEVBUF_HOST_PINNED;
    return status;
}

static devbuf_status alloc_host(void *obj, const devbuf_device *device, uint64_t size, uint32_t flags)
{
    return register_host(obj, device, NULL, size, flags);
}

static devbuf_status reserve(void *obj, const devbuf_device *device, uint64_t size)
{
    return fill_object(obj, device, MOCK_RESERVE, NULL, size);
}

/* Pages lose their bytes either way, and one that is not committed faults. */
static devbuf_status change_pages(mock_object *object, mock_slot slot, uint64_t offset, uint64_t size)
{
    const devbuf_status status = mock_enter(object->device->mock, slot);
    if (status != DEVBUF_OK)
        return status;
    const bool is_changed =
        mprotect(object->bytes + offset, size, slot == MOCK_COMMIT ? PROT_READ | PROT_WRITE : PROT_NONE) == 0 &&
        madvise(object->bytes + offset, size, MADV_DONTNEED) == 0;
    return is_changed ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static devbuf_status commit(void *obj, uint64_t offset, uint64_t size)
{
    return change_pages(obj, MOCK_COMMIT, offset, size);
}

static devbuf_status decommit(void *obj, uint64_t offset, uint64_t size)
{
    return change_pages(obj, MOCK_DECOMMIT, offset, size);
}

static devbuf_status free_object(void *obj)
{
    mock_object *object = obj;
    if (!object->device)
        return DEVBUF_OK;
    mock *m = object->device->mock;
    devbuf_status status = mock_enter(m, MOCK_FREE);

    mock_lock();
    mock_expect(m, object->unfinished_work == 0, "memory was freed under queued work");
    mock_object **link = &m->objects;
    while (*link != object)
        link = &(*link)->next;
    *link = object->next;
    m->used_bytes -= object->committed;
    object->device->children--;
    if (object->maker != MOCK_WRAP && object->maker != MOCK_REGISTER_HOST)
        munmap(object->bytes, object->size);
    *object = (mock_object){0};
    mock_unlock();
    return status;
}

static devbuf_status describe_object(void *obj, devbuf_memory_info *info)
{
    const mock_object *object = obj;
    mock *m = object->device->mock;
    if (is_host(object) || m->host_pointer)
        info->host = object->bytes;
    if (is_host(object))
        info->host_flags = object->host_flags;
    if (!(m->lacks & DEVBUF_CAN_NATIVE) && (!is_host(object) || object->host_flags & DEVBUF_HOST_MAPPED)) {
        info->native_kind = MOCK_NATIVE_KIND;
        info->native_handle = (uintptr_t)object->bytes - object->native_offset;
        info->native_offset = object->native_offset;
    }
    return mock_enter(m, MOCK_DESCRIBE);
}

static bool is_pinned(const mock *m, const void *memory, uint64_t size)
{
    for (const mock_object *object = m->objects; object; object = object->next)
        if (is_host(object) && devbuf_range_fits((uintptr_t)memory - (uintptr_t)object->bytes, size, object->size))
            return true;
    return false;
}

static bool is_pageable(const devbuf_device *device, const void *memory, uint64_t size)
{
    mock_lock();
    bool pinned = is_pinned(devbuf_backend_user(device), memory, size);
    mock_unlock();
    return !pinned;
}

static uint64_t row_count(const devbuf_op *op)
{
    return op->kind >= DEVBUF_OP_WRITE_ROWS ? op->rows : 1;
}

static bool side_fits(const devbuf_op *op, const mock_object *object, uint64_t offset, uint64_t pitch)
{
    if (!object)
        return offset == 0;
    return object->device && !is_host(object) &&
           devbuf_range_fits(offset, (row_count(op) - 1) * pitch + op->size, object->size);
}

bool mock_op_is_sound(mock *m, const devbuf_op *op)
{
    const mock_object *dst = op->dst, *src = op->src;
    bool sound = op->size > 0 && row_count(op) > 0 && side_fits(op, dst, op->dst_offset, op->dst_pitch) &&
                 side_fits(op, src, op->src_offset, op->src_pitch);
    mock_expect(m, sound, "an operation was empty, or not inside device memory");
    if (op->kind == DEVBUF_OP_FILL)
        mock_expect(m, op->dst_offset % op->pattern_size == 0 && op->size % op->pattern_size == 0,
                    "a fill was not aligned to its pattern");
    if (dst && src)
        mock_expect(m, (dst->device != src->device) == (op->kind == DEVBUF_OP_COPY_PEER),
                    "a copy's kind did not match its devices");
    if (op->host && row_count(op) == 1 && !is_pinned(m, op->host, op->size))
        m->pageable_bytes += op->size;
    if (op->size > m->largest_copy)
        m->largest_copy = op->size;
    return sound;
}

void mock_apply(const devbuf_op *op)
{
    unsigned char *dst = op->dst ? ((mock_object *)op->dst)->bytes + op->dst_offset : op->host;
    const unsigned char *src = op->src ? ((mock_object *)op->src)->bytes + op->src_offset : op->host;
    if (op->kind == DEVBUF_OP_FILL) {
        for (uint64_t done = 0; done < op->size; done += op->pattern_size)
            memcpy(dst + done, op->pattern, op->pattern_size);
        return;
    }
    for (uint64_t row = 0; row < row_count(op); row++)
        memcpy(dst + row * op->dst_pitch, src + row * op->src_pitch, op->size);
}

static devbuf_status run_now(mock *m, mock_slot slot, const devbuf_op *op)
{
    devbuf_status status = mock_enter(m, slot);
    if (status != DEVBUF_OK)
        return status;
    mock_lock();
    bool sound = mock_op_is_sound(m, op);
    mock_unlock();
    if (!sound)
        return DEVBUF_ERR_RANGE;
    mock_apply(op);
    return DEVBUF_OK;
}

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    devbuf_op op = {.kind = DEVBUF_OP_WRITE, .dst = obj, .host = (void *)src, .dst_offset = offset, .size = size};
    return run_now(((mock_object *)obj)->device->mock, MOCK_UPLOAD, &op);
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    devbuf_op op = {.kind = DEVBUF_OP_READ, .src = obj, .host = dst, .src_offset = offset, .size = size};
    return run_now(((mock_object *)obj)->device->mock, MOCK_DOWNLOAD, &op);
}

static devbuf_status run(const devbuf_device *device, const devbuf_op *op)
{
    mock *m = devbuf_backend_user(device);
    mock_lock();
    mock_expect(m, op->kind != DEVBUF_OP_WRITE && op->kind != DEVBUF_OP_READ, "run was given a stream's operation");
    mock_unlock();
    return run_now(m, MOCK_RUN, op);
}

void mock_set_memory_slots(mock *m)
{
    m->memory = (devbuf_memory_ops){sizeof m->memory, describe_object, wrap, alloc_host, register_host, is_pageable};
    m->ranges = (devbuf_range_ops){sizeof m->ranges, reserve, commit, decommit};
    m->table.create = create_object;
    m->table.destroy = destroy_object;
    m->table.malloc = allocate;
    m->table.free = free_object;
    m->table.memcpy_cpu_to_device = upload;
    m->table.memcpy_device_to_cpu = download;
    m->table.memory = &m->memory;
    m->table.ranges = &m->ranges;
    m->table.run = run;
}
