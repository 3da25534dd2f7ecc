#include "fixture.h"

#include "support/clock.h"

#include <dlfcn.h>
#include <unistd.h>

bool has_controls(void)
{
    return dlsym(RTLD_DEFAULT, "fake_cuda_count") != NULL;
}

int start_driver(void **state)
{
    (void)state;
    spy_reset();
    if (has_controls()) {
        fake_cuda_settings defaults = fake_cuda_defaults();
        fake_cuda_configure(&defaults);
    }
    return 0;
}

int check_driver_is_clean(void **state)
{
    (void)state;
    unload_kernels();
    if (has_controls()) {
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

void need_controls(void)
{
    if (!has_controls())
        skip();
}

int gpu_count(void)
{
    int count = 0;
    assert_cu(cuInit(0));
    assert_cu(cuDeviceGetCount(&count));
    return count;
}

int gpu_attribute(CUdevice_attribute attribute)
{
    int value = 0;
    assert_cu(cuInit(0));
    assert_cu(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

const char *second_gpu(void)
{
    return gpu_count() > 1 ? "cuda:1" : "cuda:0";
}

void need_two_gpus(void)
{
    if (gpu_count() < 2)
        skip();
}

devbuf_env *make_spied_env(void)
{
    devbuf_env *env = make_env();
    spy_on(env);
    return env;
}

devbuf_device *open_cuda(const char *spec)
{
    devbuf_env *env = make_spied_env();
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
    devbuf_native native = {.struct_size = sizeof native};
    assert_ok(devbuf_buffer_native(buffer, &native));
    assert_int_equal(native.kind, DEVBUF_NATIVE_CUDA);
    assert_int_equal(native.offset, 0);
    return native.handle;
}

devbuf_status wrap(devbuf_device *device, CUdeviceptr address, uint64_t size, devbuf_buffer **out)
{
    devbuf_native native = {.struct_size = sizeof native, .kind = DEVBUF_NATIVE_CUDA, .handle = address};
    return devbuf_buffer_wrap(device, &native, size, NULL, NULL, out);
}

devbuf_pool *make_pool(devbuf_device *device, uint32_t flags)
{
    devbuf_pool *pool = NULL;
    devbuf_pool_options options = {.struct_size = sizeof options, .flags = flags};
    assert_ok(devbuf_pool_create(device, &options, &pool));
    return pool;
}

devbuf_buffer *take_block(devbuf_pool *pool, uint64_t size, devbuf_queue *queue)
{
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, size, queue, &block));
    return block;
}

devbuf_pool_stats stats_of(devbuf_pool *pool)
{
    devbuf_pool_stats stats = {.struct_size = sizeof stats};
    assert_ok(devbuf_pool_get_stats(pool, &stats));
    return stats;
}

static void nap_before(uint64_t deadline)
{
    assert_true(dvb_now() < deadline);
    usleep(200);
}

void await_no_pending_bytes(devbuf_pool *pool)
{
    for (const uint64_t deadline = dvb_deadline(PATIENCE_NS); stats_of(pool).pending_bytes;)
        nap_before(deadline);
}

void await_call(const char *function)
{
    for (const uint64_t deadline = dvb_deadline(PATIENCE_NS); !spy_calls(function);)
        nap_before(deadline);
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
