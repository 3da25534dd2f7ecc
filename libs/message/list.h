/* A ring of links that live inside their items. A list is a link that belongs to no item. */
#ifndef MESSAGE_LIST_H
#define MESSAGE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define DVM_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

typedef struct dvm_link {
    struct dvm_link *next, *previous;
} dvm_link;

static inline void dvm_list_init(dvm_link *list)
{
    list->next = list->previous = list;
}

static inline bool dvm_list_empty(const dvm_link *list)
{
    return list->next == list;
}

static inline void dvm_list_append(dvm_link *list, dvm_link *link)
{
    *link = (dvm_link){list, list->previous};
    list->previous->next = link;
    list->previous = link;
}

static inline void dvm_list_remove(dvm_link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

/* Takes the first link, or gives NULL. */
static inline dvm_link *dvm_list_pop(dvm_link *list)
{
    dvm_link *first = list->next;
    if (first == list)
        return NULL;
    list->next = first->next;
    first->next->previous = list;
    return first;
}

#endif
