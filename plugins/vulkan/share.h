/* Device memory that other processes import through an opaque file descriptor. */
#ifndef PLUGINS_VULKAN_SHARE_H
#define PLUGINS_VULKAN_SHARE_H

#include "driver.h"

#pragma GCC visibility push(hidden)

extern const devbuf_share_ops vulkan_share_ops;

#pragma GCC visibility pop
#endif
