/* A forked child that shares memory or conditions with the benchmark. */
#ifndef TESTS_BENCHMARKS_OTHER_PROCESS_H
#define TESTS_BENCHMARKS_OTHER_PROCESS_H

#include "measure.h"

#include <sys/types.h>

/* In each of the two processes, its end of the Unix socket between them. */
extern int socket_to_other;

/* Call it before anything starts a thread. */
pid_t start_other(void (*body)(void));
void stop_other(pid_t pid);

devbuf_shared receive_shared(void);

/* Sends a read-only cpu buffer of random_fill's bytes, then its address, and waits until the socket is closed. */
void export_random_bytes(uint64_t size, uint64_t seed);

/* The other end of that. `address` is where the exporter has the bytes. */
devbuf_buffer *import_random_bytes(devbuf_device *device, uint8_t **address);

#endif
