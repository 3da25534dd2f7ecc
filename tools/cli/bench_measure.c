#include "bench.h"

#include <stdlib.h>

enum { MIN_SIZE = 64, ROUNDS = 9, MIN_ROUNDS = 3, PAGE = 4096 };

static const double min_round_seconds = 0.0001, max_transfer_seconds = 0.1, max_row_seconds = 1;

/* The buffers for measuring one size. `source` holds the test data, which each transfer copies to or back. */
typedef struct fixture {
    devbuf_device *devices[BENCH_ROUTES];
    size_t route_count;
    uint64_t size;
    devbuf_buffer *buffers[BENCH_ROUTES], *pinned;
    uint64_t *source, *destination;
} fixture;

static devbuf_status transfer(const fixture *f, bench_route route, bench_direction direction)
{
    devbuf_buffer *buffer = f->buffers[route];
    if (route == ROUTE_PINNED && direction == BENCH_WRITE)
        return devbuf_buffer_copy(buffer, 0, f->pinned, 0, f->size);
    if (route == ROUTE_PINNED)
        return devbuf_buffer_copy(f->pinned, 0, buffer, 0, f->size);
    if (direction == BENCH_WRITE)
        return devbuf_buffer_write(buffer, 0, f->source, f->size);
    return devbuf_buffer_read(f->destination, buffer, 0, f->size);
}

/* Reads the route's buffer back into cleared memory, and compares it with the source. */
static devbuf_status verify(const fixture *f, bench_route route)
{
    void *received = route == ROUTE_PINNED ? devbuf_buffer_host_pointer(f->pinned) : f->destination;
    memset(received, 0, f->size);
    devbuf_status status = transfer(f, route, BENCH_READ);
    if (status == DEVBUF_OK && memcmp(received, f->source, f->size) != 0)
        return devbuf_fail(DEVBUF_ERR_DRIVER, "%s came back with wrong bytes; run \"devbuf check\" on this device",
                           devbuf_size_format(f->size).text);
    return status;
}

static devbuf_status check_route(const fixture *f, bench_route route)
{
    memset(f->destination, 0, f->size);
    devbuf_status status = devbuf_buffer_write(f->buffers[route], 0, f->destination, f->size);
    if (status == DEVBUF_OK)
        status = transfer(f, route, BENCH_WRITE);
    return status == DEVBUF_OK ? verify(f, route) : status;
}

static void fixture_deinit(fixture *f)
{
    for (size_t route = 0; route < BENCH_ROUTES; route++) {
        devbuf_buffer_release(f->buffers[route]);
        f->buffers[route] = NULL;
    }
    devbuf_buffer_release(f->pinned);
    free(f->source);
    free(f->destination);
    f->pinned = NULL;
    f->source = f->destination = NULL;
}

static devbuf_status fixture_init(fixture *f, uint64_t size)
{
    devbuf_status status = DEVBUF_OK;
    f->size = size;
    for (size_t route = 0; route < f->route_count && status == DEVBUF_OK; route++) {
        if (route == ROUTE_PINNED)
            f->buffers[route] = devbuf_buffer_retain(f->buffers[ROUTE_PLAIN]);
        else
            status = devbuf_buffer_alloc(f->devices[route], size, NULL, &f->buffers[route]);
    }
    if (status == DEVBUF_OK)
        status = devbuf_buffer_alloc_host(f->devices[ROUTE_PLAIN], size, 0, &f->pinned);
    if (status != DEVBUF_OK)
        return status;

    uint64_t padded = dvb_round_up(size, PAGE);
    f->source = aligned_alloc(PAGE, padded);
    f->destination = aligned_alloc(PAGE, padded);
    if (!f->source || !f->destination)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of host memory for %s", devbuf_size_format(size).text);
    for (uint64_t i = 0; i < padded / sizeof *f->source; i++)
        f->source[i] = (i + size + 1) * UINT64_C(0x9e3779b97f4a7c15) | 1;
    memcpy(devbuf_buffer_host_pointer(f->pinned), f->source, size);

    for (size_t route = 0; route < f->route_count && status == DEVBUF_OK; route++)
        status = check_route(f, route);
    return status;
}

/* Raises `*repeats` until the round is long enough for the clock. */
static devbuf_status time_round(const fixture *f, bench_route route, bench_direction direction, uint64_t *repeats,
                                double *seconds)
{
    for (*repeats += !*repeats;; *repeats *= 2) {
        double start = cli_seconds();
        for (uint64_t i = 0; i < *repeats; i++) {
            devbuf_status status = transfer(f, route, direction);
            if (status != DEVBUF_OK)
                return status;
        }
        double elapsed = cli_seconds() - start;
        *seconds = elapsed / (double)*repeats;
        if (elapsed >= min_round_seconds)
            return DEVBUF_OK;
    }
}

/* Each round runs every case, so that a change in the machine's load affects them all alike. */
static devbuf_status measure_row(const fixture *f, bench_row *row)
{
    uint64_t repeats[BENCH_ROUTES][BENCH_DIRECTIONS] = {{0}};
    double times[BENCH_ROUTES][BENCH_DIRECTIONS][ROUNDS], deadline = cli_seconds() + max_row_seconds;
    devbuf_status status = DEVBUF_OK;
    size_t rounds = 0;
    for (; status == DEVBUF_OK && rounds < ROUNDS && (rounds < MIN_ROUNDS || cli_seconds() < deadline); rounds++)
        for (size_t route = 0; route < f->route_count; route++)
            for (size_t way = 0; way < BENCH_DIRECTIONS && status == DEVBUF_OK; way++)
                status = time_round(f, route, way, &repeats[route][way], &times[route][way][rounds]);

    row->bytes = f->size;
    for (size_t route = 0; route < f->route_count && status == DEVBUF_OK; route++) {
        for (size_t way = 0; way < BENCH_DIRECTIONS; way++)
            row->seconds[route][way] = cli_median(times[route][way], rounds);
        status = verify(f, route);
    }
    return status;
}

static devbuf_status measure_rows(fixture *f, uint64_t max_size, bench_table *table)
{
    for (uint64_t size = MIN_SIZE;; size *= 4) {
        size = dvb_min(size, max_size);
        cli_progress("%s: %s", table->info.spec, devbuf_size_format(size).text);
        bench_row *row = &table->rows[table->row_count];
        devbuf_status status = fixture_init(f, size);
        if (status == DEVBUF_OK)
            status = measure_row(f, row);
        fixture_deinit(f);
        if (status != DEVBUF_OK)
            return status == DEVBUF_ERR_NO_MEMORY && table->row_count > 0 ? DEVBUF_OK : status;
        table->row_count++;
        const double *plain = row->seconds[ROUTE_PLAIN];
        if (size == max_size || (size > 65536 && plain[BENCH_WRITE] + plain[BENCH_READ] > 2 * max_transfer_seconds))
            return DEVBUF_OK;
    }
}

devbuf_status bench_measure(devbuf_env *env, const char *spec, uint64_t max_size, bench_table *out)
{
    fixture f = {0};
    *out = (bench_table){.info = {.struct_size = sizeof out->info}};
    devbuf_status status = cli_open_in(env, spec, &f.devices[ROUTE_PLAIN]);
    if (status == DEVBUF_OK)
        status = devbuf_device_get_info(f.devices[ROUTE_PLAIN], &out->info);

    bool has_thresholds = out->info.abilities & DEVBUF_CAN_HOST_POINTER;
    out->route_count = f.route_count = has_thresholds ? BENCH_ROUTES : ROUTE_CPU;
    if (status == DEVBUF_OK && has_thresholds)
        status = cli_open_with_thresholds(env, spec, UINT64_MAX, &f.devices[ROUTE_CPU]);
    if (status == DEVBUF_OK && has_thresholds)
        status = cli_open_with_thresholds(env, spec, 0, &f.devices[ROUTE_BACKEND]);
    if (status == DEVBUF_OK)
        status = measure_rows(&f, max_size, out);

    cli_progress(NULL);
    for (size_t route = 0; route < BENCH_ROUTES; route++)
        devbuf_device_release(f.devices[route]);
    return status;
}
