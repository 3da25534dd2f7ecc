/* The CRC-32 of zlib, gzip and PNG. */
#ifndef TOOLS_CLI_CRC32_H
#define TOOLS_CLI_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Extends `crc`, the checksum of the bytes so far, by `size` more. The checksum of no bytes is 0. */
uint32_t cli_crc32(uint32_t crc, const void *bytes, size_t size);

#endif
