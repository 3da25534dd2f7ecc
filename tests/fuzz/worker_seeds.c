#include "libs/weights/files.h"
#include "server/catalog_writer.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const sample tensors[] = {{.name = "q", .dtype = "Q4_0", .ggml_type = 2, .rank = 2, .shape = {2, 32}, .bytes = 36},
                              {.name = "s", .dtype = "F32", .bytes = 4}};
    const server_tensor_place places[] = {{.block = 0, .offset = 256}, {.block = 1}};
    write_safetensors("model", tensors + 1, 1);
    for (int i = 0; i < 2; i++) {
        devbuf_weights *weights = NULL;
        devbuf_shared catalog;
        if (devbuf_weights_open("model", &weights) || server_catalog_write(weights, places, 2, &catalog))
            return 1;
        FILE *seed = begin_file(i == 0 ? "safetensors" : "gguf");
        fwrite("DVB-HOLD\1\0\0\0\0\0\0\0", 1, 16, seed);
        fwrite(catalog.description + 8, 1, 12, seed);
        char byte = 0;
        for (off_t at = 0; pread(catalog.fd, &byte, 1, at) == 1; at++)
            fputc(byte, seed);
        end_file(seed);
        devbuf_weights_release(weights);
        write_gguf("model", tensors, 2, (gguf_form){0});
    }
    return unlink("model") != 0;
}
