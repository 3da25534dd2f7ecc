/* Statuses, the last error, and sizes as text. */
#include "harness/jobs.h"

TEST(every_status_has_words_of_its_own)
{
    for (int status = DEVBUF_OK; status <= DEVBUF_ERR_TRUNCATED + 1; status++)
        for (int other = DEVBUF_OK; other < status; other++)
            assert_string_not_equal(devbuf_status_string(status), devbuf_status_string(other));
    assert_string_equal(devbuf_status_string((devbuf_status)-1), devbuf_status_string((devbuf_status)1000));
}

TEST(the_library_has_the_version_of_its_headers)
{
    assert_string_equal(devbuf_version(),
                        some_text("%d.%d.%d", DEVBUF_VERSION_MAJOR, DEVBUF_VERSION_MINOR, DEVBUF_VERSION_PATCH));
}

TEST(a_failure_may_quote_the_last_one)
{
    assert_int_equal(devbuf_fail(DEVBUF_ERR_IO, "disk %d", 3), DEVBUF_ERR_IO);
    assert_int_equal(devbuf_fail(DEVBUF_ERR_FORMAT, "model: %s!", devbuf_last_error()), DEVBUF_ERR_FORMAT);
    assert_string_equal(devbuf_last_error(), "model: disk 3!");
}

TEST(a_long_failure_is_cut_at_its_end)
{
    assert_fails(devbuf_fail(DEVBUF_ERR_IO, "start%100000s", "end"), DEVBUF_ERR_IO, "start");
    assert_in_range(strlen(devbuf_last_error()), 100, 99999);
}

static devbuf_status fail_elsewhere(void *unused)
{
    (void)unused;
    REQUIRE(devbuf_last_error()[0] == '\0');
    devbuf_fail(DEVBUF_ERR_IO, "theirs");
    return DEVBUF_OK;
}

TEST(each_thread_has_its_own_last_error)
{
    devbuf_fail(DEVBUF_ERR_IO, "mine");
    job *other = start_job(fail_elsewhere, NULL);
    await_end(other);
    assert_string_equal(devbuf_last_error(), "mine");
    assert_ok(join_job(other));
}

TEST(a_backends_failure_names_the_device_the_size_and_the_drivers_code)
{
    mock *m = a_mock();
    devbuf_device *device = a_device_of(m, ":1");
    const char *spec = some_text("%s", info_of(device).spec);
    devbuf_buffer *buffer = a_blank_buffer(device, 2 * KIB);
    mock_fail(m, MOCK_UPLOAD, 1, DEVBUF_ERR_DRIVER);
    assert_fails(devbuf_buffer_write(buffer, 0, some_bytes(2 * KIB, 1), 2 * KIB), DEVBUF_ERR_DRIVER, MOCK_FAILURE_TEXT);
    assert_error_has(spec);
    assert_true(strstr(devbuf_last_error(), "2.0 KiB") || strstr(devbuf_last_error(), "2048"));
}

TEST(a_silent_backend_is_not_blamed_with_an_older_error)
{
    devbuf_device *six = a_device("six");
    devbuf_buffer *buffer = NULL;
    devbuf_fail(DEVBUF_ERR_NO_MEMORY, "stale");
    assert_fails(devbuf_buffer_alloc(six, 1024 * GIB, NULL, &buffer), DEVBUF_ERR_NO_MEMORY, "six");
    assert_null(strstr(devbuf_last_error(), "stale"));
}

TEST(sizes_are_read_as_people_type_them)
{
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},
                 {"4096", 4096},
                 {"010", 10},
                 {"512 B", 512},
                 {"64k", 64 * KIB},
                 {"64K", 64 * KIB},
                 {"3m", 3 * MIB},
                 {"2T", 2048 * GIB},
                 {"1.5 GiB", 3 * GIB / 2},
                 {"1.5gib", 3 * GIB / 2},
                 {"1kB", 1000},
                 {"2.5 MB", 2500000},
                 {"1tb", 1000000000000},
                 {"0.1k", 102},
                 {"8191.999999999999999999999999 GiB", 8192 * GIB - 1},
                 {"18446744073709551615", UINT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 1;
        assert_ok(devbuf_size_parse(cases[i].text, &bytes));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(what_is_no_size_is_quoted_and_changes_nothing)
{
    const char *cases[] = {"",      " ",    "k",     ".",         "-1",
                           "1e3",   "0x10", "1,5G",  "1.2.3k",    "1 k k",
                           "12 XB", "nan",  "1kibs", "16777216T", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 7;
        assert_fails(devbuf_size_parse(cases[i], &bytes), DEVBUF_ERR_INVALID, cases[i]);
        assert_int_equal(bytes, 7);
    }
    assert_fails(devbuf_size_parse(NULL, &(uint64_t){0}), DEVBUF_ERR_INVALID, "NULL");
    assert_fails(devbuf_size_parse("1", NULL), DEVBUF_ERR_INVALID, "NULL");
}

TEST(sizes_are_written_in_the_unit_that_they_round_to)
{
    assert_string_equal(devbuf_size_format(0).text, "0 B");
    assert_string_equal(devbuf_size_format(1023).text, "1023 B");
    assert_string_equal(devbuf_size_format(KIB).text, "1.0 KiB");
    assert_string_equal(devbuf_size_format(MIB - 1).text, "1.0 MiB");
    assert_string_equal(devbuf_size_format(3 * GIB / 2).text, "1.5 GiB");
    assert_string_equal(devbuf_size_format(UINT64_MAX).text, "16.0 EiB");
}

TEST(a_written_size_reads_back_within_its_rounding)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint64_t bytes = random_next(&seed) >> (15 + random_below(&seed, 49)), again = 0;
        assert_ok(devbuf_size_parse(devbuf_size_format(bytes).text, &again));
        assert_in_range(again, bytes - bytes / 19, bytes + bytes / 19);
    }
}
