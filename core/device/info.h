/* What a device can do. */
#ifndef CORE_DEVICE_INFO_H
#define CORE_DEVICE_INFO_H

#include "registry/backend.h"

/* The defaults that a backend is given to fill in. */
void dvb_info_prepare(devbuf_device_info *info, const dvb_backend *backend, const char *address);

/* Checks what the backend has filled in, and clears the abilities that it has no slots for. */
devbuf_status dvb_info_settle(devbuf_device_info *info, const dvb_backend *backend);

/* True if equal native handles of the two devices name the same memory. */
bool dvb_devices_share_handles(const devbuf_device *a, const devbuf_device *b);

#endif
