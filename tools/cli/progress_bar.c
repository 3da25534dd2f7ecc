#include "progress_bar.h"

#include "output.h"
#include "timing.h"

#include <devbuf/size.h>

enum { BAR_WIDTH = 24 };

uint64_t cli_per_second(uint64_t bytes, double seconds)
{
    return seconds > 0 ? (uint64_t)((double)bytes / seconds) : 0;
}

cli_progress_bar cli_progress_bar_start(void)
{
    return (cli_progress_bar){.started = cli_seconds()};
}

bool cli_progress_bar_show(void *bar, uint64_t done, uint64_t total)
{
    cli_progress_bar *self = bar;
    const double now = cli_seconds();
    if (now - self->last_shown < 0.1 && done < total)
        return true;
    self->last_shown = now;

    const double share = total ? (double)done / (double)total : 1;
    char marks[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        marks[i] = i < (int)(share * BAR_WIDTH) ? '#' : '.';
    cli_progress("[%s] %3d%%  %s of %s  %s/s", marks, (int)(share * 100), devbuf_size_format(done).text,
                 devbuf_size_format(total).text, devbuf_size_format(cli_per_second(done, now - self->started)).text);
    return true;
}
