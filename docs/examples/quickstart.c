#include <devbuf/devbuf.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *spec = argc > 1 ? argv[1] : "cpu"; /* or "cuda:0", "opencl:1", ... */
    char sent[] = "there and back", received[sizeof sent] = "";
    devbuf_env *env = NULL;
    devbuf_device *device = NULL;
    devbuf_buffer *buffer = NULL;

    /* Each call returns 0 for success. */
    bool failed = devbuf_env_create(NULL, &env) || devbuf_env_load_plugins(env, NULL) ||
                  devbuf_device_open(env, spec, &device) || devbuf_buffer_alloc(device, sizeof sent, NULL, &buffer) ||
                  devbuf_buffer_write(buffer, 0, sent, sizeof sent) ||
                  devbuf_buffer_read(received, buffer, 0, sizeof received);
    if (failed)
        fprintf(stderr, "%s\n", devbuf_last_error());
    else
        printf("%s: %s\n", spec, received);

    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    devbuf_env_release(env);
    return failed || memcmp(sent, received, sizeof sent) != 0;
}
