#include "libs/weights/files.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const sample tensors[] = {{"q", "Q4_0", 2, 2, {2, 32}, 36}, {"s", "F32", 0, 0, {0}, 4}, {"e", "I8", 24, 1, {0}, 0}};
    write_gguf("plain", tensors, 3, (gguf_form){0});
    write_gguf("aligned", tensors, 2, (gguf_form){2, 8, true});
    write_gguf("part", tensors, 1, (gguf_form){.part = 1, 2, 3});
    end_file(begin_gguf("bare", 3, 0, 0));
    return 0;
}
