/* A backend written to the morapi declarations. It is built as C and as C++, into plugins and into a runtime. */
#include <devbuf/compat/morapi.h>

typedef struct block {
    morapi_Char *bytes;
} block;

static void *block_create(morapi_Env *env)
{
    return env ? calloc(1, sizeof(block)) : NULL;
}

static morapi_Result block_destroy(morapi_Env *env, void *obj)
{
    free(obj);
    return env ? DEVBUF_OK : DEVBUF_ERR_INVALID;
}

static morapi_Result block_malloc(void *obj, const morapi_Device *device, morapi_Size size)
{
    if (size > (morapi_Size)1 << 36)
        return devbuf_backend_fail(device, DEVBUF_ERR_NO_MEMORY, "too large for a block");
    ((block *)obj)->bytes = (morapi_Char *)malloc(size);
    return ((block *)obj)->bytes ? DEVBUF_OK : DEVBUF_ERR_NO_MEMORY;
}

static morapi_Result block_free(void *obj)
{
    free(((block *)obj)->bytes);
    return DEVBUF_OK;
}

static morapi_Result block_upload(void *obj, void *src, morapi_Size offset, morapi_Size size)
{
    memcpy(((block *)obj)->bytes + offset, src, size);
    return DEVBUF_OK;
}

static morapi_Result block_download(void *obj, void *dst, morapi_Size offset, morapi_Size size)
{
    memcpy(dst, ((block *)obj)->bytes + offset, size);
    return DEVBUF_OK;
}

DEVBUF_PLUGIN(env)
{
    morapi_Create_DeviceBufCB create = block_create;
    morapi_Destroy_DeviceBufCB destroy = block_destroy;
    morapi_DeviceBufCB_Malloc allocate = block_malloc;
    morapi_DeviceBufCB_Free release = block_free;
    morapi_DeviceBufCB_MemcpyCpuToDevice upload = block_upload;
    morapi_DeviceBufCB_MemcpyDeviceToCpu download = block_download;

    morapi_DeviceBufCB table;
    morapi_Result result = morapi_DeviceBufCB_clear(&table);
    if (result != DEVBUF_OK)
        return result;
    table.create = create;
    table.destroy = destroy;
    table.malloc = allocate;
    table.free = release;
    table.memcpy_cpu_to_device = upload;
    table.memcpy_device_to_cpu = download;
    return MORAPI_INSTALL_DEVICE_BUF(env, "blocks", &table) ? DEVBUF_OK : DEVBUF_ERR_EXISTS;
}
