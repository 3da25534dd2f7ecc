/* `devbuf profile`: says where a profiled program's time and memory went. */
#include "cli.h"
#include "profile_summary.h"
#include "profile_timeline.h"
#include "support/units.h"

#include <sys/stat.h>

enum { MAX_LINES = 20, MAX_NAME_WIDTH = 40 };

static const char NO_LABEL[] = "(no label)";

static double seconds(uint64_t ns)
{
    return (double)ns / (double)DVB_SECOND;
}

static double bytes_per_second(const route_summary *route)
{
    return route->time ? (double)route->bytes / seconds(route->time) : 0;
}

static bool is_complete(const profile_data *data)
{
    return data->has_ended && !data->is_cut_off;
}

/* ---- JSON ---- */

static json_t *text_json(const profile_text *text)
{
    return cli_json_text(profile_text_or(text, NULL));
}

static json_t *queue_json(const queue_summary *queue)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:f, s:f, s:f, s:f, s:s}", "name", text_json(queue->track->name), "device",
                     text_json(queue->track->device), "steps", cli_json_u64(queue->steps), "bytes",
                     cli_json_u64(queue->bytes), "busy_seconds", seconds(queue->busy), "overlap_seconds",
                     seconds(queue->overlap), "waiting_seconds", seconds(queue->waiting), "max_held_seconds",
                     seconds(queue->max_held), "clock", queue->has_driver_time ? "driver" : "host");
}

static json_t *route_json(const route_summary *route)
{
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:f, s:f, s:o}", "route", slice_kind_names[route->route], "from",
                     text_json(route->from), "to", text_json(route->to), "count", cli_json_u64(route->count), "bytes",
                     cli_json_u64(route->bytes), "seconds", seconds(route->time), "bytes_per_second",
                     bytes_per_second(route), "pageable_bytes", cli_json_u64(route->pageable_bytes));
}

static json_t *label_json(const label_summary *label)
{
    return json_pack("{s:o, s:o, s:o}", "label", text_json(label->label), "peak_bytes", cli_json_u64(label->peak_bytes),
                     "buffers", cli_json_u64(label->buffers));
}

static json_t *buffer_json(const profile_data *data, const profile_buffer *buffer)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:f}", "label", text_json(buffer->label), "bytes",
                     cli_json_u64(buffer->bytes), "device", text_json(buffer->device), "kind", text_json(buffer->kind),
                     "allocated_at_seconds", seconds(buffer->allocated - data->start));
}

static int print_json(const profile_data *data, const profile_summary *summary)
{
    json_t *queues = json_array(), *routes = json_array(), *labels = json_array(), *unreleased = json_array();
    int failed = 0;
    for (size_t i = 0; i < summary->queue_count; i++)
        failed |= json_array_append_new(queues, queue_json(&summary->queues[i]));
    for (size_t i = 0; i < summary->route_count; i++)
        failed |= json_array_append_new(routes, route_json(&summary->routes[i]));
    for (size_t i = 0; i < summary->label_count; i++)
        failed |= json_array_append_new(labels, label_json(&summary->labels[i]));
    for (size_t i = 0; i < summary->unreleased_count; i++)
        failed |= json_array_append_new(unreleased, buffer_json(data, &summary->unreleased[i]));
    json_t *result = json_pack("{s:o, s:b, s:o, s:f, s:o, s:o, s:o, s:o, s:o, s:o}", "program",
                               text_json(data->program), "complete", is_complete(data), "events",
                               cli_json_u64(data->event_count), "seconds", seconds(data->end - data->start), "failed",
                               cli_json_u64(summary->failed_count), "peak_bytes", cli_json_u64(summary->peak_bytes),
                               "queues", queues, "routes", routes, "labels", labels, "unreleased", unreleased);
    if (failed)
        json_decref(result);
    return cli_print_json(failed ? NULL : result);
}

/* ---- Text ---- */

/* Widens a column for this text. Longer texts push their own line out. */
static void widen(size_t *width, const profile_text *text)
{
    *width = dvb_max(*width, dvb_min(cli_text_width(profile_text_or(text, NO_LABEL)), MAX_NAME_WIDTH));
}

static void print_cell(const char *text, size_t width)
{
    cli_print_text(stdout, text, width);
    fputs("  ", stdout);
}

static size_t lines_for(size_t count)
{
    return dvb_min(count, MAX_LINES);
}

static void print_rest(size_t count)
{
    if (count > MAX_LINES)
        printf("and %zu more, which --json lists\n", count - MAX_LINES);
}

static unsigned percent(uint64_t part, uint64_t whole)
{
    return whole ? (unsigned)(100 * (double)part / (double)whole + 0.5) : 0;
}

static void print_queues(const profile_data *data, const profile_summary *summary)
{
    size_t name_width = strlen("queue"), device_width = strlen("device");
    for (size_t i = 0; i < summary->queue_count; i++) {
        widen(&name_width, summary->queues[i].track->name);
        widen(&device_width, summary->queues[i].track->device);
    }
    printf("\n%-*s  %-*s  %8s  %14s  %14s  %9s  clock\n", (int)name_width, "queue", (int)device_width, "device",
           "steps", "busy", "overlap", "waiting");
    for (const queue_summary *queue = summary->queues; queue < summary->queues + summary->queue_count; queue++) {
        print_cell(profile_text_or(queue->track->name, "unnamed"), name_width);
        print_cell(queue->track->device->text, device_width);
        printf("%8ju  %9s %3u%%  %9s %3u%%  %9s  %s\n", (uintmax_t)queue->steps, format_duration(queue->busy).text,
               percent(queue->busy, data->end - data->start), format_duration(queue->overlap).text,
               percent(queue->overlap, queue->busy), format_duration(queue->waiting).text,
               queue->has_driver_time ? "driver" : "host");
    }
}

static void print_pinning_advice(const route_summary *route)
{
    printf("\n%ju %s of %s from ", (uintmax_t)route->pageable_count,
           route->pageable_count == 1 ? "transfer" : "transfers", devbuf_size_format(route->pageable_bytes).text);
    cli_print_text(stdout, profile_text_or(route->from, "-"), 0);
    fputs(" to ", stdout);
    cli_print_text(stdout, profile_text_or(route->to, "-"), 0);
    puts(" went through staging, because the host memory is not pinned.\n"
         "Pinned memory saves that copy: see devbuf_buffer_alloc_host and devbuf_buffer_register_host.");
}

static void print_routes(const profile_summary *summary)
{
    size_t width = strlen("from");
    for (size_t i = 0; i < summary->route_count; i++) {
        if (summary->routes[i].from)
            widen(&width, summary->routes[i].from);
        widen(&width, summary->routes[i].to);
    }
    printf("\nroute   %-*s  %-*s  %8s  %10s  %9s  %12s\n", (int)width, "from", (int)width, "to", "count", "bytes",
           "time", "bandwidth");
    for (const route_summary *route = summary->routes; route < summary->routes + summary->route_count; route++) {
        print_cell(slice_kind_names[route->route], strlen("native"));
        print_cell(profile_text_or(route->from, "-"), width);
        print_cell(profile_text_or(route->to, "-"), width);
        printf("%8ju  %10s  %9s  %7.2f GB/s\n", (uintmax_t)route->count, devbuf_size_format(route->bytes).text,
               format_duration(route->time).text, bytes_per_second(route) / 1e9);
    }
    for (size_t i = 0; i < summary->route_count; i++)
        if (summary->routes[i].pageable_bytes)
            print_pinning_advice(&summary->routes[i]);
}

static void print_labels(const profile_summary *summary)
{
    size_t width = strlen("label");
    for (size_t i = 0; i < lines_for(summary->label_count); i++)
        widen(&width, summary->labels[i].label);
    printf("\n%-*s  %10s  %8s\n", (int)width, "label", "peak", "buffers");
    for (const label_summary *label = summary->labels; label < summary->labels + lines_for(summary->label_count);
         label++) {
        print_cell(profile_text_or(label->label, NO_LABEL), width);
        printf("%10s  %8ju\n", devbuf_size_format(label->peak_bytes).text, (uintmax_t)label->buffers);
    }
    print_rest(summary->label_count);
}

static void print_unreleased(const profile_data *data, const profile_summary *summary)
{
    const size_t count = summary->unreleased_count;
    if (!count) {
        puts("\nEvery buffer was released.");
        return;
    }
    printf("\n%s: %zu %s, %s of memory\n", is_complete(data) ? "Never released" : "Live where the profile stops", count,
           count == 1 ? "buffer" : "buffers", devbuf_size_format(summary->unreleased_bytes).text);
    size_t width = 0;
    for (size_t i = 0; i < lines_for(count); i++)
        widen(&width, summary->unreleased[i].label);
    for (const profile_buffer *buffer = summary->unreleased; buffer < summary->unreleased + lines_for(count);
         buffer++) {
        print_cell(profile_text_or(buffer->label, NO_LABEL), width);
        printf("%10s  ", devbuf_size_format(buffer->bytes).text);
        cli_print_text(stdout, profile_text_or(buffer->kind, "a"), 0);
        fputs(" buffer of ", stdout);
        cli_print_text(stdout, profile_text_or(buffer->device, "-"), 0);
        printf(", made at %s\n", format_duration(buffer->allocated - data->start).text);
    }
    print_rest(count);
}

static int print_text(const profile_data *data, const profile_summary *summary)
{
    cli_print_text(stdout, profile_text_or(data->program, "unnamed program"), 0);
    printf(": %ju events in %s, with at most %s in live buffers\n", (uintmax_t)data->event_count,
           format_duration(data->end - data->start).text, devbuf_size_format(summary->peak_bytes).text);
    if (summary->failed_count)
        printf("failed operations, which count towards no route: %ju\n", (uintmax_t)summary->failed_count);
    if (summary->queue_count)
        print_queues(data, summary);
    if (summary->route_count)
        print_routes(summary);
    if (summary->label_count)
        print_labels(summary);
    print_unreleased(data, summary);
    return CLI_OK;
}

/* ---- The command ---- */

typedef struct request {
    const char *path, *svg_path;
    uint64_t from, to;
} request;

static int write_picture(const request *wanted, const profile_data *data)
{
    const uint64_t length = dvb_max(data->end - data->start, 1);
    if (wanted->from >= length)
        return cli_fail("--from is past the end of the profile, which is %s long", format_duration(length).text);
    char *text = NULL;
    size_t size = 0;
    FILE *svg = open_memstream(&text, &size);
    if (svg)
        profile_draw(data, wanted->from, dvb_min(wanted->to, length), svg);
    const int status = svg && fclose(svg) == 0 ? cli_write_file(wanted->svg_path, text, size)
                                               : cli_fail("out of memory for the picture");
    free(text);
    return status;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int check_usage(request *wanted, const char *from, const char *to)
{
    if ((from || to) && !wanted->svg_path)
        return cli_usage_error("profile", "--from and --to choose what --svg draws");
    if (from && !dvb_duration_parse(from, 0, &wanted->from))
        return cli_usage_error("profile", "--from takes a time such as 1.5s or 20ms, not \"%s\"", from);
    if (to && !dvb_duration_parse(to, 0, &wanted->to))
        return cli_usage_error("profile", "--to takes a time such as 1.5s or 20ms, not \"%s\"", to);
    if (wanted->to <= wanted->from)
        return cli_usage_error("profile", "--to must be later than --from");
    if (wanted->svg_path && is_same_file(wanted->path, wanted->svg_path))
        return cli_usage_error("profile", "--svg would overwrite the profile %s", wanted->path);
    return CLI_OK;
}

static int report(const request *wanted, const profile_data *data, bool as_json)
{
    if (!is_complete(data))
        cli_fail("warning: %s is cut off after %ju events, so its last moments are missing; the program crashed, is "
                 "still running, or could not write more",
                 wanted->path, (uintmax_t)data->event_count);
    if (wanted->svg_path && write_picture(wanted, data) != CLI_OK)
        return CLI_FAILED;
    profile_summary summary = profile_summarize(data);
    const int status = as_json ? print_json(data, &summary) : print_text(data, &summary);
    profile_summary_free(&summary);
    return status;
}

int cli_profile(int argc, char **argv)
{
    request wanted = {.to = UINT64_MAX};
    const char *from = NULL, *to = NULL;
    const cli_option options[] = {
        {.name = "svg", .value_name = "OUT", .help = "draw the timeline into this file", .text = &wanted.svg_path},
        {.name = "from", .value_name = "TIME", .help = "start the picture here, as in 1.5s or 20ms", .text = &from},
        {.name = "to", .value_name = "TIME", .help = "end the picture here", .text = &to},
        {0}};
    const cli_syntax syntax = {
        .about = "Sums up the profile that a program wrote with DEVBUF_PROFILE=FILE: how busy its queues were, the\n"
                 "bandwidth of each route, peak memory by label, and the buffers that were never released.",
        .operand_name = "FILE",
        .operand = &wanted.path,
        .options = options};
    const cli_common common = cli_parse(argc, argv, &syntax);
    int status = check_usage(&wanted, from, to);
    profile_data data = {0};
    if (status == CLI_OK)
        status = profile_read(wanted.path, &data);
    if (status == CLI_OK)
        status = report(&wanted, &data, common.json);
    profile_data_free(&data);
    return status;
}
