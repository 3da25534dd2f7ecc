/* Device allocations, pinned and managed memory, and what an address means. */
#ifndef TESTS_FAKE_CUDA_MEMORY_H
#define TESTS_FAKE_CUDA_MEMORY_H

#include "control.h"

#pragma GCC visibility push(hidden)

/* One side of a copy or fill, as a pointer that the simulator can use. */
typedef struct place {
    unsigned char *bytes;
    bool pageable, read_only;
    bool is_device; /* it was named by an address that only the device knows */
} place;

typedef enum region_kind { DEVICE_MEMORY, RESERVATION, HOST_ALLOCATION, HOST_REGISTRATION, MANAGED_MEMORY } region_kind;

typedef struct region {
    unsigned char *bytes;
    size_t size;
    region_kind kind;
    CUcontext context; /* NULL for a reservation */
    unsigned long long id;
    bool read_only;
    bool own_address;   /* the device's address for it is not the host's */
    struct page *pages; /* of a reservation */
} region;

/* Of each device: the bytes of its allocations, and those that the driver's own objects take. */
extern uint64_t used_bytes[MAX_DEVICES], overhead_bytes[MAX_DEVICES];

uint64_t free_bytes(CUdevice device);

/* Accounts for a new event, stream or mapping, or fails with OUT_OF_MEMORY. */
CUresult charge(CUdevice device, uint64_t bytes, uint64_t ns);

region *region_add(region description);
void region_remove(region *found);
region *region_at_address(CUdeviceptr address);
CUdeviceptr address_of(const unsigned char *bytes);
unsigned char *bytes_of(CUdeviceptr address);
unsigned char *map_bytes(size_t size);
void poison(unsigned char *bytes, size_t size);

/* Each checks that the bytes exist and, for device memory, that the context `user` may reach them. */
CUresult resolve_device(CUdeviceptr address, size_t size, CUcontext user, place *out);
CUresult resolve_host(const void *pointer, size_t size, place *out);
CUresult resolve_unified(CUdeviceptr address, size_t size, CUcontext user, place *out);

/* Returns how many there were. */
unsigned free_regions_of(CUcontext context);

#pragma GCC visibility pop
#endif
