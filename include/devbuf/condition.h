/* A condition is a counter that only rises: a timeline semaphore, not a condition variable. It is the one way in which
 * devbuf says "finished". */
#ifndef DEVBUF_CONDITION_H
#define DEVBUF_CONDITION_H

#include <devbuf/status.h>

DEVBUF_BEGIN_DECLS

/* A point in time: a condition reaching a value. Every queue has a condition that only it advances, and a request
 * for its work borrows it; retain the condition to keep the request past the queue. A zeroed request is done. */
typedef struct devbuf_request {
    devbuf_condition *condition;
    uint64_t value;
} devbuf_request;

DEVBUF_API devbuf_status devbuf_condition_create(devbuf_env *env, uint64_t initial, devbuf_condition **out);
DEVBUF_API devbuf_condition *devbuf_condition_retain(devbuf_condition *condition);
DEVBUF_API void devbuf_condition_release(devbuf_condition *condition);

DEVBUF_API uint64_t devbuf_condition_value(devbuf_condition *condition);

/* Met when the counter is >= value; what was written before the signal is then visible. A failed condition keeps
 * its count, and gives its failure only for what is not met. */
DEVBUF_API devbuf_status devbuf_condition_test(devbuf_condition *condition, uint64_t value, bool *met);

/* Spins briefly where that has paid before, then sleeps. Gives DEVBUF_ERR_TIMEOUT if the time runs out. */
DEVBUF_API devbuf_status devbuf_condition_wait(devbuf_condition *condition, uint64_t value, uint64_t timeout_ns);

/* Adds to the counter, or sets it. Going backwards or past UINT64_MAX is INVALID, as is either call on a queue's
 * condition. A failed condition gives its failure. */
DEVBUF_API devbuf_status devbuf_condition_signal(devbuf_condition *condition, uint64_t delta);
DEVBUF_API devbuf_status devbuf_condition_set(devbuf_condition *condition, uint64_t value);

/* Wakes every waiter, now and later, with `why`; OK and TIMEOUT become CANCELLED. The first failure stays. Has no
 * effect on a queue's condition. The second form also gives the waiters `detail` as their last error. */
DEVBUF_API void devbuf_condition_fail(devbuf_condition *condition, devbuf_status why);
DEVBUF_API void devbuf_condition_fail_with(devbuf_condition *condition, devbuf_status why, const char *detail);

DEVBUF_API devbuf_status devbuf_request_test(devbuf_request request, bool *done);
DEVBUF_API devbuf_status devbuf_request_wait(devbuf_request request, uint64_t timeout_ns);

/* Told that a request is over: `outcome` is OK, or the failure, whose text is then the last error. It runs on the
 * environment's notification thread, which holds no lock and which no allocation waits for. It may enqueue and
 * release, but must not block or release a queue's last handle. An event loop writes to its eventfd here. */
typedef void devbuf_notify_fn(void *user, devbuf_status outcome);

/* Runs `fn` exactly once when the request is over, unless this call fails. It never blocks. `fn` never runs inside this
 * call, but may run before it returns. The condition is held until then; the environment is not, and its end
 * delivers CANCELLED. Fails with CANCELLED while this `fn` and `user` are being cancelled. */
DEVBUF_API devbuf_status devbuf_request_notify(devbuf_env *env, devbuf_request request, devbuf_notify_fn *fn,
                                               void *user);

/* Delivers CANCELLED to each notification of this `fn` and `user` that has not started, and waits until they and any
 * that is running on another thread have returned; `user` can then be freed. Hold no lock that a notification's
 * callback takes. Called from such a callback, it runs the cancelled ones before it returns. */
DEVBUF_API void devbuf_notify_cancel(devbuf_env *env, devbuf_notify_fn *fn, void *user);

DEVBUF_END_DECLS
#endif
