/** @file
 * Lets a backend written to SoftNeuro's device-buffer callbacks compile against devbuf, in a runtime or in a plugin.
 * The compatibility is of source only: results are devbuf's statuses. */
#ifndef DEVBUF_COMPAT_MORAPI_H
#define DEVBUF_COMPAT_MORAPI_H

#include <devbuf/backend.h>
#include <stdlib.h>

DEVBUF_BEGIN_DECLS

/** An environment. */
typedef devbuf_env morapi_Env;

/** An open device. */
typedef devbuf_device morapi_Device;

/** A status; 0 is success. */
typedef devbuf_status morapi_Result;

/** A size or an offset, in bytes. */
typedef uint64_t morapi_Size;

/** A character of a name. */
typedef char morapi_Char;

/** Makes an empty object, or gives NULL. */
typedef void *(*morapi_Create_DeviceBufCB)(morapi_Env *env);

/** Destroys an empty object. */
typedef morapi_Result (*morapi_Destroy_DeviceBufCB)(morapi_Env *env, void *obj);

/** Gives an empty object `size` bytes of device memory. */
typedef morapi_Result (*morapi_DeviceBufCB_Malloc)(void *obj, const morapi_Device *device, morapi_Size size);

/** Gives up an object's memory. */
typedef morapi_Result (*morapi_DeviceBufCB_Free)(void *obj);

/** Copies from `src` to `offset` in the object, and is finished when it returns. It must not write `src`. */
typedef morapi_Result (*morapi_DeviceBufCB_MemcpyCpuToDevice)(void *obj, void *src, morapi_Size offset,
                                                              morapi_Size size);

/** Copies from `offset` in the object to `dst`, and is finished when it returns. */
typedef morapi_Result (*morapi_DeviceBufCB_MemcpyDeviceToCpu)(void *obj, void *dst, morapi_Size offset,
                                                              morapi_Size size);

/** A backend. The contract is that of the first six slots of devbuf_callbacks: one call at a time, on any thread. */
typedef struct morapi_DeviceBufCB {
    morapi_Create_DeviceBufCB create;                          /**< Required. */
    morapi_Destroy_DeviceBufCB destroy;                        /**< Required. */
    morapi_DeviceBufCB_Malloc malloc;                          /**< Required. */
    morapi_DeviceBufCB_Free free;                              /**< Required. */
    morapi_DeviceBufCB_MemcpyCpuToDevice memcpy_cpu_to_device; /**< Required. */
    morapi_DeviceBufCB_MemcpyDeviceToCpu memcpy_device_to_cpu; /**< Required. */
} morapi_DeviceBufCB;

/** @cond INTERNAL */

/* The devbuf_morapi_* names are this header's own workings. A create callback cannot tell which table it serves, so
 * the user's object is made at the first malloc, whose device can. */
typedef struct devbuf_morapi_object {
    morapi_Env *env;
    const morapi_DeviceBufCB *table;
    void *inner;
    morapi_Size size; /* 0 while empty */
} devbuf_morapi_object;

static inline void *devbuf_morapi_create(devbuf_env *env)
{
    devbuf_morapi_object *object = (devbuf_morapi_object *)calloc(1, sizeof *object);
    if (object)
        object->env = env;
    return object;
}

static inline devbuf_status devbuf_morapi_destroy(devbuf_env *env, void *obj)
{
    devbuf_morapi_object *object = (devbuf_morapi_object *)obj;
    devbuf_status status = object->inner ? object->table->destroy(env, object->inner) : DEVBUF_OK;
    free(object);
    return status;
}

static inline devbuf_status devbuf_morapi_malloc(void *obj, const devbuf_device *device, uint64_t size)
{
    devbuf_morapi_object *object = (devbuf_morapi_object *)obj;
    if (!object->inner) {
        object->table = (const morapi_DeviceBufCB *)devbuf_backend_user(device);
        object->inner = object->table->create(object->env);
    }
    if (!object->inner)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "the create callback returned NULL");
    devbuf_status status = object->table->malloc(object->inner, device, size);
    if (status == DEVBUF_OK)
        object->size = size;
    return status;
}

static inline devbuf_status devbuf_morapi_free(void *obj)
{
    devbuf_morapi_object *object = (devbuf_morapi_object *)obj;
    if (object->size == 0)
        return DEVBUF_OK;
    object->size = 0;
    return object->table->free(object->inner);
}

static inline devbuf_status devbuf_morapi_copy(void *obj, bool to_device, void *host, uint64_t offset, uint64_t size)
{
    const devbuf_morapi_object *object = (const devbuf_morapi_object *)obj;
    if (!devbuf_range_fits(offset, size, object->size))
        return devbuf_backend_fail(object->env, DEVBUF_ERR_RANGE, "the range is outside the object");
    if (size == 0)
        return DEVBUF_OK;
    return to_device ? object->table->memcpy_cpu_to_device(object->inner, host, offset, size)
                     : object->table->memcpy_device_to_cpu(object->inner, host, offset, size);
}

static inline devbuf_status devbuf_morapi_upload(void *obj, const void *src, uint64_t offset, uint64_t size)
{
    /* Through an integer, so that -Wcast-qual has nothing to say about the original's missing const. */
    return devbuf_morapi_copy(obj, true, (void *)(uintptr_t)src, offset, size);
}

static inline devbuf_status devbuf_morapi_download(void *obj, void *dst, uint64_t offset, uint64_t size)
{
    return devbuf_morapi_copy(obj, false, dst, offset, size);
}

/** @endcond */

/** Zeroes a table. NULL is INVALID. */
static inline morapi_Result morapi_DeviceBufCB_clear(morapi_DeviceBufCB *table)
{
    if (!table)
        return DEVBUF_ERR_INVALID;
    memset(table, 0, sizeof *table);
    return DEVBUF_OK;
}

/** Installs a copy of `table` as the backend `name`, with one device. The copy lives as long as the environment.
 * Gives NULL where devbuf_install would fail, and the last error says why. */
static inline morapi_DeviceBufCB *morapi_installDeviceBufCB(morapi_Env *env, const morapi_Char *name,
                                                            const morapi_DeviceBufCB *table)
{
    if (!env)
        return NULL;
    if (!table) {
        devbuf_backend_fail(env, DEVBUF_ERR_INVALID, "cannot install a table that is NULL");
        return NULL;
    }
    morapi_DeviceBufCB *copy = (morapi_DeviceBufCB *)malloc(sizeof *copy);
    if (!copy) {
        devbuf_backend_fail(env, DEVBUF_ERR_NO_MEMORY, "no memory for a copy of the table");
        return NULL;
    }
    *copy = *table;

    /* A missing callback stays missing, so that the core names it. */
    devbuf_callbacks callbacks;
    devbuf_callbacks_clear(&callbacks);
    callbacks.create = table->create ? devbuf_morapi_create : NULL;
    callbacks.destroy = table->destroy ? devbuf_morapi_destroy : NULL;
    callbacks.malloc = table->malloc ? devbuf_morapi_malloc : NULL;
    callbacks.free = table->free ? devbuf_morapi_free : NULL;
    callbacks.memcpy_cpu_to_device = table->memcpy_cpu_to_device ? devbuf_morapi_upload : NULL;
    callbacks.memcpy_device_to_cpu = table->memcpy_device_to_cpu ? devbuf_morapi_download : NULL;
    callbacks.user = copy;
    callbacks.release_user = free;
    if (DEVBUF_INSTALL(env, name, &callbacks) == DEVBUF_OK)
        return copy;
    free(copy);
    return NULL;
}

/** Calls morapi_installDeviceBufCB(), in a runtime or in a plugin. */
#define MORAPI_INSTALL_DEVICE_BUF(env, name, table) morapi_installDeviceBufCB(env, name, table)

DEVBUF_END_DECLS
#endif
