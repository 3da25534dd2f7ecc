/* What the tests of weight files share. */
#ifndef TESTS_WEIGHTS_CHECKS_H
#define TESTS_WEIGHTS_CHECKS_H

#include "files.h"
#include "support/support.h"

#include <devbuf/weights.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A test that runs in an empty folder of its own. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
int enter_scratch(void **state);
int leave_scratch(void **state);

#define assert_refused(path, status, text) check_status(try_open(path), status, text, path, __FILE__, __LINE__)
devbuf_status try_open(const char *path);

devbuf_weights *open_weights(const char *path);
devbuf_device *open_test_device(void);
devbuf_tensor_info tensor_of(devbuf_weights *weights, size_t index);
void release_all(devbuf_buffer **buffers, size_t count);

/* The model must list these tensors, in this order, and load their bytes onto the device under test. */
void assert_model_holds(const char *path, const sample *tensors, size_t count);

/* Cuts the file shorter a byte at a time; each length must be refused as truncated. */
void assert_every_cut_is_truncated(const char *path);

int count_open_files(void);

/* Makes the file old, so that the next write changes its time however coarse the file system's clock is. */
void backdate(const char *path);

#endif
