#include "verdict.h"

#include <unistd.h>

static check_progress *progress;
static jmp_buf *leave_case;

/* Each thread remembers its own call, to name it in a failure. Only the case's thread also tells the supervisor. */
static _Thread_local bool is_case_thread;
static _Thread_local char doing[sizeof progress->doing];

void check_report_to(check_progress *shared, jmp_buf *on_skip)
{
    progress = shared;
    leave_case = on_skip;
    is_case_thread = true;
}

void check_doing(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(doing, sizeof doing, format, arguments);
    va_end(arguments);
    if (is_case_thread)
        memcpy(progress->doing, doing, sizeof doing);

    /* Neither access acquires. If one did, it would synchronise a case's threads, and hide a plugin's data races from
     * ThreadSanitizer. */
    atomic_fetch_add_explicit(&progress->heartbeat, 1, memory_order_relaxed);
    atomic_store_explicit(&progress->in_long_call, false, memory_order_release);

    /* A callback need not set the last error, and an old one would mislead. */
    devbuf_fail(DEVBUF_OK, "%s", "");
}

void check_expect_long_call(void)
{
    progress->in_long_call = true;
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
    check_outcome *outcome = &progress->outcomes[progress->steps_done];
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
    progress->steps_done++;
    _exit(CLI_FAILED);
}

void check_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_outcome(CHECK_SKIPPED, format, arguments);
    va_end(arguments);
    longjmp(*leave_case, 1);
}
