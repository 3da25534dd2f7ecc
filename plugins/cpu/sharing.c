#include "sharing.h"

#include "faults.h"
#include "object.h"

/* Only new memory counts against the capacity. It is not poisoned when it is freed, since others may still use it. */
static devbuf_status use_host(void *obj, const devbuf_device *handle, void *memory, uint64_t size, bool is_new)
{
    cpu_object *object = obj;
    devbuf_status status = cpu_object_prepare(object, handle);
    if (status == DEVBUF_OK && is_new)
        status = cpu_take_capacity(object->device, size);
    if (status != DEVBUF_OK)
        return status;
    if (is_new)
        cpu_poison(object->device, memory, size, CPU_POISON_NEW);
    return cpu_object_set_memory(object, is_new ? CPU_SHAREABLE : CPU_WRAPPED, memory, size);
}

const devbuf_share_ops cpu_share_ops = {.struct_size = sizeof cpu_share_ops, .use_host = use_host};
