/* Links only if the build system gives every library. */
#include <devbuf/allocator.h>
#include <devbuf/devbuf.h>
#include <devbuf/mpi.h>
#include <devbuf/onnxruntime.h>
#include <devbuf/weights.h>

typedef void any_function(void);

/* Volatile, so that the linker must find each. */
static any_function *const volatile functions[] = {
    (any_function *)devbuf_comm_create_local,
    (any_function *)devbuf_comm_create_mpi,
    (any_function *)devbuf_ort_allocator_create,
#ifndef WITHOUT_ALLOCATOR
    (any_function *)devbuf_allocator_pool,
#endif
};

int main(void)
{
    const devbuf_weights_options options = DEVBUF_INIT(devbuf_weights_options);
    devbuf_weights *weights = NULL;
    return !functions[0] || options.struct_size != sizeof options || options.alignment != 0 ||
           devbuf_weights_open("no such model", &weights) != DEVBUF_ERR_NOT_FOUND;
}
