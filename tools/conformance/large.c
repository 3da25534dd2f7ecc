/* Cases for offsets and sizes that do not fit in 32 bits. */
#include "mirror.h"
#include "usage.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* A transfer of HUGE_SIZE that is cut to 32 bits moves only its first WINDOW. */
#define WINDOW (2 * MIB)
#define HUGE_SIZE (4 * GIB + WINDOW)

/* Present under ThreadSanitizer, whose shadow takes several times the memory that is touched. */
void __tsan_init(void) __attribute__((weak));

static mirror alloc_huge(rig *r)
{
    uint64_t largest = r->info.max_alloc_bytes ? r->info.max_alloc_bytes : r->info.total_bytes;
    if (largest && largest < HUGE_SIZE)
        check_skip("the device's largest allocation is %s", devbuf_size_format(largest).text);

    /* The device's memory may be the host's. */
    uint64_t spare = usage_spare_memory();
    if (spare < HUGE_SIZE + GIB)
        check_skip("the host has only %s of memory to spare", devbuf_size_format(spare).text);

    mirror m = {.size = HUGE_SIZE};
    devbuf_status status;
    m.object = r->way == WAY_CALLBACKS ? r->table->create(r->env) : NULL;
    check_doing("allocating %" PRIu64 " bytes", m.size);
    check_expect_long_call();
    if (m.object)
        status = r->table->malloc(m.object, r->device, m.size);
    else
        status = devbuf_buffer_alloc(r->device, m.size, NULL, &m.buffer);
    if (status != DEVBUF_OK && m.object)
        r->table->destroy(r->env, m.object);
    if (status == DEVBUF_ERR_NO_MEMORY)
        check_skip("the device has no room for more than 4 GiB");
    check_status(status, DEVBUF_OK);
    rig_hold(r, m.object ? HELD_OBJECT : HELD_BUFFER, m.object ? m.object : m.buffer);
    return m;
}

static void use_both_sides(rig *r, mirror huge)
{
    /* Cut to 32 bits, the last offset is the first; as a signed number, the second is negative. */
    const mirror places[] = {mirror_at(r, huge, MIB, SMALL_SIZE), mirror_at(r, huge, 2 * GIB + MIB, SMALL_SIZE),
                             mirror_at(r, huge, 4 * GIB - 4096, SMALL_SIZE),
                             mirror_at(r, huge, 4 * GIB + MIB, SMALL_SIZE)};
    mirror low = places[0], high = places[3];
    mirror_fill(r, high, 8, 1000, 4);
    mirror_copy(r, high, 2000, low, 5000, 1000);
    mirror_copy(r, low, 7000, high, 9000, 1000);
    mirror_copy_rows(r, high, 4000, high, 10000, (devbuf_rows){10, 3, 20, 30});
    snprintf(r->last_change, sizeof r->last_change, "%s writes, fills and copies on both sides of 4 GiB",
             r->way == WAY_QUEUED ? "queued" : "blocking");
    for (size_t i = 0; i < CLI_COUNT(places); i++)
        mirror_verify(r, places[i]);
}

/* Both ways in one case, since the allocation alone can take seconds. */
static void offsets_pass_4gib(rig *r)
{
    mirror huge = alloc_huge(r);
    use_both_sides(r, huge);
    r->way = WAY_QUEUED;
    r->queue = rig_queue(r, r->device);
    use_both_sides(r, huge);
}

/* HUGE_SIZE host bytes that cost next to no memory: all windows but the first and the last are the same pages. */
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

static void skip_if_too_slow(rig *r, mirror huge)
{
    const uint64_t sample = 16 * MIB;
    uint8_t *bytes = rig_bytes(r, sample);
    double fastest = 1e9;
    for (int i = 0; i < 2; i++) {
        double start = cli_seconds();
        MUST(r->table->memcpy_cpu_to_device(huge.object, bytes, 0, sample));
        double seconds = (cli_seconds() - start) * (double)HUGE_SIZE / (double)sample;
        fastest = seconds < fastest ? seconds : fastest;
    }
    if (fastest > (double)r->plan->timeout_seconds)
        check_skip("4 GiB would take about %.0f s each way; raise --timeout above that to run it", fastest);
}

static void fill_huge(rig *r, mirror huge, mirror end)
{
    devbuf_op fill = {sizeof fill, DEVBUF_OP_FILL, 1, {0x5a}, .dst = huge.object, .size = HUGE_SIZE};
    snprintf(r->last_change, sizeof r->last_change, "filling %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", r->last_change);
    check_expect_long_call();
    devbuf_status status = r->table->run(r->device, &fill);
    if (status == DEVBUF_ERR_UNSUPPORTED)
        return;
    check_status(status, DEVBUF_OK);
    memset(end.model, fill.pattern[0], end.size);
    mirror_verify(r, end);
}

static void sizes_pass_4gib(rig *r)
{
    if (__tsan_init)
        check_skip("ThreadSanitizer would need too much memory");
    mirror huge = alloc_huge(r);
    skip_if_too_slow(r, huge);
    mirror ends[] = {mirror_at(r, huge, 0, WINDOW), mirror_at(r, huge, HUGE_SIZE - WINDOW, WINDOW)};
    check_doing("mapping host memory");
    check_expect_long_call();
    uint8_t *host = map_huge();

    snprintf(r->last_change, sizeof r->last_change, "reading %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", r->last_change);
    check_expect_long_call();
    check_status(r->table->memcpy_device_to_cpu(huge.object, host, 0, HUGE_SIZE), DEVBUF_OK);
    for (size_t i = 0; i < CLI_COUNT(ends); i++) {
        expect_same_bytes(r->last_change, host + ends[i].base, ends[i].model, ends[i].base, WINDOW);
        rig_randomize(r, ends[i].model, WINDOW);
        memcpy(host + ends[i].base, ends[i].model, WINDOW);
    }

    snprintf(r->last_change, sizeof r->last_change, "writing %" PRIu64 " bytes", HUGE_SIZE);
    check_doing("%s", r->last_change);
    check_expect_long_call();
    check_status(r->table->memcpy_cpu_to_device(huge.object, host, 0, HUGE_SIZE), DEVBUF_OK);
    munmap(host, HUGE_SIZE);
    for (size_t i = 0; i < CLI_COUNT(ends); i++)
        mirror_verify(r, ends[i]);
    if (r->info.abilities & DEVBUF_CAN_FILL)
        fill_huge(r, huge, ends[1]);
}

const check_case large_cases[] = {
    {"offsets_pass_4gib", offsets_pass_4gib, WAY_THRESHOLDS_0, .is_slow = true},
    {"sizes_pass_4gib", sizes_pass_4gib, WAY_CALLBACKS, .is_slow = true},
    {0},
};
