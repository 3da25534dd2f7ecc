/* Writes, for each device of the fuzzer, a session that makes every kind of request. */
#include "remote/wire.h"

#include <stdio.h>
#include <string.h>

/* The handles that the fuzzer's server gives first. */
#define FIRST (UINT64_C(1) << 32)
#define SECOND (FIRST + 1)

static void put(FILE *file, const remote_frame *frame, const char *data)
{
    unsigned char head[WIRE_MAX_HEAD_SIZE];
    fwrite(head, 1, remote_frame_encode(head, frame), file);
    fwrite(data, 1, frame->data_size, file);
}

static bool write_seed(const char *folder, const char *device)
{
    static const remote_frame requests[] = {
        {.kind = WIRE_ALLOC, .field_count = ALLOC_FIELDS, .fields = {64}},
        {.kind = WIRE_ALLOC, .field_count = ALLOC_FIELDS, .fields = {20000}},
        {.kind = WIRE_WRITE, .data_size = 8, .field_count = WRITE_FIELDS, .fields = {FIRST, 56}},
        {.kind = WIRE_FILL, .data_size = 4, .field_count = FILL_FIELDS, .fields = {SECOND, 3, 400}},
        {.kind = WIRE_READ, .field_count = READ_FIELDS, .fields = {SECOND, 0, 20000}},
        {.kind = WIRE_COPY, .field_count = COPY_FIELDS, .fields = {FIRST, 0, SECOND, 9, 4, 8, 8, 100}},
        {.kind = WIRE_COPY_FROM_PEER, .field_count = COPY_PEER_FIELDS, .fields = {FIRST, 0, FIRST, 32, 32, 1, 32, 32}},
        {.kind = WIRE_COPY_TO_PEER, .field_count = COPY_PEER_FIELDS, .fields = {SECOND, 0, SECOND, 2, 2, 5, 4, 4}},
        {.kind = WIRE_FREE, .field_count = FREE_FIELDS, .fields = {FIRST}},
        {.kind = WIRE_ALLOC, .field_count = ALLOC_FIELDS, .fields = {0}},
    };
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, device);
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    unsigned char start[1 + WIRE_PREFACE_SIZE] = {0};
    remote_preface_encode(start + 1, WIRE_VERSION);
    fwrite(start, 1, sizeof start, file);
    put(file,
        &(remote_frame){
            .kind = WIRE_OPEN, .data_size = (uint32_t)strlen(device), .field_count = OPEN_FIELDS, .fields = {2000}},
        device);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        put(file, &requests[i], "8 bytes.");
    return fclose(file) == 0;
}

int main(int argc, char **argv)
{
    return argc == 2 && write_seed(argv[1], "cpu:0") && write_seed(argv[1], "cpu:1") ? 0 : 1;
}
