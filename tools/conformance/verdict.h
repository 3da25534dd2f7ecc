/* How a case tells the supervisor what it is doing, and how it fails or is skipped. */
#ifndef TOOLS_CONFORMANCE_VERDICT_H
#define TOOLS_CONFORMANCE_VERDICT_H

#include "plan.h"

#include <setjmp.h>

/* The call must give OK, or `status`. */
#define MUST(call) MUST_GIVE(DEVBUF_OK, call)
#define MUST_GIVE(status, call) (check_doing("%s", #call), check_status(call, status))
#define EXPECT(condition, ...) ((condition) ? (void)0 : check_fail(__VA_ARGS__))

/* Names the next call, for the report of an error, a crash or a hang in it. Also shows that the worker is alive. */
void check_doing(const char *format, ...) DEVBUF_PRINTF(1, 2);
void check_status(devbuf_status got, devbuf_status expected);

/* The call just named may take ten times the timeout. */
void check_expect_long_call(void);

/* check_fail ends the process, from any thread. check_skip leaves the case, and only the case's own thread may call it.
 */
_Noreturn void check_fail(const char *format, ...) DEVBUF_PRINTF(1, 2);
_Noreturn void check_skip(const char *format, ...) DEVBUF_PRINTF(1, 2);

/* Call once, on the thread that will run the cases. A skip will jump to `on_skip`. */
void check_report_to(check_progress *shared, jmp_buf *on_skip);

#endif
