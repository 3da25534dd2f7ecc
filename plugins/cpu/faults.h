/* Fault injection: the capacity, delays and failures that a device's options ask for. */
#ifndef PLUGINS_CPU_FAULTS_H
#define PLUGINS_CPU_FAULTS_H

#include "device.h"

/* DEVICE_LOST once lose_after has struck. */
devbuf_status cpu_check_alive(const cpu_device *device);

/* Counts one allocation against the capacity. NO_MEMORY if it does not fit, or is the one that fail_alloc names. */
devbuf_status cpu_take_capacity(cpu_device *device, uint64_t size);
void cpu_return_capacity(cpu_device *device, uint64_t size);

/* Put these around every copy and fill. The first may fail it, and works out when it would end on the emulated device;
 * the second sleeps until then. `host_bytes` is how much it moves to or from the host. */
devbuf_status cpu_begin_copy(cpu_device *device, uint64_t host_bytes, uint64_t *ends_at);
void cpu_finish_copy(uint64_t ends_at);

#endif
