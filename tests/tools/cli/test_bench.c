#include "bench.h"
#include "run.h"

static size_t count_results(const outcome *run, const char *device, const char *name)
{
    size_t count = 0;
    const json_t *results = array_of(run->json, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        assert_true(number_of(result, "seconds") > 0 && number_of(result, "bytes") > 0);
        count += strcmp(text_of(result, "device"), device) == 0 && strcmp(text_of(result, "case"), name) == 0;
    }
    return count;
}

static void bench_measures_each_size_both_ways(void **state)
{
    (void)state;
    static const char *const names[] = {"write", "read", "write_pinned", "read_pinned", "write_cpu", "read_backend"};
    const outcome *run = devbuf(0, "bench", "cpu", "--json", "--max-size", "1.5 KiB");
    for (size_t i = 0; i < CLI_COUNT(names); i++)
        assert_int_equal(count_results(run, "cpu", names[i]), 4);
    assert_int_equal(number_of(json_array_get(array_of(run->json, "results"), 3), "bytes"), 1536);
    assert_non_null(find_in(array_of(run->json, "thresholds"), "option", "get_threshold"));
    assert_contains(devbuf(0, "bench", "cpu?put_threshold=2k", "--max-size=64")->out, "put_threshold is 2.0 KiB");
}

static void bench_without_a_spec_measures_every_device(void **state)
{
    (void)state;
    const outcome *run = devbuf(0, "bench", "--json", "--max-size=1", "--plugin", faulty_plugin("no_driver"));
    assert_int_equal(count_results(run, "cpu:0", "read"), 1);
    assert_int_equal(count_results(run, "faulty:0", "read"), 1);
    assert_int_equal(count_results(run, "faulty:0", "read_cpu"), 0);
}

static void bench_stops_at_the_devices_capacity(void **state)
{
    (void)state;
    static const char spec[] = "cpu?capacity=2k&strict=on";
    assert_int_equal(count_results(devbuf(0, "bench", spec, "--json"), spec, "write"), 3);
}

static void bench_fails_on_wrong_bytes(void **state)
{
    (void)state;
    assert_contains(devbuf(1, "bench", "faulty", "--plugin", faulty_plugin("upload_short"))->err, "wrong bytes");
    assert_contains(devbuf(1, "bench", "faulty", "--plugin", faulty_plugin("download_short"))->err, "wrong bytes");
    assert_contains(devbuf(1, "bench", "cpu?fail_copy=20")->err, "cannot measure");
}

static uint64_t crossover_of(const double backend_over_cpu[5])
{
    bench_table table = {.row_count = 5};
    for (size_t i = 0; i < table.row_count; i++) {
        table.rows[i].bytes = UINT64_C(64) << 2 * i;
        table.rows[i].seconds[ROUTE_CPU][BENCH_READ] = (double)table.rows[i].bytes;
        table.rows[i].seconds[ROUTE_BACKEND][BENCH_READ] = (double)table.rows[i].bytes * backend_over_cpu[i];
    }
    return bench_crossover(&table, BENCH_READ);
}

static void crossover_ignores_noise(void **state)
{
    (void)state;
    assert_int_equal(crossover_of((double[]){100, 20, 3, 0.8, 0.5}), 4096);
    assert_int_equal(crossover_of((double[]){100, 0.8, 3, 2, 0.5}), 16384);
    assert_int_equal(crossover_of((double[]){100, 0.3, 0.5, 1.2, 0.5}), 256);
    assert_int_equal(crossover_of((double[]){3, 1.1, 0.99, 1.01, 0.97}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bench_measures_each_size_both_ways),
        cmocka_unit_test(bench_without_a_spec_measures_every_device),
        cmocka_unit_test(bench_stops_at_the_devices_capacity),
        cmocka_unit_test(bench_fails_on_wrong_bytes),
        cmocka_unit_test(crossover_ignores_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
