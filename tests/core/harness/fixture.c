#include "fixture.h"

#include "jobs.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

enum { MAX_TESTS = 256, MAX_KEPT = 4096, MAX_MOCKS = 128, MAX_DESCRIPTORS = 16 };

struct fixture the;

static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;

static struct {
    struct {
        kept_kind kind;
        void *thing;
    } kept[MAX_KEPT];
    mock *mocks[MAX_MOCKS];
    int descriptors[MAX_DESCRIPTORS];
    size_t kept_count, mock_count, descriptor_count;
    const char *folder;
} made;

void *keep(kept_kind kind, void *thing)
{
    assert_true(made.kept_count < MAX_KEPT);
    made.kept[made.kept_count].kind = kind;
    made.kept[made.kept_count++].thing = thing;
    return thing;
}

static void release_entry(size_t index)
{
    void *thing = made.kept[index].thing;
    made.kept[index].thing = NULL;
    switch (made.kept[index].kind) {
    case KEPT_QUEUE:
        devbuf_queue_release(thing);
        break;
    case KEPT_BUFFER:
        devbuf_buffer_release(thing);
        break;
    case KEPT_POOL:
        devbuf_pool_release(thing);
        break;
    case KEPT_CONDITION:
        devbuf_condition_release(thing);
        break;
    case KEPT_DEVICE:
        devbuf_device_release(thing);
        break;
    case KEPT_ENV:
        devbuf_env_release(thing);
        break;
    case KEPT_MEMORY:
        free(thing);
        break;
    }
}

void release_now(void *thing)
{
    for (size_t i = 0; i < made.kept_count; i++) {
        if (made.kept[i].thing == thing) {
            release_entry(i);
            return;
        }
    }
    fail_msg("%p is not kept", thing);
}

static void release_all(kept_kind kind)
{
    for (size_t i = 0; i < made.kept_count; i++)
        if (made.kept[i].kind == kind)
            release_entry(i);
}

void release_all_but_memory(void)
{
    for (kept_kind kind = KEPT_QUEUE; kind < KEPT_MEMORY; kind++)
        release_all(kind);
}

mock *a_mock(void)
{
    assert_true(made.mock_count < MAX_MOCKS);
    mock *m = mock_create();
    assert_non_null(m);
    return made.mocks[made.mock_count++] = m;
}

devbuf_device *a_device_of(mock *m, const char *address_and_options)
{
    size_t index = 0;
    while (made.mocks[index] != m)
        index++;
    const char *name = some_text("mock%zu", index);
    if (!m->env)
        assert_ok(mock_install(m, the.env, name));
    return a_device(some_text("%s%s", name, address_and_options));
}

const char *the_folder(void)
{
    if (!made.folder) {
        const char *parent = getenv("TMPDIR");
        made.folder = mkdtemp((char *)some_text("%s/devbuf-test-XXXXXX", parent ? parent : "/tmp"));
        assert_non_null(made.folder);
    }
    return made.folder;
}

int keep_descriptor(int fd)
{
    assert_true(fd >= 0 && made.descriptor_count < MAX_DESCRIPTORS);
    return made.descriptors[made.descriptor_count++] = fd;
}

int a_descriptor(const char *file, int flags)
{
    return keep_descriptor(open(file, flags, 0600));
}

void evict_file(int fd)
{
    assert_int_equal(fdatasync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path);
}

static int set_up(void **state)
{
    (void)state;
    memset(&made, 0, sizeof made);
    the.env = keep(KEPT_ENV, make_env());
    assert_ok(mock_install(a_mock(), the.env, "mock"));
    mock *serial = a_mock();
    serial->table.flags = 0;
    assert_ok(mock_install(serial, the.env, "mock-serial"));
    the.device = a_device(device_under_test());
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < made.mock_count; i++)
        for (mock_slot slot = 0; slot < MOCK_SLOT_COUNT; slot++)
            mock_resume(made.mocks[i], slot);
    join_forgotten_jobs();
    release_all_but_memory();

    const char *broken_promise = NULL;
    for (size_t i = 0; i < made.mock_count && !broken_promise; i++)
        broken_promise = mock_finish(made.mocks[i]);
    for (size_t i = 0; i < made.descriptor_count; i++)
        close(made.descriptors[i]);
    if (made.folder)
        nftw(made.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    release_all(KEPT_MEMORY);
    if (broken_promise)
        print_error("%s\n", broken_promise);
    return broken_promise ? -1 : 0;
}

void add_test(const char *name, CMUnitTestFunction function)
{
    if (test_count == MAX_TESTS)
        abort();
    tests[test_count++] = (struct CMUnitTest){name, function, set_up, tear_down};
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests(device_under_test(), tests, test_count, NULL, NULL) != 0;
}
