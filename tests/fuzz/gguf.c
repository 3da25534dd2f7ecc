#include "weights_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The input stands for the file from its fifth byte on, so that every one reaches the GGUF reader. */
    if (size >= 4)
        fuzz_weights_file("GGUF", 4, data + 4, size - 4);
    return 0;
}
