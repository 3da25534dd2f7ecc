/* The bytes on the wire: the recorded conversation, and what a client makes of a server that departs from it. */
#include "fixture.h"
#include "remote/socket.h"
#include "server/requests.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* Plays one end of a script, which is written as version-1.txt is. ".." stands for any byte. */
typedef struct player {
    const char *script;
    char own_mark;
    int fd;
    pthread_t thread;
    text failure;
} player;

static bool play_byte(const player *self, bool is_own, const char *digits)
{
    unsigned char byte = (unsigned char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16), got = 0;
    if (!is_own)
        return recv(self->fd, &got, 1, 0) == 1 && (got == byte || *digits == '.');
    /* The other end may rightly have left by now. */
    send(self->fd, &byte, 1, MSG_NOSIGNAL);
    return true;
}

static void play(player *self)
{
    for (const char *line = self->script, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (*line == '!' && self->own_mark == '<')
            return;
        for (const char *next = line + 1; (*line == '<' || *line == '>') && next < end; next += *next == ' ' ? 1 : 2) {
            if (*next != ' ' && !play_byte(self, *line == self->own_mark, next)) {
                self->failure = text_of("differs at column %d of: %.*s", (int)(next - line), (int)(end - line), line);
                return;
            }
        }
    }
}

static void *play_server(void *argument)
{
    player *self = argument;
    int listener = self->fd;
    self->fd = accept(listener, NULL, NULL);
    play(self);
    shutdown(self->fd, SHUT_WR);
    /* Reading on would let a large write get through. */
    poll(&(struct pollfd){.fd = self->fd, .events = POLLRDHUP}, 1, (int)(PATIENCE_NS / DVB_MILLISECOND));
    close(self->fd);
    close(listener);
    return NULL;
}

/* Opens "taped:0" on a server that follows the script. */
static devbuf_status open_scripted(player *server, const char *script, devbuf_device **out)
{
    endpoint at;
    *server = (player){.script = script, .own_mark = '<', .fd = listen_as_endpoint(OVER_UNIX, &at)};
    assert_int_equal(pthread_create(&server->thread, NULL, play_server, server), 0);
    devbuf_env *env = make_env();
    devbuf_status status = devbuf_device_open(env, spec_of(at, "taped:0", "").chars, out);
    devbuf_env_release(env);
    return status;
}

static void assert_followed(player *server)
{
    pthread_join(server->thread, NULL);
    assert_string_equal(server->failure.chars, "");
}

static const char *recording(void)
{
    static char script[8192];
    FILE *file = fopen(RECORDING_FILE, "re");
    assert_non_null(file);
    assert_in_range(fread(script, 1, sizeof script, file), 1, sizeof script - 1);
    fclose(file);
    return script;
}

static void the_client_still_speaks_version_1(void **state)
{
    (void)state;
    player server;
    devbuf_device *device = NULL;
    assert_ok(open_scripted(&server, recording(), &device));
    devbuf_device_info info = info_of(device);
    assert_string_equal(info.name, "Tape");
    assert_int_equal(info.total_bytes, GIB);
    assert_int_equal(info.max_alloc_bytes, 256 * MIB);
    assert_int_equal(info.alignment, 256);

    devbuf_buffer *buffer = make_blank_buffer(device, 32);
    assert_ok(devbuf_buffer_write(buffer, 1, "abcd", 4));
    assert_ok(devbuf_buffer_fill(buffer, 6, 4, "xy", 2));
    assert_ok(devbuf_buffer_copy(buffer, 12, buffer, 1, 3));
    assert_ok(devbuf_buffer_copy_rows(buffer, 16, buffer, 1,
                                      &(devbuf_rows){.width = 2, .count = 2, .dst_pitch = 3, .src_pitch = 5}));
    assert_buffer_equals(buffer, 0, "\0abcd\0xyxy\0\0abc\0ab\0xy", 22);
    devbuf_buffer_release(buffer);
    devbuf_buffer_release(make_blank_buffer(device, 8));
    devbuf_device_release(device);
    assert_followed(&server);
}

static bool count_from_a0(void *out, size_t size)
{
    static unsigned char next = 0xa0;
    for (unsigned char *byte = out; size--; byte++)
        *byte = next++;
    return true;
}

static void *serve_session(void *argument)
{
    server_session_attach(argument);
    if (server_requests_handshake(argument))
        server_requests_serve(argument);
    server_session_detach(argument);
    return NULL;
}

static void the_server_still_speaks_version_1(void **state)
{
    (void)state;
    static server_service service;
    static server_session session;
    remote_error error;
    devbuf_env *env = make_env();
    assert_ok(server_service_init(&service, SERVICE_DEFAULT_LIMITS, count_from_a0, &error));
    assert_ok(server_service_add_device(&service, env, "six", &error));
    service.devices[0].info = (devbuf_device_info){
        .spec = "taped:0", .name = "Tape", .total_bytes = GIB, .max_alloc_bytes = 256 * MIB, .alignment = 256};

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    remote_stream *over = remote_socket_stream(ends[0]);
    player client = {.script = recording(), .own_mark = '>', .fd = ends[1]};
    server_session_init(&session, &service, over);
    assert_int_equal(pthread_create(&client.thread, NULL, serve_session, &session), 0);
    play(&client);
    close(client.fd);
    assert_followed(&client);
    server_session_deinit(&session);
    over->ops->destroy(over);
    server_service_deinit(&service);
    devbuf_env_release(env);
}

#define PREFACE "6465766275660d0a 01000000\n"
#define ZERO "0000000000000000"
#define UP_TO_OPEN "> " PREFACE "< " PREFACE "> 07000000 01 01 0000 d007000000000000 74617065643a30\n"
#define OPENED "< 00000000 80 09 0000" ZERO "0000000100000000" ZERO ZERO "0001000000000000" ZERO ZERO ZERO ZERO "\n"
#define UP_TO_ALLOC UP_TO_OPEN OPENED "> 00000000 02 01 0000 ................\n"
#define ALLOCATED "< 00000000 80 01 0000" ZERO "\n"
#define UP_TO_READ UP_TO_ALLOC ALLOCATED "> 00000000 05 03 0000" ZERO ZERO "0400000000000000\n"

static void assert_open_fails(const char *script, devbuf_status status, const char *words)
{
    player server;
    devbuf_device *device = NULL;
    assert_fails(open_scripted(&server, script, &device), status, words);
    assert_followed(&server);
}

static void another_version_is_refused_naming_both(void **state)
{
    (void)state;
    assert_open_fails("> " PREFACE "< 6465766275660d0a 07000000\n", DEVBUF_ERR_VERSION,
                      "version 7, and this client version 1");
}

static void what_is_no_devbuf_server_is_refused(void **state)
{
    (void)state;
    assert_open_fails("< 485454502f312e3120343030\n", DEVBUF_ERR_FORMAT, "not a devbuf server");
    assert_open_fails(UP_TO_OPEN "< 00000000 80 00 0000\n", DEVBUF_ERR_FORMAT, "makes no sense");
    assert_open_fails(UP_TO_OPEN "< ffffffff 80 00 0000\n", DEVBUF_ERR_FORMAT, "makes no sense");
    assert_open_fails(UP_TO_OPEN "< 00000000 80 09 0000" ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO "\n",
                      DEVBUF_ERR_FORMAT, "makes no sense");
    assert_open_fails(UP_TO_OPEN, DEVBUF_ERR_UNAVAILABLE, "closed");
}

/* Reads 4 bytes, whose neighbours must not change. */
static void assert_read_gives(const char *script, devbuf_status status, const char *words)
{
    player server;
    devbuf_device *device = NULL;
    char got[] = "<....>";
    assert_ok(open_scripted(&server, script, &device));
    devbuf_buffer *buffer = make_blank_buffer(device, 4);
    assert_fails(devbuf_buffer_read(got + 1, buffer, 0, 4), status, words);
    assert_string_equal(got + 5, ">");
    if (status == DEVBUF_OK)
        assert_string_equal(got, "<abcd>");
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_followed(&server);
}

static void a_reply_may_come_in_parts_between_heartbeats_and_with_new_fields(void **state)
{
    (void)state;
    assert_read_gives(UP_TO_READ "< 00000000 82 00 0000  01000000 81 00 0000 61  00000000 82 00 0000\n"
                                 "< 03000000 80 0c 0000" ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO ZERO
                                 "626364\n",
                      DEVBUF_OK, "");
}

static void a_refusal_brings_its_status_and_text(void **state)
{
    (void)state;
    assert_read_gives(UP_TO_READ "< 01000000 81 00 0000 61  02000000 80 00 0d00 6e6f\n", DEVBUF_ERR_IO, "says: no");
    assert_read_gives(UP_TO_READ "< 02000000 80 00 0900 6e6f\n", DEVBUF_ERR_DRIVER, "says: no");
    assert_read_gives(UP_TO_READ "< 00000000 80 00 ffff\n", DEVBUF_ERR_DRIVER, "says");
}

static void a_reply_that_fits_no_request_loses_the_device(void **state)
{
    (void)state;
    static const char *const scripts[] = {
        UP_TO_READ "< 05000000 80 00 0000 6162636465\n",
        UP_TO_READ "< 03000000 80 00 0000 616263\n",
        UP_TO_READ "< 03000000 81 00 0000 616263  03000000 81 00 0000 616263\n",
        UP_TO_READ "< 04000000 90 00 0000 61626364\n",
        UP_TO_READ "< 04000000 82 00 0000 61626364\n",
        UP_TO_READ "< ffffffff 80 00 0100\n",
    };
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
        assert_read_gives(scripts[i], DEVBUF_ERR_DEVICE_LOST, "fits no request");
    assert_read_gives(UP_TO_READ "< 04000000 80 00 0000 6162\n", DEVBUF_ERR_DEVICE_LOST, "closed");
}

static void a_write_is_not_finished_while_its_bytes_are_still_being_sent(void **state)
{
    (void)state;
    player server;
    devbuf_device *device = NULL;
    unsigned char *bytes = make_bytes(4 * MIB, 1);
    assert_ok(open_scripted(&server, UP_TO_ALLOC ALLOCATED "> 00004000 04\n< 00000000 80 00 0000\n", &device));
    devbuf_buffer *buffer = make_blank_buffer(device, 4 * MIB);
    assert_fails(devbuf_buffer_write(buffer, 0, bytes, 4 * MIB), DEVBUF_ERR_DEVICE_LOST, "fits no request");
    free(bytes);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    assert_followed(&server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_client_still_speaks_version_1),
        cmocka_unit_test(the_server_still_speaks_version_1),
        cmocka_unit_test(another_version_is_refused_naming_both),
        cmocka_unit_test(what_is_no_devbuf_server_is_refused),
        cmocka_unit_test(a_reply_may_come_in_parts_between_heartbeats_and_with_new_fields),
        cmocka_unit_test(a_refusal_brings_its_status_and_text),
        cmocka_unit_test(a_reply_that_fits_no_request_loses_the_device),
        cmocka_unit_test(a_write_is_not_finished_while_its_bytes_are_still_being_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
