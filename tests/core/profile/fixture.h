/* Each test of the profile runs in an empty folder of its own, which is its working folder. */
#ifndef TESTS_CORE_PROFILE_FIXTURE_H
#define TESTS_CORE_PROFILE_FIXTURE_H

#include "tools/cli/run.h"

#define profile_test(name) cmocka_unit_test_setup_teardown(name, enter_folder, remove_folder)

int enter_folder(void **state);
int remove_folder(void **state);

/* An environment with only the backend "six". Its warnings are counted, and the last is kept. */
devbuf_env *profiled_env(const char *file);
extern _Atomic unsigned warning_count;
extern char last_warning[];

/* Parses the whole file as strict JSON, and holds it to the Trace Event Format: each event has the members of its
 * phase, the slices of a track nest, and each arrow goes forwards from inside one slice to inside another. The events
 * last until the next call. */
json_t *load_trace(const char *path);

/* The events with this name and, unless it is NULL, this label. The second fails unless there is exactly one. */
size_t count_events(const json_t *events, const char *name, const char *label);
json_t *only_event(const json_t *events, const char *name, const char *label);

static inline json_t *args_of(const json_t *event)
{
    return json_object_get(event, "args");
}

static inline double end_of(const json_t *slice)
{
    return number_of(slice, "ts") + number_of(slice, "dur");
}

bool has_text(const json_t *object, const char *key, const char *text);
bool slice_contains(const json_t *slice, const json_t *event);

#endif
