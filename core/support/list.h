/* An intrusive doubly linked list: the links lie inside the items, so adding one cannot fail. Zeroed, it is empty. */
#ifndef CORE_SUPPORT_LIST_H
#define CORE_SUPPORT_LIST_H

#include "support/math.h"

typedef struct dvb_link {
    struct dvb_link *next, *previous;
} dvb_link;

typedef struct dvb_list {
    dvb_link *first, *last;
} dvb_list;

static inline void *dvb_link_item(dvb_link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The item of this type that has `link` as its `member`, or NULL if `link` is NULL. */
#define DVB_ITEM(link, type, member) ((type *)dvb_link_item(link, offsetof(type, member)))

/* Declares `item` and visits each item in order. The loop's body must not remove it. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name cannot have them */
#define DVB_LIST_FOR_EACH(item, list, type, member)                                                                    \
    for (type *item = DVB_ITEM((list)->first, type, member); item; item = DVB_ITEM(item->member.next, type, member))
/* NOLINTEND(bugprone-macro-parentheses) */

/* With no `previous`, the link becomes the first. */
static inline void dvb_list_insert_after(dvb_list *list, dvb_link *previous, dvb_link *link)
{
    dvb_link **forward = previous ? &previous->next : &list->first;
    *link = (dvb_link){.next = *forward, .previous = previous};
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

/* Removes and returns the first link, or NULL if the list is empty. */
static inline dvb_link *dvb_list_pop(dvb_list *list)
{
    dvb_link *first = list->first;
    if (first) {
        list->first = first->next;
        *(first->next ? &first->next->previous : &list->last) = NULL;
    }
    return first;
}

#endif
