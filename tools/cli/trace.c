#include "trace.h"

#include "support/hash.h"
#include "support/list.h"
#include "weights/file_kind.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"

enum { TRACE_VERSION = 1, MAX_LINE = 4096, MAX_FIELDS = 4 };

typedef struct block {
    dvb_hash_link by_id; /* while it is live */
    dvb_link link;       /* in the reader's list of live blocks, or of released ones */
    uint64_t size;
    uint32_t slot, line;
} block;

typedef struct reader {
    FILE *file;
    dvb_file_head head; /* read in advance, since a pipe cannot be read twice */
    size_t head_used;

    uint32_t line;
    char text[MAX_LINE + 1];
    bool ended_in_cr;
    bool at_end;          /* the file ended this line, and no line end did */
    bool has_pool_header; /* the first line is the one that a pool writes */

    dvb_hash ids;
    dvb_list live, released; /* a released block is used again, and with it its slot */
    uint64_t live_bytes;
    size_t capacity;
    trace result;
} reader;

static devbuf_status out_of_memory(void)
{
    return devbuf_fail(DEVBUF_ERR_NO_MEMORY, "out of memory for the trace");
}

static int next_byte(reader *r)
{
    return r->head_used < r->head.size ? (unsigned char)r->head.bytes[r->head_used++] : getc_unlocked(r->file);
}

/* Reads up to LF, CRLF or CR into `text`. */
static devbuf_status read_line(reader *r)
{
    int c = next_byte(r);
    if (c == '\n' && r->ended_in_cr)
        c = next_byte(r);
    size_t length = 0;
    for (; c != EOF && c != '\n' && c != '\r'; c = next_byte(r)) {
        if (c == '\0')
            return devbuf_fail(DEVBUF_ERR_FORMAT, "a NUL byte; a trace is text, so this file is binary or damaged");
        if (length == MAX_LINE)
            return devbuf_fail(DEVBUF_ERR_FORMAT, "longer than %d bytes", MAX_LINE);
        r->text[length++] = (char)c;
    }
    r->text[length] = '\0';
    r->ended_in_cr = c == '\r';
    r->at_end = c == EOF;
    return r->at_end && ferror(r->file) ? devbuf_fail(DEVBUF_ERR_IO, "%s", strerror(errno)) : DEVBUF_OK;
}

static devbuf_status read_number(const char *what, const char *field, uint64_t *out)
{
    if (field[strspn(field, "0123456789")])
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the %s \"%.40s\" is not a whole number in plain digits", what, field);
    errno = 0;
    *out = strtoull(field, NULL, 10);
    return errno ? devbuf_fail(DEVBUF_ERR_FORMAT, "the %s \"%.40s\" does not fit in 64 bits", what, field) : DEVBUF_OK;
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
    r->result.events[r->result.event_count++] =
        (trace_event){.size = b->size, .slot = b->slot, .line = r->line, .is_release = is_release};
    return DEVBUF_OK;
}

static devbuf_status allocate(reader *r, uint64_t id, uint64_t size)
{
    dvb_hash_link *same_id = dvb_hash_find(&r->ids, id);
    if (same_id)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "id %" PRIu64 " is still allocated, from line %u", id,
                           DVB_CONTAINER(same_id, block, by_id)->line);
    if (__builtin_add_overflow(r->live_bytes, size, &r->live_bytes))
        return devbuf_fail(DEVBUF_ERR_FORMAT, "the live bytes no longer fit in 64 bits");
    r->result.peak_live_bytes = dvb_max(r->result.peak_live_bytes, r->live_bytes);

    block *b = DVB_ITEM(dvb_list_pop(&r->released), block, link);
    if (!b) {
        b = malloc(sizeof *b);
        if (!b)
            return out_of_memory();
        b->slot = r->result.slot_count++;
    }
    b->size = size;
    b->line = r->line;
    dvb_list_append(&r->live, &b->link);
    dvb_hash_grow(&r->ids);
    dvb_hash_insert(&r->ids, &b->by_id, id);
    return add_event(r, b, false);
}

static devbuf_status release(reader *r, uint64_t id)
{
    dvb_hash_link *found = dvb_hash_remove(&r->ids, id);
    if (!found)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "id %" PRIu64 " is not allocated, or is already freed", id);
    block *b = DVB_CONTAINER(found, block, by_id);
    dvb_list_remove(&r->live, &b->link);
    dvb_list_insert_after(&r->released, NULL, &b->link);
    r->live_bytes -= b->size;
    return add_event(r, b, true);
}

/* Cuts `text` at its blanks, and returns the number of fields. It stops counting at MAX_FIELDS. */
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
    if (++r->line > INT32_MAX)
        return devbuf_fail(DEVBUF_ERR_FORMAT, "too many lines");
    devbuf_status status = read_line(r);
    if (status != DEVBUF_OK)
        return status;

    char *text = (char *)dvb_skip_bom(r->text);
    text += strspn(text, BLANKS);
    r->has_pool_header |= r->line == 1 && strcmp(text, "# devbuf trace 1") == 0;
    if (*text == '#')
        return read_comment(text + 1);
    if (!*text)
        return DEVBUF_OK;

    /* A pool ends every line that it writes, unless a crash or a full disk stops it. People often leave out the last
     * line end, so its absence is no error by itself. */
    if (r->at_end && r->has_pool_header && !strchr(text, '#'))
        r->result.maybe_torn_line = r->line;
    text[strcspn(text, "#")] = '\0';
    return read_event(r, text);
}

/* Puts the file and the line before the last error. If the file is no trace at all, it says what the file is. */
static devbuf_status explain_failure(const reader *r, devbuf_status status, const char *path)
{
    const dvb_file_kind kind = dvb_file_kind_of(&r->head);
    if (status == DEVBUF_ERR_FORMAT && kind != DVB_FILE_UNKNOWN)
        return devbuf_fail(
            status, "%s: not a trace, which is text with lines \"a ID BYTES\" and \"f ID\": this is %s%s", path,
            dvb_file_kind_text(kind), kind == DVB_FILE_PICKLE ? ", as a PyTorch memory snapshot is" : "");
    const bool is_torn = status == DEVBUF_ERR_FORMAT && r->result.maybe_torn_line;
    return devbuf_fail(status, "%s: line %u: %s%s", path, r->line, devbuf_last_error(),
                       is_torn ? "; this last line has no line end, so a crash or a full disk may have cut it short: "
                                 "delete it to replay the rest"
                               : "");
}

static void free_blocks(dvb_list *blocks)
{
    while (blocks->first)
        free(DVB_ITEM(dvb_list_pop(blocks), block, link));
}

devbuf_status trace_read(const char *path, trace *out)
{
    *out = (trace){0};
    reader r = {.file = fopen(path, "re")};
    if (!r.file)
        return devbuf_fail(errno == ENOENT ? DEVBUF_ERR_NOT_FOUND : DEVBUF_ERR_IO, "%s: %s", path, strerror(errno));

    r.head.size = fread(r.head.bytes, 1, DVB_HEAD_BYTES, r.file);
    devbuf_status status = DEVBUF_OK;
    while (status == DEVBUF_OK && !r.at_end)
        status = read_next(&r);

    fclose(r.file);
    dvb_hash_deinit(&r.ids);
    free_blocks(&r.live);
    free_blocks(&r.released);
    if (status != DEVBUF_OK) {
        explain_failure(&r, status, path);
        trace_free(&r.result);
        return status;
    }
    *out = r.result;
    return DEVBUF_OK;
}

void trace_free(trace *events)
{
    free(events->events);
    *events = (trace){0};
}
