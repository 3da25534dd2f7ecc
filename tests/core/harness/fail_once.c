#include "fail_once.h"

#include "scarcity.h"
#include "support/six.h"

#include <fcntl.h>

devbuf_status devbuf_plugin_v1(devbuf_env *env);

static devbuf_status open_devices(run *r, mock *m)
{
    const devbuf_env_options options = {.struct_size = sizeof options, .profile_file = r->profile_file};
    devbuf_callbacks six = six_callbacks();
    TRY(devbuf_env_create(&options, &r->env));
    TRY(devbuf_plugin_v1(r->env));
    TRY(devbuf_install(r->env, "six", &six));
    TRY(mock_install(m, r->env, "mock"));
    TRY(devbuf_device_open(r->env, r->spec, &r->device));
    return devbuf_device_open(r->env, "six?put_threshold=1", &r->peer);
}

static void release_everything(run *r)
{
    devbuf_env_release(r->env);
    devbuf_device_release(r->device);
    devbuf_device_release(r->peer);
    devbuf_pool_release(r->pool);
    for (size_t i = COUNT_OF(r->buffers); i-- > 0;)
        devbuf_buffer_release(r->buffers[i]);
    for (size_t i = 0; i < COUNT_OF(r->queues); i++)
        devbuf_queue_release(r->queues[i]);
    devbuf_condition_release(r->go);
    devbuf_condition_release(r->done);
}

typedef struct fault {
    enum { HOST_REQUEST, MOCK_CALL, DRIVER_CALL } kind; /* A host request is an allocation or a thread start. */
    uint64_t nth;
    mock_slot slot;
    devbuf_status status; /* A plugin chooses its own for a driver's failure. */
    const driver_faults *driver;
} fault;

static bool is_the_injected_failure(fault due, devbuf_status status, const char *error)
{
    if (due.kind == DRIVER_CALL)
        return strstr(error, due.driver->text);
    return status == due.status && strstr(error, due.kind == MOCK_CALL ? MOCK_FAILURE_TEXT : " ");
}

static int64_t count_driver_objects(fault due)
{
    return due.kind == DRIVER_CALL ? due.driver->objects() : 0;
}

/* Threads end, and drivers free, in their own time. */
static const char *find_leak(fault due, int64_t driver_objects)
{
    for (const uint64_t since = dvb_now();; pause_ns(MILLISECOND / 10)) {
        const char *leak = scarcity_outstanding() > 0                    ? "memory or a thread was left"
                           : count_driver_objects(due) != driver_objects ? "an object of the driver was left"
                                                                         : NULL;
        if (!leak || dvb_now() - since > PATIENCE_NS)
            return leak;
    }
}

/* Tells whether the run got as far as the fault. */
static bool survives(scenario *play, run r, fault due, uint64_t *failures)
{
    mock *m = mock_create();
    const int64_t driver_objects = count_driver_objects(due);
    if (due.kind == MOCK_CALL)
        mock_fail(m, due.slot, due.nth, due.status);
    scarcity_begin(due.kind == HOST_REQUEST ? due.nth : UINT64_MAX);
    devbuf_status status = open_devices(&r, m);
    /* The plugins' own tests fail the calls that open a device. */
    if (due.kind == DRIVER_CALL)
        due.driver->arm(due.nth);
    if (status == DEVBUF_OK)
        status = play(&r);
    char error[1024];
    snprintf(error, sizeof error, "%s", devbuf_last_error());
    bool has_struck = due.kind == DRIVER_CALL && due.driver->disarm();
    release_everything(&r);

    has_struck |= due.kind == MOCK_CALL && mock_calls(m, due.slot) >= due.nth;
    const char *harm = mock_finish(m);
    if (!harm)
        harm = find_leak(due, driver_objects);
    has_struck |= scarcity_end();
    if (r.calls_run != r.calls_queued)
        harm = "a queued call did not run exactly once";
    if (status != DEVBUF_OK && !(has_struck && is_the_injected_failure(due, status, error)))
        harm = "the failure is not the one that was injected";
    if (harm)
        fail_msg("%s, fault %llu of kind %d, slot %d: %s; %s: %s", r.spec, (unsigned long long)due.nth, due.kind,
                 due.slot, harm, devbuf_status_string(status), error);
    *failures += status != DEVBUF_OK;
    return has_struck;
}

run a_run(const char *spec)
{
    run r = {.spec = spec, .bytes = some_bytes(LARGE, 1), .got = some_bytes(LARGE, 0)};
    r.fd = a_descriptor(a_file("bytes", r.bytes, LARGE), O_RDONLY);
    r.swap_fd = a_descriptor(a_file("swap", "", 0), O_RDWR);
    return r;
}

static uint64_t fail_each(scenario *play, run r, fault due)
{
    uint64_t failures = 0;
    for (due.nth = 1; survives(play, r, due, &failures); due.nth++)
        continue;
    return failures;
}

uint64_t fail_each_host_request(scenario *play, run r)
{
    return fail_each(play, r, (fault){.kind = HOST_REQUEST, .status = DEVBUF_ERR_NO_MEMORY});
}

uint64_t fail_each_mock_call(scenario *play, run r, devbuf_status status)
{
    uint64_t failures = 0;
    for (mock_slot slot = 0; slot < MOCK_SLOT_COUNT; slot++)
        failures += fail_each(play, r, (fault){.kind = MOCK_CALL, .slot = slot, .status = status});
    return failures;
}

uint64_t fail_each_driver_call(scenario *play, run r, const driver_faults *driver)
{
    return fail_each(play, r, (fault){.kind = DRIVER_CALL, .driver = driver});
}
