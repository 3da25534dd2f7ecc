/* Allocates and frees device and host memory, and takes in the program's own. */
#ifndef PLUGINS_CPU_MEMORY_H
#define PLUGINS_CPU_MEMORY_H

#include <devbuf/backend.h>

extern const devbuf_memory_ops cpu_memory_ops;

/* The table's `malloc` and `free`. The second takes an object of any kind. */
devbuf_status cpu_malloc(void *obj, const devbuf_device *handle, uint64_t size);
devbuf_status cpu_free(void *obj);

#endif
