#include "six.h"

#include <stdlib.h>

typedef struct six_object {
    unsigned char *bytes;
    uint64_t size;
} six_object;

static void *six_create(devbuf_env *env)
{
    (void)env;
    return calloc(1, sizeof(six_object));
}

static devbuf_status six_destroy(devbuf_env *env, void *obj)
{
    (void)env;
    free(obj);
    return DEVBUF_OK;
}

static devbuf_status six_malloc(void *obj, const devbuf_device *device, uint64_t size)
{
    (void)device;
    six_object *object = obj;
    /* Sanitizers abort on absurd sizes instead of returning NULL. */
    object->bytes = size <= (UINT64_C(16) << 30) ? malloc(size) : NULL;
    object->size = object->bytes ? size : 0;
    return object->bytes ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static devbuf_status six_free(void *obj)
{
    six_object *object = obj;
    free(object->bytes);
    *object = (six_object){0};
    return DEVBUF_OK;
}

static devbuf_status six_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    six_object *object = obj;
    if (size == 0 || !devbuf_range_fits(offset, size, object->size))
        return DEVBUF_ERR_DRIVER; /* the core promises never to ask this */
    memcpy(object->bytes + offset, src, size);
    return DEVBUF_OK;
}

static devbuf_status six_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    six_object *object = obj;
    if (size == 0 || !devbuf_range_fits(offset, size, object->size))
        return DEVBUF_ERR_DRIVER;
    memcpy(dst, object->bytes + offset, size);
    return DEVBUF_OK;
}

devbuf_callbacks six_callbacks(void)
{
    return (devbuf_callbacks){
        sizeof(devbuf_callbacks), six_create, six_destroy, six_malloc, six_free, six_upload, six_download};
}
