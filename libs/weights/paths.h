/* What the names of a model's files say. */
#ifndef WEIGHTS_PATHS_H
#define WEIGHTS_PATHS_H

#include <devbuf/status.h>

/* For a path that ends as "-00002-of-00005.gguf" does, gives the count of parts; otherwise 0. */
uint32_t dvb_path_parts(const char *path);

/* Turns such a path into that of another part, counted from 1. */
void dvb_path_set_part(char *path, uint32_t number);

/* Gives the path, to be freed, of the file to open for the folder's one model. */
devbuf_status dvb_path_of_model(const char *folder, char **out);

#endif
