#include "fixture.h"

#include "support/six.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* In microseconds: less than the nanosecond that the file counts in, and more than a double's rounding. */
static const double ROUNDING = 0.0006;

static char folder[PATH_MAX];
_Atomic unsigned warning_count;
char last_warning[PATH_MAX];

int enter_folder(void **state)
{
    (void)state;
    warning_count = 0;
    snprintf(folder, sizeof folder, "%s/devbuf-profile-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

int remove_folder(void **state)
{
    (void)state;
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void keep_warning(void *user, devbuf_log_level level, const char *message)
{
    (void)user;
    if (level != DEVBUF_LOG_WARNING)
        return;
    snprintf(last_warning, sizeof last_warning, "%s", message);
    warning_count++;
}

devbuf_env *profiled_env(const char *file)
{
    const devbuf_env_options options = {.struct_size = sizeof options, .log = keep_warning, .profile_file = file};
    devbuf_env *env = NULL;
    assert_ok(devbuf_env_create(&options, &env));
    const devbuf_callbacks six = six_callbacks();
    assert_ok(devbuf_install(env, "six", &six));
    return env;
}

bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *found = json_string_value(json_object_get(object, key));
    return found && strcmp(found, text) == 0;
}

bool slice_contains(const json_t *slice, const json_t *event)
{
    const double time = number_of(event, "ts");
    return has_text(slice, "ph", "X") && number_of(slice, "tid") == number_of(event, "tid") &&
           number_of(slice, "ts") <= time && time <= end_of(slice);
}

static void check_slice(const json_t *events, const json_t *slice)
{
    assert_true(number_of(slice, "dur") >= 0);
    bool track_is_named = false;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *other = json_array_get(events, i);
        if (number_of(other, "tid") != number_of(slice, "tid"))
            continue;
        track_is_named |= has_text(other, "name", "thread_name");
        if (slice_contains(other, slice) && number_of(slice, "ts") < end_of(other) - ROUNDING)
            assert_true(end_of(slice) <= end_of(other) + ROUNDING);
    }
    assert_true(track_is_named);
}

static void check_arrow_end(const json_t *events, const json_t *end)
{
    const bool is_start = has_text(end, "ph", "s");
    size_t partners = 0, slices = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *other = json_array_get(events, i);
        slices += slice_contains(other, end);
        if (has_text(other, "ph", is_start ? "f" : "s") && number_of(other, "id") == number_of(end, "id"))
            partners += !is_start || (number_of(end, "ts") <= number_of(other, "ts") && has_text(other, "bp", "e"));
    }
    assert_int_equal(partners, 1);
    assert_true(slices > 0);
}

json_t *load_trace(const char *path)
{
    enum { MAX_COMPARED = 3000 }; /* Comparing every pair of events is too slow for more. */
    static json_t *events;
    json_error_t error;
    json_decref(events);
    events = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_array(events))
        fail_msg("%s, line %d: %s", path, error.line, error.text);
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const char *phase = text_of(event, "ph");
        assert_true(strlen(phase) == 1 && strchr("MXiCsf", *phase) && *text_of(event, "name"));
        assert_true(number_of(event, "pid") > 0 && number_of(event, "tid") > 0 && number_of(event, "ts") >= 0);
        if (*phase == 'X' && json_array_size(events) <= MAX_COMPARED)
            check_slice(events, event);
        if (strchr("sf", *phase) && json_array_size(events) <= MAX_COMPARED)
            check_arrow_end(events, event);
    }
    return events;
}

static bool matches(const json_t *event, const char *name, const char *label)
{
    return has_text(event, "name", name) && (!label || has_text(args_of(event), "label", label));
}

size_t count_events(const json_t *events, const char *name, const char *label)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(events); i++)
        count += matches(json_array_get(events, i), name, label);
    return count;
}

json_t *only_event(const json_t *events, const char *name, const char *label)
{
    assert_int_equal(count_events(events, name, label), 1);
    size_t i = 0;
    while (!matches(json_array_get(events, i), name, label))
        i++;
    return json_array_get(events, i);
}
