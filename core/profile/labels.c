#include "profile/labels.h"

typedef struct label_entry {
    dvb_hash_link link; /* first, so that the link is what gets freed */
    char text[];
} label_entry;

void dvb_labels_init(dvb_labels *labels)
{
    *labels = (dvb_labels){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void dvb_labels_deinit(dvb_labels *labels)
{
    dvb_hash_deinit(&labels->by_address);
    pthread_mutex_destroy(&labels->lock);
}

void dvb_labels_set(dvb_labels *labels, const void *address, const char *text)
{
    const size_t length = text ? strnlen(text, sizeof(dvb_label) - 1) : 0;
    label_entry *entry = length ? malloc(sizeof *entry + length + 1) : NULL;
    if (entry)
        *(char *)mempcpy(entry->text, text, length) = '\0';
    pthread_mutex_lock(&labels->lock);
    free(dvb_hash_remove(&labels->by_address, (uintptr_t)address));
    if (entry) {
        dvb_hash_grow(&labels->by_address);
        dvb_hash_insert(&labels->by_address, &entry->link, (uintptr_t)address);
    }
    pthread_mutex_unlock(&labels->lock);
}

bool dvb_labels_get(dvb_labels *labels, const void *address, dvb_label *out)
{
    pthread_mutex_lock(&labels->lock);
    dvb_hash_link *link = dvb_hash_find(&labels->by_address, (uintptr_t)address);
    const char *text = link ? DVB_CONTAINER(link, label_entry, link)->text : "";
    memcpy(out->text, text, strlen(text) + 1);
    pthread_mutex_unlock(&labels->lock);
    return link;
}
