#include "pages.h"

#include "support/math.h"

#include <sys/mman.h>

static uint8_t *map(uint64_t size, int protection, int flags)
{
    void *bytes = mmap(NULL, dvb_round_up(size, CPU_PAGE_SIZE), protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* Huge pages need aligned addresses, so this maps more than it needs and unmaps both ends. */
static uint8_t *map_huge(uint64_t size, int protection, int flags)
{
    uint8_t *padded = size <= SIZE_MAX / 2 ? map(size + CPU_HUGE_PAGE_SIZE, protection, flags) : NULL;
    if (!padded)
        return NULL;
    size = dvb_round_up(size, CPU_PAGE_SIZE);
    const uint64_t head = -(uintptr_t)padded % CPU_HUGE_PAGE_SIZE;
    munmap(padded, head);
    munmap(padded + head + size, CPU_HUGE_PAGE_SIZE - head);
    madvise(padded + head, size, MADV_HUGEPAGE);
    return padded + head;
}

uint8_t *cpu_pages_map(uint64_t size)
{
    return map(size, PROT_READ | PROT_WRITE, 0);
}

uint8_t *cpu_pages_map_huge(uint64_t size)
{
    return map_huge(size, PROT_READ | PROT_WRITE, 0);
}

uint8_t *cpu_pages_reserve(uint64_t size)
{
    return map_huge(size, PROT_NONE, MAP_NORESERVE);
}

void cpu_pages_unmap(uint8_t *bytes, uint64_t size)
{
    munmap(bytes, dvb_round_up(size, CPU_PAGE_SIZE));
}

bool cpu_pages_lock(uint8_t *bytes, uint64_t size)
{
    return mlock2(bytes, size, MLOCK_ONFAULT) == 0;
}
