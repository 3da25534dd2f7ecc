/* Matches messages with receives by source and tag. It is what MPI calls the unexpected-message queue and the
 * posted-receive queue, built on hash tables so that no call's cost depends on how much is waiting.
 *
 * Zeroed, a mailbox is empty. It must not move, no call can fail, and the caller does the locking. */
#ifndef MESSAGE_MAILBOX_H
#define MESSAGE_MAILBOX_H

#include "support/hash.h"
#include "support/list.h"

/* An item's place in the first-in, first-out list of one key. Only the list's first node is in the hash table. */
typedef struct dvb_mailbox_node {
    dvb_hash_link hash_link;
    dvb_link link;
    dvb_list list; /* valid in the first node only */
} dvb_mailbox_node;

/* Embed this in a message or a receive to put it into a mailbox. */
typedef struct dvb_mailbox_item {
    dvb_mailbox_node by_source_and_tag, by_source;
    uint64_t sequence; /* an item that was added earlier has a lower one */
    bool has_wildcard;
} dvb_mailbox_item;

typedef struct dvb_mailbox_side {
    dvb_hash by_source_and_tag, by_source;
    uint64_t next_sequence;
    size_t wildcard_count; /* how many of its items have one */
} dvb_mailbox_side;

typedef struct dvb_mailbox {
    dvb_mailbox_side messages, receives;
} dvb_mailbox;

/* Frees the tables and leaves the mailbox empty. The items are their owners' to free. */
void dvb_mailbox_deinit(dvb_mailbox *mailbox);

/* Removes and frees every message. Each one's item must be at the start of a block from malloc. */
void dvb_mailbox_free_messages(dvb_mailbox *mailbox, int32_t rank_count);

/* `side` is a mailbox's `messages` or its `receives`. Only a receive may have wildcards. */
void dvb_mailbox_add(dvb_mailbox_side *side, dvb_mailbox_item *item, int32_t source, int32_t tag);
void dvb_mailbox_remove(dvb_mailbox_side *side, dvb_mailbox_item *item);

static inline bool dvb_mailbox_is_empty(const dvb_mailbox_side *side)
{
    return side->by_source.count == 0;
}

/* The earliest item that was added with exactly this source, whatever its tag, or NULL. */
dvb_mailbox_item *dvb_mailbox_first_from(dvb_mailbox_side *side, int32_t source);

/* The earliest message that a receive with this source and tag would take, or NULL. DEVBUF_ANY_SOURCE costs one
 * look-up for each of the `rank_count` ranks. */
dvb_mailbox_item *dvb_mailbox_find_message(dvb_mailbox *mailbox, int32_t source, int32_t tag, int32_t rank_count);

/* The earliest receive that would take a message with this source and tag, or NULL. */
dvb_mailbox_item *dvb_mailbox_find_receive(dvb_mailbox *mailbox, int32_t source, int32_t tag);

#endif
