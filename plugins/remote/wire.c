#include "wire.h"

#include "support/math.h"

#include <endian.h>
#include <string.h>

static const unsigned char magic[8] = {'d', 'e', 'v', 'b', 'u', 'f', '\r', '\n'};

static void store(unsigned char *out, uint64_t value)
{
    value = htole64(value);
    memcpy(out, &value, sizeof value);
}

static uint64_t load(const unsigned char *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return le64toh(value);
}

void remote_preface_encode(unsigned char out[WIRE_PREFACE_SIZE], uint32_t version)
{
    version = htole32(version);
    memcpy(out, magic, sizeof magic);
    memcpy(out + sizeof magic, &version, sizeof version);
}

bool remote_preface_decode(const unsigned char bytes[WIRE_PREFACE_SIZE], uint32_t *version)
{
    memcpy(version, bytes + sizeof magic, sizeof *version);
    *version = le32toh(*version);
    return memcmp(bytes, magic, sizeof magic) == 0;
}

size_t remote_frame_encode(unsigned char *out, const remote_frame *frame)
{
    store(out, frame->data_size | (uint64_t)frame->kind << 32 | (uint64_t)frame->field_count << 40 |
                   (uint64_t)frame->status << 48);
    for (size_t i = 0; i < frame->field_count; i++)
        store(out + WIRE_HEADER_SIZE + 8 * i, frame->fields[i]);
    return WIRE_HEADER_SIZE + 8 * (size_t)frame->field_count;
}

size_t remote_frame_decode(const unsigned char *bytes, size_t size, remote_frame *out)
{
    if (size < WIRE_HEADER_SIZE)
        return 0;
    uint64_t header = load(bytes);
    size_t field_count = (uint8_t)(header >> 40), head_size = WIRE_HEADER_SIZE + 8 * field_count;
    if (size < head_size)
        return 0;
    out->data_size = (uint32_t)header;
    out->kind = (uint8_t)(header >> 32);
    out->field_count = (uint8_t)dvb_min(field_count, WIRE_MAX_FIELDS);
    out->status = (uint16_t)(header >> 48);
    for (size_t i = 0; i < out->field_count; i++)
        out->fields[i] = load(bytes + WIRE_HEADER_SIZE + 8 * i);
    return head_size;
}
