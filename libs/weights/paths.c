#include "paths.h"

#include "file.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define PART "-" FIVE_DIGITS "-of-" FIVE_DIGITS

enum { DIGITS = 5, NUMBER_TO_EXTENSION = sizeof "00002-of-00005" - 1 };

/* The names that a folder's model may have, the preferred ones first. The last row is for pickle checkpoints, which
 * are opened only so that the error can say what they are. */
static const char *const model_names[][4] = {
    {"model.safetensors"},
    {"model.safetensors.index.json"},
    {"*.safetensors.index.json", "*.safetensors.index.*.json"},
    {"*.safetensors", "*.gguf"},
    {"pytorch_model*.bin", "*.pt", "*.pth", "*.ckpt"},
};

uint32_t dvb_path_parts(const char *path)
{
    const char *extension = strrchr(path, '.');
    if (!extension || (fnmatch("*" PART ".gguf", path, 0) != 0 && fnmatch("*" PART ".safetensors", path, 0) != 0))
        return 0;
    return (uint32_t)strtoul(extension - DIGITS, NULL, 10);
}

void dvb_path_set_part(char *path, uint32_t number)
{
    char *digits = strrchr(path, '.') - NUMBER_TO_EXTENSION;
    for (int i = DIGITS; i-- > 0; number /= 10)
        digits[i] = (char)('0' + number % 10);
}

static bool matches_row(const char *name, size_t row)
{
    for (size_t i = 0; i < sizeof *model_names / sizeof **model_names && model_names[row][i]; i++)
        if (fnmatch(model_names[row][i], name, FNM_PERIOD) == 0)
            return true;
    return false;
}

static devbuf_status choose(struct dirent **entries, int count, const char **out)
{
    enum { ROWS = sizeof model_names / sizeof *model_names };
    for (size_t row = 0; row < ROWS && !*out; row++) {
        for (int i = 0; i < count; i++) {
            char *name = entries[i]->d_name;
            if (!matches_row(name, row))
                continue;
            if (dvb_path_parts(name))
                dvb_path_set_part(name, 1);
            if (*out && strcmp(*out, name) != 0 && row < ROWS - 1)
                return devbuf_fail(DEVBUF_ERR_INVALID, "the folder has several models, such as %s and %s; name one",
                                   *out, name);
            *out = name;
        }
    }
    return *out ? DEVBUF_OK : devbuf_fail(DEVBUF_ERR_NOT_FOUND, "the folder has no safetensors or GGUF file");
}

devbuf_status dvb_path_of_model(const char *folder, char **out)
{
    *out = NULL;
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return dvb_fail_errno("list the folder");

    const char *name = NULL, *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    devbuf_status status = choose(entries, count, &name);
    if (status == DEVBUF_OK && asprintf(out, "%s%s%s", folder, slash, name) < 0) {
        *out = NULL;
        status = dvb_fail_host_memory();
    }
    while (count > 0)
        free(entries[--count]);
    free(entries);
    return status;
}
