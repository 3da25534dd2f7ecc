/* What the command's pictures have in common. */
#ifndef TOOLS_CLI_SVG_H
#define TOOLS_CLI_SVG_H

#include <stdint.h>
#include <stdio.h>

/* A picture has no background, so these are middle tones that can be read on light and on dark pages. */
#define TEXT_COLOUR "#7b8490"
#define LIVE_COLOUR "#3987e5"
#define RESERVED_COLOUR "#d9701a"

/* 1, 2 or 5 times a power of ten, so that at most `max_ticks` steps cover `extent`. */
uint64_t svg_round_step(uint64_t extent, uint64_t max_ticks);

/* Writes any bytes as text, and never as markup. */
void svg_write_text(const char *text, FILE *svg);

#endif
