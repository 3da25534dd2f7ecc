#include "libs/weights/files.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const sample tensors[] = {
        {.name = "\\u00e9", .dtype = "F4", .ggml_type = 0, .rank = 2, .shape = {2, 3}, .bytes = 3},
        {.name = "s", .dtype = "F32", .ggml_type = 0, .rank = 0, .shape = {0}, .bytes = 4},
        {.name = "e", .dtype = "I8", .ggml_type = 0, .rank = 1, .shape = {0}, .bytes = 0}};
    write_safetensors("whole", tensors, 3);
    write_text("index", "{\"metadata\":{\"total_size\":3},\"weight_map\":{\"a\":\"shard\"}}");

    FILE *file = begin_file("header");
    fputs("{\"__metadata__\":{\"k\":\"v\"},\"a\":{\"dtype\":\"F16\",\"shape\":[1,2],\"data_offsets\":[0,4]},"
          "\"b\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[4,5]}}",
          file);
    put_zeros(file, 5);
    end_file(file);
    return 0;
}
