/* Cases for offsets and sizes that do not fit in 32 bits. */
#include "cases.h"
#include "mirror.h"
#include "usage.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* A transfer of HUGE_SIZE that is cut to 32 bits moves only its first WINDOW. */
#define WINDOW (2 * DVB_MIB)
#define HUGE_SIZE (4 * DVB_GIB + WINDOW)

/* Present under ThreadSanitizer, whose shadow takes several times the memory that is touched. */
void __tsan_init(void) __attribute__((weak));

static mirror alloc_huge(fixture *f)
{
    uint64_t largest = f->info.max_alloc_bytes ? f->info.max_alloc_bytes : f->info.total_bytes;
    if (largest && largest < HUGE_SIZE)
        check_skip("the device's largest allocation is %s", devbuf_size_format(largest).text);

    /* The device's memory may be the host's. */
    uint64_t spare = usage_spare_memory();
    if (spare < HUGE_SIZE + DVB_GIB)
        check_skip("the host has only %s of memory to spare", devbuf_size_format(spare).text);

    mirror m = {.size = HUGE_SIZE};
    devbuf_status status;
    m.object = f->way == WAY_CALLBACKS ? f->table->create(f->env) : NULL;
    check_doing("allocating %" PRIu64 " bytes", m.size);
    check_expect_long_call();
    if (m.object)
        status = f->table->malloc(m.object, f->device, m.size);
    else
        status = devbuf_buffer_alloc(f->device, m.size, NULL, &m.buffer);
    if (status != DEVBUF_OK && m.object)
        f->table->destroy(f->env, m.object);
    if (status == DEVBUF_ERR_NO_MEMORY)
        check_skip("the device has no room for more than 4 GiB");
    check_status(status, DEVBUF_OK);
    fixture_hold(f, m.object ? HELD_OBJECT : HELD_BUFFER, m.object ? m.object : m.buffer);
    return m;
}

static void use_both_sides(fixture *f, mirror huge)
{
    /* Cut to 32 bits, the last offset is the first; as a signed number, the second is negative. */
    const mirror places[] = {
        mirror_at(f, huge, DVB_MIB, SMALL_SIZE), mirror_at(f, huge, 2 * DVB_GIB + DVB_MIB, SMALL_SIZE),
        mirror_at(f, huge, 4 * DVB_GIB - 4096, SMALL_SIZE), mirror_at(f, huge, 4 * DVB_GIB + DVB_MIB, SMALL_SIZE)};
    mirror low = places[0], high = places[3];
    mirror_fill(f, high, 8, 1000, 4);
    mirror_copy(f, high, 2000, low, 5000, 1000);
    mirror_copy(f, low, 7000, high, 9000, 1000);
    mirror_copy_rows(f, high, 4000, high, 10000,
                     (devbuf_rows){.width = 10, .count = 3, .dst_pitch = 20, .src_pitch = 30});
    snprintf(f->last_change, sizeof f->last_change, "%s writes, fills and copies on both sides of 4 GiB",
             f->way == WAY_QUEUED ? "queued" : "blocking");
    for (size_t i = 0; i < CLI_COUNT(places); i++)
        mirror_verify(f, places[i]);
}

/* One case covers both blocking and queued calls, since the allocation alone can take seconds. */
static void offsets_pass_4gib(fixture *f)
{
    mirror huge = alloc_huge(f);
    use_both_sides(f, huge);
    f->way = WAY_QUEUED;
    f->queue = fixture_queue(f, f->device);
    use_both_sides(f, huge);
}

/* Maps HUGE_SIZE host bytes with almost no memory: all windows except the first and the last share the same pages. */
static uint8_t *map_huge(void)
{
    const int access = PROT_READ | PROT_WRITE;
    uint8_t *bytes = mmap(NULL, HUGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("devbuf-check", MFD_CLOEXEC);
    bool mapped = bytes != MAP_FAILED && file >= 0 && ftruncate(file, 3 * WINDOW) == 0;
    for (uint64_t at = 0; mapped && at < HUGE_SIZE; at += WINDOW) {
        off_t window = (at > 0) + (at == HUGE_SIZE - WINDOW);
        mapped = mmap(bytes + at, WINDOW, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file,
                      window * (off_t)WINDOW) != MAP_FAILED;
    }
    int error = errno;
    close(file);
    if (!mapped)
        check_skip("cannot map more than 4 GiB on the host: %s", strerror(error));
    return bytes;
}

static void skip_if_too_slow(fixture *f, mirror huge)
{
    const uint64_t sample = 16 * DVB_MIB;
    uint8_t *bytes = fixture_bytes(f, sample);
    double fastest = 1e9;
    for (int i = 0; i < 2; i++) {
        double start = cli_seconds();
        MUST(f->table->memcpy_cpu_to_device(huge.object, bytes, 0, sample));
        double seconds = (cli_seconds() - start) * (double)HUGE_SIZE / (double)sample;
        fastest = seconds < fastest ? seconds : fastest;
    }
    if (fastest > (double)f->plan->timeout_seconds)
        check_skip("4 GiB would take about %.0f s each way; raise --timeout above that to run it", fastest);
}

static void fill_huge(fixture *f, mirror huge, mirror end)
{
    devbuf_op fill = {.struct_size = sizeof fill,
                      .kind = DEVBUF_OP_FILL,
                      .pattern_size = 1,
                      .pattern = {0x5a},
                      .dst = huge.object,
                      .size = HUGE_SIZE};
    snprintf(f->last_change, sizeof f->last_change, "filling %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", f->last_change);
    check_expect_long_call();
    devbuf_status status = f->table->run(f->device, &fill);
    if (status == DEVBUF_ERR_UNSUPPORTED)
        return;
    check_status(status, DEVBUF_OK);
    memset(end.model, fill.pattern[0], end.size);
    mirror_verify(f, end);
}

static void sizes_pass_4gib(fixture *f)
{
    if (__tsan_init)
        check_skip("ThreadSanitizer would need too much memory");
    mirror huge = alloc_huge(f);
    skip_if_too_slow(f, huge);
    mirror ends[] = {mirror_at(f, huge, 0, WINDOW), mirror_at(f, huge, HUGE_SIZE - WINDOW, WINDOW)};
    check_doing("mapping host memory");
    check_expect_long_call();
    uint8_t *host = map_huge();

    snprintf(f->last_change, sizeof f->last_change, "reading %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", f->last_change);
    check_expect_long_call();
    check_status(f->table->memcpy_device_to_cpu(huge.object, host, 0, HUGE_SIZE), DEVBUF_OK);
    for (size_t i = 0; i < CLI_COUNT(ends); i++) {
        expect_same_bytes(f->last_change, host + ends[i].base, ends[i].model, ends[i].base, WINDOW);
        fixture_randomize(f, ends[i].model, WINDOW);
        memcpy(host + ends[i].base, ends[i].model, WINDOW);
    }

    snprintf(f->last_change, sizeof f->last_change, "writing %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", f->last_change);
    check_expect_long_call();
    check_status(f->table->memcpy_cpu_to_device(huge.object, host, 0, HUGE_SIZE), DEVBUF_OK);
    munmap(host, HUGE_SIZE);
    for (size_t i = 0; i < CLI_COUNT(ends); i++)
        mirror_verify(f, ends[i]);
    if (f->info.abilities & DEVBUF_CAN_FILL)
        fill_huge(f, huge, ends[1]);
}

const check_case large_cases[] = {
    {CHECK_CASE(offsets_pass_4gib), .ways = WAY_THRESHOLDS_0, .is_slow = true},
    {CHECK_CASE(sizes_pass_4gib), .ways = WAY_CALLBACKS, .is_slow = true},
    {0},
};
