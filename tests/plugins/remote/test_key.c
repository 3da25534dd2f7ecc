/* The key file, as `devbuf keygen` writes it and as people pass it on. */
#include "fixture.h"
#include "remote/key.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define HALF "00112233445566778899aabbccddeeff"
#define DIGITS HALF HALF

static devbuf_status read_from(const char *content, size_t size, remote_key *key, remote_error *error)
{
    text path = scratch_new_path();
    FILE *file = fopen(path.chars, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(content, 1, size, file), size);
    fclose(file);
    return remote_key_read(path.chars, key, error);
}

static void a_key_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "devbuf-key-v1 " DIGITS "\n",
        "devbuf-key-v1 " DIGITS,
        "\xef\xbb\xbf"
        "devbuf-key-v1 " DIGITS "\r\n",
        "\n\n  devbuf-key-v1 \t" DIGITS " \r\n\r\n",
        "devbuf-key-v1\r" DIGITS "\r",
        "devbuf-key-v1 00112233445566778899AABBCCDDEEFF" HALF "\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        remote_key key = {0};
        remote_error error;
        assert_ok(read_from(files[i], strlen(files[i]), &key, &error));
        for (size_t j = 0; j < sizeof key.bytes; j++)
            assert_int_equal(key.bytes[j], j % 16 * 0x11);
    }
}

static void assert_refused(const char *content, size_t size, devbuf_status status, const char *words)
{
    remote_key key;
    remote_error error;
    assert_int_equal(read_from(content, size, &key, &error), status);
    if (!strstr(error.text, words) || strstr(error.text, "112233"))
        fail_msg("expected \"%s\" and nothing of the key in: %s", words, error.text);
}

static void any_other_file_is_refused_without_being_quoted(void **state)
{
    (void)state;
    static const char *const files[][2] = {
        {"", "devbuf keygen"},
        {DIGITS "\n", "devbuf keygen"},
        {"devbuf-key-v1\n", "damaged"},
        {"devbuf-key-v1 " HALF "\n", "damaged"},
        {"devbuf-key-v1 " DIGITS "0\n", "damaged"},
        {"devbuf-key-v1 " HALF "g0112233445566778899aabbccddeeff\n", "damaged"},
        {"devbuf-key-v1" DIGITS "\n", "damaged"},
        {"devbuf-key-v1 " DIGITS "\ndevbuf-key-v1 " DIGITS "\n", "nothing more"},
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        assert_refused(files[i][0], strlen(files[i][0]), DEVBUF_ERR_FORMAT, files[i][1]);
    assert_refused("devbuf-key-v2 " DIGITS, 78, DEVBUF_ERR_VERSION, "version 2, and this devbuf reads version 1");
    assert_refused("\xff\xfe"
                   "d\0e\0v\0",
                   8, DEVBUF_ERR_FORMAT, "UTF-16");

    remote_key key;
    remote_error error;
    assert_int_equal(remote_key_read("/dev/zero", &key, &error), DEVBUF_ERR_FORMAT);
    assert_int_equal(remote_key_read(scratch_path("").chars, &key, &error), DEVBUF_ERR_IO);
    assert_int_equal(remote_key_read(scratch_new_path().chars, &key, &error), DEVBUF_ERR_NOT_FOUND);
}

static void keygen_makes_a_private_new_key_and_does_not_print_it(void **state)
{
    (void)state;
    text paths[] = {scratch_new_path(), scratch_new_path()}, output;
    remote_key keys[2];
    remote_error error;
    struct stat file;
    mode_t before = umask(0);
    assert_int_equal(run_devbuf(ARGUMENTS("keygen", paths[0].chars), &output), 0);
    assert_string_equal(output.chars, text_of("wrote a new key to %s; keep it secret\n", paths[0].chars).chars);
    umask(0277);
    assert_int_equal(run_devbuf(ARGUMENTS("keygen", "--json", paths[1].chars), &output), 0);
    assert_string_equal(output.chars, text_of("{\"file\":\"%s\"}\n", paths[1].chars).chars);
    umask(before);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(stat(paths[i].chars, &file), 0);
        assert_int_equal(file.st_mode & 0777, 0600);
        assert_ok(remote_key_read(paths[i].chars, &keys[i], &error));
    }
    assert_memory_not_equal(&keys[0], &keys[1], sizeof *keys);
}

static void keygen_overwrites_no_file_and_follows_no_link(void **state)
{
    (void)state;
    text link = scratch_new_path(), target = scratch_new_path(), output;
    remote_key before, after;
    remote_error error;
    assert_ok(remote_key_read(shared_key_file(), &before, &error));
    assert_int_equal(run_devbuf(ARGUMENTS("keygen", shared_key_file()), &output), 1);
    assert_non_null(strstr(output.chars, "never overwritten"));
    assert_ok(remote_key_read(shared_key_file(), &after, &error));
    assert_memory_equal(&before, &after, sizeof before);

    assert_int_equal(symlink(target.chars, link.chars), 0);
    assert_int_equal(run_devbuf(ARGUMENTS("keygen", link.chars), &output), 1);
    assert_int_equal(access(target.chars, F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_reads_the_same_however_it_was_saved),
        cmocka_unit_test(any_other_file_is_refused_without_being_quoted),
        cmocka_unit_test(keygen_makes_a_private_new_key_and_does_not_print_it),
        cmocka_unit_test(keygen_overwrites_no_file_and_follows_no_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
