/* What makes a condition exported or imported. core/share implements this; an ordinary condition has none, and pays one
 * test of a pointer for each signal and wait.
 *
 * An exported condition copies each change to a page that other processes map. An imported one is a local copy of that
 * page, which catches up whenever the program looks at it, and by a thread of its own while a watcher waits. */
#ifndef CORE_CONDITION_SHARED_H
#define CORE_CONDITION_SHARED_H

#include <devbuf/condition.h>

typedef struct dvb_shared_condition dvb_shared_condition;

typedef struct dvb_shared_condition_ops {
    /* Makes the condition show all that the page does. It may lock the condition and tell its watchers. */
    void (*refresh)(dvb_shared_condition *shared);

    /* Runs after the condition's last release. */
    void (*destroy)(dvb_shared_condition *shared);

    /* Only for an exported condition, under its lock. */
    void (*publish_value)(dvb_shared_condition *shared, uint64_t value);
    void (*publish_failure)(dvb_shared_condition *shared, devbuf_status why, const char *detail);

    /* The rest is only for an imported one. This asks its thread to follow the page up to `value`. Takes no lock. */
    void (*demand)(dvb_shared_condition *shared, uint64_t value);

    /* Sleeps on the page itself until the value is reached, the condition fails or the deadline comes. */
    void (*await)(dvb_shared_condition *shared, uint64_t value, uint64_t deadline);

    /* The core on which the exporter last signalled, or -1. */
    int (*signaller_core)(const dvb_shared_condition *shared);
} dvb_shared_condition_ops;

struct dvb_shared_condition {
    const dvb_shared_condition_ops *ops;
    bool is_imported;
    bool *is_in_this_process; /* a forked child finds it false (see base/fork_local.h) */
};

#endif
