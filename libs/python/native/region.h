/* Memory that can be unmapped while its buffers live: a reserved buffer, or a pool.
 *
 * In C, the caller promises not to decommit or sleep under a blocking call or a host pointer. Python must not crash, so
 * a region lists those accesses, and refuses to unmap under them. The GIL guards all of it. */
#ifndef LIBS_PYTHON_REGION_H
#define LIBS_PYTHON_REGION_H

#include <Python.h>
#include <devbuf/buffer.h>

typedef struct dvp_region dvp_region;
typedef struct dvp_access dvp_access;

/* `page_size` is 0 for a pool, whose blocks are all mapped or all unmapped. */
dvp_region *dvp_region_create(uint64_t page_size);

/* Both accept NULL. */
dvp_region *dvp_region_retain(dvp_region *region);
void dvp_region_release(dvp_region *region);

/* Records an access to some bytes of the region. It raises while they may be going away. */
dvp_access *dvp_access_begin(dvp_region *region, uint64_t offset, uint64_t size);
void dvp_access_end(dvp_access *access);

/* Raises unless all of `buffer`, which lies in the region, has memory now. */
int dvp_region_check_mapped(const dvp_region *region, devbuf_buffer *buffer);

/* Raises BufferError if unmapping the whole pages of this range would break an access. */
int dvp_region_check_unused(const dvp_region *region, uint64_t offset, uint64_t size);

/* New accesses are refused between these two, so that the unmapping can run without the GIL. */
void dvp_region_begin_unmap(dvp_region *region);
void dvp_region_end_unmap(dvp_region *region);

#endif
