/* Prints a model's metadata on standard output, for `devbuf load --metadata`. The metadata must have been read. */
#ifndef TOOLS_CLI_METADATA_H
#define TOOLS_CLI_METADATA_H

#include <devbuf/weights.h>

/* One line for each key. Of a long array it shows the start and the length. */
void cli_print_metadata(const devbuf_weights *weights);

/* One JSON object, with every value whole. False if there was no memory for it. */
bool cli_print_metadata_json(const devbuf_weights *weights);

#endif
