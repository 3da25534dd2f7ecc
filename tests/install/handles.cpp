/* devbuf.hpp and DEVBUF_INIT, as a C++ program uses them. The device's live bytes show each retain and release. */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <devbuf/devbuf.hpp>
#include <vector>

#define EXPECT(condition) expect((condition), #condition, __LINE__)

static void expect(bool holds, const char *text, int line)
{
    if (holds)
        return;
    std::fprintf(stderr, "line %d: %s\n", line, text);
    std::exit(1);
}

static uint64_t live_bytes(const devbuf::device &device)
{
    devbuf_device_counters counters = DEVBUF_INIT(devbuf_device_counters);
    devbuf::check(devbuf_device_get_counters(device.get(), &counters));
    return counters.live_bytes;
}

static devbuf::buffer allocate(const devbuf::device &device, uint64_t size)
{
    devbuf::buffer buffer;
    devbuf::check(devbuf_buffer_alloc(device.get(), size, nullptr, buffer.out()));
    return buffer;
}

static void the_last_copy_releases(const devbuf::device &device)
{
    devbuf::buffer first = allocate(device, 4096);
    std::vector<devbuf::buffer> copies(3, first);
    const devbuf::buffer &same = first;
    first = same;
    EXPECT(first == copies[0] && devbuf::device::retain(devbuf_buffer_device(first.get())) == device);
    first.reset();
    EXPECT(!first && live_bytes(device) == 4096);
    devbuf::buffer moved = std::move(copies[0]);
    copies.clear();
    EXPECT(live_bytes(device) == 4096);
    devbuf_buffer_release(moved.detach());
    EXPECT(live_bytes(device) == 0);
}

static void an_output_may_be_an_input(const devbuf::device &device)
{
    devbuf::buffer buffer = allocate(device, 4096);
    devbuf::check(devbuf_buffer_view(buffer.get(), 16, 32, buffer.out()));
    EXPECT(devbuf_buffer_size(buffer.get()) == 32 && live_bytes(device) == 4096);
    devbuf::check(devbuf_buffer_alloc(device.get(), 1024, nullptr, buffer.out()));
    EXPECT(live_bytes(device) == 1024);
}

static void a_failure_throws_and_keeps_the_handle(const devbuf::device &device)
{
    devbuf::buffer buffer = allocate(device, 64);
    devbuf_status status = DEVBUF_OK;
    try {
        devbuf::check(devbuf_buffer_view(buffer.get(), 60, 8, buffer.out()));
    } catch (const devbuf::error &error) {
        status = error.status();
        EXPECT(std::strstr(error.what(), "outside its buffer"));
    }
    EXPECT(status == DEVBUF_ERR_RANGE && devbuf_buffer_size(buffer.get()) == 64);
}

int main()
{
    constexpr devbuf_pool_options options = DEVBUF_INIT(devbuf_pool_options);
    static_assert(options.struct_size == sizeof options && options.limit == 0 && options.trace_file == nullptr);

    devbuf::env env;
    devbuf::device device;
    devbuf::check(devbuf_env_create(nullptr, env.out()));
    devbuf::check(devbuf_env_load_plugins(env.get(), nullptr));
    devbuf::check(devbuf_device_open(env.get(), "cpu", device.out()));
    env.reset();

    the_last_copy_releases(device);
    an_output_may_be_an_input(device);
    a_failure_throws_and_keeps_the_handle(device);
    EXPECT(live_bytes(device) == 0);
}
