/* devbuf bench: picks the devices, and reports what bench_measure finds. */
#include "bench.h"

static const char *const case_names[BENCH_ROUTES][BENCH_DIRECTIONS] = {
    {"write", "read"}, {"write_pinned", "read_pinned"}, {"write_cpu", "read_cpu"}, {"write_backend", "read_backend"}};
static const char *const threshold_names[BENCH_DIRECTIONS] = {"put_threshold", "get_threshold"};

typedef struct bench_job {
    devbuf_env *env;
    uint64_t max_size;
    json_t *results, *thresholds; /* NULL without --json */
    size_t printed;
    int status;
} bench_job;

static uint64_t current_threshold(const bench_table *table, bench_direction direction)
{
    return direction == BENCH_WRITE ? table->info.put_threshold : table->info.get_threshold;
}

static void add_json(bench_job *job, const char *spec, const bench_table *table)
{
    for (size_t route = 0; route < table->route_count; route++)
        for (size_t way = 0; way < BENCH_DIRECTIONS; way++)
            for (const bench_row *row = table->rows; row < table->rows + table->row_count; row++)
                json_array_append_new(job->results, json_pack("{so ss so sf}", "device", cli_json_text(spec), "case",
                                                              case_names[route][way], "bytes", cli_json_u64(row->bytes),
                                                              "seconds", row->seconds[route][way]));
    for (size_t way = 0; table->route_count == BENCH_ROUTES && way < BENCH_DIRECTIONS; way++) {
        uint64_t crossover = bench_crossover(table, way);
        json_array_append_new(job->thresholds,
                              json_pack("{so ss so so}", "device", cli_json_text(spec), "option", threshold_names[way],
                                        "current", cli_json_u64(current_threshold(table, way)), "suggested",
                                        crossover ? cli_json_u64(crossover) : json_null()));
    }
}

static void print_time(double seconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    size_t unit = 0;
    double amount = seconds * 1e9;
    for (; amount >= 999.95 && unit + 1 < CLI_COUNT(units); unit++)
        amount /= 1000;
    printf(" %7.1f %-2s", amount, units[unit]);
}

static void print_speeds(const bench_table *table)
{
    printf("%10s", "size");
    for (size_t route = 0; route < ROUTE_CPU; route++)
        printf("%23s%23s", case_names[route][BENCH_WRITE], case_names[route][BENCH_READ]);
    for (const bench_row *row = table->rows; row < table->rows + table->row_count; row++) {
        printf("\n%10s", devbuf_size_format(row->bytes).text);
        for (size_t route = 0; route < ROUTE_CPU; route++) {
            for (size_t way = 0; way < BENCH_DIRECTIONS; way++) {
                double seconds = row->seconds[route][way], rate = (double)row->bytes / seconds;
                print_time(seconds);
                printf(rate < 1e9 ? " %6.1f MB/s" : " %6.1f GB/s", rate / (rate < 1e9 ? 1e6 : 1e9));
            }
        }
    }
    puts("\n");
}

static void print_advice(const bench_table *table, bench_direction direction)
{
    uint64_t crossover = bench_crossover(table, direction), now = current_threshold(table, direction);
    printf("%s is %s; ", threshold_names[direction], now == UINT64_MAX ? "unlimited" : devbuf_size_format(now).text);
    if (crossover)
        printf("the backend is faster from %s on: %s=%ju\n", devbuf_size_format(crossover).text,
               threshold_names[direction], (uintmax_t)crossover);
    else
        printf("the CPU is as fast or faster up to %s, the largest size measured\n",
               devbuf_size_format(table->rows[table->row_count - 1].bytes).text);
}

static void print_thresholds(const bench_table *table)
{
    if (table->route_count < BENCH_ROUTES) {
        puts("The CPU cannot reach this device's memory, so the thresholds do not apply to it.");
        return;
    }
    printf("%10s", "size");
    for (size_t way = 0; way < BENCH_DIRECTIONS; way++)
        printf("%15s%15s", case_names[ROUTE_CPU][way], case_names[ROUTE_BACKEND][way]);
    for (const bench_row *row = table->rows; row < table->rows + table->row_count; row++) {
        printf("\n%10s", devbuf_size_format(row->bytes).text);
        for (size_t way = 0; way < BENCH_DIRECTIONS; way++) {
            for (size_t route = ROUTE_CPU; route < BENCH_ROUTES; route++) {
                fputs("    ", stdout);
                print_time(row->seconds[route][way]);
            }
        }
    }
    puts("\n");
    for (size_t way = 0; way < BENCH_DIRECTIONS; way++)
        print_advice(table, way);
}

static void bench_device(bench_job *job, const char *spec)
{
    bench_table table;
    const devbuf_status status = bench_measure(job->env, spec, job->max_size, &table);
    if (status == DEVBUF_OK)
        cli_tell_choice(spec, &table.info);
    if (status != DEVBUF_OK) {
        job->status = cli_fail("cannot measure %s: %s", spec, devbuf_last_error());
    } else if (job->results) {
        add_json(job, spec, &table);
    } else {
        fputs(job->printed++ ? "\n" : "", stdout);
        cli_print_text(stdout, spec, cli_text_width(spec) + 2);
        cli_print_text(stdout, table.info.name, 0);
        puts("\n");
        print_speeds(&table);
        print_thresholds(&table);
        if (cli_flush() != CLI_OK)
            job->status = CLI_FAILED;
    }
}

static void bench_every_device(bench_job *job)
{
    uint32_t total = 0;
    devbuf_backend_info backend = {.struct_size = sizeof backend};
    for (size_t i = 0; devbuf_env_get_backend(job->env, i, &backend) == DEVBUF_OK; i++) {
        uint32_t count = 0;
        devbuf_status status = devbuf_device_count(job->env, backend.name, &count);
        if (status != DEVBUF_OK && status != DEVBUF_ERR_UNAVAILABLE)
            job->status = cli_fail_last_error();
        for (uint32_t index = 0; index < count && !ferror(stdout); index++, total++) {
            devbuf_device_info info = {.struct_size = sizeof info};
            if (devbuf_device_describe(job->env, backend.name, index, &info) == DEVBUF_OK)
                bench_device(job, info.spec);
            else
                job->status = cli_fail_last_error();
        }
    }
    if (total == 0)
        job->status = cli_fail("there is no device to measure; \"devbuf list\" says why");
}

int cli_bench(int argc, char **argv)
{
    const char *spec = NULL;
    bench_job job = {.max_size = 64 * DVB_MIB};
    const cli_option options[] = {
        {.name = "max-size", .value_name = "SIZE", .help = "the largest transfer (64MiB)", .size = &job.max_size}, {0}};
    cli_common common = cli_parse(
        argc, argv,
        &(cli_syntax){
            .about = "Times blocking writes and reads by size, verifies their bytes, and shows where put_threshold\n"
                     "and get_threshold should be. Without SPEC, it measures every device.",
            .operand_name = "SPEC",
            .operand = &spec,
            .operand_optional = true,
            .options = options});
    if (job.max_size == 0)
        return cli_usage_error("bench", "--max-size must be at least 1 byte");
    job.env = cli_env(&common);
    if (!job.env)
        return CLI_FAILED;

    job.results = common.json ? json_array() : NULL;
    job.thresholds = common.json ? json_array() : NULL;
    if (spec)
        bench_device(&job, spec);
    else
        bench_every_device(&job);
    devbuf_env_release(job.env);
    if (common.json && cli_print_json(json_pack("{so so}", "results", job.results, "thresholds", job.thresholds)))
        return CLI_FAILED;
    return job.status;
}
