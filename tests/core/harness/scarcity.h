/* Stands between the core and the C library, through the linker's --wrap, to refuse one request and to count leaks. */
#ifndef TESTS_CORE_SCARCITY_H
#define TESTS_CORE_SCARCITY_H

#include <stdbool.h>
#include <stdint.h>

/* Refuses the nth allocation, mapping or thread start from now, and starts to track what is handed out. */
void scarcity_begin(uint64_t nth);

/* Blocks and mappings that were handed out since then and not given back, and threads that still run. */
uint64_t scarcity_outstanding(void);

/* Tells whether the nth request came. */
bool scarcity_end(void);

#endif
