#ifndef TESTS_FUZZ_WEIGHTS_INPUT_H
#define TESTS_FUZZ_WEIGHTS_INPUT_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Opens a file of `prefix` followed by `data`, in a folder whose only other file is "shard", with the tensor "a".
 * Aborts unless it is refused with a message, or every tensor can be found and loads the bytes at its offset. */
void fuzz_weights_file(const void *prefix, size_t prefix_size, const uint8_t *data, size_t size);

#endif
