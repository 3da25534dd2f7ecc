/* Host memory that has a descriptor: a memfd whose size is sealed. The kernel counts its descriptors and mappings, and
 * frees it with the last one. */
#ifndef CORE_BASE_MEMFD_H
#define CORE_BASE_MEMFD_H

#include <devbuf/status.h>

/* Makes `size` zeroed bytes. `name` shows in /proc. */
devbuf_status dvb_memfd_create(const char *name, uint64_t size, int *fd, uint64_t *inode);

/* FORMAT unless the descriptor is the memfd with this inode number and size, and nobody can change that size. */
devbuf_status dvb_memfd_check(int fd, uint64_t size, uint64_t inode);

/* Maps all of it at a multiple of `alignment`, a power of two. The size is not 0. On Linux, a private mapping still
 * shows what others write, until it is written to itself. */
devbuf_status dvb_memfd_map(int fd, uint64_t size, uint64_t alignment, bool is_read_only, bool is_private,
                            uint8_t **out);
void dvb_memfd_unmap(uint8_t *bytes, uint64_t size);

/* Backs a new, writable mapping with huge pages, as far as the kernel has them. */
void dvb_memfd_use_huge_pages(uint8_t *bytes, uint64_t size);

/* A close-on-exec duplicate of any descriptor. */
devbuf_status dvb_descriptor_duplicate(int fd, int *out);

/* The same for a memfd, but one that allows no writable mapping and no holes, if /proc is there to open it with. */
devbuf_status dvb_memfd_duplicate_read_only(int fd, int *out);

/* Fails with "cannot ACTION: " and the meaning of errno, which a call that makes or uses a descriptor has set. */
devbuf_status dvb_descriptor_fail(const char *action);

#endif
