#include "trace.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"

enum { TRACE_VERSION = 1, MAX_LINE = 4096, MAX_FIELDS = 4 };

typedef struct block {
    uint64_t id, size;
    uint32_t slot, line;
    struct block *next_spare;
} block;

typedef struct reader {
    FILE *file;
    uint32_t line;
    char text[MAX_LINE + 1];
    void *live;    /* a search tree of blocks, by id */
    block *spares; /* released blocks, whose slots are free */
    uint64_t live_bytes;
    size_t capacity;
    trace result;
} reader;

static devbuf_status out_of_memory(void)
{
    return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of memory for the trace");
}

/* Reads up to LF, CRLF or CR into `text`. */
static devbuf_status read_line(reader *r)
{
    size_t length = 0;
    int c;
    while ((c = getc_unlocked(r->file)) != EOF && c != '\n' && c != '\r') {
        if (c == '\0')
            return devbuf_fail(DEVBUF_ERR_FORMAT, "a NUL byte; a trace is text in ASCII or UTF-8, not UTF-16");
        if (length == MAX_LINE)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "longer than %d bytes", MAX_LINE);
        r->text[length++] = (char)c;
    }
    r->text[length] = '\0';
    if (c == '\r' && (c = getc_unlocked(r->file)) != '\n' && c != EOF)
        ungetc(c, r->file);
    return ferror(r->file) ? devbuf_fail(DEVBUF_ERR_IO, "%s", strerror(errno)) : DEVBUF_OK;
}

static devbuf_status read_number(const char *what, const char *field, uint64_t *out)
{
    if (field[strspn(field, "0123456789")])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the %s \"%.40s\" is not a whole number in plain digits", what, field);
    errno = 0;
    *out = strtoull(field, NULL, 10);
    return errno ? devbuf_fail(DEVBUF_ERR_FORMAT, "the %s \"%.40s\" does not fit in 64 bits", what, field) : DEVBUF_OK;
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = ((const block *)left)->id, b = ((const block *)right)->id;
    return (a > b) - (a < b);
}

static devbuf_status add_event(reader *r, const block *b, bool is_release)
{
    if (r->result.event_count == r->capacity) {
        r->capacity = r->capacity ? r->capacity * 2 : 1024;
        trace_event *grown = reallocarray(r->result.events, r->capacity, sizeof *grown);
        if (!grown)
            return out_of_memory();
        r->result.events = grown;
    }
    r->result.events[r->result.event_count++] = (trace_event){b->size, b->slot, r->line, is_release};
    return DEVBUF_OK;
}

static devbuf_status allocate(reader *r, uint64_t id, uint64_t size)
{
    if (!r->spares) {
        r->spares = calloc(1, sizeof(block));
        if (!r->spares)
            return out_of_memory();
        r->spares->slot = r->result.slot_count++;
    }
    block *b = r->spares;
    *b = (block){id, size, b->slot, r->line, b->next_spare};
    block **found = tsearch(b, &r->live, compare_ids);
    if (!found)
        return out_of_memory();
    if (*found != b)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "id %" PRIu64 " is still allocated, from line %u", id, (*found)->line);
    r->spares = b->next_spare;

    if (__builtin_add_overflow(r->live_bytes, size, &r->live_bytes))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the live bytes no longer fit in 64 bits");
    if (r->live_bytes > r->result.peak_live_bytes)
        r->result.peak_live_bytes = r->live_bytes;
    return add_event(r, b, false);
}

static devbuf_status release(reader *r, uint64_t id)
{
    block **found = tfind(&(block){id}, &r->live, compare_ids);
    if (!found)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "id %" PRIu64 " is not allocated, or is already freed", id);
    block *b = *found;
    tdelete(b, &r->live, compare_ids);
    b->next_spare = r->spares;
    r->spares = b;
    r->live_bytes -= b->size;
    return add_event(r, b, true);
}

/* Gives MAX_FIELDS if there are that many or more. */
static size_t split(char *text, char *fields[MAX_FIELDS])
{
    size_t count = 0;
    char *rest = NULL;
    while (count < MAX_FIELDS && (fields[count] = strtok_r(count ? NULL : text, BLANKS, &rest)))
        count++;
    return count;
}

static devbuf_status read_comment(char *text)
{
    char *fields[MAX_FIELDS];
    if (split(text, fields) < 3 || strcmp(fields[0], "devbuf") != 0 || strcmp(fields[1], "trace") != 0)
        return DEVBUF_OK;
    if (strtoull(fields[2], NULL, 10) > TRACE_VERSION)
        return devbuf_fail(DEVBUF_ERR_VERSION, "this trace has version %.20s; this devbuf reads up to version %d",
                           fields[2], TRACE_VERSION);
    return DEVBUF_OK;
}

static devbuf_status read_event(reader *r, char *text)
{
    char shown[64], *fields[MAX_FIELDS];
    *stpncpy(shown, text, sizeof shown - 1) = '\0';
    size_t count = split(text, fields);
    bool allocates = count == 3 && strcmp(fields[0], "a") == 0;
    if (!allocates && !(count == 2 && strcmp(fields[0], "f") == 0))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "expected \"a ID BYTES\", \"f ID\" or a # comment, found \"%s\"", shown);

    uint64_t id = 0, size = 0;
    devbuf_status status = read_number("id", fields[1], &id);
    if (status == DEVBUF_OK && allocates)
        status = read_number("size", fields[2], &size);
    if (status != DEVBUF_OK)
        return status;
    return allocates ? allocate(r, id, size) : release(r, id);
}

static devbuf_status read_next(reader *r)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (++r->line > INT32_MAX)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "too many lines");
    devbuf_status status = read_line(r);
    if (status != DEVBUF_OK)
        return status;

    char *text = r->text;
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    text += strspn(text, BLANKS);
    if (*text == '#')
        return read_comment(text + 1);
    text[strcspn(text, "#")] = '\0';
    return *text ? read_event(r, text) : DEVBUF_OK;
}

devbuf_status trace_read(const char *path, trace *out)
{
    *out = (trace){0};
    reader r = {fopen(path, "re")};
    if (!r.file)
        return devbuf_fail(errno == ENOENT ? DEVBUF_ERR_NOT_FOUND : DEVBUF_ERR_IO, "%s: %s", path, strerror(errno));

    devbuf_status status = DEVBUF_OK;
    while (status == DEVBUF_OK && !feof(r.file))
        status = read_next(&r);

    fclose(r.file);
    tdestroy(r.live, free);
    for (block *next; r.spares; r.spares = next) {
        next = r.spares->next_spare;
        free(r.spares);
    }
    if (status != DEVBUF_OK) {
        trace_free(&r.result);
        return devbuf_fail(status, "%s: line %u: %s", path, r.line, devbuf_last_error());
    }
    *out = r.result;
    return DEVBUF_OK;
}

void trace_free(trace *events)
{
    free(events->events);
    *events = (trace){0};
}
