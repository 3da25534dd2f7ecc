/* Wrong descriptions, descriptors, sockets and arguments. */
#include "peer.h"
#include "support/endian.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SIZE = 10000, SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };

static devbuf_env *env;
static devbuf_device *device;
static devbuf_buffer *buffer, *imported;
static devbuf_shared good;
static int sockets[2];

static int set_up(void **state)
{
    (void)state;
    env = make_env();
    device = open_device(env, "cpu");
    buffer = make_shareable(device, SIZE, 1);
    good = export_buffer(buffer, 0);
    return socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
}

static int tear_down(void **state)
{
    (void)state;
    close(sockets[0]);
    close(sockets[1]);
    close(good.fd);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return count_shared_memory(getpid()) != 0;
}

static devbuf_status import_with(int fd)
{
    devbuf_shared shared = good;
    shared.fd = fd;
    const devbuf_status status = devbuf_buffer_import(device, &shared, &imported);
    assert_int_equal(close(fd), 0);
    return status;
}

static int make_memfd(off_t size, int seals)
{
    const int fd = memfd_create("test", MFD_ALLOW_SEALING);
    assert_true(ftruncate(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static void every_changed_bit_is_noticed(void **state)
{
    (void)state;
    for (size_t bit = 0; bit < 8 * sizeof good.description; bit++) {
        devbuf_shared damaged = good;
        damaged.description[bit / 8] ^= 1U << bit % 8;
        const bool is_version = bit / 8 == 4 || bit / 8 == 5;
        assert_fails(devbuf_buffer_import(device, &damaged, &imported),
                     is_version ? DEVBUF_ERR_VERSION : DEVBUF_ERR_FORMAT, is_version ? "reads version 1" : "damaged");
        assert_null(imported);
    }
}

/* Built from docs/maintainers/formats.md alone, as another release or language would. */
static devbuf_shared describe(int fd, uint8_t kind, uint64_t memory_size, uint64_t offset, uint64_t size)
{
    struct stat about;
    assert_int_equal(fstat(fd, &about), 0);
    devbuf_shared shared = {.struct_size = sizeof shared, .fd = fd, .description = {'D', 'V', 'B', 'S', 1, 0, kind}};
    dvb_store_le(shared.description + 24, 8, memory_size);
    dvb_store_le(shared.description + 32, 8, offset);
    dvb_store_le(shared.description + 40, 8, size);
    dvb_store_le(shared.description + 72, 8, about.st_ino);
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < 120; i++)
        hash = (hash ^ shared.description[i]) * 16777619U;
    dvb_store_le(shared.description + 120, 4, hash);
    return shared;
}

static void the_documented_format_imports(void **state)
{
    (void)state;
    const int fd = make_memfd(1088, SEALS);
    assert_int_equal(pwrite(fd, "\7\0\0\0\0\0\0\0\15\0\0\0", 12, 0), 12);
    assert_int_equal(pwrite(fd, "by hand", 8, 64), 8);
    devbuf_shared shared = describe(fd, 1, 1088, 64, 7);
    assert_ok(devbuf_buffer_import(device, &shared, &imported));
    assert_buffer_equals(imported, 0, "by hand", 7);
    devbuf_buffer_release(imported);
    shared = describe(fd, 1, 1088, UINT64_MAX, 2);
    assert_fails(devbuf_buffer_import(device, &shared, &imported), DEVBUF_ERR_FORMAT, "outside its memory");

    devbuf_condition *condition = NULL;
    shared = describe(fd, 3, 1088, 0, 0);
    assert_ok(devbuf_condition_import(env, &shared, &condition));
    assert_int_equal(devbuf_condition_value(condition), 7);
    assert_fails(devbuf_condition_wait(condition, 8, 0), DEVBUF_ERR_IO, "by hand");
    devbuf_condition_release(condition);
    assert_fails(devbuf_buffer_import(device, &shared, &imported), DEVBUF_ERR_INVALID, "devbuf_condition_import");
    assert_fails(devbuf_condition_import(env, &good, &condition), DEVBUF_ERR_INVALID, "devbuf_buffer_import");
    close(fd);
}

static void a_wrong_descriptor_is_named(void **state)
{
    (void)state;
    assert_fails(import_with(dup(sockets[0])), DEVBUF_ERR_FORMAT, "wrong kind");
    assert_fails(import_with(make_memfd(SIZE - 1, SEALS)), DEVBUF_ERR_FORMAT, "wrong size");
    assert_fails(import_with(make_memfd(SIZE, 0)), DEVBUF_ERR_FORMAT, "seals");
    assert_fails(import_with(make_memfd(SIZE, SEALS)), DEVBUF_ERR_FORMAT, "not the one");
    devbuf_shared closed = export_buffer(buffer, 0);
    close(closed.fd);
    assert_fails(devbuf_buffer_import(device, &closed, &imported), DEVBUF_ERR_INVALID, "descriptor");

    const devbuf_shared read_only = export_buffer(buffer, DEVBUF_EXPORT_READ_ONLY);
    assert_int_equal(fallocate(read_only.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE), -1);
    assert_fails(import_with(read_only.fd), DEVBUF_ERR_DENIED, "read-only");
}

static void a_full_descriptor_table_loses_nothing(void **state)
{
    (void)state;
    const devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    devbuf_shared shared = {.struct_size = sizeof shared};
    devbuf_condition *condition = make_condition(env);
    assert_ok(devbuf_shared_send(sockets[0], &good, 0));
    const struct rlimit before = forbid_descriptors();
    assert_fails(devbuf_buffer_alloc(device, SIZE, &options, &imported), DEVBUF_ERR_IO, "ulimit -n");
    assert_fails(devbuf_buffer_export(buffer, 0, &shared), DEVBUF_ERR_IO, "ulimit -n");
    assert_fails(devbuf_buffer_import(device, &good, &imported), DEVBUF_ERR_IO, "ulimit -n");
    assert_fails(devbuf_condition_export(condition, &shared), DEVBUF_ERR_IO, "ulimit -n");
    assert_fails(devbuf_shared_receive(sockets[1], 0, &shared), DEVBUF_ERR_IO, "ulimit -n");
    assert_int_equal(shared.fd, -1);
    allow_descriptors(before);
    imported = receive_buffer(sockets[1], device);
    assert_buffer_has_seed(imported, 1);
    devbuf_buffer_release(imported);
    devbuf_condition_release(condition);
}

static void sockets_fail_clearly(void **state)
{
    (void)state;
    devbuf_shared shared = {.struct_size = sizeof shared};
    const int tcp = socket(AF_INET, SOCK_STREAM, 0);
    assert_fails(devbuf_shared_send(tcp, &good, 0), DEVBUF_ERR_INVALID, "not a Unix socket");
    close(tcp);
    assert_fails(devbuf_shared_receive(sockets[1], 1000000, &shared), DEVBUF_ERR_TIMEOUT, "timed out");
    assert_int_equal(write(sockets[0], good.description, sizeof good.description), sizeof good.description);
    assert_fails(devbuf_shared_receive(sockets[1], 0, &shared), DEVBUF_ERR_FORMAT, "with 0 descriptors");

    assert_int_equal(setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    while (devbuf_shared_send(sockets[0], &good, 0) == DEVBUF_OK)
        continue;
    assert_fails(devbuf_shared_send(sockets[0], &good, 1000000), DEVBUF_ERR_TIMEOUT, "not reading");
    assert_int_equal(shutdown(sockets[1], SHUT_RDWR), 0);
    assert_fails(devbuf_shared_send(sockets[0], &good, PATIENCE_NS), DEVBUF_ERR_UNAVAILABLE, "closed");
    assert_fails(devbuf_shared_receive(sockets[0], PATIENCE_NS, &shared), DEVBUF_ERR_UNAVAILABLE, "closed");
}

/* The sender leaves a byte unread, which turns its close into a reset. */
static void a_message_outlives_its_sender_on_every_type_of_socket(void **state)
{
    (void)state;
    const int types[] = {SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, types[i], 0, ends), 0);
        tell(ends[1]);
        assert_ok(devbuf_shared_send(ends[0], &good, 0));
        close(ends[0]);
        imported = receive_buffer(ends[1], device);
        assert_buffer_has_seed(imported, 1);
        devbuf_buffer_release(imported);
        assert_fails(devbuf_shared_receive(ends[1], 0, &(devbuf_shared){.struct_size = sizeof(devbuf_shared)}),
                     types[i] == SOCK_DGRAM ? DEVBUF_ERR_TIMEOUT : DEVBUF_ERR_UNAVAILABLE, "");
        close(ends[1]);
    }
}

static void only_what_was_allocated_for_it_is_shared(void **state)
{
    (void)state;
    devbuf_buffer_options options = {.struct_size = sizeof options, .flags = DEVBUF_BUFFER_SHAREABLE};
    const devbuf_pool_options pool_options = {
        .struct_size = sizeof pool_options, .flags = DEVBUF_POOL_HOST, .host_flags = DEVBUF_HOST_SHAREABLE};
    devbuf_shared shared = {.struct_size = sizeof shared};
    devbuf_buffer *ordinary = make_buffer(device, SIZE, 2);
    assert_fails(devbuf_buffer_export(ordinary, 0, &shared), DEVBUF_ERR_INVALID, "not shareable");
    devbuf_buffer_release(ordinary);
    assert_fails(devbuf_buffer_export(buffer, 2, &shared), DEVBUF_ERR_INVALID, "unknown flags");
    assert_fails(devbuf_buffer_export(buffer, 0, &(devbuf_shared){0}), DEVBUF_ERR_INVALID, "struct_size");
    assert_fails(devbuf_buffer_import(device, NULL, &imported), DEVBUF_ERR_INVALID, "NULL");
    assert_fails(devbuf_buffer_reserve(device, SIZE, &options, &imported), DEVBUF_ERR_INVALID, "shareable");
    assert_fails(devbuf_pool_create(device, &pool_options, &(devbuf_pool *){0}), DEVBUF_ERR_INVALID, "shareable");
    options.flags = DEVBUF_BUFFER_READ_ONLY;
    assert_fails(devbuf_buffer_alloc(device, SIZE, &options, &imported), DEVBUF_ERR_INVALID, "only SHAREABLE");
}

#define input_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        input_test(every_changed_bit_is_noticed),
        input_test(the_documented_format_imports),
        input_test(a_wrong_descriptor_is_named),
        input_test(a_full_descriptor_table_loses_nothing),
        input_test(sockets_fail_clearly),
        input_test(only_what_was_allocated_for_it_is_shared),
        input_test(a_message_outlives_its_sender_on_every_type_of_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
