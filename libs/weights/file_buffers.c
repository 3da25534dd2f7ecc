#include "file_buffers.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_ENTRIES = 32 };

typedef struct entry {
    const dvb_model_file *file;
    uint32_t flags;
    devbuf_buffer *buffer;
    uint64_t last_use;
} entry;

struct dvb_file_buffers {
    pthread_mutex_t lock;
    uint64_t uses;
    entry entries[MAX_ENTRIES];
};

dvb_file_buffers *dvb_file_buffers_create(void)
{
    dvb_file_buffers *cache = calloc(1, sizeof *cache);
    if (cache)
        pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void dvb_file_buffers_destroy(dvb_file_buffers *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        devbuf_buffer_release(cache->entries[i].buffer);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* The entry that matches. Otherwise the least recently used one, whose buffer is moved to `*evicted`. */
static entry *find_entry(dvb_file_buffers *cache, const dvb_model_file *file, const devbuf_device *device,
                         uint32_t flags, devbuf_buffer **evicted)
{
    entry *oldest = cache->entries;
    for (entry *next = cache->entries; next < cache->entries + MAX_ENTRIES; next++) {
        if (next->buffer && next->file == file && next->flags == flags && devbuf_buffer_device(next->buffer) == device)
            return next;
        oldest = next->last_use < oldest->last_use ? next : oldest;
    }
    *evicted = oldest->buffer;
    *oldest = (entry){.file = file, .flags = flags};
    return oldest;
}

devbuf_status dvb_file_buffers_get(dvb_file_buffers *cache, const dvb_model_file *file, devbuf_device *device,
                                   uint32_t flags, devbuf_buffer **out)
{
    dvb_model_file borrowed;
    devbuf_status status = dvb_model_file_borrow(file, &borrowed);
    if (status != DEVBUF_OK)
        return status;
    devbuf_buffer *evicted = NULL;
    pthread_mutex_lock(&cache->lock);
    entry *found = find_entry(cache, file, device, flags, &evicted);
    if (!found->buffer)
        status = devbuf_buffer_from_file(device, borrowed.fd, 0, file->size, flags, &found->buffer);
    found->last_use = ++cache->uses;
    *out = devbuf_buffer_retain(found->buffer);
    pthread_mutex_unlock(&cache->lock);
    devbuf_buffer_release(evicted);
    return dvb_model_file_return(&borrowed, status);
}
