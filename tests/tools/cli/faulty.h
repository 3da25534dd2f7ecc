/* A plugin with one deliberate fault, named by $DEVBUF_TEST_FAULT. It installs "faulty", which has the six
 * callbacks, and "groups", which has every optional group too. */
#ifndef TESTS_CLI_FAULTY_H
#define TESTS_CLI_FAULTY_H

#include <devbuf/backend.h>

typedef struct object {
    unsigned char *bytes;
    unsigned char *host; /* set for host memory only */
    uint64_t size;
    bool is_mapped, is_borrowed;
} object;

bool has_fault(const char *name);
void add_groups(devbuf_callbacks *callbacks);

#endif
