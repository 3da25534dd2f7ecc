/* The process that loads the plugins and runs the cases. */
#include "rig.h"

#include <setjmp.h>
#include <stdlib.h>
#include <unistd.h>

static check_board *board;
static jmp_buf leave_case;

/* Only the case's own thread writes to the board's text; the others keep theirs for their own failures. */
static _Thread_local bool is_case_thread;
static _Thread_local char doing[sizeof board->doing];

void check_doing(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(doing, sizeof doing, format, arguments);
    va_end(arguments);
    if (is_case_thread)
        memcpy(board->doing, doing, sizeof doing);

    /* Relaxed, lest these order the threads of a case and hide a plugin's races from a sanitizer. */
    atomic_fetch_add_explicit(&board->heartbeat, 1, memory_order_relaxed);
    atomic_store_explicit(&board->in_long_call, false, memory_order_release);

    /* A callback need not set the last error, and an old one would mislead. */
    devbuf_fail(DEVBUF_OK, "%s", "");
}

void check_expect_long_call(void)
{
    board->in_long_call = true;
}

void check_status(devbuf_status got, devbuf_status expected)
{
    const char *error = devbuf_last_error();
    if (got == expected)
        return;
    if (expected == DEVBUF_OK)
        check_fail("%s: %s", doing, *error ? error : devbuf_status_string(got));
    check_fail("%s: expected \"%s\", got \"%s\"%s%s", doing, devbuf_status_string(expected), devbuf_status_string(got),
               *error ? ": " : "", error);
}

DEVBUF_PRINTF(2, 0) static void set_outcome(check_result result, const char *format, va_list arguments)
{
    check_outcome *outcome = &board->outcomes[board->steps_done];
    outcome->result = result;
    vsnprintf(outcome->detail, sizeof outcome->detail, format, arguments);
}

void check_fail(const char *format, ...)
{
    static atomic_flag failing = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&failing))
        pause();
    va_list arguments;
    va_start(arguments, format);
    set_outcome(CHECK_FAILED, format, arguments);
    va_end(arguments);
    board->steps_done++;
    _exit(CLI_FAILED);
}

void check_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_outcome(CHECK_SKIPPED, format, arguments);
    va_end(arguments);
    longjmp(leave_case, 1);
}

static void load_plugins(rig *r)
{
    const cli_values *plugins = &r->plan->common->plugins;
    MUST(cli_empty_env(&r->env));
    for (size_t i = 0; i < plugins->count; i++) {
        check_doing("loading %s", plugins->items[i]);
        if (cli_load_plugin(r->env, plugins->items[i]) != DEVBUF_OK)
            check_fail("%s", devbuf_last_error());
    }
    check_doing("loading the plugins of the search path");
    check_status(devbuf_env_load_plugins(r->env, NULL), DEVBUF_OK);
}

static uint64_t smaller_if_known(uint64_t size, uint64_t limit)
{
    return limit && limit < size ? limit : size;
}

/* A backend need not know its capacity, and others may hold part of it, so this tries. */
static uint64_t measure_room(const rig *r, devbuf_device *device)
{
    uint64_t size = smaller_if_known(smaller_if_known(AMPLE_ROOM, r->info.total_bytes), r->info.max_alloc_bytes);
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

/* This device stays open beside those of the cases, so that a driver is not shut down and started for each. */
static devbuf_device *open_first_device(rig *r)
{
    devbuf_device *device = NULL;
    check_doing("opening the device");
    check_status(cli_open_in(r->env, r->plan->spec, &device), DEVBUF_OK);
    r->info.struct_size = sizeof r->info;
    MUST(devbuf_device_get_info(device, &r->info));

    char backend[sizeof r->info.spec];
    snprintf(backend, sizeof backend, "%.*s", (int)strcspn(r->info.spec, ":"), r->info.spec);
    r->table = devbuf_find_callbacks(r->env, backend);
    EXPECT(r->table, "%s", devbuf_last_error());
    r->room = measure_room(r, device);
    return device;
}

static void run_case(rig *r, const check_step *step)
{
    if (step->test->is_slow && r->plan->quick)
        check_skip("left out by --quick");
    r->way = step->way;
    r->seed = step->way;
    strcpy(r->last_change, "allocating");
    r->device = rig_device(r);
    r->queue = step->way == WAY_QUEUED ? rig_queue(r, r->device) : NULL;
    step->test->run(r);
}

static void run_step(rig *r, const check_step *step)
{
    if (setjmp(leave_case) == 0)
        run_case(r, step);
    rig_release_all(r);
}

void check_work(const check_plan *plan, check_board *shared)
{
    static rig r;
    r.plan = plan;
    board = shared;
    is_case_thread = true;

    /* An outcome starts as passed. A worker that takes over repeats the first two steps as part of its own first. */
    load_plugins(&r);
    board->steps_done += board->steps_done == STEP_LOAD;
    devbuf_device *first_device = open_first_device(&r);
    board->steps_done += board->steps_done == STEP_OPEN;
    for (; plan->steps[board->steps_done].test; board->steps_done++)
        run_step(&r, &plan->steps[board->steps_done]);

    check_doing("closing the device and the environment");
    devbuf_device_release(first_device);
    devbuf_env_release(r.env);
    r = (rig){0};
    board->steps_done++;
    check_doing("ending the process");
    exit(CLI_OK);
}
