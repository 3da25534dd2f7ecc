/* The mock's controls, and its devices. */
#include "mock_internal.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { DEVICE_COUNT = 2, PATIENCE_SECONDS = 30 };

/* Shared by all mocks, so that one can be freed as soon as its environment says that it has ended. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void mock_lock(void)
{
    pthread_mutex_lock(&lock);
}

void mock_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static bool wait_for_flag(const bool *flag, bool wanted)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    while (*flag != wanted && pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        continue;
    return *flag == wanted;
}

static void set_flag(bool *flag, bool value)
{
    mock_lock();
    *flag = value;
    pthread_cond_broadcast(&changed);
    mock_unlock();
}

void mock_expect(mock *m, bool kept, const char *broken_promise)
{
    if (!kept && !m->broken_promise)
        m->broken_promise = broken_promise;
}

void mock_wait_while_held(mock *m, mock_slot slot)
{
    if (!m->slots[slot].held)
        return;
    mock_expect(m, wait_for_flag(&m->slots[slot].held, false), "a call that must not wait waited for a held slot");
    m->slots[slot].held = false;
}

devbuf_status mock_count_call(mock *m, mock_slot slot)
{
    uint64_t call = ++m->slots[slot].calls;
    uint64_t fail_at = m->slots[slot].fail_at;
    return fail_at == MOCK_EVERY_CALL || fail_at == call ? m->slots[slot].failure : DEVBUF_OK;
}

devbuf_status mock_report(const mock *m, devbuf_status status)
{
    return status == DEVBUF_OK ? status : devbuf_backend_fail(m->env, status, MOCK_FAILURE_TEXT);
}

devbuf_status mock_enter(mock *m, mock_slot slot)
{
    mock_lock();
    devbuf_status status = mock_count_call(m, slot);
    m->callers++;
    if (!(m->table.flags & DEVBUF_BACKEND_THREAD_SAFE)) {
        mock_expect(m, m->callers == 1, "a backend that is not thread-safe was entered twice");
        /* Leave a second caller the room to come in. */
        mock_unlock();
        sched_yield();
        mock_lock();
    }
    mock_wait_while_held(m, slot);
    m->callers--;
    mock_unlock();
    return mock_report(m, status);
}

void mock_fail(mock *m, mock_slot slot, uint64_t nth, devbuf_status status)
{
    mock_lock();
    m->slots[slot].fail_at = nth == MOCK_EVERY_CALL ? nth : m->slots[slot].calls + nth;
    m->slots[slot].failure = status;
    mock_unlock();
}

void mock_hold(mock *m, mock_slot slot)
{
    set_flag(&m->slots[slot].held, true);
}

void mock_resume(mock *m, mock_slot slot)
{
    set_flag(&m->slots[slot].held, false);
}

void mock_allow_work(mock *m, uint64_t steps)
{
    mock_lock();
    m->allowed_steps = steps;
    mock_unlock();
}

mock mock_snapshot(mock *m)
{
    mock_lock();
    mock copy = *m;
    mock_unlock();
    return copy;
}

uint64_t mock_calls(mock *m, mock_slot slot)
{
    return mock_snapshot(m).slots[slot].calls;
}

static devbuf_status count_devices(devbuf_env *env, void *user, uint32_t *out)
{
    (void)env;
    (void)user;
    *out = DEVICE_COUNT;
    return DEVBUF_OK;
}

static devbuf_status describe_device(devbuf_env *env, void *user, uint32_t index, devbuf_device_info *info)
{
    (void)env;
    const mock *m = user;
    snprintf(info->name, sizeof info->name, "Mock device %u", index);
    info->index = index;
    info->total_bytes = m->capacity;
    info->alignment = 256;
    info->stream_depth = m->stream_depth;
    info->abilities |= m->host_pointer ? DEVBUF_CAN_HOST_POINTER : 0;
    info->abilities |= m->has_addresses ? DEVBUF_CAN_ADDRESS : 0;
    info->dlpack_device_type = m->has_addresses ? MOCK_DLPACK_TYPE : 0;
    info->abilities &= ~m->lacks;
    info->page_size = info->abilities & DEVBUF_CAN_GROW ? 65536 : 0;
    info->native_kind = info->abilities & DEVBUF_CAN_NATIVE ? MOCK_NATIVE_KIND : 0;
    return DEVBUF_OK;
}

static devbuf_status open_mock_device(const devbuf_device *device, devbuf_device_info *info, void **state)
{
    mock *m = devbuf_backend_user(device);
    uint32_t index = 0;
    devbuf_status status = mock_enter(m, MOCK_OPEN);
    if (status == DEVBUF_OK)
        status = devbuf_services_of(device)->index(device, DEVICE_COUNT, &index);
    if (status != DEVBUF_OK)
        return status;

    mock_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return DEVBUF_ERR_NO_MEMORY;
    opened->mock = m;
    *state = opened;
    mock_lock();
    m->open_devices++;
    mock_unlock();
    return describe_device(m->env, m, index, info);
}

static void close_mock_device(const devbuf_device *device)
{
    mock_device *opened = devbuf_backend_state(device);
    mock *m = opened->mock;
    mock_enter(m, MOCK_CLOSE);
    mock_lock();
    mock_expect(m, opened->children == 0, "a device was closed before its objects and streams");
    m->open_devices--;
    mock_unlock();
    free(opened);
}

static devbuf_status adopt_context(const devbuf_device *device, void *context, void *native_device,
                                   devbuf_device_info *info, void **state)
{
    (void)native_device;
    if (context != devbuf_backend_user(device))
        return devbuf_backend_fail(device, DEVBUF_ERR_INVALID, "not a context of this mock");
    return open_mock_device(device, info, state);
}

static devbuf_status native_context(const devbuf_device *device, void **context, void **native_device)
{
    *context = devbuf_backend_user(device);
    *native_device = devbuf_backend_state(device);
    return DEVBUF_OK;
}

static void note_the_end(void *user)
{
    set_flag(&((mock *)user)->ended, true);
}

mock *mock_create(void)
{
    static const char *const options[] = {"colour", "shape", NULL};
    mock *m = calloc(1, sizeof *m);
    if (!m)
        return NULL;
    m->capacity = UINT64_C(1) << 30;
    m->devices = (devbuf_device_ops){sizeof m->devices, options,           count_devices, describe_device,
                                     open_mock_device,  close_mock_device, adopt_context, native_context};
    m->table = (devbuf_callbacks){.struct_size = sizeof m->table,
                                  .flags = DEVBUF_BACKEND_THREAD_SAFE | DEVBUF_BACKEND_SHARED_OBJECTS,
                                  .user = m,
                                  .release_user = note_the_end,
                                  .devices = &m->devices};
    mock_set_memory_slots(m);
    mock_set_stream_slots(m);
    return m;
}

devbuf_status mock_install(mock *m, devbuf_env *env, const char *name)
{
    m->env = env;
    devbuf_status status = DEVBUF_INSTALL(env, name, &m->table);
    if (status != DEVBUF_OK)
        m->env = NULL;
    return status;
}

const char *mock_finish(mock *m)
{
    mock_lock();
    if (m->env && !wait_for_flag(&m->ended, true)) {
        mock_unlock();
        return "the environment did not end with its last handle";
    }
    mock_expect(m, m->open_devices == 0, "a device was never closed");
    const char *broken_promise = m->broken_promise;
    mock_free_streams(m);
    mock_unlock();
    free(m);
    return broken_promise;
}
