#include "rig.h"

#include <dlfcn.h>

bool is_simulated(void)
{
    return dlsym(RTLD_DEFAULT, "fake_cuda_count") != NULL;
}

int start_driver(void **state)
{
    (void)state;
    if (is_simulated()) {
        fake_cuda_settings defaults = fake_cuda_defaults();
        fake_cuda_configure(&defaults);
    }
    return 0;
}

int check_driver_is_clean(void **state)
{
    (void)state;
    if (is_simulated()) {
        assert_int_equal(fake_cuda_count().objects, 0);
        assert_int_equal(fake_cuda_count().pending, 0);
    }
    CUcontext current = NULL;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    cuCtxGetCurrent(&current);
    cuThreadExchangeStreamCaptureMode(&mode);
    assert_null(current);
    assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    return 0;
}

void need_simulator(void)
{
    if (!is_simulated())
        skip();
}

void need_two_gpus(void)
{
    int count = 0;
    assert_cu(cuInit(0));
    assert_cu(cuDeviceGetCount(&count));
    if (count < 2)
        skip();
}

devbuf_device *open_cuda(const char *spec)
{
    devbuf_env *env = make_env();
    devbuf_device *device = open_device(env, spec);
    devbuf_env_release(env);
    return device;
}

CUcontext enter_runtime(int ordinal)
{
    CUcontext context = NULL;
    assert_cu(cuInit(0));
    assert_cu(cuDevicePrimaryCtxRetain(&context, ordinal));
    assert_cu(cuCtxPushCurrent(context));
    return context;
}

void leave_runtime(int ordinal)
{
    CUcontext context = NULL;
    assert_cu(cuCtxPopCurrent(&context));
    assert_cu(cuDevicePrimaryCtxRelease(ordinal));
}

CUstream make_stream(unsigned flags)
{
    CUstream stream = NULL;
    assert_cu(cuStreamCreate(&stream, flags));
    return stream;
}

CUstream stream_of(devbuf_queue *queue)
{
    void *stream = NULL;
    assert_ok(devbuf_queue_native(queue, PATIENCE_NS, &stream));
    return stream;
}

CUdeviceptr address_of(const devbuf_buffer *buffer)
{
    devbuf_native native = {sizeof native};
    assert_ok(devbuf_buffer_native(buffer, &native));
    assert_int_equal(native.kind, DEVBUF_NATIVE_CUDA);
    assert_int_equal(native.offset, 0);
    return native.handle;
}

devbuf_buffer *make_pinned(devbuf_device *device, uint64_t size, uint64_t seed)
{
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_buffer_alloc_host(device, size, 0, &buffer));
    assert_true(devbuf_buffer_host_flags(buffer) & DEVBUF_HOST_PINNED);
    random_fill(devbuf_buffer_host_pointer(buffer), size, seed);
    return buffer;
}

void assert_all_bytes(devbuf_buffer *buffer, unsigned char value)
{
    uint64_t size = devbuf_buffer_size(buffer);
    unsigned char *expected = make_bytes(size, 0);
    memset(expected, value, size);
    assert_buffer_equals(buffer, 0, expected, size);
    free(expected);
}

size_t end_capture(CUstream stream)
{
    CUgraph graph = NULL;
    size_t nodes = 0;
    assert_cu(cuStreamEndCapture(stream, &graph));
    assert_cu(cuGraphGetNodes(graph, NULL, &nodes));
    assert_cu(cuGraphDestroy(graph));
    return nodes;
}
