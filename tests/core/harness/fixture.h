/* Gives each test a new environment and device, and releases what the test made. After every test, the environment
 * must have ended and the core must have kept its promises to each mock. The program's argument filters by name. */
#ifndef TESTS_CORE_FIXTURE_H
#define TESTS_CORE_FIXTURE_H

#include "mock.h"
#include "support/support.h"

#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MILLISECOND UINT64_C(1000000)
#define STAGING_LIMIT (64 * MIB) /* for each device */

/* Defines a test, and adds it to the program. */
#define TEST(name)                                                                                                     \
    static void name(void **state);                                                                                    \
    __attribute__((constructor)) static void add_##name(void)                                                          \
    {                                                                                                                  \
        add_test(#name, name);                                                                                         \
    }                                                                                                                  \
    static void name(void **state __attribute__((unused)))

void add_test(const char *name, CMUnitTestFunction function);

/* The environment has the built plugins, "six", "mock", and "mock-serial", which has neither flag of a backend.
 * The device is the one under test. */
extern struct fixture {
    devbuf_env *env;
    devbuf_device *device;
} the;

typedef enum kept_kind {
    KEPT_QUEUE,
    KEPT_BUFFER,
    KEPT_POOL,
    KEPT_CONDITION,
    KEPT_DEVICE,
    KEPT_ENV,
    KEPT_MEMORY
} kept_kind;

/* Hands a reference to the fixture, and returns it. release_now gives it up early. */
void *keep(kept_kind kind, void *thing);
void release_now(void *thing);
void release_all_but_memory(void);
int keep_descriptor(int fd);

/* Replaces the environment and the device with ones that write a profile, and gives its path. They have no mocks. */
const char *start_profiling(void);

/* The seed of the random tests: DEVBUF_TEST_SEED, or 1. */
uint64_t first_seed(void);

/* What these make is kept. */
devbuf_env *an_empty_env(void);
devbuf_device *a_device(const char *spec);
devbuf_queue *a_queue(devbuf_device *device);
devbuf_condition *a_condition(void);
devbuf_pool *a_pool(devbuf_device *device);
devbuf_buffer *a_buffer(devbuf_device *device, uint64_t size, uint64_t seed);
devbuf_buffer *a_blank_buffer(devbuf_device *device, uint64_t size);
devbuf_buffer *a_host_buffer(devbuf_device *device, uint64_t size, uint64_t seed);
devbuf_buffer *a_registration(devbuf_device *device, void *memory, uint64_t size, uint32_t flags);
devbuf_buffer *a_view(devbuf_buffer *buffer, uint64_t offset, uint64_t size);
devbuf_buffer *a_file_buffer(devbuf_device *device, int fd, uint64_t offset, uint64_t size, uint32_t flags);
unsigned char *some_bytes(uint64_t size, uint64_t seed); /* aligned to a page */
const char *some_text(const char *format, ...) DEVBUF_PRINTF(1, 2);

/* A mock to adjust. Its first device installs it. */
mock *a_mock(void);
devbuf_device *a_device_of(mock *m, const char *address_and_options);

/* A folder that is removed after the test, and a file in it. */
const char *the_folder(void);
const char *a_file(const char *name, const void *bytes, uint64_t size);
int a_descriptor(const char *file, int flags);
void evict_file(int fd); /* from the page cache, if the file system has a disk */

/* Holds the queue until the returned condition is signalled. */
devbuf_condition *stall(devbuf_queue *queue);
void unstall(devbuf_condition *go);

devbuf_request mark_of(devbuf_queue *queue);
bool is_done(devbuf_request request);
bool can(devbuf_device *device, uint64_t ability);
uint64_t staging_of(devbuf_buffer *buffer); /* the staging bytes of its device */
devbuf_native native_of(const devbuf_buffer *buffer);

/* A devbuf_release_fn that signals the condition which is its `user`. */
void signal_on_release(void *condition);

void assert_buffer_is_all(devbuf_buffer *buffer, unsigned char value);

#define assert_finishes(queue) assert_ok(devbuf_queue_finish(queue, PATIENCE_NS))
#define assert_completes(request) assert_ok(devbuf_request_wait(request, PATIENCE_NS))
#define assert_error_has(text) assert_fails(DEVBUF_OK, DEVBUF_OK, text)

#endif
