/* An intrusive min-heap with 64-bit keys (a pairing heap). Zeroed, it is empty. Inserting takes constant time and
 * removing any item logarithmic time, both amortized, in whatever order the keys arrive. */
#ifndef CORE_SUPPORT_HEAP_H
#define CORE_SUPPORT_HEAP_H

#include "support/math.h"

typedef struct dvb_heap_node {
    struct dvb_heap_node *child, *next;
    struct dvb_heap_node *previous; /* the previous sibling; for a first child, the parent */
    uint64_t key;
} dvb_heap_node;

typedef struct dvb_heap {
    dvb_heap_node *min;
    uint64_t insertions;
} dvb_heap;

static inline void dvb_heap_push_child(dvb_heap_node *parent, dvb_heap_node *child)
{
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
}

/* Joins two trees, either of which may be NULL, and returns the new root. `a` wins a tie. */
static inline dvb_heap_node *dvb_heap_meld(dvb_heap_node *a, dvb_heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    dvb_heap_node *root = b->key < a->key ? b : a;
    dvb_heap_push_child(root, root == a ? b : a);
    return root;
}

static inline void dvb_heap_insert(dvb_heap *heap, dvb_heap_node *node, uint64_t key)
{
    *node = (dvb_heap_node){.key = key};
    dvb_heap_node *min = heap->min = dvb_heap_meld(heap->min, node);

    /* A plain pairing heap leaves all the work to the next removal, which then visits every item. Joining the newest
     * trees as a binary counter carries keeps the root's children few. */
    for (uint64_t carries = ++heap->insertions; carries % 2 == 0 && min->child && min->child->next; carries /= 2) {
        dvb_heap_node *newer = min->child, *older = newer->next;
        min->child = older->next;
        dvb_heap_push_child(min, dvb_heap_meld(older, newer));
    }
}

/* Joins a list of siblings into one tree: first in pairs from the left, then those pairs from the right. */
static inline dvb_heap_node *dvb_heap_meld_siblings(dvb_heap_node *first)
{
    dvb_heap_node *pairs = NULL, *root = NULL;
    while (first) {
        dvb_heap_node *second = first->next, *rest = second ? second->next : NULL;
        dvb_heap_node *pair = dvb_heap_meld(second, first);
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    while (pairs) {
        dvb_heap_node *pair = pairs;
        pairs = pair->next;
        root = dvb_heap_meld(root, pair);
    }
    return root;
}

static inline void dvb_heap_remove(dvb_heap *heap, dvb_heap_node *node)
{
    dvb_heap_node *children = dvb_heap_meld_siblings(node->child);
    if (node == heap->min) {
        heap->min = children;
        return;
    }
    /* The children take the node's place among its siblings. */
    dvb_heap_node *replacement = children ? children : node->next;
    *(node->previous->child == node ? &node->previous->child : &node->previous->next) = replacement;
    if (replacement)
        replacement->previous = node->previous;
    if (children) {
        children->next = node->next;
        if (node->next)
            node->next->previous = children;
    }
}

#endif
