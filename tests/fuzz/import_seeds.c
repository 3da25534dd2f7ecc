#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const char *const names[] = {"memory", "device", "condition"};
    for (uint8_t kind = 1; kind <= 3; kind++) {
        /* 1088 bytes of memory, of which the buffer has 9 from offset 1. */
        const uint8_t input[124 + 1088] = {'D', 'V', 'B', 'S', 1, 0, kind, [24] = 0x40, 4, [32] = 1, [40] = 9};
        FILE *file = fopen(names[kind - 1], "wb");
        if (!file || fwrite(input, sizeof input, 1, file) != 1 || fclose(file) != 0)
            return 1;
    }
    return 0;
}
