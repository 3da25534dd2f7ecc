/* A doubly linked list whose links lie inside its items. Zeroed, it is empty. */
#ifndef CORE_SUPPORT_LIST_H
#define CORE_SUPPORT_LIST_H

#include "support/math.h"

typedef struct dvb_link {
    struct dvb_link *next, *previous;
} dvb_link;

typedef struct dvb_list {
    dvb_link *first, *last;
} dvb_list;

/* With no `previous`, the link becomes the first. */
static inline void dvb_list_insert_after(dvb_list *list, dvb_link *previous, dvb_link *link)
{
    dvb_link **forward = previous ? &previous->next : &list->first;
    *link = (dvb_link){*forward, previous};
    *(link->next ? &link->next->previous : &list->last) = link;
    *forward = link;
}

static inline void dvb_list_append(dvb_list *list, dvb_link *link)
{
    dvb_list_insert_after(list, list->last, link);
}

static inline void dvb_list_remove(dvb_list *list, dvb_link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}

#endif
