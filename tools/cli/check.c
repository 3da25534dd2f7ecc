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

static check_step *add_step(check_plan *plan, const char *name, const char *suffix)
{
    if (plan->step_count == MAX_STEPS)
        exit(cli_fail("the suite has more than %d steps; raise MAX_STEPS", MAX_STEPS));
    check_step *step = &plan->steps[plan->step_count++];
    *step = (check_step){0};
    snprintf(step->name, sizeof step->name, "%s%s", name, suffix);
    return step;
}

static bool matches_any(const char *name, const cli_values *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        if (strstr(name, parts->items[i]))
            return true;
    return false;
}

static void add_case(check_plan *plan, const check_case *test)
{
    static const char *const suffixes[] = {"/callbacks", "/blocking", "/thresholds_0", "/queued"};
    for (unsigned i = 0; i < CLI_COUNT(suffixes); i++) {
        const check_way way = 1U << i;
        if (!(test->ways & way))
            continue;
        check_step *step = add_step(plan, test->name, test->ways == way ? "" : suffixes[i]);
        step->test = test;
        step->way = way;
    }
}

static void add_steps(check_plan *plan)
{
    const check_case *groups[] = {transfer_cases, callback_cases, memory_cases,  device_cases, queue_cases, batch_cases,
                                  pool_cases,     range_cases,    sharing_cases, leak_cases,   large_cases};
    add_step(plan, "plugins_load", "");
    add_step(plan, "device_opens", "");
    for (size_t i = 0; i < CLI_COUNT(groups); i++)
        for (const check_case *test = groups[i]; test->name; test++)
            add_case(plan, test);
    add_step(plan, "everything_closes", "");
}

/* The first of `parts` that is in no step's name, or NULL. The steps that load, open and close cannot be left out, so
 * they count only if `with_fixed_steps`. */
static const char *first_unmatched(const check_plan *plan, const cli_values *parts, bool with_fixed_steps)
{
    for (size_t i = 0; i < parts->count; i++) {
        bool is_matched = false;
        for (const check_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
            is_matched |= (step->test || with_fixed_steps) && strstr(step->name, parts->items[i]);
        if (!is_matched)
            return parts->items[i];
    }
    return NULL;
}

/* A case that --case does not name goes from the plan. One that is left out stays, to be reported as skipped. */
static void select_steps(check_plan *plan, const cli_values *chosen, const cli_values *left_out)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        check_step step = plan->steps[i];
        if (step.test && chosen->count > 0 && !matches_any(step.name, chosen))
            continue;
        if (step.test && matches_any(step.name, left_out))
            step.left_out_by = "--skip";
        else if (step.test && step.test->is_slow && plan->quick)
            step.left_out_by = "--quick";
        plan->steps[kept++] = step;
    }
    plan->step_count = kept;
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
    cli_values chosen = {0}, left_out = {0};
    const cli_option options[] = {
        {.name = "case",
         .value_name = "TEXT",
         .help = "run only the cases with this in their name; may be repeated",
         .values = &chosen},
        {.name = "skip",
         .value_name = "TEXT",
         .help = "leave out the cases with this in their name; may be repeated",
         .values = &left_out},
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
    add_steps(&plan);
    const char *unknown = first_unmatched(&plan, &chosen, true);
    unknown = unknown ? unknown : first_unmatched(&plan, &left_out, false);
    if (unknown)
        return cli_usage_error("check", "no case has \"%s\" in its name", unknown);
    select_steps(&plan, &chosen, &left_out);
    return check_supervise(&plan, outcomes) == DEVBUF_OK ? report(&plan, outcomes) : cli_fail_last_error();
}
