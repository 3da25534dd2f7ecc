#include "profile_file.h"

#include "output.h"

#include <ctype.h>
#include <errno.h>
#include <stdio_ext.h>
#include <string.h>

enum { FORMAT_VERSION = 1 };

const char *const slice_kind_names[] = {
    [SLICE_CPU] = "cpu",         [SLICE_NATIVE] = "native", [SLICE_STAGED] = "staged",
    [SLICE_FILE] = "file",       [SLICE_MIXED] = "mixed",   [SLICE_CALL] = "call",
    [SLICE_RUNTIME] = "runtime", [SLICE_WAIT] = "wait",     [SLICE_STAGING] = "staging"};

/* ---- Storage ---- */

static void *or_exit(void *memory)
{
    if (!memory)
        exit(cli_fail("out of memory for the profile"));
    return memory;
}

void *profile_allocate(size_t count, size_t size)
{
    return or_exit(calloc(count + 1, size));
}

static void *make_room(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 64;
    return or_exit(reallocarray(items, *capacity, size));
}

#define APPEND(array, ...)                                                                                             \
    ((array).items = make_room((array).items, (array).count, &(array).capacity, sizeof(__typeof__(*(array).items))),   \
     (array).items[(array).count++] = (__VA_ARGS__))

static void insert(dvb_hash *table, dvb_hash_link *link, uint64_t key)
{
    dvb_hash_grow(table);
    dvb_hash_insert(table, link, key);
}

/* NULL unless `value` is a string. */
static const profile_text *intern(profile_data *data, const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text)
        return NULL;
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (const char *at = text; *at; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    for (dvb_hash_link *link = dvb_hash_find(&data->texts_by_hash, hash); link; link = dvb_hash_find_next(link))
        if (strcmp(DVB_CONTAINER(link, profile_text, link)->text, text) == 0)
            return DVB_CONTAINER(link, profile_text, link);
    const size_t size = strlen(text) + 1;
    profile_text *stored = or_exit(malloc(sizeof *stored + size));
    stored->number = data->texts.count;
    memcpy(stored->text, text, size);
    insert(&data->texts_by_hash, &stored->link, hash);
    return APPEND(data->texts, stored);
}

static profile_track *find_track(profile_data *data, uint64_t id)
{
    dvb_hash_link *link = dvb_hash_find(&data->tracks_by_id, id);
    if (link)
        return DVB_CONTAINER(link, profile_track, by_id);
    profile_track *track = or_exit(calloc(1, sizeof *track));
    track->number = data->tracks.count;
    insert(&data->tracks_by_id, &track->by_id, id);
    return APPEND(data->tracks, track);
}

void profile_data_free(profile_data *data)
{
    for (size_t i = 0; i < data->texts.count; i++)
        free(data->texts.items[i]);
    for (size_t i = 0; i < data->tracks.count; i++)
        free(data->tracks.items[i]);
    for (size_t i = 0; i < data->buffers.count; i++)
        free(data->buffers.items[i]);
    free(data->texts.items);
    free(data->tracks.items);
    free(data->buffers.items);
    free(data->slices.items);
    free(data->changes.items);
    free(data->samples.items);
    free(data->arrows.items);
    dvb_hash_deinit(&data->texts_by_hash);
    dvb_hash_deinit(&data->tracks_by_id);
    dvb_hash_deinit(&data->live_buffers);
}

/* ---- One event ---- */

typedef struct event_reader {
    profile_data *data;
    const json_t *fields, *args;
    const char *bad_key; /* a member that is missing or out of range */
} event_reader;

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *found = json_string_value(json_object_get(object, key));
    return found && strcmp(found, text) == 0;
}

static const profile_text *text_arg(event_reader *event, const char *key)
{
    return intern(event->data, json_object_get(event->args, key));
}

/* The member times `scale`, rounded. */
static uint64_t scaled(event_reader *event, const json_t *object, const char *key, double scale, bool is_required)
{
    const json_t *member = json_object_get(object, key);
    const double value = json_number_value(member) * scale;
    if (json_is_number(member) && value >= 0 && value <= (double)DVB_MAX_SIZE)
        return scale == 1 && json_is_integer(member) ? (uint64_t)json_integer_value(member) : (uint64_t)(value + 0.5);
    if (member || is_required)
        event->bad_key = key;
    return 0;
}

static uint64_t number_of(event_reader *event, const json_t *object, const char *key)
{
    return scaled(event, object, key, 1, true);
}

static profile_track *track_of(event_reader *event)
{
    return find_track(event->data, number_of(event, event->fields, "tid"));
}

static void extend_profile(profile_data *data, uint64_t time)
{
    data->start = dvb_min(data->start, time);
    data->end = dvb_max(data->end, time);
}

static uint64_t time_of(event_reader *event)
{
    const uint64_t time = scaled(event, event->fields, "ts", 1000, true);
    extend_profile(event->data, time);
    return time;
}

static slice_kind kind_of(const event_reader *event)
{
    const char *name = json_string_value(json_object_get(event->fields, "cat"));
    if (name && strcmp(name, "transfer") == 0)
        name = json_string_value(json_object_get(event->args, "route"));
    slice_kind kind = 0;
    while (kind < SLICE_OTHER && (!name || strcmp(name, slice_kind_names[kind]) != 0))
        kind++;
    return kind;
}

static void read_slice(event_reader *event)
{
    profile_slice slice = {.track = track_of(event),
                           .start = time_of(event),
                           .kind = kind_of(event),
                           .has_driver_time = has_text(event->args, "clock", "driver"),
                           .has_failed = json_object_get(event->args, "failed"),
                           .held = scaled(event, event->args, "held_us", 1000, false),
                           .name = intern(event->data, json_object_get(event->fields, "name")),
                           .label = text_arg(event, "label")};
    slice.end = slice.start + scaled(event, event->fields, "dur", 1000, true);
    extend_profile(event->data, slice.end);
    if (slice.kind <= SLICE_MIXED) {
        slice.bytes = number_of(event, event->args, "bytes");
        slice.pageable_bytes = scaled(event, event->args, "pageable_bytes", 1, false);
        slice.from = text_arg(event, "from");
        slice.to = text_arg(event, "to");
    }
    APPEND(event->data->slices, slice);
}

static void set_memory_bytes(profile_data *data, profile_buffer *buffer, uint64_t bytes)
{
    APPEND(data->changes, (profile_change){.buffer = buffer, .growth = bytes - buffer->memory_bytes});
    buffer->memory_bytes = bytes;
}

static void read_memory_event(event_reader *event)
{
    profile_data *data = event->data;
    const uint64_t id = number_of(event, event->args, "buffer"), time = time_of(event);
    dvb_hash_link *link = dvb_hash_find(&data->live_buffers, id);
    profile_buffer *buffer = link ? DVB_CONTAINER(link, profile_buffer, by_id) : NULL;
    if (has_text(event->fields, "name", "allocate")) {
        buffer = or_exit(malloc(sizeof *buffer));
        *buffer = (profile_buffer){.bytes = number_of(event, event->args, "bytes"),
                                   .allocated = time,
                                   .device = text_arg(event, "device"),
                                   .kind = text_arg(event, "kind")};
        insert(&data->live_buffers, &buffer->by_id, id);
        APPEND(data->buffers, buffer);
        if (!has_text(event->args, "kind", "file") && !has_text(event->args, "kind", "reserved"))
            set_memory_bytes(data, buffer, buffer->bytes);
    } else if (buffer && json_object_get(event->args, "committed")) {
        set_memory_bytes(data, buffer, number_of(event, event->args, "committed"));
    } else if (buffer && has_text(event->fields, "name", "label")) {
        buffer->label = text_arg(event, "label");
    } else if (buffer && has_text(event->fields, "name", "release")) {
        buffer->is_released = true;
        dvb_hash_unlink(&data->live_buffers, link);
        set_memory_bytes(data, buffer, 0);
    }
}

static void read_sample(event_reader *event)
{
    const profile_sample sample = {.counter = intern(event->data, json_object_get(event->fields, "name")),
                                   .time = time_of(event),
                                   .live = number_of(event, event->args, "live"),
                                   .reserved = number_of(event, event->args, "reserved")};
    if (sample.counter)
        APPEND(event->data->samples, sample);
    else
        event->bad_key = "name";
}

static void read_arrow_end(event_reader *event, bool is_start)
{
    enum { MAX_SEARCH = 64 }; /* Only other threads' events can lie between an arrow's two. */
    profile_data *data = event->data;
    const uint64_t id = number_of(event, event->fields, "id"), time = time_of(event);
    const profile_track *track = track_of(event);
    if (is_start)
        APPEND(data->arrows, (profile_arrow){.id = id, .from = track, .start = time});
    for (size_t back = 1; !is_start && back <= dvb_min(data->arrows.count, MAX_SEARCH); back++) {
        profile_arrow *arrow = &data->arrows.items[data->arrows.count - back];
        if (arrow->id == id) {
            arrow->to = track;
            arrow->end = time;
            break;
        }
    }
}

static void read_metadata(event_reader *event)
{
    if (has_text(event->fields, "name", "thread_name")) {
        profile_track *track = track_of(event);
        track->name = text_arg(event, "name");
        track->device = text_arg(event, "device");
    } else if (has_text(event->fields, "name", "process_name")) {
        event->data->program = text_arg(event, "name");
    } else if (has_text(event->fields, "name", "devbuf_end")) {
        event->data->has_ended = true;
    }
}

/* Returns the key of a bad member, or NULL. Kinds of event that a later release adds are passed over. */
static const char *read_event(profile_data *data, const json_t *fields)
{
    event_reader event = {.data = data, .fields = fields, .args = json_object_get(fields, "args")};
    const char *phase = json_string_value(json_object_get(fields, "ph"));
    if (!phase)
        return "ph";
    if (*phase == 'X')
        read_slice(&event);
    else if (*phase == 'i' && has_text(fields, "cat", "memory"))
        read_memory_event(&event);
    else if (*phase == 'C' && has_text(fields, "cat", "memory"))
        read_sample(&event);
    else if (*phase == 's' || *phase == 'f')
        read_arrow_end(&event, *phase == 's');
    else if (*phase == 'M')
        read_metadata(&event);
    return event.bad_key;
}

/* ---- The file ---- */

/* Jansson makes some sixty allocations for an event, and they all end with it. Taking them from one block, which starts
 * over for each event, saves much of the reading time. */
static struct {
    _Alignas(max_align_t) char bytes[64 * 1024];
    size_t used;
} scratch;

static void *scratch_malloc(size_t size)
{
    if (size >= sizeof scratch.bytes - scratch.used)
        return malloc(size);
    void *memory = scratch.bytes + scratch.used;
    scratch.used += dvb_round_up(size, _Alignof(max_align_t));
    return memory;
}

static void scratch_free(void *memory)
{
    if ((uintptr_t)memory - (uintptr_t)scratch.bytes >= sizeof scratch.bytes)
        free(memory);
}

/* The next character that is no blank, which stays unread. */
static int peek(FILE *file)
{
    int next = getc(file);
    while (isspace(next))
        next = getc(file);
    return ungetc(next, file);
}

static bool take(FILE *file, int wanted)
{
    return peek(file) == wanted && getc(file) == wanted;
}

static int refuse_foreign(const char *path, const char *why)
{
    return cli_fail("%s is not a devbuf profile: %s; run a program with DEVBUF_PROFILE=FILE to make one", path, why);
}

static int check_header(const char *path, const json_t *first)
{
    if (!has_text(first, "name", "devbuf_profile"))
        return refuse_foreign(path, "its first event is not \"devbuf_profile\"");
    const double format = json_number_value(json_object_get(json_object_get(first, "args"), "format"));
    if (format != FORMAT_VERSION)
        return cli_fail("%s is a profile of format %g, and this devbuf reads format %d", path, format, FORMAT_VERSION);
    return CLI_OK;
}

static int read_next_event(const char *path, FILE *file, profile_data *data)
{
    json_error_t error;
    scratch.used = 0;
    json_t *event = json_loadf(file, JSON_DISABLE_EOF_CHECK, &error);
    const uintmax_t number = data->event_count + 1;
    /* After a power cut, a file can end in zero bytes. */
    if (!event && (feof(file) || ferror(file) || peek(file) == '\0'))
        data->is_cut_off = true;
    else if (!event && number == 1)
        return refuse_foreign(path, "it is not a JSON array of events");
    else if (!event)
        return cli_fail("%s is damaged in event %ju: %s", path, number, error.text);
    if (!event)
        return CLI_OK;

    int status = number == 1 ? check_header(path, event) : CLI_OK;
    const char *bad_key = status == CLI_OK ? read_event(data, event) : NULL;
    if (bad_key)
        status = cli_fail("%s is damaged in event %ju: \"%s\" is missing or out of range", path, number, bad_key);
    data->event_count++;
    json_decref(event);
    return status;
}

/* Jansson parses the events one by one, because a profile can be larger than memory, and may lack its end. */
static int read_array(const char *path, FILE *file, profile_data *data)
{
    const bool has_byte_order_mark = take(file, 0xef) && take(file, 0xbb) && take(file, 0xbf);
    if (!has_byte_order_mark && (peek(file) == 0xff || peek(file) == 0xfe))
        return refuse_foreign(path, "it is UTF-16, and a profile is UTF-8");
    if (!take(file, '['))
        return ferror(file) ? CLI_OK : refuse_foreign(path, feof(file) ? "it is empty" : "it is not a JSON array");
    while (!data->is_cut_off && !take(file, ']')) {
        const int status = read_next_event(path, file, data);
        if (status != CLI_OK)
            return status;
        if (!data->is_cut_off && !take(file, ',') && peek(file) != ']' && peek(file) > 0)
            return cli_fail("%s is damaged: a comma is missing after event %ju", path, (uintmax_t)data->event_count);
    }
    if (!data->is_cut_off && peek(file) != EOF)
        return cli_fail("%s goes on after the end of its profile; give one profile at a time", path);
    if (!data->event_count && !ferror(file))
        return refuse_foreign(path, data->is_cut_off ? "it is cut off before its first event" : "it has no events");
    return CLI_OK;
}

int profile_read(const char *path, profile_data *data)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cli_fail("cannot read %s: %s", path, strerror(errno));
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    data->start = UINT64_MAX;
    json_set_alloc_funcs(scratch_malloc, scratch_free);
    int status = read_array(path, file, data);
    json_set_alloc_funcs(malloc, free);
    if (status == CLI_OK && ferror(file))
        status = cli_fail("cannot read %s: %s", path, strerror(errno));
    data->start = dvb_min(data->start, data->end);
    fclose(file);
    return status;
}
