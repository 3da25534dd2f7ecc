/** @file
 * A condition is a counter that only rises: a timeline semaphore, not a condition variable. It is the one way in which
 * devbuf says "finished". */
#ifndef DEVBUF_CONDITION_H
#define DEVBUF_CONDITION_H

#include <devbuf/status.h>

DEVBUF_BEGIN_DECLS

/** A point in time: a condition reaching a value. Every queue has a condition that only it advances, and a request
 * for its work borrows it; retain the condition to keep the request past the queue. A zeroed request is done. */
typedef struct devbuf_request {
    devbuf_condition *condition; /**< Borrowed; NULL for a request that is done. */
    uint64_t value;              /**< The request is met once the counter is at least this. */
} devbuf_request;

/** Makes a condition whose counter starts at `initial`. It does not hold the environment, and may outlive it. */
DEVBUF_API devbuf_status devbuf_condition_create(devbuf_env *env, uint64_t initial, devbuf_condition **out);

/** Adds a reference. On a queue's condition, that keeps requests valid, but does not keep the queue running. */
DEVBUF_API devbuf_condition *devbuf_condition_retain(devbuf_condition *condition);

/** Removes a reference. Queued work and notifications hold their own. */
DEVBUF_API void devbuf_condition_release(devbuf_condition *condition);

/** The counter, as last known. A queue's may lag behind its work, so ask devbuf_condition_test() about a value. */
DEVBUF_API uint64_t devbuf_condition_value(devbuf_condition *condition);

/** Tells whether the counter is at least `value`, and never blocks. If it is, what was written before the signal is
 * visible. A failed condition keeps its count, and gives its failure only for what is not met. */
DEVBUF_API devbuf_status devbuf_condition_test(devbuf_condition *condition, uint64_t value, bool *met);

/** Blocks until the counter is at least `value`. Spins briefly where that has paid before, then sleeps. Gives TIMEOUT
 * if the time runs out, and the condition's failure if it fails first. */
DEVBUF_API devbuf_status devbuf_condition_wait(devbuf_condition *condition, uint64_t value, uint64_t timeout_ns);

/** Adds to the counter, and wakes whoever waited for that. A failed condition gives its failure.
 * @retval DEVBUF_ERR_INVALID The counter would pass UINT64_MAX, or the condition is a queue's or an imported one. */
DEVBUF_API devbuf_status devbuf_condition_signal(devbuf_condition *condition, uint64_t delta);

/** As devbuf_condition_signal(), but sets the counter. Going backwards is INVALID. */
DEVBUF_API devbuf_status devbuf_condition_set(devbuf_condition *condition, uint64_t value);

/** Ends every unmet wait, now and later, with `why`; OK and TIMEOUT become CANCELLED. The first failure stays. Has no
 * effect on a queue's condition or an imported one. */
DEVBUF_API void devbuf_condition_fail(devbuf_condition *condition, devbuf_status why);

/** As devbuf_condition_fail(), and gives the waiters a copy of `detail`, unless it is NULL, as their last error. */
DEVBUF_API void devbuf_condition_fail_with(devbuf_condition *condition, devbuf_status why, const char *detail);

/** Tells whether the request is met, as devbuf_condition_test() does. Failed work gives its failure, and false. */
DEVBUF_API devbuf_status devbuf_request_test(devbuf_request request, bool *done);

/** Blocks until the request is met, as devbuf_condition_wait() does. After TIMEOUT the work goes on. */
DEVBUF_API devbuf_status devbuf_request_wait(devbuf_request request, uint64_t timeout_ns);

/** Told that a request is over: `outcome` is OK, or the failure, whose text is then the last error. It runs on the
 * environment's notification thread, which holds no lock and which no allocation waits for. It may enqueue and
 * release, but must not block or release a queue's last handle. An event loop writes to its eventfd here. */
typedef void devbuf_notify_fn(void *user, devbuf_status outcome);

/** Runs `fn` exactly once when the request is over, unless this call fails. It never blocks. `fn` never runs inside
 * this call, but may run before it returns. The condition is held until then; the environment is not, and its end
 * delivers CANCELLED. Fails with CANCELLED while this `fn` and `user` are being cancelled. */
DEVBUF_API devbuf_status devbuf_request_notify(devbuf_env *env, devbuf_request request, devbuf_notify_fn *fn,
                                               void *user);

/** Delivers CANCELLED to each notification of this `fn` and `user` that has not started, and waits until they and any
 * that is running on another thread have returned; `user` can then be freed. Hold no lock that a notification's
 * callback takes. Called from such a callback, it runs the cancelled ones before it returns. */
DEVBUF_API void devbuf_notify_cancel(devbuf_env *env, devbuf_notify_fn *fn, void *user);

DEVBUF_END_DECLS
#endif
