/* The calls that are finished when they return. Only these can move host memory that is not pinned. */
#ifndef PLUGINS_VULKAN_BLOCKING_H
#define PLUGINS_VULKAN_BLOCKING_H

#include "driver.h"

#pragma GCC visibility push(hidden)

devbuf_status vulkan_run(const devbuf_device *owner, const devbuf_op *op);
devbuf_status vulkan_run_batch(const devbuf_device *owner, const devbuf_op *const *ops, size_t count);
devbuf_status vulkan_upload(void *obj, const void *src, uint64_t offset, uint64_t size);
devbuf_status vulkan_download(void *obj, void *dst, uint64_t offset, uint64_t size);

#pragma GCC visibility pop
#endif
