#include "svg.h"

#include "output.h"

#include <stdlib.h>
#include <string.h>

uint64_t svg_round_step(uint64_t extent, uint64_t max_ticks)
{
    uint64_t power = 1;
    while (extent > 5 * power * max_ticks)
        power *= 10;
    return extent <= power * max_ticks ? power : extent <= 2 * power * max_ticks ? 2 * power : 5 * power;
}

/* cli_print_text already replaces every character that XML forbids, so only markup is left to escape. */
void svg_write_text(const char *text, FILE *svg)
{
    char *safe = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&safe, &size);
    if (!stream)
        return;
    cli_print_text(stream, text, 0);
    fclose(stream);
    for (size_t i = 0; safe && i < size; i++) {
        if (strchr("<>&\"'", safe[i]))
            fprintf(svg, "&#%d;", safe[i]);
        else
            fputc(safe[i], svg);
    }
    free(safe);
}
