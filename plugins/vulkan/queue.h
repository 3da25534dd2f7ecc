/* The streams of devbuf's queues, as the core sees them. */
#ifndef PLUGINS_VULKAN_QUEUE_H
#define PLUGINS_VULKAN_QUEUE_H

#include "driver.h"

#pragma GCC visibility push(hidden)

extern const devbuf_stream_ops vulkan_stream_ops;

#pragma GCC visibility pop
#endif
