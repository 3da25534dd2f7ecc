/* devbuf check: plans the conformance suite in tools/conformance, and reports its outcomes. */
#include "conformance/cases.h"
#include "conformance/supervisor.h"

#include <stdlib.h>

static const char *const result_names[] = {"passed", "failed", "skipped"};

/* The suite asks for impossible sizes on purpose. By default, a sanitizer's malloc would end the process for those
 * instead of returning NULL. */
DEVBUF_API const char *__asan_default_options(void);

__attribute__((no_sanitize("thread"))) const char *__asan_default_options(void) /* it runs before TSan is set up */
{
    return "allocator_may_return_null=1";
}

DEVBUF_API const char *__tsan_default_options(void) __attribute__((alias("__asan_default_options")));

static void add_step(check_plan *plan, const char *name)
{
    check_step *step = &plan->steps[plan->step_count++];
    *step = (check_step){0};
    snprintf(step->name, sizeof step->name, "%s", name);
}

static bool is_chosen(const char *name, const cli_values *choices)
{
    bool chosen = choices->count == 0;
    for (size_t i = 0; i < choices->count; i++)
        chosen |= strstr(name, choices->items[i]) != NULL;
    return chosen;
}

static void add_case(check_plan *plan, const check_case *test, const cli_values *choices)
{
    static const char *const suffixes[] = {"/callbacks", "/blocking", "/thresholds_0", "/queued"};
    for (unsigned i = 0; i < CLI_COUNT(suffixes); i++) {
        check_step step = {.test = test, .way = 1U << i};
        snprintf(step.name, sizeof step.name, "%s%s", test->name, test->ways == step.way ? "" : suffixes[i]);
        if ((test->ways & step.way) && is_chosen(step.name, choices) && plan->step_count < MAX_STEPS - 1)
            plan->steps[plan->step_count++] = step;
    }
}

static void add_steps(check_plan *plan, const cli_values *choices)
{
    const check_case *groups[] = {transfer_cases, callback_cases, memory_cases, device_cases, queue_cases,
                                  batch_cases,    pool_cases,     range_cases,  leak_cases,   large_cases};
    add_step(plan, "plugins_load");
    add_step(plan, "device_opens");
    for (size_t i = 0; i < CLI_COUNT(groups); i++)
        for (const check_case *test = groups[i]; test->name; test++)
            add_case(plan, test, choices);
    add_step(plan, "everything_closes");
}

static json_t *report_json(const check_plan *plan, const check_outcome *outcomes, const int *totals)
{
    json_t *cases = json_array();
    for (size_t i = 0; i < plan->step_count; i++)
        json_array_append_new(cases,
                              json_pack("{ss ss so}", "name", plan->steps[i].name, "result",
                                        result_names[outcomes[i].result], "detail", cli_json_text(outcomes[i].detail)));
    return json_pack("{so si si si so}", "device", cli_json_text(plan->spec), "passed", totals[CHECK_PASSED], "failed",
                     totals[CHECK_FAILED], "skipped", totals[CHECK_SKIPPED], "cases", cases);
}

static bool same_skip(const check_outcome *a, const check_outcome *b)
{
    return a->result == CHECK_SKIPPED && b->result == CHECK_SKIPPED && strcmp(a->detail, b->detail) == 0;
}

static void report_text(const check_plan *plan, const check_outcome *outcomes, const int *totals)
{
    for (size_t i = 0, run = 1; i < plan->step_count; i += run) {
        for (run = 1; i + run < plan->step_count && same_skip(&outcomes[i], &outcomes[i + run]);)
            run++;
        printf("%-8s %s", outcomes[i].result == CHECK_FAILED ? "FAILED" : result_names[outcomes[i].result],
               plan->steps[i].name);
        if (run > 1)
            printf(" and the next %zu", run - 1);
        fputs(outcomes[i].detail[0] ? "\n           " : "", stdout);
        cli_print_text(stdout, outcomes[i].detail, 0);
        putchar('\n');
    }
    putchar('\n');
    cli_print_text(stdout, plan->spec, 0);
    printf(": %d passed, %d failed, %d skipped\n", totals[CHECK_PASSED], totals[CHECK_FAILED], totals[CHECK_SKIPPED]);
}

static int report(const check_plan *plan, const check_outcome *outcomes)
{
    int totals[CHECK_RESULT_COUNT] = {0}, status = CLI_OK;
    for (size_t i = 0; i < plan->step_count; i++)
        totals[outcomes[i].result]++;
    cli_progress(NULL);
    if (plan->common->json)
        status = cli_print_json(report_json(plan, outcomes, totals));
    else
        report_text(plan, outcomes, totals);
    if (cli_flush() != CLI_OK)
        status = CLI_FAILED;
    for (size_t i = 0; i < plan->step_count; i++)
        if (outcomes[i].result == CHECK_FAILED)
            return cli_fail("%s failed: %s", plan->steps[i].name, outcomes[i].detail);
    return status;
}

int cli_check(int argc, char **argv)
{
    static check_plan plan = {.timeout_seconds = 20};
    static check_outcome outcomes[MAX_STEPS];
    static cli_common common;
    cli_values choices = {0};
    const cli_option options[] = {
        {.name = "case",
         .value_name = "TEXT",
         .help = "run only the cases with this in their name; may be repeated",
         .values = &choices},
        {.name = "quick", .help = "skip the cases past 4 GiB, and use smaller buffers", .flag = &plan.quick},
        {.name = "timeout",
         .value_name = "SECONDS",
         .help = "how long one call may take before it counts as hung (20)",
         .number = &plan.timeout_seconds},
        {0},
    };
    common = cli_parse(
        argc, argv,
        &(cli_syntax){.about = "Runs the conformance suite on a device, in a process of its own, so that a\n"
                               "plugin that crashes or hangs is a failed case. Exits with 1 if any case fails.",
                      .operand_name = "SPEC",
                      .operand = &plan.spec,
                      .options = options});
    if (plan.timeout_seconds == 0)
        return cli_usage_error("check", "--timeout must be at least 1 second");

    plan.common = &common;
    add_steps(&plan, &choices);
    for (size_t i = 0; i < choices.count; i++) {
        size_t step = 0;
        while (step < plan.step_count && !strstr(plan.steps[step].name, choices.items[i]))
            step++;
        if (step == plan.step_count)
            return cli_usage_error("check", "no case has \"%s\" in its name", choices.items[i]);
    }
    return check_supervise(&plan, outcomes) == DEVBUF_OK ? report(&plan, outcomes) : cli_fail_last_error();
}
