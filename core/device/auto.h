/* The spec "auto", which opens the best device that works. */
#ifndef CORE_DEVICE_AUTO_H
#define CORE_DEVICE_AUTO_H

#include <devbuf/device.h>

/* True if the spec names "auto", and no backend is installed under that name. */
bool dvb_spec_is_auto(devbuf_env *env, const char *spec);

/* Tries the devices of all backends, best first, each with the spec's options. This starts every backend's driver. */
devbuf_status dvb_auto_open(devbuf_env *env, const char *spec, devbuf_device **out);

#endif
