/* Which loads leave a model in the page cache. */
#include "checks.h"
#include "support/limits.h"

#include <fcntl.h>
#include <inttypes.h>

#define TENSOR_BYTES (8 * MIB)

/* A model of one tensor with data, followed by one of `hole_bytes` that takes no disk space. */
static void write_model(uint64_t hole_bytes)
{
    char header[256];
    snprintf(header, sizeof header,
             "{\"a\":{\"dtype\":\"U8\",\"shape\":[%" PRIu64 "],\"data_offsets\":[0,%" PRIu64 "]},"
             "\"hole\":{\"dtype\":\"U8\",\"shape\":[%" PRIu64 "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}}",
             TENSOR_BYTES, TENSOR_BYTES, hole_bytes, TENSOR_BYTES, TENSOR_BYTES + hole_bytes);
    unsigned char *bytes = make_bytes(TENSOR_BYTES, 1);
    FILE *file = begin_file("m");
    put_number(file, strlen(header), 8);
    fputs(header, file);
    fwrite(bytes, 1, TENSOR_BYTES, file);
    put_zeros(file, hole_bytes);
    end_file(file);
    free(bytes);
}

/* Loads the first tensor cold, and gives how many of its bytes are cached afterwards. */
static uint64_t cached_by_load(uint64_t hole_bytes, uint64_t file_flags)
{
    write_model(hole_bytes);
    const int direct = open("m", O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (direct < 0)
        skip();
    close(direct);
    devbuf_weights *weights = open_weights("m");
    if (!evict_file("m", TENSOR_BYTES)) {
        devbuf_weights_release(weights);
        skip();
    }
    devbuf_device *device = open_test_device();
    const int descriptors = count_open_files();
    const devbuf_weights_options options = {.struct_size = sizeof options, .file_flags = file_flags};
    devbuf_buffer *buffer = NULL;
    assert_ok(devbuf_weights_load(weights, device, NULL, 1, &options, &buffer));
    assert_int_equal(count_open_files(), descriptors);
    assert_buffer_has_seed(buffer, 1);
    devbuf_buffer_release(buffer);
    devbuf_device_release(device);
    devbuf_weights_release(weights);
    return count_cached_pages("m", 0, TENSOR_BYTES) * (uint64_t)getpagesize();
}

static void a_load_warms_the_cache_unless_it_is_direct(void **state)
{
    (void)state;
    assert_in_range(cached_by_load(0, 0), TENSOR_BYTES / 2, TENSOR_BYTES);
    assert_int_equal(cached_by_load(0, DEVBUF_FILE_DIRECT), 0);
}

static void a_model_over_half_of_the_available_memory_is_read_directly(void **state)
{
    (void)state;
    const uint64_t available = dvb_memory_available("");
    if (available == DVB_NO_LIMIT)
        skip();
    assert_int_equal(cached_by_load(available / 10 * 9, 0), 0);
    assert_in_range(cached_by_load(available / 5, 0), TENSOR_BYTES / 2, TENSOR_BYTES);
}

static void other_file_flags_are_refused(void **state)
{
    (void)state;
    write_model(0);
    devbuf_weights *weights = open_weights("m");
    const devbuf_weights_options options = {.struct_size = sizeof options, .file_flags = DEVBUF_FILE_WRITABLE};
    assert_fails(devbuf_weights_load_into(weights, NULL, NULL, 0, &options), DEVBUF_ERR_INVALID, "DEVBUF_FILE_DIRECT");
    const devbuf_load_options core = {.struct_size = sizeof core, .file_flags = DEVBUF_FILE_WRITABLE};
    assert_fails(devbuf_load(NULL, 0, &core), DEVBUF_ERR_INVALID, "DEVBUF_FILE_DIRECT");
    devbuf_weights_release(weights);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_load_warms_the_cache_unless_it_is_direct),
        scratch_test(a_model_over_half_of_the_available_memory_is_read_directly),
        scratch_test(other_file_flags_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
