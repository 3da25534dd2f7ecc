#include "libs/weights/files.h"

#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) != 0)
        return 1;
    const sample tensors[] = {
        {"\\u00e9", "F4", 0, 2, {2, 3}, 3}, {"s", "F32", 0, 0, {0}, 4}, {"e", "I8", 0, 1, {0}, 0}};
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
