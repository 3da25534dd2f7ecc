/* Writes, for each device of the fuzzer, a session that makes every kind of request. */
#include "remote/wire.h"

#include <stdio.h>
#include <string.h>

/* The handles that the fuzzer's server gives first. */
#define FIRST (UINT64_C(1) << 32)
#define SECOND (FIRST + 1)

static void put(FILE *file, const wire_frame *frame, const char *data)
{
    unsigned char head[WIRE_MOST_HEAD_SIZE];
    fwrite(head, 1, wire_encode(head, frame), file);
    fwrite(data, 1, frame->data_size, file);
}

static bool write_seed(const char *folder, const char *device)
{
    static const wire_frame requests[] = {
        {0, WIRE_ALLOC, ALLOC_FIELDS, 0, {64}},
        {0, WIRE_ALLOC, ALLOC_FIELDS, 0, {20000}},
        {8, WIRE_WRITE, WRITE_FIELDS, 0, {FIRST, 56}},
        {4, WIRE_FILL, FILL_FIELDS, 0, {SECOND, 3, 400}},
        {0, WIRE_READ, READ_FIELDS, 0, {SECOND, 0, 20000}},
        {0, WIRE_COPY, COPY_FIELDS, 0, {FIRST, 0, SECOND, 9, 4, 8, 8, 100}},
        {0, WIRE_COPY_FROM_PEER, COPY_PEER_FIELDS, 0, {FIRST, 0, FIRST, 32, 32, 1, 32, 32}},
        {0, WIRE_COPY_TO_PEER, COPY_PEER_FIELDS, 0, {SECOND, 0, SECOND, 2, 2, 5, 4, 4}},
        {0, WIRE_FREE, FREE_FIELDS, 0, {FIRST}},
        {0, WIRE_ALLOC, ALLOC_FIELDS, 0, {0}},
    };
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, device);
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    unsigned char start[1 + WIRE_PREFACE_SIZE] = {0};
    wire_encode_preface(start + 1, WIRE_VERSION);
    fwrite(start, 1, sizeof start, file);
    put(file, &(wire_frame){(uint32_t)strlen(device), WIRE_OPEN, OPEN_FIELDS, 0, {2000}}, device);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        put(file, &requests[i], "8 bytes.");
    return fclose(file) == 0;
}

int main(int argc, char **argv)
{
    return argc == 2 && write_seed(argv[1], "cpu:0") && write_seed(argv[1], "cpu:1") ? 0 : 1;
}
