/* What this process holds, and what the machine could still give it. A figure that cannot be read is 0. */
#ifndef TOOLS_CONFORMANCE_USAGE_H
#define TOOLS_CONFORMANCE_USAGE_H

#include <stdint.h>

uint64_t usage_heap_bytes(void);
uint64_t usage_address_space(void);
uint64_t usage_open_files(void);
uint64_t usage_spare_memory(void);

#endif
