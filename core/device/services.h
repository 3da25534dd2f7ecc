/* What plugins may ask of the core. Every environment and device carries this table's address. */
#ifndef CORE_DEVICE_SERVICES_H
#define CORE_DEVICE_SERVICES_H

#include <devbuf/backend.h>

extern const devbuf_services dvb_services;

#endif
