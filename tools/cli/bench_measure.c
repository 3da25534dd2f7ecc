#include "bench.h"

#include <stdlib.h>

enum { SMALLEST_SIZE = 64, ROUNDS = 9, FEWEST_ROUNDS = 3, PAGE = 4096 };

static const double shortest_round = 0.0001, longest_transfer = 0.1, longest_row = 1;

/* All that one size needs. `source` is never written, and every other place ends up equal to it. */
typedef struct workbench {
    devbuf_device *devices[BENCH_ROUTES];
    size_t route_count;
    uint64_t size;
    devbuf_buffer *buffers[BENCH_ROUTES], *pinned;
    uint64_t *source, *landing;
} workbench;

static devbuf_status transfer(const workbench *w, bench_route route, bench_direction direction)
{
    devbuf_buffer *buffer = w->buffers[route];
    if (route == ROUTE_PINNED && direction == BENCH_WRITE)
        return devbuf_buffer_copy(buffer, 0, w->pinned, 0, w->size);
    if (route == ROUTE_PINNED)
        return devbuf_buffer_copy(w->pinned, 0, buffer, 0, w->size);
    if (direction == BENCH_WRITE)
        return devbuf_buffer_write(buffer, 0, w->source, w->size);
    return devbuf_buffer_read(w->landing, buffer, 0, w->size);
}

/* Reads what the route's latest write left, into memory that was cleared. */
static devbuf_status verify(const workbench *w, bench_route route)
{
    void *arrival = route == ROUTE_PINNED ? devbuf_buffer_host_pointer(w->pinned) : w->landing;
    memset(arrival, 0, w->size);
    devbuf_status status = transfer(w, route, BENCH_READ);
    if (status == DEVBUF_OK && memcmp(arrival, w->source, w->size) != 0)
        return devbuf_fail(DEVBUF_ERR_DRIVER, "%s came back with wrong bytes; run \"devbuf check\" on this device",
                           devbuf_size_format(w->size).text);
    return status;
}

static devbuf_status prove_route(const workbench *w, bench_route route)
{
    memset(w->landing, 0, w->size);
    devbuf_status status = devbuf_buffer_write(w->buffers[route], 0, w->landing, w->size);
    if (status == DEVBUF_OK)
        status = transfer(w, route, BENCH_WRITE);
    return status == DEVBUF_OK ? verify(w, route) : status;
}

static void clear_workbench(workbench *w)
{
    for (size_t route = 0; route < BENCH_ROUTES; route++) {
        devbuf_buffer_release(w->buffers[route]);
        w->buffers[route] = NULL;
    }
    devbuf_buffer_release(w->pinned);
    free(w->source);
    free(w->landing);
    w->pinned = NULL;
    w->source = w->landing = NULL;
}

static devbuf_status set_workbench(workbench *w, uint64_t size)
{
    devbuf_status status = DEVBUF_OK;
    w->size = size;
    for (size_t route = 0; route < w->route_count && status == DEVBUF_OK; route++) {
        if (route == ROUTE_PINNED)
            w->buffers[route] = devbuf_buffer_retain(w->buffers[ROUTE_PLAIN]);
        else
            status = devbuf_buffer_alloc(w->devices[route], size, NULL, &w->buffers[route]);
    }
    if (status == DEVBUF_OK)
        status = devbuf_buffer_alloc_host(w->devices[ROUTE_PLAIN], size, 0, &w->pinned);
    if (status != DEVBUF_OK)
        return status;

    uint64_t padded = (size + PAGE - 1) / PAGE * PAGE;
    w->source = aligned_alloc(PAGE, padded);
    w->landing = aligned_alloc(PAGE, padded);
    if (!w->source || !w->landing)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory for %s", devbuf_size_format(size).text);
    for (uint64_t i = 0; i < padded / sizeof *w->source; i++)
        w->source[i] = (i + size + 1) * UINT64_C(0x9e3779b97f4a7c15) | 1;
    memcpy(devbuf_buffer_host_pointer(w->pinned), w->source, size);

    for (size_t route = 0; route < w->route_count && status == DEVBUF_OK; route++)
        status = prove_route(w, route);
    return status;
}

/* Raises `*repeats` until the round is long enough for the clock. */
static devbuf_status time_round(const workbench *w, bench_route route, bench_direction direction, uint64_t *repeats,
                                double *seconds)
{
    for (*repeats += !*repeats;; *repeats *= 2) {
        double start = cli_seconds();
        for (uint64_t i = 0; i < *repeats; i++) {
            devbuf_status status = transfer(w, route, direction);
            if (status != DEVBUF_OK)
                return status;
        }
        double elapsed = cli_seconds() - start;
        *seconds = elapsed / (double)*repeats;
        if (elapsed >= shortest_round)
            return DEVBUF_OK;
    }
}

/* The cases take turns within each round, so that a change in the machine's load meets them all. */
static devbuf_status measure_row(const workbench *w, bench_row *row)
{
    uint64_t repeats[BENCH_ROUTES][BENCH_DIRECTIONS] = {{0}};
    double times[BENCH_ROUTES][BENCH_DIRECTIONS][ROUNDS], deadline = cli_seconds() + longest_row;
    devbuf_status status = DEVBUF_OK;
    size_t rounds = 0;
    for (; status == DEVBUF_OK && rounds < ROUNDS && (rounds < FEWEST_ROUNDS || cli_seconds() < deadline); rounds++)
        for (size_t route = 0; route < w->route_count; route++)
            for (size_t way = 0; way < BENCH_DIRECTIONS && status == DEVBUF_OK; way++)
                status = time_round(w, route, way, &repeats[route][way], &times[route][way][rounds]);

    row->bytes = w->size;
    for (size_t route = 0; route < w->route_count && status == DEVBUF_OK; route++) {
        for (size_t way = 0; way < BENCH_DIRECTIONS; way++)
            row->seconds[route][way] = cli_median(times[route][way], rounds);
        status = verify(w, route);
    }
    return status;
}

static devbuf_status measure_rows(workbench *w, uint64_t max_size, bench_table *table)
{
    for (uint64_t size = SMALLEST_SIZE;; size *= 4) {
        size = size < max_size ? size : max_size;
        cli_progress("%s: %s", table->info.spec, devbuf_size_format(size).text);
        bench_row *row = &table->rows[table->row_count];
        devbuf_status status = set_workbench(w, size);
        if (status == DEVBUF_OK)
            status = measure_row(w, row);
        clear_workbench(w);
        if (status != DEVBUF_OK)
            return status == DEVBUF_ERR_NO_MEMORY && table->row_count > 0 ? DEVBUF_OK : status;
        table->row_count++;
        const double *plain = row->seconds[ROUTE_PLAIN];
        if (size == max_size || (size > 65536 && plain[BENCH_WRITE] + plain[BENCH_READ] > 2 * longest_transfer))
            return DEVBUF_OK;
    }
}

devbuf_status bench_measure(devbuf_env *env, const char *spec, uint64_t max_size, bench_table *out)
{
    workbench w = {0};
    *out = (bench_table){{sizeof out->info}};
    devbuf_status status = cli_open_in(env, spec, &w.devices[ROUTE_PLAIN]);
    if (status == DEVBUF_OK)
        status = devbuf_device_get_info(w.devices[ROUTE_PLAIN], &out->info);

    bool has_thresholds = out->info.abilities & DEVBUF_CAN_HOST_POINTER;
    out->route_count = w.route_count = has_thresholds ? BENCH_ROUTES : ROUTE_CPU;
    if (status == DEVBUF_OK && has_thresholds)
        status = cli_open_with_thresholds(env, spec, UINT64_MAX, &w.devices[ROUTE_CPU]);
    if (status == DEVBUF_OK && has_thresholds)
        status = cli_open_with_thresholds(env, spec, 0, &w.devices[ROUTE_BACKEND]);
    if (status == DEVBUF_OK)
        status = measure_rows(&w, max_size, out);

    cli_progress(NULL);
    for (size_t route = 0; route < BENCH_ROUTES; route++)
        devbuf_device_release(w.devices[route]);
    return status;
}
