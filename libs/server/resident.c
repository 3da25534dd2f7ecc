#include "resident.h"

#include "catalog_writer.h"
#include "support/math.h"

#include <stdlib.h>
#include <unistd.h>

/* As devbuf_weights_load gives. */
enum { MIN_ALIGNMENT = 256 };

typedef struct layout {
    server_tensor_place *places;
    devbuf_buffer **views;
    uint32_t block_count;
    uint64_t block_sizes[DVB_HOLD_MAX_BLOCKS];
} layout;

static uint64_t bytes_of(const devbuf_weights *weights, size_t index)
{
    devbuf_tensor_info tensor = {.struct_size = sizeof tensor};
    devbuf_weights_get_tensor(weights, index, &tensor);
    return tensor.bytes;
}

static devbuf_status place_tensors(const devbuf_weights *weights, devbuf_device *device, layout *plan)
{
    devbuf_device_info info = {.struct_size = sizeof info};
    devbuf_device_get_info(device, &info);
    if (!(info.abilities & DEVBUF_CAN_EXPORT))
        return devbuf_fail(DEVBUF_ERR_UNSUPPORTED,
                           "%s cannot share its memory with other processes; hold the model on cpu, which any device "
                           "whose kernels reach host memory can attach",
                           info.spec);
    const uint64_t alignment = dvb_max(MIN_ALIGNMENT, info.alignment);
    const uint64_t limit = info.max_alloc_bytes ? info.max_alloc_bytes : DVB_MAX_SIZE;
    plan->block_count = 1;
    for (size_t i = 0; i < devbuf_weights_tensor_count(weights); i++) {
        const uint64_t bytes = bytes_of(weights, i);
        uint64_t offset = dvb_round_up(plan->block_sizes[plan->block_count - 1], alignment);
        if (offset > 0 && offset + bytes > limit) {
            if (plan->block_count == DVB_HOLD_MAX_BLOCKS)
                return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "%s: the model does not fit in %d of its largest allocations",
                                   info.spec, DVB_HOLD_MAX_BLOCKS);
            plan->block_count++;
            offset = 0;
        }
        plan->places[i] = (server_tensor_place){.block = plan->block_count - 1, .offset = offset};
        plan->block_sizes[plan->block_count - 1] = offset + bytes;
    }
    return DEVBUF_OK;
}

static devbuf_status allocate_blocks(server_resident *resident, devbuf_device *device, const layout *plan)
{
    const devbuf_buffer_options options = {
        .struct_size = sizeof options, .alignment = MIN_ALIGNMENT, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_status status = DEVBUF_OK;
    for (uint32_t i = 0; i < plan->block_count && status == DEVBUF_OK; i++) {
        resident->block_count++;
        resident->blocks[i].exported = (devbuf_shared){.struct_size = sizeof(devbuf_shared), .fd = -1};
        status = devbuf_buffer_alloc(device, plan->block_sizes[i], &options, &resident->blocks[i].buffer);
        if (status == DEVBUF_OK)
            status = devbuf_buffer_export(resident->blocks[i].buffer, DEVBUF_EXPORT_READ_ONLY,
                                          &resident->blocks[i].exported);
    }
    return status;
}

static devbuf_status fill(server_resident *resident, const devbuf_weights *weights, devbuf_device *device,
                          const devbuf_weights_options *options, layout *plan)
{
    devbuf_status status = place_tensors(weights, device, plan);
    if (status == DEVBUF_OK)
        status = server_catalog_write(weights, plan->places, plan->block_count, &resident->catalog);
    if (status == DEVBUF_OK)
        status = allocate_blocks(resident, device, plan);
    for (size_t i = 0; i < resident->tensor_count && status == DEVBUF_OK; i++) {
        const server_tensor_place *place = &plan->places[i];
        const uint64_t bytes = bytes_of(weights, i);
        resident->bytes += bytes;
        status = devbuf_buffer_view(resident->blocks[place->block].buffer, place->offset, bytes, &plan->views[i]);
    }
    if (status == DEVBUF_OK)
        status = devbuf_weights_load_into(weights, plan->views, NULL, resident->tensor_count, options);
    for (size_t i = 0; i < resident->tensor_count; i++)
        devbuf_buffer_release(plan->views[i]);
    return status;
}

devbuf_status server_resident_load(const char *path, devbuf_device *device, const devbuf_weights_options *options,
                                   server_resident **out)
{
    *out = NULL;
    devbuf_weights *weights = NULL;
    devbuf_status status = devbuf_weights_open(path, &weights);
    if (status != DEVBUF_OK)
        return status;
    const size_t count = devbuf_weights_tensor_count(weights);
    layout plan = {.places = calloc(count + 1, sizeof *plan.places), .views = calloc(count + 1, sizeof *plan.views)};
    server_resident *resident = malloc(sizeof *resident);
    if (resident)
        *resident = (server_resident){.tensor_count = count, .catalog.fd = -1};
    status = resident && plan.places && plan.views ? fill(resident, weights, device, options, &plan)
                                                   : devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory");
    free(plan.places);
    free(plan.views);
    devbuf_weights_release(weights);
    if (status == DEVBUF_OK)
        *out = resident;
    else
        server_resident_destroy(resident);
    return status;
}

void server_resident_destroy(server_resident *resident)
{
    if (!resident)
        return;
    for (uint32_t i = 0; i < resident->block_count; i++) {
        if (resident->blocks[i].exported.fd >= 0)
            close(resident->blocks[i].exported.fd);
        devbuf_buffer_release(resident->blocks[i].buffer);
    }
    if (resident->catalog.fd >= 0)
        close(resident->catalog.fd);
    free(resident);
}
