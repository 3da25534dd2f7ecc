/* A whole devbuf plugin. Its device keeps each buffer in an anonymous file, which the CPU reaches only by copies.
 *
 *     cc -shared -fPIC -D_GNU_SOURCE $(pkg-config --cflags devbuf) plugin.c -o memfile.so
 *     devbuf check memfile --plugin ./memfile.so
 */
#include <devbuf/backend.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_FILE_BYTES (UINT64_C(16) << 30)

typedef struct memfile {
    devbuf_env *env;
    int fd;
    uint64_t size; /* 0 while the object is empty */
} memfile;

static void *memfile_create(devbuf_env *env)
{
    memfile *file = calloc(1, sizeof *file);
    if (file)
        file->env = env;
    return file;
}

static devbuf_status memfile_destroy(devbuf_env *env, void *obj)
{
    (void)env;
    free(obj);
    return DEVBUF_OK;
}

static devbuf_status memfile_malloc(void *obj, const devbuf_device *device, uint64_t size)
{
    memfile *file = obj;
    if (size > MAX_FILE_BYTES)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "a file holds at most 16 GiB");
    file->fd = memfd_create("memfile", MFD_CLOEXEC);
    if (file->fd >= 0 && ftruncate(file->fd, (off_t)size) == 0) {
        file->size = size;
        return DEVBUF_OK;
    }
    devbuf_status status = devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "no file: %s", strerror(errno));
    if (file->fd >= 0)
        close(file->fd);
    return status;
}

static devbuf_status memfile_free(void *obj)
{
    memfile *file = obj;
    if (file->size > 0)
        close(file->fd);
    file->size = 0;
    return DEVBUF_OK;
}

/* One of `dst` and `src` is NULL. A copy must be finished when it returns, so go on after a short one. */
static devbuf_status memfile_copy(const memfile *file, char *dst, const char *src, uint64_t offset, uint64_t size)
{
    if (!devbuf_range_fits(offset, size, file->size))
        return devbuf_backend_fail(file->env, DEVBUF_ERR_RANGE, "the range is outside the file");
    for (uint64_t done = 0; done < size;) {
        off_t position = (off_t)(offset + done);
        ssize_t moved = dst ? pread(file->fd, dst + done, size - done, position)
                            : pwrite(file->fd, src + done, size - done, position);
        if (moved <= 0)
            return devbuf_backend_fail(file->env, DEVBUF_ERR_DRIVER, "%s", strerror(errno));
        done += (uint64_t)moved;
    }
    return DEVBUF_OK;
}

static devbuf_status memfile_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    return memfile_copy(obj, NULL, src, offset, size);
}

static devbuf_status memfile_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    return memfile_copy(obj, dst, NULL, offset, size);
}

DEVBUF_PLUGIN(env)
{
    devbuf_callbacks callbacks;
    devbuf_callbacks_clear(&callbacks);
    callbacks.create = memfile_create;
    callbacks.destroy = memfile_destroy;
    callbacks.malloc = memfile_malloc;
    callbacks.free = memfile_free;
    callbacks.memcpy_cpu_to_device = memfile_upload;
    callbacks.memcpy_device_to_cpu = memfile_download;
    callbacks.flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS;
    return DEVBUF_INSTALL(env, "memfile", &callbacks);
}
