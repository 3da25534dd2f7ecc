#include "fixture.h"

#include <signal.h>
#include <unistd.h>

transport transport_of(void **state)
{
    return (transport)(intptr_t)*state;
}

fixture fixture_start(transport over, const char *const *arguments, const char *options)
{
    fixture made = {.server = served_start(over, arguments), .env = make_env()};
    made.device = open_at(made.env, made.server.at, "", options);
    return made;
}

void fixture_stop(fixture *self)
{
    devbuf_device_release(self->device);
    devbuf_env_release(self->env);
    if (self->server.pid)
        assert_int_equal(served_end(&self->server, SIGTERM), 0);
}

devbuf_device *open_at(devbuf_env *env, endpoint at, const char *device, const char *options)
{
    return open_device(env, spec_of(at, device, options).chars);
}

devbuf_buffer *make_blank_buffer(devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc(device, size, NULL, &buffer));
    return buffer;
}

void assert_allocates_soon(devbuf_device *device, uint64_t size)
{
    devbuf_buffer *buffer = NULL;
    devbuf_status status;
    uint64_t deadline = dvb_now() + PATIENCE_NS;
    while ((status = devbuf_buffer_alloc(device, size, NULL, &buffer)) == DEVBUF_ERR_NO_MEMORY &&
           dvb_time_left(deadline))
        usleep(2000);
    assert_ok(status);
    devbuf_buffer_release(buffer);
}
