#include "faulty.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Allocations have SLACK at their end, so that the suite must find a long copy itself, under a sanitizer too. */
enum { SLACK = 64, ARENA = 1 << 20, MIB = 1 << 20 };

static const char *fault = "";
static _Atomic uint64_t arena_used;

bool has_fault(const char *name)
{
    return strcmp(fault, name) == 0;
}

static void misbehave(const char *place)
{
    const char *at = strstr(fault, "_in_");
    if (!at || strcmp(at + strlen("_in_"), place) != 0)
        return;
    if (strncmp(fault, "crash", strlen("crash")) == 0)
        raise(SIGSEGV);
    if (strncmp(fault, "exit", strlen("exit")) == 0)
        _exit(0);
    if (strncmp(fault, "print", strlen("print")) == 0)
        dprintf(STDOUT_FILENO, "chatter\n");
    while (strncmp(fault, "hang", strlen("hang")) == 0)
        pause();
}

static void *create(devbuf_env *env)
{
    (void)env;
    return calloc(1, sizeof(object));
}

static devbuf_status destroy(devbuf_env *env, void *obj)
{
    (void)env;
    if (has_fault("file_leaks") && dup(STDERR_FILENO) < 0)
        return DEVBUF_ERR_IO;
    if (!has_fault("object_leaks"))
        free(obj);
    return DEVBUF_OK;
}

static bool has_small_arena(void)
{
    return has_fault("small_arena") || has_fault("arena_leaks");
}

static unsigned char *take_memory(object *o, uint64_t size)
{
    static unsigned char everyones[ARENA];
    o->is_borrowed = has_fault("aliased") && size <= ARENA;
    o->is_mapped = size >= MIB;
    if (o->is_borrowed)
        return everyones;
    if (size > UINT64_C(16) << 30 || (has_small_arena() && size > ARENA - arena_used))
        return NULL;
    if (!o->is_mapped)
        return malloc(size + SLACK);
    void *pages = mmap(NULL, size + SLACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static devbuf_status allocate(void *obj, const devbuf_device *device, uint64_t size)
{
    object *o = obj;
    o->bytes = take_memory(o, has_fault("malloc_size_32") ? (uint32_t)size : size);
    if (!o->bytes || has_fault("always_full"))
        return has_fault("malloc_error_swallowed") ? DEVBUF_OK
                                                   : devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "it is full");
    o->size = size;
    arena_used += size;
    return DEVBUF_OK;
}

static devbuf_status release(void *obj)
{
    object *o = obj;
    misbehave("free");
    if (!has_fault("arena_leaks"))
        arena_used -= o->size;
    if (o->bytes && !o->is_borrowed && o->is_mapped && !has_fault("mapping_leaks"))
        munmap(o->bytes, o->size + SLACK);
    if (!o->is_borrowed && !o->is_mapped && !has_fault("memory_leaks"))
        free(o->bytes);
    *o = (object){0};
    return DEVBUF_OK;
}

/* A fault of a copy is named "upload_", "download_" or "both_", then what it does. */
static bool copy_fault(bool is_upload, const char *name)
{
    const char *rest = strchr(fault, '_');
    return rest && strcmp(rest + 1, name) == 0 &&
           (strstr(fault, "both_") == fault || strstr(fault, is_upload ? "upload_" : "download_") == fault);
}

static void move(bool is_upload, unsigned char *device, unsigned char *host, uint64_t size)
{
    memcpy(is_upload ? device : host, is_upload ? host : device, size);
}

static devbuf_status copy(bool is_upload, const object *o, unsigned char *host, uint64_t offset, uint64_t size)
{
    misbehave(is_upload ? "upload" : "download");
    if (!devbuf_range_fits(offset, size, o->size)) {
        if (copy_fault(is_upload, "range_error_swallowed"))
            return DEVBUF_OK;
        if (has_fault("asserts_its_ranges"))
            abort();
        if (copy_fault(is_upload, "range_clamped"))
            size = o->size - offset;
        else if (!has_fault("trusts_its_ranges"))
            return DEVBUF_ERR_RANGE;
    }
    offset = copy_fault(is_upload, "offset_ignored") ? 0 : offset;
    offset = copy_fault(is_upload, "offset_rounded") ? offset / 4 * 4 : offset;
    offset = copy_fault(is_upload, "offset_32") ? (uint32_t)offset : offset;
    size = copy_fault(is_upload, "size_32") ? (uint32_t)size : size;
    size -= copy_fault(is_upload, "short") || (copy_fault(is_upload, "short_when_large") && size > MIB);
    size += copy_fault(is_upload, "long");

    /* To keep the tests short, a huge copy moves only the two ends, which are all that the suite compares. */
    if (size > UINT32_MAX) {
        move(is_upload, o->bytes + offset + size - 2 * MIB, host + size - 2 * MIB, 2 * MIB);
        size = 2 * MIB;
    }
    move(is_upload, o->bytes + offset, host, size);
    return DEVBUF_OK;
}

static struct {
    const object *o;
    const void *source;
    uint64_t offset, size;
} unfinished;

static devbuf_status upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    if (!has_fault("upload_unfinished"))
        return copy(true, obj, (unsigned char *)src, offset, size);
    unfinished.o = obj;
    unfinished.source = src;
    unfinished.offset = offset;
    unfinished.size = size;
    return DEVBUF_OK;
}

static devbuf_status download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    if (unfinished.o)
        copy(true, unfinished.o, (unsigned char *)unfinished.source, unfinished.offset, unfinished.size);
    unfinished.o = NULL;
    return copy(false, obj, dst, offset, size);
}

__attribute__((destructor)) static void unload(void)
{
    misbehave("exit");
}

DEVBUF_PLUGIN(env)
{
    const char *name = getenv("DEVBUF_TEST_FAULT");
    fault = name ? name : "";
    misbehave("load");
    if (has_fault("refuses_to_load"))
        return devbuf_backend_fail(env, DEVBUF_ERR_DRIVER, "no \033[2J\"luck\"\xff");

    devbuf_callbacks callbacks = {.struct_size = sizeof callbacks,
                                  .create = create,
                                  .destroy = destroy,
                                  .malloc = allocate,
                                  .free = release,
                                  .memcpy_cpu_to_device = upload,
                                  .memcpy_device_to_cpu = download};
    devbuf_status status = DEVBUF_INSTALL(env, "faulty", &callbacks);
    add_groups(&callbacks);
    return status == DEVBUF_OK ? DEVBUF_INSTALL(env, "groups", &callbacks) : status;
}
