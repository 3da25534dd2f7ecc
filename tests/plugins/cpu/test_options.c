/* The options that inject faults into the cpu device. No shortcut of the core may bypass them. */
#include "cpu/options.h"
#include "harness/jobs.h"

#include <fcntl.h>

enum { SIZE = 64 };

typedef struct setup {
    devbuf_device *device;
    devbuf_queue *queue;
    devbuf_buffer *buffer, *host, *elsewhere;
    unsigned char *bytes;
    int fd;
} setup;

/* Makes no copy on the device, so that its counts start at 0. The thresholds allow every shortcut for small sizes. */
static setup a_setup(const char *options, int fd)
{
    devbuf_device *device = a_device(some_text("cpu?put_threshold=1M&get_threshold=1M&%s", options));
    return (setup){.device = device,
                   .queue = a_queue(device),
                   .buffer = a_blank_buffer(device, 2 * SIZE),
                   .host = a_host_buffer(device, SIZE, 1),
                   .elsewhere = a_buffer(the.device, SIZE, 1),
                   .bytes = some_bytes(SIZE, 1),
                   .fd = fd};
}

static int a_small_file(void)
{
    return a_descriptor(a_file("bytes", some_bytes(SIZE, 1), SIZE), O_RDONLY);
}

static devbuf_status finished(const setup *r, devbuf_status enqueued)
{
    return enqueued == DEVBUF_OK ? devbuf_queue_finish(r->queue, PATIENCE_NS) : enqueued;
}

/* Every way to move SIZE bytes into or out of the device. */
enum { WAYS = 13 };

static devbuf_status transfer(const setup *r, int way)
{
    const devbuf_rows rows = {.width = SIZE / 2, .count = 2, .dst_pitch = SIZE, .src_pitch = SIZE / 2};
    switch (way) {
    case 0:
        return devbuf_buffer_write(r->buffer, 0, r->bytes, SIZE);
    case 1:
        return devbuf_buffer_read(r->bytes, r->buffer, 0, SIZE);
    case 2:
        return devbuf_buffer_copy(r->buffer, 0, r->host, 0, SIZE);
    case 3:
        return devbuf_buffer_copy(r->host, 0, r->buffer, 0, SIZE);
    case 4:
        return devbuf_buffer_copy(r->buffer, 0, r->elsewhere, 0, SIZE);
    case 5:
        return devbuf_buffer_copy(r->elsewhere, 0, r->buffer, 0, SIZE);
    case 6:
        return devbuf_buffer_copy_rows(r->buffer, 0, r->host, 0, &rows);
    case 7:
        return devbuf_load(&(devbuf_file_range){.dst = r->buffer, .fd = r->fd, .size = SIZE}, 1, NULL);
    case 8:
        return finished(r, devbuf_queue_write(r->queue, r->buffer, 0, r->bytes, SIZE, NULL));
    case 9:
        return finished(r, devbuf_queue_read(r->queue, r->bytes, r->buffer, 0, SIZE, NULL));
    case 10:
        return finished(r, devbuf_queue_copy(r->queue, r->elsewhere, 0, r->buffer, 0, SIZE, NULL));
    case 11:
        return finished(r, devbuf_queue_copy_rows(r->queue, r->buffer, 0, r->elsewhere, 0, &rows, NULL));
    default:
        return finished(r, devbuf_queue_copy_batch(
                               r->queue, &(devbuf_copy){.dst = r->buffer, .src = r->host, .size = SIZE}, 1, NULL));
    }
}

static void assert_every_way_takes(const char *options, uint64_t min_ns)
{
    setup r = a_setup(options, a_small_file());
    for (int way = 0; way < WAYS; way++) {
        uint64_t start = dvb_now();
        assert_ok(transfer(&r, way));
        if (dvb_now() - start < min_ns)
            fail_msg("way %d got round %s", way, options);
    }
}

TEST(latency_delays_every_transfer)
{
    assert_every_way_takes("latency=5ms", 5 * MILLISECOND);
    assert_every_way_takes("latency=2500us", 5 * MILLISECOND / 2);
}

TEST(bandwidth_delays_every_transfer)
{
    assert_every_way_takes("bandwidth=16kB/s", 4 * MILLISECOND);
    assert_every_way_takes("bandwidth=32000&latency=2ms", 4 * MILLISECOND);
}

static devbuf_status upload(void *buffer)
{
    return devbuf_buffer_write(buffer, 0, (char[SIZE]){0}, SIZE);
}

static devbuf_status upload_to_own_buffer(void *buffers)
{
    return upload(*(devbuf_buffer **)buffers);
}

TEST(threads_share_one_bandwidth)
{
    devbuf_device *device = a_device("cpu?bandwidth=6400");
    devbuf_buffer *buffers[4];
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = a_blank_buffer(device, SIZE);
    uint64_t start = dvb_now();
    run_jobs(upload_to_own_buffer, buffers, sizeof *buffers, COUNT_OF(buffers));
    assert_true(dvb_now() - start >= COUNT_OF(buffers) * 10 * MILLISECOND);
}

TEST(the_chosen_copy_fails_once_whichever_way_it_goes)
{
    int fd = a_small_file();
    for (int way = 0; way < WAYS; way++) {
        setup r = a_setup("fail_copy=3", fd);
        assert_ok(upload(r.buffer));
        assert_ok(upload(r.buffer));
        assert_fails(transfer(&r, way), DEVBUF_ERR_DRIVER, "fail_copy");
        r.queue = a_queue(r.device);
        assert_ok(transfer(&r, way));
    }
}

TEST(fills_and_copies_within_the_device_count_as_copies)
{
    setup r = a_setup("fail_copy=2&lose_after=4", -1);
    assert_ok(devbuf_buffer_fill(r.buffer, 0, SIZE, "f", 1));
    assert_fails(devbuf_buffer_fill(r.buffer, 0, SIZE, "f", 1), DEVBUF_ERR_DRIVER, "fail_copy");
    assert_ok(devbuf_buffer_copy(r.buffer, SIZE, r.buffer, 0, SIZE));
    assert_fails(devbuf_buffer_copy(r.buffer, SIZE, r.buffer, 0, SIZE), DEVBUF_ERR_DEVICE_LOST, "lose_after");
}

TEST(the_device_is_lost_at_the_chosen_copy_whichever_way_it_goes)
{
    int fd = a_small_file();
    for (int way = 0; way < WAYS; way++) {
        setup r = a_setup("lose_after=2", fd);
        devbuf_buffer *refused = NULL;
        assert_ok(upload(r.buffer));
        assert_fails(transfer(&r, way), DEVBUF_ERR_DEVICE_LOST, "lose_after");
        for (int later = 0; later < WAYS; later++)
            assert_fails(transfer(&r, later), DEVBUF_ERR_DEVICE_LOST, "");
        assert_fails(devbuf_buffer_alloc(r.device, 8, NULL, &refused), DEVBUF_ERR_DEVICE_LOST, "");
        assert_ok(upload(r.elsewhere));
    }
}

TEST(the_chosen_allocation_fails_once)
{
    devbuf_device *device = a_device("cpu?fail_alloc=3");
    devbuf_buffer *refused = NULL;
    a_blank_buffer(device, 8);
    a_blank_buffer(device, 0);
    a_blank_buffer(device, 8);
    assert_fails(devbuf_buffer_alloc(device, 8, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "fail_alloc");
    assert_buffer_has_seed(a_buffer(device, 8, 1), 1);
    assert_int_equal(counters_of(device).live_bytes, 24);
}

TEST(capacity_is_exact_and_comes_back)
{
    devbuf_device *device = a_device("cpu?capacity=1MiB");
    devbuf_buffer *refused = NULL;
    assert_int_equal(info_of(device).total_bytes, MIB);
    devbuf_buffer *most = a_blank_buffer(device, MIB - 4096);
    a_host_buffer(device, 2 * MIB, 1);
    assert_fails(devbuf_buffer_alloc(device, 4097, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "4.0 KiB free of 1.0 MiB");
    a_blank_buffer(device, 4096);
    a_blank_buffer(a_device("cpu?capacity=1MiB"), MIB);
    release_now(most);
    a_blank_buffer(device, MIB - 4096);
}

TEST(capacity_limits_a_pool)
{
    devbuf_pool *pool = a_pool(a_device("cpu?capacity=8MiB"));
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(pool, 6 * MIB, NULL, &block));
    keep(KEPT_BUFFER, block);
    assert_fails(devbuf_pool_alloc(pool, 3 * MIB, NULL, &block), DEVBUF_ERR_NO_MEMORY, "");
}

static void assert_poisoned(devbuf_buffer *buffer)
{
    unsigned char poison = 0;
    assert_ok(devbuf_buffer_read(&poison, buffer, 0, 1));
    assert_true(poison != 0 && poison != 'u');
    assert_buffer_is_all(buffer, poison);
}

TEST(strict_memory_has_no_host_pointer_and_starts_poisoned)
{
    devbuf_device *device = a_device("cpu?strict=on");
    assert_false(can(device, DEVBUF_CAN_HOST_POINTER));
    const uint64_t sizes[] = {1, 1, 5000, 5000, 3 * MIB, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        devbuf_buffer *buffer = a_blank_buffer(device, sizes[i]);
        assert_null(devbuf_buffer_host_pointer(buffer));
        assert_poisoned(buffer);
        assert_ok(devbuf_buffer_fill(buffer, 0, sizes[i], "u", 1));
        release_now(buffer);
    }
    devbuf_buffer *block = NULL;
    assert_ok(devbuf_pool_alloc(a_pool(device), 5000, NULL, &block));
    assert_null(devbuf_buffer_host_pointer(keep(KEPT_BUFFER, block)));
    assert_poisoned(block);
}

TEST(a_bad_value_names_its_option)
{
    const char *options[][2] = {{"strict", "very"},    {"capacity", "big"},
                                {"capacity", "-1"},    {"latency", "5"},
                                {"latency", "5 kg"},   {"latency", "-5ms"},
                                {"latency", ""},       {"bandwidth", "fast"},
                                {"bandwidth", "/s"},   {"bandwidth", "1G/h"},
                                {"fail_alloc", "x"},   {"fail_copy", "-1"},
                                {"lose_after", "1.5"}, {"latency", "99999999999999999999s"}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        devbuf_device *device = NULL;
        assert_fails(devbuf_device_open(the.env, some_text("cpu?%s=%s", options[i][0], options[i][1]), &device),
                     DEVBUF_ERR_INVALID, options[i][0]);
    }
}

/* The options of a device, as the plugin reads them. */
static cpu_options options_of(const char *option)
{
    cpu_options options = {0};
    assert_ok(cpu_options_read(a_device(some_text("cpu?%s", option)), &options));
    return options;
}

TEST(bandwidth_is_read_in_bytes_or_in_bits)
{
    static const char *const ten_megabytes[] = {"10000000",  "10MB",     "10MB/s",     " 10 MB /S ", "10MB/sec",
                                                "10MBps",    "0.01GB/s", "10mb/s",     "80Mb/s",     "80Mb",
                                                "80000kb/s", "0.08Gb/s", "80 Mbit/s",  "80mbits/s",  "80Mbps",
                                                "80mbps",    "80MBit/s", "80000000bps"};
    for (size_t i = 0; i < COUNT_OF(ten_megabytes); i++)
        if (options_of(some_text("bandwidth=%s", ten_megabytes[i])).bytes_per_second != 10000000)
            fail_msg("\"%s\" is misread", ten_megabytes[i]);
    assert_int_equal(options_of("bandwidth=8Mib/s").bytes_per_second, MIB);
    assert_int_equal(options_of("bandwidth=1M/s").bytes_per_second, MIB);
    assert_int_equal(options_of("bandwidth=0").bytes_per_second, 0);

    static const char *const refused[] = {"80Mps", "80Mit/s", "4b/s", "1,5GB/s", "1GB/min", "bps", ""};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        devbuf_device *device = NULL;
        assert_fails(devbuf_device_open(the.env, some_text("cpu?bandwidth=%s", refused[i]), &device),
                     DEVBUF_ERR_INVALID, "8Gbit/s");
    }
}

TEST(latencies_and_counts_are_read_as_people_type_them)
{
    static const char *const latencies[] = {"1500000ns", "1500us", "1500 us", "1.5ms", " 1.5 MS ", ".0015s"};
    for (size_t i = 0; i < COUNT_OF(latencies); i++)
        assert_int_equal(options_of(some_text("latency=%s", latencies[i])).latency_ns, 1500000);
    assert_int_equal(options_of("latency=0").latency_ns, 0);
    assert_int_equal(options_of("latency=3600s").latency_ns, 3600000 * MILLISECOND);
    assert_int_equal(options_of("fail_copy= 012 ").fail_copy, 12);
    assert_int_equal(options_of("lose_after=18446744073709551615").lose_after, UINT64_MAX);
}
