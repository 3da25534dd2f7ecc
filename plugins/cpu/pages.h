/* Anonymous mappings. A process may have only vm.max_map_count of them, 65,530 by default, and once they are used up it
 * cannot even start a thread. So small buffers share mappings (slab.h), and a range takes few of them (range.h). */
#ifndef PLUGINS_CPU_PAGES_H
#define PLUGINS_CPU_PAGES_H

#include <stdbool.h>
#include <stdint.h>

enum { CPU_PAGE_SIZE = 64 << 10, CPU_HUGE_PAGE_SIZE = 2 << 20 };

/* Maps memory that may be read and written. NULL if there is none. */
uint8_t *cpu_pages_map(uint64_t size);

/* The same, in huge pages if the kernel has them: page faults take most of the time of a first write. */
uint8_t *cpu_pages_map_huge(uint64_t size);

/* Maps addresses that may not be used yet, and are not charged to the system's commit limit. */
uint8_t *cpu_pages_reserve(uint64_t size);

void cpu_pages_unmap(uint8_t *bytes, uint64_t size);

/* Keeps a whole mapping from being swapped out. False if that would pass the process's limit. */
bool cpu_pages_lock(uint8_t *bytes, uint64_t size);

#endif
