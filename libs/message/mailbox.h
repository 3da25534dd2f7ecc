/* Matching by source and tag, with hash tables. The caller does the locking. */
#ifndef MESSAGE_MAILBOX_H
#define MESSAGE_MAILBOX_H

#include "list.h"

#include <stdint.h>

typedef struct dvm_entry {
    uint64_t key;
    struct dvm_entry *chain; /* in the earliest entry of a key: the next key of the bucket */
    dvm_link same_key;
} dvm_entry;

/* A hash table of queues. */
typedef struct dvm_index {
    dvm_entry **buckets;
    unsigned bits;
    size_t keys;
} dvm_index;

/* The place of a waiting message, or of a waiting receive, which uses `exact` alone. */
typedef struct dvm_ticket {
    dvm_entry exact, any_tag;
    uint64_t order;
} dvm_ticket;

typedef struct dvm_mailbox {
    dvm_index messages, receives;
    uint64_t next_order;
    int32_t ranks;
    bool lists_any_tag; /* messages' `any_tag` entries are in the index */
} dvm_mailbox;

/* Gives false if there is no memory; destroy it either way. Nothing else can fail. */
bool dvm_mailbox_init(dvm_mailbox *mailbox, int32_t ranks);
void dvm_mailbox_destroy(dvm_mailbox *mailbox);

void dvm_mailbox_add_message(dvm_mailbox *mailbox, dvm_ticket *ticket, int32_t source, int32_t tag);
void dvm_mailbox_remove_message(dvm_mailbox *mailbox, dvm_ticket *ticket);
/* The earliest message for this pattern, or NULL. Any source costs a look-up for each rank, and the
 * mailbox's first search for any tag sorts what is waiting. */
dvm_ticket *dvm_mailbox_find_message(dvm_mailbox *mailbox, int32_t source, int32_t tag);

void dvm_mailbox_add_receive(dvm_mailbox *mailbox, dvm_ticket *ticket, int32_t source, int32_t tag);
void dvm_mailbox_remove_receive(dvm_mailbox *mailbox, dvm_ticket *ticket);
/* The earliest receive whose pattern takes this message, or NULL. */
dvm_ticket *dvm_mailbox_find_receive(const dvm_mailbox *mailbox, int32_t source, int32_t tag);

#endif
