#include "tags.h"

#include <devbuf/allocator.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct known_tag {
    struct known_tag *next;
    char text[];
} known_tag;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_tag *tags;
static _Thread_local const char *current_tag;

devbuf_status dvb_tag_intern(const char *tag, const char **out)
{
    if (!tag) {
        *out = NULL;
        return DEVBUF_OK;
    }
    if (!*tag)
        return devbuf_fail(DEVBUF_ERR_INVALID, "a tag cannot be empty; NULL names the default pool");
    pthread_mutex_lock(&lock);
    known_tag *known = tags;
    while (known && strcmp(known->text, tag) != 0)
        known = known->next;
    if (!known && (known = malloc(sizeof *known + strlen(tag) + 1))) {
        memcpy(known->text, tag, strlen(tag) + 1);
        known->next = tags;
        tags = known;
    }
    pthread_mutex_unlock(&lock);
    if (!known)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory for a tag");
    *out = known->text;
    return DEVBUF_OK;
}

const char *dvb_tag_current(void)
{
    return current_tag;
}

devbuf_status devbuf_allocator_set_tag(const char *tag)
{
    return dvb_tag_intern(tag, &current_tag);
}
