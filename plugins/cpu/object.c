#include "object.h"

#include "faults.h"

devbuf_status cpu_object_prepare(cpu_object *object, const devbuf_device *handle)
{
    if (object->kind != CPU_EMPTY || !handle)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_INVALID,
                                   handle ? "the object already has memory" : "the device is NULL");
    object->device = devbuf_backend_state(handle);
    return cpu_check_alive(object->device);
}

devbuf_status cpu_object_set_memory(cpu_object *object, cpu_kind kind, uint8_t *bytes, uint64_t size)
{
    if (!bytes)
        return devbuf_backend_fail(object->env, DEVBUF_ERR_NO_MEMORY, "the host has no memory left");
    object->kind = kind;
    object->bytes = bytes;
    object->size = size;
    return DEVBUF_OK;
}
