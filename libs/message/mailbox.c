#include "mailbox.h"

#include <devbuf/message.h>
#include <stdlib.h>

/* Each other key in a bucket costs a cache miss, so tables stay sparse. */
enum { FIRST_BITS = 4, BUCKETS_PER_KEY = 2 };

static uint64_t key_of(int32_t source, int32_t tag)
{
    return (uint64_t)(uint32_t)source << 32 | (uint32_t)tag;
}

/* Where the key's earliest entry is, or would be. */
static dvm_entry **place_of(const dvm_index *index, uint64_t key)
{
    dvm_entry **place = &index->buckets[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - index->bits)];
    while (*place && (*place)->key != key)
        place = &(*place)->chain;
    return place;
}

static bool index_init(dvm_index *index, unsigned bits)
{
    *index = (dvm_index){calloc((size_t)1 << bits, sizeof *index->buckets), bits};
    return index->buckets != NULL;
}

/* With no memory to grow, the table only gets slower. */
static void index_grow(dvm_index *index)
{
    dvm_index larger;
    if (!index_init(&larger, index->bits + 1))
        return;
    for (size_t i = 0; i < (size_t)1 << index->bits; i++) {
        for (dvm_entry *entry = index->buckets[i], *next; entry; entry = next) {
            next = entry->chain;
            entry->chain = NULL;
            *place_of(&larger, entry->key) = entry;
        }
    }
    larger.keys = index->keys;
    free(index->buckets);
    *index = larger;
}

static void index_add(dvm_index *index, dvm_entry *entry, uint64_t key)
{
    dvm_entry **place = place_of(index, key);
    entry->key = key;
    entry->chain = NULL;
    if (*place) {
        dvm_list_append(&(*place)->same_key, &entry->same_key);
        return;
    }
    dvm_list_init(&entry->same_key);
    *place = entry;
    if (++index->keys * BUCKETS_PER_KEY > (size_t)1 << index->bits)
        index_grow(index);
}

static void index_remove(dvm_index *index, dvm_entry *entry)
{
    dvm_entry **place = place_of(index, entry->key);
    if (dvm_list_empty(&entry->same_key)) {
        *place = entry->chain;
        index->keys--;
        return;
    }
    if (*place == entry) {
        *place = DVM_OWNER(entry->same_key.next, dvm_entry, same_key);
        (*place)->chain = entry->chain;
    }
    dvm_list_remove(&entry->same_key);
}

static dvm_ticket *earlier(dvm_ticket *a, dvm_ticket *b)
{
    return !a || (b && b->order < a->order) ? b : a;
}

bool dvm_mailbox_init(dvm_mailbox *mailbox, int32_t ranks)
{
    *mailbox = (dvm_mailbox){.ranks = ranks};
    return index_init(&mailbox->messages, FIRST_BITS) && index_init(&mailbox->receives, FIRST_BITS);
}

void dvm_mailbox_destroy(dvm_mailbox *mailbox)
{
    free(mailbox->messages.buckets);
    free(mailbox->receives.buckets);
}

static void list_for_any_tag(dvm_mailbox *mailbox, dvm_ticket *ticket)
{
    index_add(&mailbox->messages, &ticket->any_tag, key_of((int32_t)(ticket->exact.key >> 32), DEVBUF_ANY_TAG));
}

/* Chains the `any_tag` entries of all waiting messages, while those are not in use. */
static dvm_entry *chain_unlisted(const dvm_index *messages)
{
    dvm_entry *all = NULL;
    for (size_t i = 0; i < (size_t)1 << messages->bits; i++) {
        for (dvm_entry *first = messages->buckets[i]; first; first = first->chain) {
            dvm_link *link = &first->same_key;
            do {
                dvm_ticket *ticket = DVM_OWNER(link, dvm_ticket, exact.same_key);
                ticket->any_tag.chain = all;
                all = &ticket->any_tag;
            } while ((link = link->next) != &first->same_key);
        }
    }
    return all;
}

static dvm_entry *merge_by_order(dvm_entry *a, dvm_entry *b)
{
    dvm_entry *merged = NULL, **tail = &merged;
    while (a && b) {
        bool a_is_earlier = DVM_OWNER(a, dvm_ticket, any_tag)->order < DVM_OWNER(b, dvm_ticket, any_tag)->order;
        dvm_entry **from = a_is_earlier ? &a : &b;
        *tail = *from;
        tail = &(*from)->chain;
        *from = *tail;
    }
    *tail = a ? a : b;
    return merged;
}

/* Takes up to 2^depth entries off a chain. A merge sort needs no memory, and so cannot fail. */
static dvm_entry *take_sorted(dvm_entry **chain, unsigned depth)
{
    dvm_entry *first = *chain;
    if (first && depth) {
        first = take_sorted(chain, depth - 1);
        return merge_by_order(first, take_sorted(chain, depth - 1));
    }
    if (first) {
        *chain = first->chain;
        first->chain = NULL;
    }
    return first;
}

/* Taking a message off its source's list costs two cache misses, so the lists start when a search needs them. */
static void start_any_tag_lists(dvm_mailbox *mailbox)
{
    dvm_entry *unsorted = chain_unlisted(&mailbox->messages);
    for (dvm_entry *entry = take_sorted(&unsorted, 64), *next; entry; entry = next) {
        next = entry->chain;
        list_for_any_tag(mailbox, DVM_OWNER(entry, dvm_ticket, any_tag));
    }
    mailbox->lists_any_tag = true;
}

void dvm_mailbox_add_message(dvm_mailbox *mailbox, dvm_ticket *ticket, int32_t source, int32_t tag)
{
    ticket->order = mailbox->next_order++;
    index_add(&mailbox->messages, &ticket->exact, key_of(source, tag));
    if (mailbox->lists_any_tag)
        list_for_any_tag(mailbox, ticket);
}

void dvm_mailbox_remove_message(dvm_mailbox *mailbox, dvm_ticket *ticket)
{
    index_remove(&mailbox->messages, &ticket->exact);
    if (mailbox->lists_any_tag)
        index_remove(&mailbox->messages, &ticket->any_tag);
}

static dvm_ticket *first_message(const dvm_mailbox *mailbox, int32_t source, int32_t tag)
{
    dvm_entry *entry = *place_of(&mailbox->messages, key_of(source, tag));
    if (!entry)
        return NULL;
    return tag == DEVBUF_ANY_TAG ? DVM_OWNER(entry, dvm_ticket, any_tag) : DVM_OWNER(entry, dvm_ticket, exact);
}

dvm_ticket *dvm_mailbox_find_message(dvm_mailbox *mailbox, int32_t source, int32_t tag)
{
    if (mailbox->messages.keys == 0)
        return NULL;
    if (tag == DEVBUF_ANY_TAG && !mailbox->lists_any_tag)
        start_any_tag_lists(mailbox);
    if (source != DEVBUF_ANY_SOURCE)
        return first_message(mailbox, source, tag);
    dvm_ticket *best = NULL;
    for (int32_t rank = 0; rank < mailbox->ranks; rank++)
        best = earlier(best, first_message(mailbox, rank, tag));
    return best;
}

void dvm_mailbox_add_receive(dvm_mailbox *mailbox, dvm_ticket *ticket, int32_t source, int32_t tag)
{
    ticket->order = mailbox->next_order++;
    index_add(&mailbox->receives, &ticket->exact, key_of(source, tag));
}

void dvm_mailbox_remove_receive(dvm_mailbox *mailbox, dvm_ticket *ticket)
{
    index_remove(&mailbox->receives, &ticket->exact);
}

static dvm_ticket *first_receive(const dvm_mailbox *mailbox, int32_t source, int32_t tag)
{
    dvm_entry *entry = *place_of(&mailbox->receives, key_of(source, tag));
    return entry ? DVM_OWNER(entry, dvm_ticket, exact) : NULL;
}

dvm_ticket *dvm_mailbox_find_receive(const dvm_mailbox *mailbox, int32_t source, int32_t tag)
{
    if (mailbox->receives.keys == 0)
        return NULL;
    dvm_ticket *best = first_receive(mailbox, source, tag);
    best = earlier(best, first_receive(mailbox, source, DEVBUF_ANY_TAG));
    best = earlier(best, first_receive(mailbox, DEVBUF_ANY_SOURCE, tag));
    return earlier(best, first_receive(mailbox, DEVBUF_ANY_SOURCE, DEVBUF_ANY_TAG));
}
