/* Keeps fork from happening while a thread is inside OpenSSL. OpenSSL has global locks and no fork handlers, so a child
 * could inherit a lock that is held, and would hang when it opens a device of its own. */
#ifndef REMOTE_FORK_LOCK_H
#define REMOTE_FORK_LOCK_H

/* Any number of threads may be between these two at once. They must not nest, and nothing between them may block. */
void remote_fork_lock(void);
void remote_fork_unlock(void);

#endif
