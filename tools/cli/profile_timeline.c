#include "profile_timeline.h"

#include "output.h"
#include "support/units.h"
#include "svg.h"

#include <devbuf/size.h>

enum {
    LEFT = 150,
    PLOT_WIDTH = 820,
    WIDTH = LEFT + PLOT_WIDTH + 30,
    TOP = 66,
    ROW_HEIGHT = 38,
    BAR_HEIGHT = 22,
    MEMORY_HEIGHT = 70,
    CHARACTER_WIDTH = 7,
    MAX_ROWS = 32,
    MAX_ARROWS = 150, /* more would hide the slices, so then none is drawn */
    MAX_TICKS = 9
};

static const double MIN_BAR_WIDTH = 0.7;

static const char *const colours[SLICE_OTHER] = {
    [SLICE_CPU] = "#1a9c8f",     [SLICE_NATIVE] = "#3987e5", [SLICE_STAGED] = "#d9701a",
    [SLICE_FILE] = "#9467d8",    [SLICE_MIXED] = "#cf4f8b",  [SLICE_CALL] = "#3f9b42",
    [SLICE_RUNTIME] = "#8a8f1f", [SLICE_WAIT] = TEXT_COLOUR, [SLICE_STAGING] = "#8c4a14"};

typedef struct row {
    const profile_track *track;
    double drawn_until[SLICE_OTHER];
} row;

typedef struct picture {
    const profile_data *data;
    FILE *svg;
    uint64_t start, end;
    row rows[MAX_ROWS];
    size_t row_count, rows_left_out;
    row **row_of_track;
    bool has_kind[SLICE_OTHER];
} picture;

static uint64_t unit_for(uint64_t ns, const char **name)
{
    *name = ns >= DVB_SECOND ? "s" : ns >= DVB_MILLISECOND ? "ms" : "us";
    return ns >= DVB_SECOND ? DVB_SECOND : ns >= DVB_MILLISECOND ? DVB_MILLISECOND : DVB_MICROSECOND;
}

duration_text format_duration(uint64_t ns)
{
    const char *unit = NULL;
    const double value = (double)ns / (double)unit_for(ns, &unit);
    duration_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s",
             ns == 0 || value >= 100 ? 0
             : value >= 10           ? 1
                                     : 2,
             value, unit);
    return result;
}

static double x_of(const picture *self, uint64_t time)
{
    const uint64_t inside = dvb_min(dvb_max(time, self->start), self->end);
    return LEFT + PLOT_WIDTH * (double)(inside - self->start) / (double)(self->end - self->start);
}

static int top_of(const picture *self, const row *line)
{
    return TOP + (int)(line - self->rows) * ROW_HEIGHT + (ROW_HEIGHT - BAR_HEIGHT) / 2;
}

static bool is_shown(const picture *self, const profile_slice *slice)
{
    return slice->kind != SLICE_OTHER && slice->end >= self->start && slice->start <= self->end;
}

/* The tracks with something to show, queues first. */
static void choose_rows(picture *self)
{
    const profile_data *data = self->data;
    bool *is_used = profile_allocate(data->tracks.count, sizeof *is_used);
    for (size_t i = 0; i < data->slices.count; i++) {
        const profile_slice *slice = &data->slices.items[i];
        if (is_shown(self, slice))
            is_used[slice->track->number] = self->has_kind[slice->kind] = true;
    }
    for (int wants_queues = 1; wants_queues >= 0; wants_queues--) {
        for (size_t i = 0; i < data->tracks.count; i++) {
            if (!is_used[i] || (data->tracks.items[i]->device != NULL) != wants_queues)
                continue;
            if (self->row_count == MAX_ROWS) {
                self->rows_left_out++;
                continue;
            }
            self->row_of_track[i] = &self->rows[self->row_count++];
            self->row_of_track[i]->track = data->tracks.items[i];
        }
    }
    free(is_used);
}

static const char *opacity_of(slice_kind kind)
{
    return kind == SLICE_WAIT ? " fill-opacity=\".25\"" : "";
}

static void draw_heading(const picture *self)
{
    FILE *svg = self->svg;
    fputs("<title>Timeline of ", svg);
    svg_write_text(profile_text_or(self->data->program, "a program"), svg);
    fprintf(svg, "</title>\n<text x=\"%d\" y=\"22\" font-size=\"15\" font-weight=\"bold\">", LEFT);
    svg_write_text(profile_text_or(self->data->program, "timeline"), svg);
    if (self->rows_left_out)
        fprintf(svg, " (%zu more tracks are not shown)", self->rows_left_out);
    fputs("</text>\n", svg);
    int x = LEFT;
    for (slice_kind kind = 0; kind < SLICE_OTHER; kind++) {
        if (!self->has_kind[kind])
            continue;
        fprintf(svg, "<path d=\"M%d 38h14v11h-14z\" fill=\"%s\"%s/><text x=\"%d\" y=\"48\">%s</text>\n", x,
                colours[kind], opacity_of(kind), x + 19, slice_kind_names[kind]);
        x += 88;
    }
}

static void draw_time_axis(const picture *self, int bottom)
{
    const uint64_t from = self->start - self->data->start, to = self->end - self->data->start;
    const uint64_t step = svg_round_step(to - from, MAX_TICKS);
    const char *name = NULL;
    const double unit = (double)unit_for(to, &name);
    for (uint64_t tick = (from + step - 1) / step * step; tick <= to; tick += step) {
        const double x = x_of(self, self->data->start + tick);
        fprintf(self->svg, "<path d=\"M%.1f %dV%d\" stroke=\"" TEXT_COLOUR "\" stroke-opacity=\".25\"/>", x, TOP,
                bottom + 4);
        fprintf(self->svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%.10g %s</text>\n", x, bottom + 18,
                (double)tick / unit, name);
    }
}

/* Text that is too long is squeezed, so that it stays inside the picture. */
static void draw_margin_text(const picture *self, int y, int size, const char *text)
{
    const int room = LEFT - 14;
    fprintf(self->svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" font-size=\"%d\"", LEFT - 8, y, size);
    if (cli_text_width(text) * CHARACTER_WIDTH > (size_t)room)
        fprintf(self->svg, " textLength=\"%d\" lengthAdjust=\"spacingAndGlyphs\"", room);
    fputc('>', self->svg);
    svg_write_text(text, self->svg);
    fputs("</text>\n", self->svg);
}

static void draw_row_names(const picture *self)
{
    for (const row *line = self->rows; line < self->rows + self->row_count; line++) {
        char thread[32];
        snprintf(thread, sizeof thread, "thread %ju", (uintmax_t)line->track->by_id.key);
        draw_margin_text(self, top_of(self, line) + 10, 13, profile_text_or(line->track->name, "unnamed"));
        draw_margin_text(self, top_of(self, line) + 23, 10, profile_text_or(line->track->device, thread));
    }
}

/* A slice that lies within the last bar of its kind adds nothing, which is what bounds the picture's size. */
static void draw_slice(const picture *self, const profile_slice *slice)
{
    row *line = self->row_of_track[slice->track->number];
    const double left = x_of(self, slice->start), right = x_of(self, slice->end);
    if (!line || !is_shown(self, slice) || right <= line->drawn_until[slice->kind])
        return;
    const double gap = right - left > 4 ? 0.6 : 0; /* keeps neighbours apart */
    const double width = right - left > MIN_BAR_WIDTH ? right - left - gap : MIN_BAR_WIDTH;
    const double from = left > line->drawn_until[slice->kind] || gap ? left : line->drawn_until[slice->kind];
    line->drawn_until[slice->kind] = from + width;
    const int top = top_of(self, line), height = slice->kind == SLICE_STAGING ? BAR_HEIGHT / 4 : BAR_HEIGHT;
    fprintf(self->svg, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"%s/>\n", from,
            top + BAR_HEIGHT - height, width, height, colours[slice->kind], opacity_of(slice->kind));

    const char *caption = profile_text_or(slice->label, profile_text_or(slice->name, ""));
    if (slice->kind >= SLICE_WAIT || !gap || (double)(cli_text_width(caption) * 6 + 4) > width)
        return;
    fprintf(self->svg, "<text x=\"%.1f\" y=\"%d\" font-size=\"10\" text-anchor=\"middle\" fill=\"#fff\">",
            from + width / 2, top + 15);
    svg_write_text(caption, self->svg);
    fputs("</text>\n", self->svg);
}

static void draw_slices(const picture *self)
{
    for (int wants_staging = 0; wants_staging <= 1; wants_staging++)
        for (size_t i = 0; i < self->data->slices.count; i++)
            if ((self->data->slices.items[i].kind == SLICE_STAGING) == wants_staging)
                draw_slice(self, &self->data->slices.items[i]);
}

static bool shows_arrow(const picture *self, const profile_arrow *arrow)
{
    return arrow->to && arrow->to != arrow->from && self->row_of_track[arrow->from->number] &&
           self->row_of_track[arrow->to->number] && arrow->start >= self->start && arrow->end <= self->end;
}

static void draw_arrows(const picture *self)
{
    const profile_data *data = self->data;
    size_t count = 0;
    for (size_t i = 0; i < data->arrows.count; i++)
        count += shows_arrow(self, &data->arrows.items[i]);
    fputs("<marker id=\"head\" markerWidth=\"5\" markerHeight=\"5\" refX=\"5\" refY=\"2.5\" orient=\"auto\">"
          "<path d=\"M0 0L5 2.5L0 5z\" fill=\"" TEXT_COLOUR "\"/></marker>\n",
          self->svg);
    for (size_t i = 0; i < data->arrows.count && count <= MAX_ARROWS; i++) {
        const profile_arrow *arrow = &data->arrows.items[i];
        if (!shows_arrow(self, arrow))
            continue;
        const int from = top_of(self, self->row_of_track[arrow->from->number]);
        const int to = top_of(self, self->row_of_track[arrow->to->number]);
        fprintf(self->svg, "<path d=\"M%.1f %dL%.1f %d\" stroke=\"" TEXT_COLOUR "\" marker-end=\"url(#head)\"/>\n",
                x_of(self, arrow->start), from + (from < to ? BAR_HEIGHT : 0), x_of(self, arrow->end),
                to + (from < to ? 0 : BAR_HEIGHT));
    }
}

/* Fills in each pixel column's highest sum over all counters, and returns the highest of those. */
static uint64_t sum_counters(const picture *self, bool wants_reserved, uint64_t *columns)
{
    const profile_data *data = self->data;
    uint64_t *latest = profile_allocate(data->texts.count, sizeof *latest), sum = 0, peak = 0;
    size_t column = 0;
    for (size_t i = 0; i < data->samples.count; i++) {
        const profile_sample *sample = &data->samples.items[i];
        if (sample->time > self->end)
            continue;
        while (column + 1 < PLOT_WIDTH && x_of(self, sample->time) - LEFT >= (double)(column + 1))
            columns[++column] = sum;
        const uint64_t value = wants_reserved ? sample->reserved : sample->live;
        sum += value - latest[sample->counter->number];
        latest[sample->counter->number] = value;
        columns[column] = sample->time < self->start ? sum : dvb_max(columns[column], sum);
    }
    while (column + 1 < PLOT_WIDTH)
        columns[++column] = sum;
    for (size_t i = 0; i < PLOT_WIDTH; i++)
        peak = dvb_max(peak, columns[i]);
    free(latest);
    return peak;
}

static void draw_staircase(const picture *self, const uint64_t *columns, uint64_t peak, int bottom)
{
    for (int i = 0; i < PLOT_WIDTH; i++)
        if (i == 0 || columns[i] != columns[i - 1])
            fprintf(self->svg, i ? "H%dV%.1f" : "M%d %.1f", LEFT + i,
                    bottom - (MEMORY_HEIGHT - 14) * (double)columns[i] / (double)dvb_max(peak, 1));
    fprintf(self->svg, "H%d", LEFT + PLOT_WIDTH);
}

static void draw_memory(const picture *self, int bottom)
{
    uint64_t live[PLOT_WIDTH] = {0}, reserved[PLOT_WIDTH] = {0};
    const uint64_t peak_live = sum_counters(self, false, live), peak_reserved = sum_counters(self, true, reserved);
    const uint64_t peak = dvb_max(peak_live, peak_reserved);
    FILE *svg = self->svg;
    fputs("<path fill=\"" LIVE_COLOUR "\" fill-opacity=\".3\" d=\"", svg);
    draw_staircase(self, live, peak, bottom);
    fprintf(svg, "V%dH%dz\"/>\n<path fill=\"none\" stroke=\"" RESERVED_COLOUR "\" stroke-width=\"1.5\" d=\"", bottom,
            LEFT);
    draw_staircase(self, reserved, peak, bottom);
    fputs("\"/>\n", svg);
    draw_margin_text(self, bottom - 40, 13, "memory, at most");
    const char *line = "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" font-size=\"10\" fill=\"%s\">%s %s</text>\n";
    fprintf(svg, line, LEFT - 8, bottom - 26, RESERVED_COLOUR, devbuf_size_format(peak_reserved).text, "reserved");
    fprintf(svg, line, LEFT - 8, bottom - 13, LIVE_COLOUR, devbuf_size_format(peak_live).text, "live");
}

void profile_draw(const profile_data *data, uint64_t from, uint64_t to, FILE *svg)
{
    picture self = {.data = data,
                    .svg = svg,
                    .start = data->start + from,
                    .end = data->start + to,
                    .row_of_track = profile_allocate(data->tracks.count, sizeof(row *))};
    choose_rows(&self);
    const int bottom = TOP + (int)self.row_count * ROW_HEIGHT + MEMORY_HEIGHT, height = bottom + 30;
    fprintf(svg,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\" "
            "font-family=\"sans-serif\" font-size=\"13\" fill=\"" TEXT_COLOUR "\">\n",
            WIDTH, height, WIDTH, height);
    draw_heading(&self);
    draw_time_axis(&self, bottom);
    draw_row_names(&self);
    draw_slices(&self);
    draw_arrows(&self);
    draw_memory(&self, bottom);
    fputs("</svg>\n", svg);
    free(self.row_of_track);
}
