/* devbuf replay: runs a trace on a fresh pool for its memory, then again for its speed. */
#include "chart.h"
#include "cli.h"
#include "trace.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { WARM_PASSES = 9 };

static const double warm_seconds = 1;

typedef struct replay {
    const char *path, *spec, *svg_path;
    bool slabs;
    uint64_t limit;

    trace trace;
    devbuf_device_info info;
    devbuf_pool *pool;
    devbuf_buffer **blocks; /* by slot */

    chart picture;
    devbuf_pool_stats cold;
    uint64_t warm_allocations;
    double ns_per_event;
} replay;

static devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    devbuf_pool_get_stats(pool, &stats);
    return stats;
}

static devbuf_status run_events(replay *r, size_t first, size_t end)
{
    for (const trace_event *event = r->trace.events + first; first < end; first++, event++) {
        devbuf_buffer **block = &r->blocks[event->slot];
        if (event->is_release) {
            devbuf_buffer_release(*block);
            *block = NULL;
            continue;
        }
        devbuf_status status = devbuf_pool_alloc(r->pool, event->size, NULL, block);
        if (status != DEVBUF_OK)
            return devbuf_fail(status, "%s: line %u: %s", r->path, (unsigned)event->line, devbuf_last_error());
    }
    return DEVBUF_OK;
}

static void release_remaining(replay *r)
{
    for (uint32_t slot = 0; slot < r->trace.slot_count; slot++) {
        devbuf_buffer_release(r->blocks[slot]);
        r->blocks[slot] = NULL;
    }
}

static devbuf_status run_cold(replay *r)
{
    devbuf_status status = DEVBUF_OK;
    r->picture.event_count = r->trace.event_count;
    for (size_t i = 0; i < r->trace.event_count && status == DEVBUF_OK; i++) {
        status = run_events(r, i, i + 1);
        if (r->svg_path) {
            devbuf_pool_stats now = stats_of(r->pool);
            chart_add(&r->picture, i, now.live_bytes, now.reserved_bytes);
        }
    }
    r->cold = stats_of(r->pool);
    release_remaining(r);
    return status;
}

static devbuf_status run_warm(replay *r)
{
    double times[WARM_PASSES], deadline = cli_seconds() + warm_seconds;
    devbuf_status status = DEVBUF_OK;
    size_t passes = 0;
    do {
        double start = cli_seconds();
        status = run_events(r, 0, r->trace.event_count);
        times[passes] = cli_seconds() - start;
        if (passes == 0)
            r->warm_allocations = stats_of(r->pool).backend_allocations - r->cold.backend_allocations;
        release_remaining(r);
    } while (++passes < WARM_PASSES && status == DEVBUF_OK && cli_seconds() < deadline);
    r->ns_per_event = cli_median(times, passes) * 1e9 / (double)r->trace.event_count;
    return status == DEVBUF_OK ? status : devbuf_fail(status, "in a pass after the first: %s", devbuf_last_error());
}

static devbuf_status run(replay *r, devbuf_device *device)
{
    devbuf_pool_options options = {
        .struct_size = sizeof options, .limit = r->limit, .flags = r->slabs ? DEVBUF_POOL_SLABS : 0};
    r->info.struct_size = sizeof r->info;
    r->blocks = calloc((size_t)r->trace.slot_count + 1, sizeof *r->blocks);
    if (!r->blocks)
        return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of memory for the trace's blocks");

    devbuf_status status = devbuf_device_get_info(device, &r->info);
    r->slabs |= !(r->info.abilities & DEVBUF_CAN_GROW);
    if (status == DEVBUF_OK)
        status = devbuf_pool_create(device, &options, &r->pool);
    if (status == DEVBUF_OK)
        status = run_cold(r);
    if (status == DEVBUF_OK && r->trace.event_count > 0)
        status = run_warm(r);
    devbuf_pool_release(r->pool);
    free(r->blocks);
    return status;
}

static const char *layout_name(const replay *r)
{
    return r->slabs ? "slabs" : "one range";
}

static int write_picture(const replay *r)
{
    char title[1024];
    const char *slash = strrchr(r->path, '/');
    snprintf(title, sizeof title, "%s on %s, %s", slash ? slash + 1 : r->path, r->info.spec, layout_name(r));
    char *text = NULL;
    size_t size = 0;
    FILE *svg = open_memstream(&text, &size);
    if (svg)
        chart_write(&r->picture, title, svg);
    const bool drawn = svg && (ferror(svg) | fclose(svg)) == 0;
    const int status = drawn ? cli_write_file(r->svg_path, text, size) : cli_fail("out of memory for the picture");
    free(text);
    return status;
}

static int report(const replay *r, bool json)
{
    const devbuf_pool_stats *cold = &r->cold;
    const char *spec = strcmp(r->spec, CLI_DEFAULT_DEVICE) == 0 ? r->info.spec : r->spec;
    if (json)
        return cli_print_json(json_pack("{so sb so so so so so sf}", "device", cli_json_text(spec), "slabs", r->slabs,
                                        "events", cli_json_u64(r->trace.event_count), "peak_live_bytes",
                                        cli_json_u64(cold->peak_live_bytes), "peak_reserved_bytes",
                                        cli_json_u64(cold->peak_reserved_bytes), "backend_allocations",
                                        cli_json_u64(cold->backend_allocations), "warm_backend_allocations",
                                        cli_json_u64(r->warm_allocations), "ns_per_event", r->ns_per_event));

    printf("%-21s", "pool");
    cli_print_text(stdout, spec, 0);
    printf(", %s\n%-21s%zu\n", layout_name(r), "events", r->trace.event_count);
    printf("%-21s%s\n", "peak live", devbuf_size_format(cold->peak_live_bytes).text);
    printf("%-21s%s", "peak reserved", devbuf_size_format(cold->peak_reserved_bytes).text);
    if (cold->peak_live_bytes)
        printf(", %.3f times live", (double)cold->peak_reserved_bytes / (double)cold->peak_live_bytes);
    printf("\n%-21s%ju cold, %ju warm\n", "backend allocations", (uintmax_t)cold->backend_allocations,
           (uintmax_t)r->warm_allocations);
    printf("%-21s%.1f ns an event, warm\n", "time", r->ns_per_event);
    return CLI_OK;
}

static int write_results(const replay *r, bool json)
{
    /* The picture goes first, because printing ends the process if the reader of a pipe has gone. */
    const int picture_status = r->svg_path ? write_picture(r) : CLI_OK;
    return report(r, json) == CLI_OK ? picture_status : CLI_FAILED;
}

static bool same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

int cli_replay(int argc, char **argv)
{
    replay r = {.spec = CLI_DEFAULT_DEVICE};
    const cli_option options[] = {
        {.name = "device",
         .value_name = "SPEC",
         .help = "the device whose memory the pool takes (auto)",
         .text = &r.spec},
        {.name = "slabs", .help = "use slabs even where one address range could grow", .flag = &r.slabs},
        {.name = "limit", .value_name = "SIZE", .help = "the most that the pool may reserve", .size = &r.limit},
        {.name = "svg", .value_name = "FILE", .help = "draw live and reserved memory over time", .text = &r.svg_path},
        {0},
    };
    cli_common common = cli_parse(
        argc, argv,
        &(cli_syntax){
            .about = "Runs an allocation trace on a pool, and reports its memory and speed. A trace has one event a\n"
                     "line, \"a ID BYTES\" or \"f ID\"; # starts a comment. TRACE may be - for standard input.",
            .operand_name = "TRACE",
            .operand = &r.path,
            .options = options});
    r.path = strcmp(r.path, "-") == 0 ? "/dev/stdin" : r.path;
    if (r.svg_path && same_file(r.path, r.svg_path))
        return cli_usage_error("replay", "--svg %s would overwrite the trace", r.svg_path);
    if (trace_read(r.path, &r.trace) != DEVBUF_OK)
        return cli_fail_last_error();
    if (r.trace.event_count == 0)
        cli_fail("warning: %s has no events", r.path);
    if (r.trace.maybe_torn_line)
        cli_fail("warning: %s: line %u has no line end; it is replayed as it stands, but if a crash or a full disk cut "
                 "the recording short, its last number may be incomplete",
                 r.path, r.trace.maybe_torn_line);

    devbuf_device *device = cli_open(&common, r.spec);
    int status = CLI_FAILED;
    if (device)
        status = run(&r, device) == DEVBUF_OK ? write_results(&r, common.json) : cli_fail_last_error();
    devbuf_device_release(device);
    trace_free(&r.trace);
    return status;
}
