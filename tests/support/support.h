/* What every cmocka test shares. These helpers fail the test themselves, so use them on its own thread only. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include "proc.h"
#include "random.h"

#include <devbuf/devbuf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

/* Long enough for a loaded machine, so that a hang fails its test instead of the whole run. */
#define PATIENCE_NS UINT64_C(30000000000)

#define assert_ok(call) check_status((call), DEVBUF_OK, "", #call, __FILE__, __LINE__)
/* The call must give `status`, with `text` somewhere in the last error. */
#define assert_fails(call, status, text) check_status((call), status, text, #call, __FILE__, __LINE__)

void check_status(devbuf_status got, devbuf_status expected, const char *text, const char *call, const char *file,
                  int line);

/* An environment with the built plugins and the backend "six". */
devbuf_env *make_env(void);
devbuf_device *open_device(devbuf_env *env, const char *spec);

/* The spec in DEVBUF_TEST_DEVICE, for programs that run once for each backend; "cpu" if it is not set. */
const char *device_under_test(void);

devbuf_device_info info_of(devbuf_device *device);
devbuf_device_counters counters_of(devbuf_device *device);
devbuf_queue *make_queue(devbuf_device *device);
devbuf_condition *make_condition(devbuf_env *env);

/* random_fill's bytes, in memory to free or in a new buffer. */
unsigned char *make_bytes(uint64_t size, uint64_t seed);
devbuf_buffer *make_buffer(devbuf_device *device, uint64_t size, uint64_t seed);

/* Reads the buffer back and compares. The second form compares all of it with random_fill's bytes. */
void assert_buffer_equals(devbuf_buffer *buffer, uint64_t offset, const void *expected, uint64_t size);
void assert_buffer_has_seed(devbuf_buffer *buffer, uint64_t seed);

#endif
