#include "comm.h"

#include <devbuf/env.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BUFFERED_LIMIT = 16 << 20 };

devbuf_status dvm_struct_check(const void *given, const char *type)
{
    if (given && *(const size_t *)given < sizeof(size_t))
        return devbuf_fail(DEVBUF_ERR_INVALID, "struct_size is %zu: set it to sizeof(%s)", *(const size_t *)given,
                           type);
    return DEVBUF_OK;
}

devbuf_status dvm_struct_import(void *known, size_t known_size, const void *given, const char *type)
{
    memset(known, 0, known_size);
    devbuf_status status = dvm_struct_check(given, type);
    if (given && status == DEVBUF_OK)
        memcpy(known, given, dvm_min(*(const size_t *)given, known_size));
    return status;
}

void dvm_struct_export(void *given, const void *known, size_t known_size)
{
    if (given)
        memcpy((size_t *)given + 1, (const size_t *)known + 1, dvm_min(*(size_t *)given, known_size) - sizeof(size_t));
}

void dvm_comm_init(devbuf_comm *comm, const dvm_transport *transport, devbuf_env *env,
                   const devbuf_comm_options *options)
{
    comm->transport = transport;
    comm->env = devbuf_env_retain(env);
    comm->buffered_limit = options->buffered_limit ? options->buffered_limit : DEFAULT_BUFFERED_LIMIT;
    atomic_init(&comm->references, 1);
    atomic_init(&comm->holds, 1);
    dvm_gate_init(comm);
}

void dvm_comm_hold(devbuf_comm *comm)
{
    atomic_fetch_add_explicit(&comm->holds, 1, memory_order_relaxed);
}

void dvm_comm_drop(devbuf_comm *comm)
{
    if (atomic_fetch_sub_explicit(&comm->holds, 1, memory_order_acq_rel) != 1)
        return;
    devbuf_message *spare = atomic_load(&comm->spare);
    if (spare)
        devbuf_condition_release(spare->request.condition);
    free(spare);
    comm->transport->destroy(comm);
    dvm_gate_destroy(comm);
    devbuf_env_release(comm->env);
    free(comm);
}
