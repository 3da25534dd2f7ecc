#include "region.h"

#include "deferred.h"
#include "error.h"
#include "support/list.h"

struct dvp_region {
    size_t refs;
    size_t unmapping_calls;
    uint64_t page_size;
    dvb_list accesses;
};

struct dvp_access {
    dvb_link link;
    dvp_region *region;
    uint64_t start, end;
};

static uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

dvp_region *dvp_region_create(uint64_t page_size)
{
    dvp_region *region = malloc(sizeof *region);
    if (!region) {
        PyErr_NoMemory();
        return NULL;
    }
    *region = (dvp_region){.refs = 1, .page_size = page_size};
    return region;
}

dvp_region *dvp_region_retain(dvp_region *region)
{
    if (region)
        region->refs++;
    return region;
}

void dvp_region_release(dvp_region *region)
{
    if (region && --region->refs == 0)
        free(region);
}

dvp_access *dvp_access_begin(dvp_region *region, uint64_t offset, uint64_t size)
{
    if (region->unmapping_calls) {
        dvp_raise(devbuf_fail(DEVBUF_ERR_UNAVAILABLE, "the buffer's pool is going to sleep"));
        return NULL;
    }
    dvp_access *access = malloc(sizeof *access);
    if (!access) {
        PyErr_NoMemory();
        return NULL;
    }
    *access = (dvp_access){.region = dvp_region_retain(region), .start = offset, .end = saturating_add(offset, size)};
    dvb_list_append(&region->accesses, &access->link);
    return access;
}

void dvp_access_end(dvp_access *access)
{
    if (!access)
        return;
    dvb_list_remove(&access->region->accesses, &access->link);
    dvp_region_release(access->region);
    free(access);
}

/* devbuf refuses to read a byte that has no memory, so reading one byte of each page tells. */
static devbuf_status read_each_page(devbuf_buffer *buffer, uint64_t page_size)
{
    const uint64_t size = devbuf_buffer_size(buffer);
    char byte;
    devbuf_status status = size ? devbuf_buffer_read(&byte, buffer, size - 1, 1) : DEVBUF_OK;
    for (uint64_t offset = 0; page_size && offset < size && status == DEVBUF_OK; offset += page_size)
        status = devbuf_buffer_read(&byte, buffer, offset, 1);
    return status;
}

int dvp_region_check_mapped(const dvp_region *region, devbuf_buffer *buffer)
{
    const devbuf_status status = DVP_WITHOUT_GIL(read_each_page(buffer, region->page_size));
    if (status == DEVBUF_OK)
        return 0;
    dvp_raise(status);
    return -1;
}

int dvp_region_check_unused(const dvp_region *region, uint64_t offset, uint64_t size)
{
    dvp_deferred_run();
    const uint64_t page_size = region->page_size ? region->page_size : 1;
    const uint64_t start = dvb_round_down(saturating_add(offset, page_size - 1), page_size);
    const uint64_t end = saturating_add(offset, size);
    DVB_LIST_FOR_EACH(access, &region->accesses, dvp_access, link) {
        if (start < end && access->start < access->end && access->start < end && start < access->end) {
            PyErr_SetString(PyExc_BufferError,
                            "the memory is in use by an array, a memoryview or another thread's call; "
                            "drop that first, or pass force=True if nothing will touch it");
            return -1;
        }
    }
    return 0;
}

void dvp_region_begin_unmap(dvp_region *region)
{
    region->unmapping_calls++;
}

void dvp_region_end_unmap(dvp_region *region)
{
    region->unmapping_calls--;
}
