/* What devbuf bench measures on one device. */
#ifndef TOOLS_CLI_BENCH_H
#define TOOLS_CLI_BENCH_H

#include "cli.h"

typedef enum bench_direction { BENCH_WRITE, BENCH_READ, BENCH_DIRECTIONS } bench_direction;

/* The last two exist only where the CPU can reach the device's memory. */
typedef enum bench_route {
    ROUTE_PLAIN,   /* ordinary host memory, on the device as its spec gives it */
    ROUTE_PINNED,  /* a host buffer of the device */
    ROUTE_CPU,     /* ordinary memory, with the thresholds above every size */
    ROUTE_BACKEND, /* ordinary memory, with the thresholds at 0 */
    BENCH_ROUTES
} bench_route;

typedef struct bench_row {
    uint64_t bytes;
    double seconds[BENCH_ROUTES][BENCH_DIRECTIONS]; /* of one transfer */
} bench_row;

typedef struct bench_table {
    devbuf_device_info info;
    size_t route_count, row_count;
    bench_row rows[32];
} bench_table;

/* Sizes rise fourfold from 64 bytes. They end at `max_size`, or before if the device is too small or too slow. */
devbuf_status bench_measure(devbuf_env *env, const char *spec, uint64_t max_size, bench_table *out);

/* The smallest measured size from which the backend should take over, or 0 if it should at no measured size. */
uint64_t bench_crossover(const bench_table *table, bench_direction direction);

#endif
