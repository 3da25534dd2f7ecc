/* Which model a folder means. docs/weights.md states the rule, under "What a path means". */
#ifndef WEIGHTS_FOLDER_H
#define WEIGHTS_FOLDER_H

#include "model.h"

/* Reads the folder's one model whole, or fails with an error that names the candidates. */
devbuf_status dvb_read_folder(devbuf_weights *model, const char *folder);

#endif
