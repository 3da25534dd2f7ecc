#include "weights_input.h"

#include <endian.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* As it is, the input is a whole file or an index. */
    fuzz_weights_file("", 0, data, size);

    /* It is also a header up to its first NUL, and then data, so that edits to the JSON keep the length right. */
    const uint8_t *nul = memchr(data, 0, size);
    uint64_t length = htole64(nul ? (uint64_t)(nul - data) : size);
    fuzz_weights_file(&length, sizeof length, data, size);
    return 0;
}
