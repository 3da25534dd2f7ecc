#include "scarcity.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { MAX_BLOCKS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_on;
    uint64_t requests, refused_request, threads;
    size_t block_count;
    struct block {
        uintptr_t start, size;
    } blocks[MAX_BLOCKS];
} ledger;

void scarcity_begin(uint64_t nth)
{
    pthread_mutex_lock(&lock);
    ledger.is_on = true;
    ledger.requests = ledger.block_count = 0;
    ledger.refused_request = nth;
    pthread_mutex_unlock(&lock);
}

uint64_t scarcity_outstanding(void)
{
    pthread_mutex_lock(&lock);
    uint64_t count = ledger.block_count + ledger.threads;
    pthread_mutex_unlock(&lock);
    return count;
}

bool scarcity_end(void)
{
    pthread_mutex_lock(&lock);
    ledger.is_on = false;
    bool came = ledger.requests >= ledger.refused_request;
    pthread_mutex_unlock(&lock);
    return came;
}

static bool is_refused(void)
{
    pthread_mutex_lock(&lock);
    bool refused = ledger.is_on && ++ledger.requests == ledger.refused_request;
    pthread_mutex_unlock(&lock);
    if (refused)
        errno = ENOMEM;
    return refused;
}

/* A heap block counts as one byte, since it is given back whole. */
static void *track(void *start, size_t size)
{
    pthread_mutex_lock(&lock);
    if (ledger.block_count == MAX_BLOCKS)
        abort();
    if (ledger.is_on && start && start != MAP_FAILED)
        ledger.blocks[ledger.block_count++] = (struct block){(uintptr_t)start, size};
    pthread_mutex_unlock(&lock);
    return start;
}

/* A mapping may be trimmed at either end. */
static void untrack(const void *pointer, size_t size)
{
    uintptr_t start = (uintptr_t)pointer;
    pthread_mutex_lock(&lock);
    for (struct block *block = ledger.blocks; block < ledger.blocks + ledger.block_count; block++) {
        if (start - block->start >= block->size)
            continue;
        if (start != block->start)
            block->size = start - block->start;
        else if (size < block->size)
            *block = (struct block){start + size, block->size - size};
        else
            *block = ledger.blocks[--ledger.block_count];
        break;
    }
    pthread_mutex_unlock(&lock);
}

#define WRAPPER(result, name, ...)                                                                                     \
    result __real_##name(__VA_ARGS__);                                                                                 \
    result __wrap_##name(__VA_ARGS__);                                                                                 \
    result __wrap_##name(__VA_ARGS__)

WRAPPER(void *, malloc, size_t size)
{
    return is_refused() ? NULL : track(__real_malloc(size), 1);
}

WRAPPER(void *, calloc, size_t count, size_t size)
{
    return is_refused() ? NULL : track(__real_calloc(count, size), 1);
}

WRAPPER(void *, aligned_alloc, size_t alignment, size_t size)
{
    return is_refused() ? NULL : track(__real_aligned_alloc(alignment, size), 1);
}

WRAPPER(int, posix_memalign, void **out, size_t alignment, size_t size)
{
    int error = is_refused() ? ENOMEM : __real_posix_memalign(out, alignment, size);
    track(error ? NULL : *out, 1);
    return error;
}

WRAPPER(void *, realloc, void *block, size_t size)
{
    if (is_refused())
        return NULL;
    untrack(block, 1);
    return track(__real_realloc(block, size), 1);
}

WRAPPER(char *, strdup, const char *text)
{
    return is_refused() ? NULL : track(__real_strdup(text), 1);
}

WRAPPER(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
    return is_refused() ? NULL : __real_tsearch(key, root, compare);
}

WRAPPER(void, free, void *block)
{
    untrack(block, 1);
    __real_free(block);
}

WRAPPER(void *, mmap64, void *where, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_FIXED)
        return __real_mmap64(where, size, protection, flags, fd, offset);
    return is_refused() ? MAP_FAILED : track(__real_mmap64(where, size, protection, flags, fd, offset), size);
}

/* The kernel accounts for private memory when it becomes writable. */
WRAPPER(int, mprotect, void *start, size_t size, int protection)
{
    return protection & PROT_WRITE && is_refused() ? -1 : __real_mprotect(start, size, protection);
}

WRAPPER(int, munmap, void *start, size_t size)
{
    untrack(start, size);
    return __real_munmap(start, size);
}

typedef struct thread_start {
    void *(*function)(void *);
    void *argument;
} thread_start;

static void count_threads(int change)
{
    pthread_mutex_lock(&lock);
    ledger.threads += change;
    pthread_mutex_unlock(&lock);
}

static void *run_counted(void *argument)
{
    thread_start start = *(thread_start *)argument;
    __real_free(argument);
    void *result = start.function(start.argument);
    count_threads(-1);
    return result;
}

WRAPPER(int, pthread_create, pthread_t *out, const pthread_attr_t *attributes, void *(*function)(void *),
        void *argument)
{
    if (is_refused())
        return EAGAIN;
    thread_start *start = __real_malloc(sizeof *start);
    *start = (thread_start){function, argument};
    count_threads(1);
    return __real_pthread_create(out, attributes, run_counted, start);
}
