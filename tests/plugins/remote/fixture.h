/* What the cmocka tests of the remote device share. A test's state is the transport that it runs over. */
#ifndef TESTS_REMOTE_FIXTURE_H
#define TESTS_REMOTE_FIXTURE_H

#include "served.h"
#include "support/support.h"

/* clang-format off */
#define OVER(transport_, suffix, test) \
    {.name = #test suffix, .test_func = (test), .initial_state = (void *)(intptr_t)(transport_)}
/* clang-format on */
#define OVER_BOTH(test) OVER(OVER_TLS, " (TLS)", test), OVER(OVER_UNIX, " (Unix)", test)

/* A server, and one client of its first device. */
typedef struct fixture {
    served server;
    devbuf_env *env;
    devbuf_device *device;
} fixture;

transport transport_of(void **state);

/* `options` are the client's, as for spec_of. */
fixture fixture_start(transport over, const char *const *arguments, const char *options);

/* Unless the test has ended the server, it must leave cleanly on SIGTERM; a sanitizer's report in it fails this. */
void fixture_stop(fixture *self);

devbuf_device *open_at(devbuf_env *env, endpoint at, const char *device, const char *options);
devbuf_buffer *make_blank_buffer(devbuf_device *device, uint64_t size);

/* For what a server does in its own time, such as freeing the memory of a client that was killed. */
void assert_allocates_soon(devbuf_device *device, uint64_t size);

#endif
