/* devbuf_weights_attach: buffers for tensors that stay where they are, in a holder's memory or in the page cache. */
#include "model.h"

#include <devbuf/buffer.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct job {
    const devbuf_weights *model;
    devbuf_device *device;
    const size_t *indices;
    size_t count;
    devbuf_buffer **out;
} job;

typedef struct mapping {
    void *bytes;
    size_t size;
} mapping;

static size_t index_at(const job *attach, size_t i)
{
    return attach->indices ? attach->indices[i] : i;
}

static const dvb_tensor *tensor_at(const job *attach, size_t i)
{
    return attach->model->tensors[index_at(attach, i)];
}

/* A host buffer has a native handle only where the device's kernels work on the very same bytes. */
static devbuf_status check_reach(const devbuf_buffer *buffer, const char *what)
{
    devbuf_native native = {.struct_size = sizeof native};
    if (devbuf_buffer_size(buffer) == 0 || devbuf_buffer_native(buffer, &native) == DEVBUF_OK)
        return DEVBUF_OK;
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device_get_info(devbuf_buffer_device(buffer), &info);
    return devbuf_fail(DEVBUF_ERR_UNSUPPORTED,
                       "%s: its kernels cannot reach %s, so it cannot attach them; load them instead", info.spec, what);
}

static devbuf_status attach_held(const job *attach)
{
    devbuf_status status = DEVBUF_OK;
    for (size_t i = 0; i < attach->count && status == DEVBUF_OK; i++) {
        const dvb_tensor *tensor = tensor_at(attach, i);
        status =
            dvb_held_view(attach->model->held, attach->device, index_at(attach, i), tensor->bytes, &attach->out[i]);
        if (status == DEVBUF_OK)
            status = check_reach(attach->out[i], "tensors in the holder's host memory");
        status = dvb_in_tensor(status, tensor->name);
    }
    return status;
}

static void unmap(void *user)
{
    mapping *mapped = user;
    if (mapped->size)
        munmap(mapped->bytes, mapped->size);
    free(mapped);
}

/* A binding can make a private mapping copy-on-write. But a GPU's driver pins the pages, and that would copy them. */
static int sharing_for(devbuf_device *device)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device_get_info(device, &info);
    return info.type == DEVBUF_DEVICE_CPU ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED;
}

/* Makes a buffer of these bytes of a file, which start on a page. The mapping needs no descriptor. */
static devbuf_status map_range(const dvb_model_file *file, uint64_t offset, uint64_t size, devbuf_device *device,
                               devbuf_buffer **out)
{
    mapping *mapped = calloc(1, sizeof *mapped);
    if (!mapped)
        return dvb_fail_host_memory();
    dvb_model_file borrowed;
    devbuf_status status = dvb_model_file_borrow(file, &borrowed);
    if (status == DEVBUF_OK) {
        void *bytes = size ? mmap(NULL, size, PROT_READ, sharing_for(device), borrowed.fd, (off_t)offset) : NULL;
        if (bytes != MAP_FAILED)
            *mapped = (mapping){.bytes = bytes, .size = size};
        status = dvb_model_file_return(&borrowed, bytes == MAP_FAILED ? dvb_fail_errno("map it") : DEVBUF_OK);
    }
    const uint32_t flags = DEVBUF_HOST_READ_ONLY | DEVBUF_HOST_MAPPED | DEVBUF_HOST_PORTABLE;
    if (status == DEVBUF_OK)
        status = devbuf_buffer_register_host(device, mapped->bytes, size, flags, unmap, mapped, out);
    if (status != DEVBUF_OK)
        unmap(mapped);
    return status;
}

/* A device may pin all that is mapped, so tensors share a mapping only if they follow each other closely. */
static bool continues(const dvb_tensor *previous, const dvb_tensor *next, uint64_t page_size)
{
    const uint64_t end = previous->offset + previous->bytes;
    return next->bytes > 0 && next->file == previous->file && next->offset >= end && next->offset - end <= page_size;
}

/* Attaches the tensors from *next on, as far as one mapping covers them. */
static devbuf_status attach_run(const job *attach, size_t *next)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    const dvb_tensor *first = tensor_at(attach, *next), *last = first;
    size_t end = *next + 1;
    while (first->bytes > 0 && end < attach->count && continues(last, tensor_at(attach, end), page_size))
        last = tensor_at(attach, end++);
    const uint64_t start = first->bytes > 0 ? dvb_round_down(first->offset, page_size) : first->offset;

    devbuf_buffer *whole = NULL;
    devbuf_status status = map_range(first->file, start, last->offset + last->bytes - start, attach->device, &whole);
    if (status == DEVBUF_OK)
        status = check_reach(whole, "tensors in a mapped file");
    for (; *next < end && status == DEVBUF_OK; ++*next) {
        const dvb_tensor *tensor = tensor_at(attach, *next);
        status = devbuf_buffer_view(whole, tensor->offset - start, tensor->bytes, &attach->out[*next]);
    }
    devbuf_buffer_release(whole);
    return dvb_in_file(status, first->file->path);
}

devbuf_status devbuf_weights_attach(const devbuf_weights *weights, devbuf_device *device, const size_t *indices,
                                    size_t count, devbuf_buffer **out)
{
    for (size_t i = 0; out && i < count; i++)
        out[i] = NULL;
    if (!weights || !device || (!out && count > 0))
        return devbuf_fail(DEVBUF_ERR_INVALID, "attaching weights: the model, the device or the output is NULL");
    const job attach = {.model = weights, .device = device, .indices = indices, .count = count, .out = out};
    for (size_t i = 0; i < count; i++)
        if (!dvb_model_tensor(weights, index_at(&attach, i)))
            return DEVBUF_ERR_NOT_FOUND;

    devbuf_status status = weights->held ? attach_held(&attach) : DEVBUF_OK;
    for (size_t next = 0; !weights->held && next < count && status == DEVBUF_OK;)
        status = attach_run(&attach, &next);
    for (size_t i = 0; status != DEVBUF_OK && i < count; i++) {
        devbuf_buffer_release(out[i]);
        out[i] = NULL;
    }
    return status;
}
