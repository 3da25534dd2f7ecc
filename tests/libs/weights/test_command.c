/* `devbuf load`, whose path is this program's argument. */
#include "checks.h"

#include <fcntl.h>
#include <jansson.h>
#include <pty.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char *program;
static uint64_t peak_bytes;

/* Its output goes to the file "out", and its errors to `errors`. Gives the exit status. */
static int run_to(const char *errors, char **argv)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, errors, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, 0600);
    pid_t child = 0;
    int status = 0;
    struct rusage usage;
    assert_int_equal(posix_spawn(&child, program, &actions, NULL, argv, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(wait4(child, &status, 0, &usage), child);
    assert_true(WIFEXITED(status));
    peak_bytes = (uint64_t)usage.ru_maxrss * KIB;
    return WEXITSTATUS(status);
}

#define ARGUMENTS(...) ((char *[]){program, "load", __VA_ARGS__, NULL})
#define run(...) run_to("err", ARGUMENTS(__VA_ARGS__))

static const char *text_in(int fd)
{
    static char text[4096];
    ssize_t size = read(fd, text, sizeof text - 1);
    assert_true(size >= 0 && close(fd) == 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

static const char *text_of(const char *path)
{
    return text_in(open(path, O_RDONLY));
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no \"%s\" in: %s", part, text);
}

static void assert_tensors_are(const char *expected)
{
    json_t *all = json_load_file("out", 0, NULL), *tensors = json_loads(expected, 0, NULL);
    if (!json_equal(json_object_get(all, "tensors"), tensors))
        fail_msg("got: %s", text_of("out"));
    json_decref(all);
    json_decref(tensors);
}

/* CRC-32's standard check value, 0xcbf43926, is that of "123456789". */
static void write_digits(void)
{
    const char *header = "{\"digits\":{\"dtype\":\"U8\",\"shape\":[1,9],\"data_offsets\":[0,9]},"
                         "\"none\":{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[9,9]}}";
    FILE *file = begin_file("m");
    put_number(file, strlen(header), 8);
    fprintf(file, "%s123456789", header);
    end_file(file);
}

static void it_reports_each_tensor_its_checksum_and_the_throughput(void **state)
{
    (void)state;
    write_digits();
    assert_int_equal(run("m", "--device", "cpu?strict=on", "--checksum", "--json"), 0);
    assert_tensors_are("[{\"name\":\"digits\",\"dtype\":\"U8\",\"shape\":[1,9],\"bytes\":9,\"crc32\":3421780262},"
                       "{\"name\":\"none\",\"dtype\":\"F32\",\"shape\":[0],\"bytes\":0,\"crc32\":0}]");
    assert_string_equal(text_of("err"), "");
    assert_int_equal(run("m", "--device", "cpu", "--checksum"), 0);
    assert_has(text_of("out"), "9 B  cbf43926  [1, 9]\n");
    assert_has(text_of("out"), "2 tensors, 9 B, loaded onto cpu:0 in ");
    assert_has(text_of("out"), "B/s)\n");
}

static void a_checksum_covers_a_tensor_of_many_chunks(void **state)
{
    (void)state;
    write_safetensors_header("m", "{\"a\":{\"dtype\":\"U8\",\"shape\":[9000001],\"data_offsets\":[0,9000001]}}",
                             9000001);
    assert_int_equal(run("m", "--device", "cpu?strict=on", "--checksum"), 0);
    assert_has(text_of("out"), "27125d61"); /* of that many zeros, by Python's zlib */
}

static void it_lists_without_a_device_and_takes_some_tensors(void **state)
{
    (void)state;
    write_digits();
    assert_int_equal(run("m", "--list", "--tensor", "none", "--json"), 0);
    assert_tensors_are("[{\"name\":\"none\",\"dtype\":\"F32\",\"shape\":[0],\"bytes\":0}]");
    assert_int_equal(run("m", "--device", "cpu", "--tensor", "absent"), 1);
    assert_has(text_of("err"), "no tensor \"absent\"");
}

static void a_terminal_gets_a_progress_bar(void **state)
{
    (void)state;
    int terminal = 0, other_end = 0;
    if (openpty(&terminal, &other_end, NULL, NULL, NULL) != 0)
        skip();
    write_digits();
    assert_int_equal(run_to(ttyname(other_end), ARGUMENTS("m", "--device", "cpu")), 0);
    close(other_end);
    assert_has(text_in(terminal), "####] 100%");
}

static void names_from_the_file_stay_text(void **state)
{
    (void)state;
    sample tensor = {.name = "\033[2J\"\n\xff", .dtype = "F32", .ggml_type = 0, .rank = 0, .shape = {0}, .bytes = 4};
    write_gguf("m", &tensor, 1, (gguf_form){0});
    assert_int_equal(run("m", "--list", "--json"), 0);
    assert_tensors_are("[{\"name\":\"\\u001b[2J\\\"\\n\\ufffd\",\"dtype\":\"F32\",\"shape\":[],\"bytes\":4}]");
    assert_int_equal(run("m", "--list"), 0);
    assert_null(strchr(text_of("out"), '\033'));
    tensor.ggml_type = 99;
    write_gguf("m", &tensor, 1, (gguf_form){0});
    assert_int_equal(run("m", "--list"), 1);
    assert_has(text_of("err"), "unknown type 99");
    assert_null(strchr(text_of("err"), '\033'));
}

static void metadata_is_shown_as_text_and_whole_in_json(void **state)
{
    (void)state;
    FILE *file = begin_gguf("m", 3, 0, 4);
    put_gguf_key(file, "k\033", GGUF_STRING);
    put_number(file, 8, 8);
    fwrite("\033[2J\0\"\n\xff", 1, 8, file);
    put_gguf_key(file, "list", GGUF_ARRAY);
    put_number(file, GGUF_I32, 4);
    put_number(file, 10, 8);
    for (int i = -1; i < 9; i++)
        put_number(file, (uint64_t)i, 4);
    put_gguf_key(file, "low", GGUF_F32);
    put_number(file, 0xff800000, 4);
    put_gguf_key(file, "high", GGUF_U64);
    put_number(file, UINT64_MAX, 8);
    end_file(file);
    assert_int_equal(run("m", "--metadata"), 0);
    assert_string_equal(text_of("out"), "k\\x1b = \"\\x1b[2J\\x00\"\\x0a\\xff\"\n"
                                        "list = [-1, 0, 1, 2, 3, 4, 5, 6, ... 10 in all]\n"
                                        "low = -inf\nhigh = 18446744073709551615\n0 tensors, 0 B\n");
    assert_int_equal(run("m", "--metadata", "--device", "cpu", "--json"), 0);
    assert_has(text_of("out"), "\"metadata\": {\"k\\u001B\": \"\\u001B[2J\\u0000\\\"\\n\\uFFFD\", "
                               "\"list\": [-1, 0, 1, 2, 3, 4, 5, 6, 7, 8], \"low\": \"-Infinity\", "
                               "\"high\": 18446744073709551615}, \"tensors\": []}");
    write_digits();
    assert_int_equal(run("m", "--metadata", "--json"), 0);
    assert_has(text_of("out"), "\"metadata\": {}");
}

static void a_direct_load_gives_the_same_bytes(void **state)
{
    (void)state;
    write_digits();
    assert_int_equal(run("m", "--device", "cpu", "--direct", "--checksum"), 0);
    assert_has(text_of("out"), "cbf43926");
    assert_int_equal(run("m", "--list", "--direct"), 2);
}

static void failures_exit_with_one_and_wrong_usage_with_two(void **state)
{
    (void)state;
    write_digits();
    assert_int_equal(run("m", "--device"), 2);
    assert_int_equal(run("m", "--list", "--checksum"), 2);
    assert_int_equal(run("m", "--device", "cpu?fail_alloc=1"), 1);
    assert_has(text_of("err"), "the tensors need 9 B; after 0 B, allocating from \"digits\" on");
    assert_int_equal(truncate("m", 20), 0);
    assert_int_equal(run("m", "--device", "cpu?fail_alloc=1", "--json"), 1);
    assert_has(text_of("err"), "truncated");
    assert_string_equal(text_of("out"), "");
}

/* For tensors whose size is a multiple of the alignment, the file is as large as the destination and the header. */
static void assert_little_host_memory(char *spec)
{
    struct stat about;
    assert_int_equal(stat("m", &about), 0);
    assert_int_equal(run("m", "--device", spec, "--checksum", "--json"), 0);
    assert_in_range(peak_bytes, 0, (uint64_t)about.st_size + 64 * MIB);
}

static void host_memory_beyond_the_destination_and_header_stays_under_64_mib(void **state)
{
    (void)state;
    if (IS_SANITIZED)
        skip(); /* a sanitizer's own memory would be counted */
    write_safetensors_header("m", "{\"a\":{\"dtype\":\"U8\",\"shape\":[268435456],\"data_offsets\":[0,268435456]}}",
                             256 * MIB);
    assert_little_host_memory("cpu");
    assert_little_host_memory("cpu?strict=on");

    FILE *file = begin_file("m");
    int length = (int)(40 * MIB);
    put_number(file, (uint64_t)length + strlen("{\"__metadata__\":{\"k\":\"\"}}"), 8);
    fprintf(file, "{\"__metadata__\":{\"k\":\"%*s\"}}", length, "");
    end_file(file);
    assert_little_host_memory("cpu");

    sample *tensors = make_samples(100000, 256);
    write_safetensors("m", tensors, 100000);
    free(tensors);
    assert_little_host_memory("cpu?strict=on");
}

int main(int argc, char **argv)
{
    program = argc == 2 ? realpath(argv[1], NULL) : NULL;
    const struct CMUnitTest tests[] = {
        scratch_test(it_reports_each_tensor_its_checksum_and_the_throughput),
        scratch_test(a_checksum_covers_a_tensor_of_many_chunks),
        scratch_test(it_lists_without_a_device_and_takes_some_tensors),
        scratch_test(a_terminal_gets_a_progress_bar),
        scratch_test(names_from_the_file_stay_text),
        scratch_test(metadata_is_shown_as_text_and_whole_in_json),
        scratch_test(a_direct_load_gives_the_same_bytes),
        scratch_test(failures_exit_with_one_and_wrong_usage_with_two),
        scratch_test(host_memory_beyond_the_destination_and_header_stays_under_64_mib),
    };
    return program ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
