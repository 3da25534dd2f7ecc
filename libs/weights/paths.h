/* What the names of a model's files say. A function that returns a path allocates it, and gives NULL without memory. */
#ifndef WEIGHTS_PATHS_H
#define WEIGHTS_PATHS_H

#include <devbuf/status.h>

/* Linux follows no more symbolic links in one path than this. */
enum { DVB_MAX_LINKS = 40 };

/* The numbering in a name such as "model-00002-of-00005.safetensors". Positions count from the start of `path`. */
typedef struct dvb_shard_name {
    const char *path;
    size_t number_start, number_end, total_end;
    uint32_t number, total;
} dvb_shard_name;

/* False if the file's name has no numbering. The numbers may have any width, with '-' or '_' around "of". */
bool dvb_shard_name_parse(const char *path, dvb_shard_name *out);

/* True if the two differ in nothing but the shard's number. */
bool dvb_shard_names_match(const dvb_shard_name *a, const dvb_shard_name *b);

/* The path of another shard of the same set. */
char *dvb_shard_path(const dvb_shard_name *name, uint32_t number);

/* For a piece of a file that was cut up, such as "m.gguf.part1of2" or "m.gguf-split-a", gives the length of the whole
 * file's path. Otherwise 0. */
size_t dvb_path_piece_of(const char *path);

char *dvb_path_join(const char *folder, const char *name);
char *dvb_path_beside(const char *path, const char *name);

/* Points to the last component. */
const char *dvb_path_name(const char *path);

/* True also for a symbolic link that leads nowhere. */
bool dvb_path_exists(const char *path);
bool dvb_path_is_folder(const char *path);

/* If `*path` is a symbolic link, frees it and puts the link's target there. It follows one link only, because the
 * name that matters may be in the middle of a chain: in a Hugging Face cache, the last name is a hash. */
bool dvb_path_follow_link(char **path);

#endif
