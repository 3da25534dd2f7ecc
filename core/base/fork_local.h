/* Memory that a forked child finds zeroed. A lock kept there is unlocked in the child, even if one of the parent's
 * threads held it, and no pthread_atfork handler is needed. Each piece takes a page. */
#ifndef CORE_BASE_FORK_LOCAL_H
#define CORE_BASE_FORK_LOCAL_H

#include <stddef.h>
#include <sys/mman.h>

/* Zeroed memory, or NULL. */
static inline void *dvb_fork_local_alloc(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_WIPEONFORK);
    return memory;
}

static inline void dvb_fork_local_free(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

#endif
