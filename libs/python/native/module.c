/* devbuf._native: the C API, one function for one call. Defaults, names and documentation are in the Python layer. */
#include "buffer.h"
#include "buffer_type.h"
#include "condition.h"
#include "device.h"
#include "dlpack.h"
#include "enqueue.h"
#include "env.h"
#include "load.h"
#include "model.h"
#include "notifier.h"
#include "pool.h"
#include "queue.h"
#include "reserved.h"
#include "save.h"
#include "share.h"
#include "transfer.h"

#include <devbuf/devbuf.h>

static int add_functions(PyObject *module)
{
    PyMethodDef *const tables[] = {
        dvp_buffer_functions,   dvp_condition_functions, dvp_deferred_functions, dvp_device_functions,
        dvp_dlpack_functions,   dvp_enqueue_functions,   dvp_env_functions,      dvp_load_functions,
        dvp_model_functions,    dvp_notifier_functions,  dvp_pool_functions,     dvp_queue_functions,
        dvp_reserved_functions, dvp_save_functions,      dvp_share_functions,    dvp_transfer_functions,
    };
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            return -1;
    return 0;
}

#define CONSTANT(name)                                                                                                 \
    {                                                                                                                  \
#name, DEVBUF_##name                                                                                           \
    }

static int add_constants(PyObject *module)
{
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(BUFFER_READ_ONLY),   CONSTANT(BUFFER_SHAREABLE), CONSTANT(FILE_DIRECT),   CONSTANT(FILE_WRITABLE),
        CONSTANT(HOST_MAPPED),        CONSTANT(HOST_PINNED),      CONSTANT(HOST_PORTABLE), CONSTANT(HOST_READ_ONLY),
        CONSTANT(HOST_SHAREABLE),     CONSTANT(POOL_DEBUG),       CONSTANT(POOL_HOST),     CONSTANT(POOL_KEEP),
        CONSTANT(POOL_QUEUE_ORDERED), CONSTANT(POOL_SLABS),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "devbuf._native", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (dvp_error_init() < 0 || dvp_deferred_init() < 0 || dvp_queue_init() < 0 || dvp_handle_init(module) < 0 ||
         dvp_buffer_type_init(module) < 0 || add_functions(module) < 0 || add_constants(module) < 0))
        Py_CLEAR(module);
    return module;
}
