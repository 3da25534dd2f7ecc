#include "mailbox.h"

#include <devbuf/message.h>

static uint64_t key_of(int32_t source, int32_t tag)
{
    return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

static dvb_mailbox_node *first_node(dvb_hash *table, uint64_t key)
{
    dvb_hash_link *link = dvb_hash_find(table, key);
    return link ? DVB_CONTAINER(link, dvb_mailbox_node, hash_link) : NULL;
}

static void add_node(dvb_hash *table, dvb_mailbox_node *node, uint64_t key)
{
    dvb_mailbox_node *first = first_node(table, key);
    *node = (dvb_mailbox_node){.hash_link.key = key};
    dvb_list_append(first ? &first->list : &node->list, &node->link);
    if (first)
        return;
    dvb_hash_grow(table);
    dvb_hash_insert(table, &node->hash_link, key);
}

static void remove_node(dvb_hash *table, dvb_mailbox_node *node)
{
    const uint64_t key = node->hash_link.key;
    if (node->link.previous) {
        dvb_list_remove(&first_node(table, key)->list, &node->link);
        return;
    }
    /* This is the first node, so the next one takes over the list and the place in the table. */
    dvb_hash_remove(table, key);
    dvb_list_pop(&node->list);
    dvb_mailbox_node *next = DVB_ITEM(node->list.first, dvb_mailbox_node, link);
    if (next) {
        next->list = node->list;
        dvb_hash_insert(table, &next->hash_link, key);
    }
}

static void deinit_side(dvb_mailbox_side *side)
{
    dvb_hash_deinit(&side->by_source_and_tag);
    dvb_hash_deinit(&side->by_source);
}

void dvb_mailbox_deinit(dvb_mailbox *mailbox)
{
    deinit_side(&mailbox->messages);
    deinit_side(&mailbox->receives);
}

void dvb_mailbox_free_messages(dvb_mailbox *mailbox, int32_t rank_count)
{
    for (int32_t source = 0; source < rank_count; source++) {
        for (dvb_mailbox_item *item; (item = dvb_mailbox_first_from(&mailbox->messages, source));) {
            dvb_mailbox_remove(&mailbox->messages, item);
            free(item);
        }
    }
}

void dvb_mailbox_add(dvb_mailbox_side *side, dvb_mailbox_item *item, int32_t source, int32_t tag)
{
    item->sequence = side->next_sequence++;
    item->has_wildcard = source == DEVBUF_ANY_SOURCE || tag == DEVBUF_ANY_TAG;
    side->wildcard_count += item->has_wildcard;
    add_node(&side->by_source_and_tag, &item->by_source_and_tag, key_of(source, tag));
    add_node(&side->by_source, &item->by_source, (uint32_t)source);
}

void dvb_mailbox_remove(dvb_mailbox_side *side, dvb_mailbox_item *item)
{
    side->wildcard_count -= item->has_wildcard;
    remove_node(&side->by_source_and_tag, &item->by_source_and_tag);
    remove_node(&side->by_source, &item->by_source);
}

dvb_mailbox_item *dvb_mailbox_first_from(dvb_mailbox_side *side, int32_t source)
{
    dvb_mailbox_node *node = first_node(&side->by_source, (uint32_t)source);
    return node ? DVB_CONTAINER(node, dvb_mailbox_item, by_source) : NULL;
}

/* The earliest item that was added with exactly this source and tag. */
static dvb_mailbox_item *first_with(dvb_mailbox_side *side, int32_t source, int32_t tag)
{
    dvb_mailbox_node *node = first_node(&side->by_source_and_tag, key_of(source, tag));
    return node ? DVB_CONTAINER(node, dvb_mailbox_item, by_source_and_tag) : NULL;
}

/* Either item may be NULL. */
static dvb_mailbox_item *earlier(dvb_mailbox_item *a, dvb_mailbox_item *b)
{
    return !a || (b && b->sequence < a->sequence) ? b : a;
}

static dvb_mailbox_item *first_message(dvb_mailbox_side *messages, int32_t source, int32_t tag)
{
    return tag == DEVBUF_ANY_TAG ? dvb_mailbox_first_from(messages, source) : first_with(messages, source, tag);
}

dvb_mailbox_item *dvb_mailbox_find_message(dvb_mailbox *mailbox, int32_t source, int32_t tag, int32_t rank_count)
{
    if (dvb_mailbox_is_empty(&mailbox->messages))
        return NULL;
    if (source != DEVBUF_ANY_SOURCE)
        return first_message(&mailbox->messages, source, tag);
    dvb_mailbox_item *best = NULL;
    for (int32_t rank = 0; rank < rank_count; rank++)
        best = earlier(best, first_message(&mailbox->messages, rank, tag));
    return best;
}

dvb_mailbox_item *dvb_mailbox_find_receive(dvb_mailbox *mailbox, int32_t source, int32_t tag)
{
    dvb_mailbox_side *receives = &mailbox->receives;
    if (dvb_mailbox_is_empty(receives))
        return NULL;
    dvb_mailbox_item *best = first_with(receives, source, tag);
    if (receives->wildcard_count == 0)
        return best;
    best = earlier(best, first_with(receives, source, DEVBUF_ANY_TAG));
    best = earlier(best, first_with(receives, DEVBUF_ANY_SOURCE, tag));
    return earlier(best, first_with(receives, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG));
}
