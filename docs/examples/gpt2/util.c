#include "util.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    /* The message may quote a file, which must not be able to send commands to the terminal. */
    for (char *c = message; *c; c++)
        if (iscntrl((unsigned char)*c) && *c != '\n')
            *c = '?';
    fprintf(stderr, "gpt2: %s\n", message);

    /* Queues may still be running, and exit() would shut the OpenCL driver down under them. */
    _Exit(EXIT_FAILURE);
}

void must(devbuf_status status)
{
    if (status != DEVBUF_OK)
        die("%s", devbuf_last_error());
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("out of host memory");
    return memory;
}

char *read_text_file(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&text, &capacity, '\0', file) < 0)
        die("cannot read %s: %s", path, file && feof(file) ? "the file is empty" : strerror(errno));
    fclose(file);
    return text;
}
