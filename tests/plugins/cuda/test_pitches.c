/* Which copies of rows a stream starts at once, asked of the plugin's table. */
#include "fixture.h"

#include <devbuf/backend.h>

enum { SIZE = 4096, WIDTH = 16 };

static void rows_start_at_once_only_if_the_last_host_row_is_pinned(void **state)
{
    (void)state;
    enter_runtime(0);
    devbuf_device *device = open_cuda("cuda:0");
    devbuf_env *env = devbuf_device_env(device);
    const devbuf_callbacks *cuda = devbuf_find_callbacks(env, "cuda");
    unsigned char *host = aligned_alloc(SIZE, (size_t)2 * SIZE);
    devbuf_buffer *pinned_half = NULL;
    void *obj = cuda->create(env), *stream = NULL;
    assert_ok(devbuf_buffer_register_host(device, host, SIZE, 0, NULL, NULL, &pinned_half));
    assert_ok(cuda->malloc(obj, device, (uint64_t)2 * SIZE));
    assert_ok(cuda->streams->create(device, 0, &stream));

    devbuf_op write = {
        .struct_size = sizeof write, .kind = DEVBUF_OP_WRITE_ROWS, .dst = obj, .host = host, .size = WIDTH, .rows = 2};
    devbuf_op read = {
        .struct_size = sizeof read, .kind = DEVBUF_OP_READ_ROWS, .src = obj, .host = host, .size = WIDTH, .rows = 2};
    write.src_pitch = read.dst_pitch = SIZE;
    write.dst_pitch = read.src_pitch = WIDTH;
    assert_int_equal(cuda->streams->submit(stream, &write, false), DEVBUF_ERR_TIMEOUT);
    assert_int_equal(cuda->streams->submit(stream, &read, false), DEVBUF_ERR_TIMEOUT);
    write.src_pitch = read.dst_pitch = WIDTH;
    write.dst_pitch = read.src_pitch = SIZE;
    assert_ok(cuda->streams->submit(stream, &write, false));
    assert_ok(cuda->streams->submit(stream, &read, false));

    assert_cu(cuStreamSynchronize(cuda->streams->native(stream)));
    cuda->streams->destroy(stream);
    assert_ok(cuda->free(obj));
    assert_ok(cuda->destroy(env, obj));
    devbuf_buffer_release(pinned_half);
    devbuf_device_release(device);
    free(host);
    leave_runtime(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cuda_test(rows_start_at_once_only_if_the_last_host_row_is_pinned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
