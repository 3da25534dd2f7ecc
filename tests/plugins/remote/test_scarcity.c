/* Refuses each host allocation and thread start of a client in turn. The core and the plugin are linked into this
 * program, so that those of both are covered; OpenSSL's own are not. */
#include "core/harness/scarcity.h"
#include "fixture.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

devbuf_status devbuf_plugin_v1(devbuf_env *env);

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        devbuf_status tried = (call);                                                                                  \
        if (tried != DEVBUF_OK)                                                                                        \
            return tried;                                                                                              \
    } while (0)

static const char message[] = "there and back";

/* All that a run makes, so that it can stop anywhere. */
typedef struct run {
    devbuf_env *env;
    devbuf_device *device;
    devbuf_buffer *first, *second;
    devbuf_queue *queue;
    char got[sizeof message];
} run;

/* The server has room for two buffers, so the first release must reach it even without a thread or memory. */
static devbuf_status play(run *r, const char *spec)
{
    TRY(devbuf_env_create(NULL, &r->env));
    TRY(devbuf_plugin_v1(r->env));
    TRY(devbuf_device_open(r->env, spec, &r->device));
    TRY(devbuf_buffer_alloc(r->device, sizeof message, NULL, &r->first));
    TRY(devbuf_buffer_alloc(r->device, sizeof message, NULL, &r->second));
    devbuf_buffer_release(r->second);
    TRY(devbuf_buffer_alloc(r->device, sizeof message, NULL, &r->second));
    TRY(devbuf_queue_create(r->device, NULL, &r->queue));
    TRY(devbuf_queue_write(r->queue, r->first, 0, message, sizeof message, NULL));
    TRY(devbuf_queue_copy(r->queue, r->second, 0, r->first, 0, sizeof message, NULL));
    TRY(devbuf_queue_read(r->queue, r->got, r->second, 0, sizeof message, NULL));
    return devbuf_queue_finish(r->queue, PATIENCE_NS);
}

/* Tells whether the run got as far as the refusal. */
static bool survives(const char *spec, uint64_t nth, uint64_t *failures)
{
    run r = {0};
    size_t descriptors = count_descriptors(getpid());
    scarcity_begin(nth);
    devbuf_status status = play(&r, spec);
    text error = text_of("%s", devbuf_last_error());
    devbuf_queue_release(r.queue);
    devbuf_buffer_release(r.first);
    devbuf_buffer_release(r.second);
    devbuf_device_release(r.device);
    devbuf_env_release(r.env);
    for (uint64_t deadline = dvb_now() + PATIENCE_NS; scarcity_outstanding() > 0 && dvb_time_left(deadline);)
        usleep(100);
    uint64_t left = scarcity_outstanding();
    bool has_struck = scarcity_end();

    assert_int_equal(left, 0);
    assert_int_equal(count_descriptors(getpid()), descriptors);
    if (status == DEVBUF_OK)
        assert_string_equal(r.got, message);
    else if (!has_struck || status != DEVBUF_ERR_NO_MEMORY || strstr(error.chars, "the server says"))
        fail_msg("request %llu: %s: %s", (unsigned long long)nth, devbuf_status_string(status), error.chars);
    *failures += status != DEVBUF_OK;
    return has_struck;
}

static void a_client_survives_scarcity(void **state)
{
    served server = served_start(transport_of(state), ARGUMENTS("--device", "cpu", "--max-buffers", "2"));
    text spec = spec_of(server.at, "cpu", "&timeout=30s");
    uint64_t failures = 0;
    for (uint64_t nth = 1; survives(spec.chars, nth, &failures); nth++)
        continue;
    assert_true(failures > 10);
    assert_int_equal(served_end(&server, SIGTERM), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {OVER_BOTH(a_client_survives_scarcity)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
