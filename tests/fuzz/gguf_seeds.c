#include "libs/weights/files.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const sample tensors[] = {{.name = "q", .dtype = "Q4_0", .ggml_type = 2, .rank = 2, .shape = {2, 32}, .bytes = 36},
                              {.name = "s", .dtype = "F32", .ggml_type = 0, .rank = 0, .shape = {0}, .bytes = 4},
                              {.name = "e", .dtype = "I8", .ggml_type = 24, .rank = 1, .shape = {0}, .bytes = 0}};
    write_gguf("plain", tensors, 3, (gguf_form){0});
    write_gguf("aligned", tensors, 2, (gguf_form){.version = 2, .alignment = 8, .unpadded_end = true});
    write_gguf("part", tensors, 1, (gguf_form){.part = 1, 2, 3});
    end_file(begin_gguf("bare", 3, 0, 0));
    return 0;
}
