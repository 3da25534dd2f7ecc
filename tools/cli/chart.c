#include "chart.h"

#include "cli.h"
#include "support/math.h"
#include "svg.h"

enum {
    LEFT = 76,
    TOP = 68,
    PLOT_WIDTH = 2 * CHART_COLUMNS,
    PLOT_HEIGHT = 200,
    BOTTOM = TOP + PLOT_HEIGHT,
    WIDTH = LEFT + PLOT_WIDTH + 28,
    HEIGHT = BOTTOM + 46,
    MAX_TICKS = 5
};

static size_t column_count(const chart *picture)
{
    return (size_t)dvb_min(picture->event_count, CHART_COLUMNS);
}

void chart_add(chart *picture, size_t event, uint64_t live, uint64_t reserved)
{
    size_t column = (size_t)((uint64_t)event * column_count(picture) / picture->event_count);
    picture->live[column] = dvb_max(picture->live[column], live);
    picture->reserved[column] = dvb_max(picture->reserved[column], reserved);
}

static uint64_t peak_of(const uint64_t *series)
{
    uint64_t peak = 0;
    for (size_t i = 0; i < CHART_COLUMNS; i++)
        peak = dvb_max(peak, series[i]);
    return peak;
}

static void write_heading(const chart *picture, const char *title, FILE *svg)
{
    uint64_t live = peak_of(picture->live), reserved = peak_of(picture->reserved);
    fputs("<title>Live and reserved memory: ", svg);
    svg_write_text(title, svg);
    fprintf(svg, "</title>\n<text x=\"%d\" y=\"22\" font-size=\"15\" font-weight=\"bold\">", LEFT);
    svg_write_text(title, svg);
    fprintf(svg, "</text>\n<path d=\"M%d 36h18v11h-18z\" fill=\"" LIVE_COLOUR "\" fill-opacity=\".6\"/>\n", LEFT);
    fprintf(svg, "<text x=\"%d\" y=\"46\">live, peak %s</text>\n", LEFT + 24, devbuf_size_format(live).text);
    fprintf(svg, "<path d=\"M%d 42h18\" stroke=\"" RESERVED_COLOUR "\" stroke-width=\"2\"/>\n", LEFT + 200);
    fprintf(svg, "<text x=\"%d\" y=\"46\">reserved, peak %s", LEFT + 224, devbuf_size_format(reserved).text);
    if (live)
        fprintf(svg, " (%.3f times live)", (double)reserved / (double)live);
    fputs("</text>\n", svg);
}

/* Returns the size in bytes that the top edge of the plot stands for. */
static double write_size_axis(uint64_t peak, FILE *svg)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;
    while (unit + 1 < CLI_COUNT(units) && peak >> 10 * (unit + 1) >= MAX_TICKS)
        unit++;
    uint64_t extent = (peak >> 10 * unit) + 1, step = svg_round_step(extent, MAX_TICKS);
    double top = (double)extent * 1.04;
    for (uint64_t tick = 0; tick <= extent; tick += step) {
        double y = BOTTOM - PLOT_HEIGHT * (double)tick / top;
        fprintf(svg, "<path d=\"M%d %.1fh%d\" stroke=\"" TEXT_COLOUR "\" stroke-opacity=\".3\"/>", LEFT, y, PLOT_WIDTH);
        fprintf(svg, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%ju %s</text>\n", LEFT - 8, y + 4, (uintmax_t)tick,
                units[unit]);
    }
    return top * (double)(UINT64_C(1) << 10 * unit);
}

static void write_event_axis(size_t events, FILE *svg)
{
    for (uint64_t tick = 0, step = svg_round_step(events, MAX_TICKS); events && tick <= events; tick += step) {
        double x = LEFT + PLOT_WIDTH * (double)tick / (double)events;
        fprintf(svg, "<path d=\"M%.1f %dv4\" stroke=\"" TEXT_COLOUR "\"/>", x, BOTTOM);
        fprintf(svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%ju</text>\n", x, BOTTOM + 18, (uintmax_t)tick);
    }
    fprintf(svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">allocations and releases, in order</text>\n",
            LEFT + PLOT_WIDTH / 2, BOTTOM + 38);
}

/* A staircase from the plot's lower left corner to its right edge. */
static void write_steps(const uint64_t *series, size_t columns, double top, FILE *svg)
{
    fprintf(svg, "M%d %d", LEFT, BOTTOM);
    for (size_t i = 0; i < columns; i++)
        if (i == 0 || series[i] != series[i - 1])
            fprintf(svg, "H%.4gV%.4g", LEFT + PLOT_WIDTH * (double)i / (double)columns,
                    BOTTOM - PLOT_HEIGHT * (double)series[i] / top);
    fprintf(svg, "H%d", LEFT + PLOT_WIDTH);
}

void chart_write(const chart *picture, const char *title, FILE *svg)
{
    fprintf(svg,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" role=\"img\" "
            "font-family=\"sans-serif\" font-size=\"13\" fill=\"" TEXT_COLOUR "\">\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    write_heading(picture, title, svg);
    double top = write_size_axis(dvb_max(peak_of(picture->live), peak_of(picture->reserved)), svg);
    write_event_axis(picture->event_count, svg);

    fputs("<path fill=\"" LIVE_COLOUR "\" fill-opacity=\".6\" d=\"", svg);
    write_steps(picture->live, column_count(picture), top, svg);
    fprintf(svg, "V%dz\"/>\n<path fill=\"none\" stroke=\"" RESERVED_COLOUR "\" stroke-width=\"2\" d=\"", BOTTOM);
    write_steps(picture->reserved, column_count(picture), top, svg);
    fputs("\"/>\n</svg>\n", svg);
}
