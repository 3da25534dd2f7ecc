/* The fast host copy and fill that plugins are offered. */
#include "harness/jobs.h"

enum { MARGIN = 128 };

/* Around the powers of two at which a method or a split is likely to change. */
static const uint64_t large_sizes[] = {MIB - 1, 4 * MIB, 5 * MIB + 4097, 16 * MIB + 63};
#define LARGEST (16 * MIB + 63)

static devbuf_device *a_device_with_helpers(uint32_t helpers)
{
    devbuf_env *env = NULL;
    assert_ok(
        devbuf_env_create(&(devbuf_env_options){sizeof(devbuf_env_options), .max_helper_threads = helpers}, &env));
    assert_ok(mock_install(a_mock(), keep(KEPT_ENV, env), "mock"));
    return keep(KEPT_DEVICE, open_device(env, "mock"));
}

static bool is_zero(const unsigned char *bytes, uint64_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* `area` has room for a margin on both sides. */
static bool copies(const devbuf_device *device, unsigned char *area, uint64_t shift, const void *src, uint64_t size)
{
    unsigned char *dst = area + MARGIN + shift;
    memset(area, 0, size + shift + 2 * MARGIN);
    devbuf_services_of(device)->host_copy(device, dst, src, size);
    return memcmp(dst, src, size) == 0 && is_zero(area, MARGIN + shift) && is_zero(dst + size, MARGIN);
}

static bool fills(const devbuf_device *device, unsigned char *area, uint64_t shift, uint64_t size, size_t width)
{
    unsigned char *dst = area + MARGIN + shift;
    memset(area, 0, size + shift + 2 * MARGIN);
    size = size / width * width;
    devbuf_services_of(device)->host_fill(device, dst, size, "12345678", width);
    bool repeats = size == 0 || (memcmp(dst, "12345678", width) == 0 && memcmp(dst, dst + width, size - width) == 0);
    return repeats && is_zero(area, MARGIN + shift) && is_zero(dst + size, MARGIN);
}

TEST(small_copies_and_fills_are_exact_at_every_size_and_alignment)
{
    unsigned char *area = some_bytes(1024, 0), *src = some_bytes(1024, 1);
    for (uint64_t size = 0; size < 300; size++) {
        for (uint64_t shift = 0; shift < 64; shift++) {
            assert_true(copies(the.device, area, shift, src + (size + 3 * shift) % 64, size));
            for (size_t width = 1; width <= 8; width *= 2)
                assert_true(fills(the.device, area, shift, size, width));
        }
    }
}

TEST(large_copies_and_fills_are_exact_with_any_number_of_helpers)
{
    unsigned char *area = some_bytes(LARGEST + 4 * MARGIN, 0), *src = some_bytes(LARGEST + 64, 1);
    const uint32_t helpers[] = {DEVBUF_NO_HELPER_THREADS, 0, 5};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(helpers); i++) {
        devbuf_device *device = a_device_with_helpers(helpers[i]);
        for (size_t j = 0; j < COUNT_OF(large_sizes); j++) {
            assert_true(copies(device, area, random_below(&seed, 64), src + random_below(&seed, 64), large_sizes[j]));
            assert_true(fills(device, area, random_below(&seed, 64), large_sizes[j], (size_t)8 >> (i + j + 1) % 4));
        }
    }
}

typedef struct copier {
    unsigned char *area;
    const unsigned char *src;
} copier;

static devbuf_status copy_repeatedly(void *argument)
{
    const copier *self = argument;
    for (uint64_t round = 0; round < 3; round++)
        REQUIRE(copies(the.device, self->area, round, self->src + round, 5 * MIB));
    return DEVBUF_OK;
}

TEST(threads_that_copy_at_once_share_the_helpers)
{
    copier copiers[4];
    for (size_t i = 0; i < COUNT_OF(copiers); i++)
        copiers[i] = (copier){some_bytes(5 * MIB + 4 * MARGIN, 0), some_bytes(5 * MIB + 8, 1 + i)};
    run_jobs(copy_repeatedly, copiers, sizeof *copiers, COUNT_OF(copiers));
}
