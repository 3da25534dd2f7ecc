#include "worker.h"

#include "fixture.h"

#include <setjmp.h>
#include <stdlib.h>

static jmp_buf leave_case;

static void load_plugins(fixture *f)
{
    const cli_values *plugins = &f->plan->common->plugins;
    MUST(cli_empty_env(&f->env));
    for (size_t i = 0; i < plugins->count; i++) {
        check_doing("loading %s", plugins->items[i]);
        if (cli_load_plugin(f->env, plugins->items[i]) != DEVBUF_OK)
            check_fail("%s", devbuf_last_error());
    }
    check_doing("loading the plugins of the search path");
    check_status(devbuf_env_load_plugins(f->env, NULL), DEVBUF_OK);
}

static uint64_t smaller_if_known(uint64_t size, uint64_t limit)
{
    return limit && limit < size ? limit : size;
}

/* Finds by trial how much can be allocated: a backend need not know its capacity, and others may hold part of it. */
static uint64_t measure_room(const fixture *f, devbuf_device *device)
{
    uint64_t size = smaller_if_known(smaller_if_known(AMPLE_ROOM, f->info.total_bytes), f->info.max_alloc_bytes);
    for (;; size /= 2) {
        devbuf_buffer *buffer = NULL;
        check_doing("allocating and releasing %" PRIu64 " bytes", size);
        devbuf_status status = devbuf_buffer_alloc(device, size, NULL, &buffer);
        if (status == DEVBUF_ERR_NO_MEMORY && size > 1)
            continue;
        check_status(status, DEVBUF_OK);
        devbuf_buffer_release(buffer);

        /* A remote device may put a free off until the next allocation, and the cases need that room. */
        devbuf_buffer_alloc(device, 1, NULL, &buffer);
        devbuf_buffer_release(buffer);
        return size;
    }
}

/* "auto" chooses once, so that every case runs on the same device. */
static void settle_spec(fixture *f)
{
    static char chosen[2 * sizeof f->info.spec];
    f->spec = f->plan->spec;
    if (!cli_tell_choice(f->spec, &f->info))
        return;
    snprintf(chosen, sizeof chosen, "%s%s", f->info.spec, f->spec + strcspn(f->spec, "?"));
    f->spec = chosen;
}

/* This device stays open beside those of the cases, so that a driver is not shut down and started for each. */
static devbuf_device *open_first_device(fixture *f)
{
    devbuf_device *device = NULL;
    check_doing("opening the device");
    check_status(cli_open_in(f->env, f->plan->spec, &device), DEVBUF_OK);
    f->info.struct_size = sizeof f->info;
    MUST(devbuf_device_get_info(device, &f->info));
    settle_spec(f);

    char backend[sizeof f->info.spec];
    snprintf(backend, sizeof backend, "%.*s", (int)strcspn(f->info.spec, ":"), f->info.spec);
    f->table = devbuf_find_callbacks(f->env, backend);
    EXPECT(f->table, "%s", devbuf_last_error());
    f->room = measure_room(f, device);
    return device;
}

static void run_case(fixture *f, const check_step *step)
{
    if (step->left_out_by)
        check_skip("left out by %s", step->left_out_by);
    f->way = step->way;
    f->seed = step->way;
    strcpy(f->last_change, "allocating");
    f->device = fixture_device(f);
    f->queue = step->way == WAY_QUEUED ? fixture_queue(f, f->device) : NULL;
    step->test->run(f);
}

static void run_step(fixture *f, const check_step *step)
{
    if (setjmp(leave_case) == 0)
        run_case(f, step);
    fixture_release_all(f);
}

void check_work(const check_plan *plan, check_progress *progress)
{
    static fixture f;
    f.plan = plan;
    check_report_to(progress, &leave_case);

    /* Outcomes start as passed, so a step passes by being counted. A worker that replaces a failed one has to load and
     * open again; those two steps are already counted, so a failure in them is charged to its first case. */
    load_plugins(&f);
    progress->steps_done += progress->steps_done == STEP_LOAD;
    devbuf_device *first_device = open_first_device(&f);
    progress->steps_done += progress->steps_done == STEP_OPEN;
    for (; plan->steps[progress->steps_done].test; progress->steps_done++)
        run_step(&f, &plan->steps[progress->steps_done]);

    check_doing("closing the device and the environment");
    devbuf_device_release(first_device);
    devbuf_env_release(f.env);
    f = (fixture){0};
    progress->steps_done++;
    check_doing("ending the process");
    exit(CLI_OK);
}
